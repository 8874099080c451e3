//! Reads a TableGen file into plain data.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tblgen::{Record, TableGenParser};

use crate::Upstream;
use crate::attribute::AttributeSpec;

pub struct DialectSpec {
    pub name: String,
    pub cpp_class: String,
    pub docs: Docs,
    pub types: Vec<TypeSpec>,
    pub ops: Vec<OpSpec>,
}

pub struct Docs {
    pub summary: String,
    pub description: String,
}

pub struct TypeSpec {
    pub mnemonic: String,
    pub docs: Docs,
}

pub struct OpSpec {
    /// With the dialect's prefix.
    pub name: String,
    /// `Graph_MatMulOp` gives `MatMul`.
    pub view: String,
    pub docs: Docs,
    pub syntax: Option<String>,
    /// Operands and attributes, in their declared order.
    pub arguments: Vec<Field>,
    pub results: Vec<Field>,
    pub regions: Vec<String>,
    pub infers_results: bool,
    pub has_segment_sizes: bool,
}

pub struct Field {
    pub name: String,
    pub constraint: String,
    pub kind: FieldKind,
}

pub enum FieldKind {
    Value(Arity),
    Attribute(AttributeSpec),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arity {
    One,
    Optional,
    Many,
}

impl Field {
    pub fn arity(&self) -> Option<Arity> {
        match self.kind {
            FieldKind::Value(arity) => Some(arity),
            FieldKind::Attribute(_) => None,
        }
    }
}

impl DialectSpec {
    pub fn read(file: &Path, include_folders: &[&Path], upstream: Option<&Upstream>) -> Result<Self> {
        let mut parser = TableGenParser::new();
        for folder in include_folders {
            parser = parser.add_include_directory(&folder.to_string_lossy());
        }
        let records = parser
            .add_source(&format!("include \"{}\"", file.display()))?
            .parse()
            .map_err(|error| anyhow!("{}: {error}", file.display()))?;

        let is_wanted = |dialect: &Record| match upstream {
            Some(upstream) => dialect.str_value("name").is_ok_and(|name| name == upstream.dialect),
            None => dialect.subclass_of("GE_Dialect"),
        };
        let dialects: Vec<_> = records.all_derived_definitions("Dialect").filter(is_wanted).collect();
        let [dialect] = dialects[..] else {
            bail!("{} must define exactly one GE_Dialect", file.display());
        };

        let mut op_records: Vec<_> = records.all_derived_definitions("Op").collect();
        op_records.sort_by_key(|record| record.id());
        let mut ops = Vec::new();
        let name = dialect.str_value("name")?;
        for record in op_records {
            let mnemonic = record.str_value("opName")?;
            let is_listed = upstream.is_none_or(|list| list.ops.split_whitespace().any(|op| op == mnemonic));
            if is_listed && record.def_value("opDialect")? == dialect {
                ops.push(read_op(record, name).with_context(|| format!("in {name}.{mnemonic}"))?);
            }
        }

        let mut types = Vec::new();
        for record in records.all_derived_definitions_if_defined("GE_Type") {
            types.push(TypeSpec { mnemonic: record.str_value("mnemonic")?.to_owned(), docs: docs(record) });
        }
        let class = dialect.name()?.replace('_', "");
        let cpp_class = format!("{}::{class}", dialect.str_value("cppNamespace")?);
        Ok(Self { name: name.to_owned(), cpp_class, docs: docs(dialect), types, ops })
    }
}

fn read_op(record: Record, dialect: &str) -> Result<OpSpec> {
    let definition = record.name()?;
    let view = definition.split_once('_').map_or(definition, |(_, rest)| rest);
    let mut traits = Vec::new();
    flatten_traits(record, &mut traits)?;
    let has_trait = |name: &str| traits.iter().any(|record| record.name().is_ok_and(|found| found == name));

    let arguments = fields(record, "arguments", "operand")?;
    let results = fields(record, "results", "result")?;
    let has_segment_sizes = has_trait("AttrSizedOperandSegments");
    let open_groups = |fields: &[Field]| {
        fields.iter().filter_map(Field::arity).filter(|&arity| arity != Arity::One).count()
    };
    ensure!(
        open_groups(&arguments) <= 1 || has_segment_sizes,
        "several variadic or optional operands need the trait AttrSizedOperandSegments"
    );
    ensure!(open_groups(&results) <= 1, "only one result may be variadic or optional");

    let regions = record.dag_value("regions")?;
    let infers_results = match &results[..] {
        [result] if result.arity() == Some(Arity::One) => {
            has_trait("SameOperandsAndResultType")
                || traits.iter().any(|&record| determines_type(record, &result.name, &arguments))
                || result_is_buildable(record)
        }
        _ => false,
    };
    Ok(OpSpec {
        name: format!("{dialect}.{}", record.str_value("opName")?),
        view: view.strip_suffix("Op").unwrap_or(view).to_owned(),
        docs: docs(record),
        syntax: record.str_value("assemblyFormat").ok().map(str::to_owned),
        arguments,
        results,
        regions: (0..regions.num_args()).map(|at| regions.name(at).unwrap_or("body").to_owned()).collect(),
        infers_results,
        has_segment_sizes,
    })
}

fn flatten_traits<'a>(record: Record<'a>, traits: &mut Vec<Record<'a>>) -> Result<()> {
    for member in record.list_of_defs_value("traits")? {
        if member.subclass_of("TraitList") {
            flatten_traits(member, traits)?;
        }
        traits.push(member);
    }
    Ok(())
}

