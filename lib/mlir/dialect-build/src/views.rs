//! Writes the Rust side of a dialect: a view and a builder for each op.

use std::fmt::{Result, Write};

use crate::attribute::{AttributeSpec, Presence};
use crate::spec::{Arity, DialectSpec, Field, FieldKind, OpSpec};

const VALUE: &str = "::ge_ir::Value<'ir>";
const TYPE: &str = "::ge_ir::Type<'ir>";
const OPERATION: &str = "::ge_ir::Operation<'ir>";
/// Rust's keywords, which an operand or an attribute may well be called.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
    trait true try type typeof unsafe unsized use virtual where while yield";
/// Keywords that have no raw form, and the names that a view uses itself.
const TAKEN: &[&str] = &["crate", "self", "super", "build", "builder"];

/// The views, and `AnyOp`, which has a variant for each.
pub fn ops(dialect: &DialectSpec) -> anyhow::Result<String> {
    let mut out = String::new();
    for op in &dialect.ops {
        write_view(&mut out, op)?;
    }
    write_any_op(&mut out, dialect)?;
    Ok(out)
}

/// What only our own dialects have: types, the verifier's entry point and `DIALECT`.
pub fn registration(dialect: &DialectSpec) -> anyhow::Result<String> {
    let name = &dialect.name;
    let mut out = String::new();
    for ty in &dialect.types {
        let mnemonic = &ty.mnemonic;
        writeln!(
            out,
            "#[doc = {:?}]
            pub fn {mnemonic}_type(context: ::ge_ir::Context<'_>) -> ::ge_ir::Type<'_> {{
                ::ge_ir::Type::parse(context, \"!{name}.{mnemonic}\").expect(\"the dialect is registered\")
            }}",
            ty.docs.summary
        )?;
    }
    writeln!(out, "fn verify_any(op: ::ge_ir::Operation<'_>) -> ::ge_ir::generated::Result<()> {{")?;
    writeln!(out, "match op.name() {{")?;
    for op in &dialect.ops {
        writeln!(out, "{:?} => {{", op.name)?;
        for (field, attribute) in attributes(op).filter(|(_, attribute)| needs_check(attribute)) {
            let stored = attribute.stored_type().replace("'ir", "'_");
            writeln!(out, "op.attribute::<{stored}>({:?})?;", field.name)?;
        }
        writeln!(out, "VERIFY(AnyOp::{0}({0}(op))) }}", op.view)?;
    }
    writeln!(
        out,
        "_ => Ok(()) }} }}
        #[unsafe(no_mangle)]
        extern \"C\" fn geVerify_{name}(op: ::ge_ir::generated::RawOperation) -> bool {{
            unsafe {{ ::ge_ir::generated::run_verifier(op, verify_any) }}
        }}
        unsafe extern \"C\" {{
            fn mlirGetDialectHandle__{name}__() -> ::ge_ir::generated::RawDialect;
        }}
        /// Pass this to `Registry::with`.
        pub const DIALECT: ::ge_ir::Dialect = unsafe {{
            ::ge_ir::generated::dialect({name:?}, include_str!(\"{name}.md\"), mlirGetDialectHandle__{name}__)
        }};"
    )?;
    Ok(out)
}

/// Getters may assume what the verifier checked. A tensor's data may be absent from valid IR.
fn needs_check(attribute: &AttributeSpec) -> bool {
    attribute.presence != Presence::Unit && !attribute.is_tensor()
}

fn attributes(op: &OpSpec) -> impl Iterator<Item = (&Field, &AttributeSpec)> {
    op.arguments.iter().filter_map(|field| match &field.kind {
        FieldKind::Attribute(attribute) => Some((field, attribute)),
        FieldKind::Value(_) => None,
    })
}

