//! The Rust type of each attribute constraint.

use anyhow::Result;
use tblgen::Record;

const STANDARD: &[(&str, &str)] = &[
    ("BoolAttr", "bool"),
    ("DenseI64ArrayAttr", "Vec<i64>"),
    ("F32Attr", "f32"),
    ("F64Attr", "f64"),
    ("I32Attr", "i32"),
    ("I64Attr", "i64"),
    ("StrArrayAttr", "Vec<&'ir str>"),
    ("StrAttr", "&'ir str"),
    ("SymbolNameAttr", "&'ir str"),
    ("TypeAttr", "::ge_ir::Type<'ir>"),
];

/// How an attribute is read and written.
pub struct AttributeSpec {
    pub rust_type: String,
    /// A type in `ge_ir` around the value, where `rust_type` alone would be stored differently.
    pub wrapper: Option<&'static str>,
    pub presence: Presence,
    /// Another name for the getter, where the dialect writes its own under the attribute's name.
    pub getter: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    Defaulted,
    Optional,
    /// Present or not, with no value.
    Unit,
}

impl AttributeSpec {
    pub fn read(record: Record) -> Result<Self> {
        let has_default = record.str_value("defaultValue").is_ok_and(|value| !value.is_empty());
        let presence = if record.name()? == "UnitAttr" {
            Presence::Unit
        } else if record.bit_value("isOptional")? {
            Presence::Optional
        } else if has_default {
            Presence::Defaulted
        } else {
            Presence::Required
        };
        let (rust_type, wrapper) = rust_type(record)?;
        let getter = record.str_value("rustGetter").ok().map(str::to_owned);
        Ok(Self { rust_type: rust_type.to_owned(), wrapper, presence, getter })
    }

    /// Reading a tensor fails if the file left its data out, so its getter returns a `Result`.
    pub fn is_tensor(&self) -> bool {
        self.rust_type.ends_with("::Tensor")
    }

    /// What builders and setters take.
    pub fn parameter_type(&self) -> String {
        let owned = &self.rust_type;
        match owned.strip_prefix("Vec<").and_then(|rest| rest.strip_suffix('>')) {
            Some(element) => format!("&[{}]", element.replace("&'ir ", "&")),
            None if ["::Tensor", "::TensorType", "::Dim"].iter().any(|end| owned.ends_with(end)) => {
                format!("&{owned}")
            }
            None => owned.replace("&'ir ", "&"),
        }
    }

    /// The type that implements `FromAttribute`.
    pub fn stored_type(&self) -> String {
        match self.wrapper {
            Some(wrapper) => format!("::ge_ir::{wrapper}<{}>", self.rust_type),
            None => self.rust_type.clone(),
        }
    }

    /// An expression that implements `ToAttribute`, from a parameter's name.
    pub fn stored_value(&self, parameter: &str) -> String {
        match self.wrapper {
            Some(wrapper) => format!("::ge_ir::{wrapper}({parameter})"),
            None => parameter.to_owned(),
        }
    }
}

/// Looks through `OptionalAttr` and its like for a constraint with a known type.
fn rust_type(record: Record<'_>) -> Result<(&str, Option<&'static str>)> {
    if record.has_field("rustType") {
        return Ok((record.str_value("rustType")?, record.has_field("isKeyword").then_some("Keyword")));
    }
    let name = record.name()?;
    if let Some((_, rust_type)) = STANDARD.iter().find(|(standard, _)| *standard == name) {
        return Ok((rust_type, None));
    }
    if name == "FlatSymbolRefAttr" {
        return Ok(("&'ir str", Some("Symbol")));
    }
    if record.subclass_of("TypeAttrBase") || record.subclass_of("TypeAttrOf") {
        return Ok(("::ge_ir::Type<'ir>", None));
    }
    if record.subclass_of("IntEnumAttr") && record.int_value("bitwidth").is_ok_and(|width| width == 64) {
        return Ok(("i64", None));
    }
    match record.def_value("baseAttr") {
        Ok(base) => rust_type(base),
        Err(_) => Ok(("::ge_ir::Attribute<'ir>", None)),
    }
}