/// Whether MLIR derives the result's type from this trait.
fn determines_type(op_trait: Record, result: &str, arguments: &[Field]) -> bool {
    if op_trait.subclass_of("AllTypesMatch") {
        let names = op_trait.list_of_strings_value("values").unwrap_or_default();
        names.contains(&result) && arguments.iter().any(|argument| names.contains(&argument.name.as_str()))
    } else {
        op_trait.subclass_of("TypesMatchWith") && op_trait.str_value("rhs").is_ok_and(|name| name == result)
    }
}

fn result_is_buildable(op: Record) -> bool {
    let constraint = op.dag_value("results").ok().and_then(|results| results.get(0)?.as_def().ok());
    constraint.is_some_and(|constraint| {
        undecorated(constraint.into()).str_value("builderCall").is_ok_and(|call| !call.is_empty())
    })
}

/// Looks through `Arg<...>` and `Res<...>`.
fn undecorated(record: Record) -> Record {
    if record.subclass_of("OpVariable") { record.def_value("constraint").unwrap_or(record) } else { record }
}

fn fields(op: Record, list: &str, default_name: &str) -> Result<Vec<Field>> {
    let dag = op.dag_value(list)?;
    let mut fields = Vec::new();
    for index in 0..dag.num_args() {
        let constraint = undecorated(dag.get(index).context("a missing argument")?.as_def()?.into());
        let kind = if constraint.subclass_of("Attr") {
            FieldKind::Attribute(AttributeSpec::read(constraint)?)
        } else if constraint.subclass_of("Variadic") {
            FieldKind::Value(Arity::Many)
        } else if constraint.subclass_of("Optional") {
            FieldKind::Value(Arity::Optional)
        } else if constraint.subclass_of("TypeConstraint") {
            FieldKind::Value(Arity::One)
        } else {
            // A native property keeps its default.
            continue;
        };
        let name = dag.name(index).filter(|name| !name.is_empty()).unwrap_or(default_name).to_owned();
        let summary = constraint.str_value("summary").unwrap_or_default();
        fields.push(Field { name, constraint: summary.to_owned(), kind });
    }
    Ok(fields)
}

fn docs(record: Record) -> Docs {
    let text = |field| record.str_value(field).unwrap_or_default();
    Docs { summary: text("summary").trim().to_owned(), description: unindent(text("description")) }
}

fn unindent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let shared = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let lines: Vec<_> = text.lines().map(|line| line.get(shared..).unwrap_or_default().trim_end()).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}