fn write_view(out: &mut String, op: &OpSpec) -> Result {
    let OpSpec { name, view, .. } = op;
    writeln!(
        out,
        "#[doc = {:?}]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct {view}<'ir>({OPERATION});
        impl<'ir> ::ge_ir::View<'ir> for {view}<'ir> {{
            fn cast(op: {OPERATION}) -> Option<Self> {{ (op.name() == {name:?}).then_some(Self(op)) }}
            fn operation(self) -> {OPERATION} {{ self.0 }}
        }}
        impl<'ir> ::std::ops::Deref for {view}<'ir> {{
            type Target = {OPERATION};
            fn deref(&self) -> &Self::Target {{ &self.0 }}
        }}
        impl<'ir> {view}<'ir> {{
        pub const NAME: &'static str = {name:?};",
        format!("`{name}`: {}", op.docs.summary)
    )?;
    write_builder(out, op)?;
    let operands: Vec<_> = op.arguments.iter().filter(|field| field.arity().is_some()).collect();
    write_value_getters(out, &operands, "operand", op.has_segment_sizes)?;
    write_value_getters(out, &op.results.iter().collect::<Vec<_>>(), "result", false)?;
    for (field, attribute) in attributes(op) {
        write_attribute_accessors(out, &field.name, attribute)?;
    }
    for (index, region) in op.regions.iter().enumerate() {
        let getter = identifier(region);
        writeln!(out, "pub fn {getter}(self) -> ::ge_ir::Region<'ir> {{ self.0.region({index}) }}")?;
    }
    writeln!(out, "}}")
}

/// Parameters are the result types that cannot be inferred, then the required arguments.
fn write_builder(out: &mut String, op: &OpSpec) -> Result {
    let mut parameters = String::new();
    let mut steps = String::new();
    let mut add_values = |field: &Field, arity, suffix, ty, method| {
        let name = identifier(&format!("{}{suffix}", field.name));
        let (parameter, slice) = match arity {
            Arity::One => (format!("{name}: {ty}, "), format!("&[{name}]")),
            Arity::Optional => {
                (format!("{name}: impl Into<Option<{ty}>>, "), format!("{name}.into().as_slice()"))
            }
            Arity::Many => (format!("{name}: &[{ty}], "), name),
        };
        write!(steps, ".{method}({slice})").map(|()| parameter)
    };
    for result in op.results.iter().filter(|_| !op.infers_results) {
        parameters += &add_values(result, result.arity().unwrap_or(Arity::One), "_type", TYPE, "results")?;
    }
    let mut attribute_steps = String::new();
    for field in &op.arguments {
        match &field.kind {
            FieldKind::Value(arity) => parameters += &add_values(field, *arity, "", VALUE, "operands")?,
            FieldKind::Attribute(attribute) if attribute.presence == Presence::Required => {
                let name = identifier(&field.name);
                write!(parameters, "{name}: {}, ", attribute.parameter_type())?;
                write!(attribute_steps, ".attribute({:?}, {})", field.name, attribute.stored_value(&name))?;
            }
            FieldKind::Attribute(_) => {}
        }
    }
    writeln!(
        out,
        "/// Inserts the op, with empty regions and without its optional attributes.
        pub fn build(builder: &::ge_ir::Builder<'ir>, {parameters}) -> Self {{
            Self(builder.op(Self::NAME){steps}{attribute_steps}.regions({}){}{}.insert())
        }}",
        op.regions.len(),
        if op.infers_results { ".infer_results()" } else { "" },
        if op.has_segment_sizes { ".record_segments()" } else { "" },
    )
}

fn write_value_getters(out: &mut String, fields: &[&Field], kind: &str, has_segment_sizes: bool) -> Result {
    let open = fields.iter().position(|field| field.arity() != Some(Arity::One));
    for (index, field) in fields.iter().enumerate() {
        let after = fields.len() - index - 1;
        let range = match open {
            _ if has_segment_sizes => format!("::ge_ir::generated::segment(self.0, {index})"),
            Some(open) if index == open => format!("{index}..self.0.{kind}_count() - {after}"),
            Some(open) if index > open => format!("self.0.{kind}_count() - {}..", after + 1),
            _ => format!("{index}.."),
        };
        let get = format!("self.0.{kind}");
        let (ty, body) = match field.arity() {
            Some(Arity::Many) => {
                (format!("Vec<{VALUE}>"), format!("({range}).map(|at| {get}(at)).collect()"))
            }
            Some(Arity::Optional) => {
                (format!("Option<{VALUE}>"), format!("({range}).next().map(|at| {get}(at))"))
            }
            _ => (VALUE.to_owned(), format!("{get}(({range}).start)")),
        };
        writeln!(out, "pub fn {}(self) -> {ty} {{ {body} }}", identifier(&field.name))?;
    }
    Ok(())
}

fn write_attribute_accessors(out: &mut String, name: &str, attribute: &AttributeSpec) -> Result {
    let getter = identifier(attribute.getter.as_deref().unwrap_or(name));
    let setter = format!("set_{}", snake_case(name));
    if attribute.presence == Presence::Unit {
        return writeln!(
            out,
            "pub fn {getter}(self) -> bool {{ self.0.has_attribute({name:?}) }}
            pub fn {setter}(self, value: bool) -> Self {{ self.0.set_flag({name:?}, value); self }}"
        );
    }
    let (owned, stored) = (&attribute.rust_type, attribute.stored_type());
    let unwrap = if attribute.wrapper.is_some() { ".0" } else { "" };
    let (ty, body) = match (attribute.presence == Presence::Optional, attribute.is_tensor()) {
        (true, true) => {
            (format!("::ge_ir::generated::Result<Option<{owned}>>"), format!("self.0.attribute({name:?})"))
        }
        (false, true) => {
            (format!("::ge_ir::generated::Result<{owned}>"), format!("self.0.required_attribute({name:?})"))
        }
        (true, false) => (
            format!("Option<{owned}>"),
            format!("::ge_ir::generated::optional::<{stored}>(self.0, {name:?}).map(|value| value{unwrap})"),
        ),
        (false, false) => {
            (owned.clone(), format!("::ge_ir::generated::required::<{stored}>(self.0, {name:?}){unwrap}"))
        }
    };
    writeln!(
        out,
        "pub fn {getter}(self) -> {ty} {{ {body} }}
        pub fn {setter}(self, value: {}) -> Self {{ self.0.set_attribute({name:?}, {}); self }}",
        attribute.parameter_type(),
        attribute.stored_value("value")
    )
}

fn write_any_op(out: &mut String, dialect: &DialectSpec) -> Result {
    let (mut variants, mut casts, mut operations) = (String::new(), String::new(), String::new());
    for OpSpec { name, view, .. } in &dialect.ops {
        writeln!(variants, "{view}({view}<'ir>),")?;
        writeln!(casts, "{name:?} => Some(Self::{view}({view}(op))),")?;
        writeln!(operations, "Self::{view}(op) => op.0,")?;
    }
    writeln!(
        out,
        "/// Any op of this dialect.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum AnyOp<'ir> {{ {variants} }}
        impl<'ir> ::ge_ir::View<'ir> for AnyOp<'ir> {{
            fn cast(op: {OPERATION}) -> Option<Self> {{ match op.name() {{ {casts} _ => None }} }}
            fn operation(self) -> {OPERATION} {{ match self {{ {operations} }} }}
        }}"
    )
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut after_lower_case = false;
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && after_lower_case {
            snake.push('_');
        }
        after_lower_case = letter.is_ascii_lowercase();
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

fn identifier(name: &str) -> String {
    let snake = snake_case(name);
    if KEYWORDS.split(' ').any(|keyword| keyword == snake) {
        format!("r#{snake}")
    } else if TAKEN.contains(&snake.as_str()) {
        format!("{snake}_")
    } else {
        snake
    }
}
