//! Writes a dialect's reference page in Markdown.

use std::fmt::{Result, Write};

use crate::attribute::Presence;
use crate::spec::{Arity, DialectSpec, Docs, Field, FieldKind, OpSpec};

pub fn markdown(dialect: &DialectSpec) -> anyhow::Result<String> {
    let mut out = String::new();
    writeln!(
        out,
        "<!-- Generated from the dialect's TableGen file by `ge-translate --dialect-reference`. -->"
    )?;
    write_section(&mut out, &format!("# The `{}` dialect", dialect.name), &dialect.docs)?;
    for ty in &dialect.types {
        write_section(&mut out, &format!("## `!{}.{}`", dialect.name, ty.mnemonic), &ty.docs)?;
    }
    for op in &dialect.ops {
        write_op(&mut out, op)?;
    }
    Ok(out)
}

fn write_section(out: &mut String, heading: &str, docs: &Docs) -> Result {
    writeln!(out, "\n{heading}")?;
    if !docs.summary.is_empty() {
        writeln!(out, "\n{}.", docs.summary.trim_end_matches('.'))?;
    }
    if !docs.description.is_empty() {
        writeln!(out, "\n{}", docs.description)?;
    }
    Ok(())
}

fn write_op(out: &mut String, op: &OpSpec) -> Result {
    write_section(out, &format!("## `{}`", op.name), &op.docs)?;
    if let Some(syntax) = &op.syntax {
        let words: Vec<_> = syntax.split_whitespace().collect();
        writeln!(out, "\nSyntax: ``` {} ```", words.join(" "))?;
    }
    if op.arguments.is_empty() && op.results.is_empty() && op.regions.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n| Name | Kind | Holds |\n|---|---|---|")?;
    for field in &op.arguments {
        write_field(out, field, "operand")?;
    }
    for field in &op.results {
        write_field(out, field, "result")?;
    }
    op.regions.iter().try_for_each(|region| writeln!(out, "| `{region}` | region | |"))
}

fn write_field(out: &mut String, field: &Field, role: &str) -> Result {
    let (kind, holds) = match &field.kind {
        FieldKind::Value(Arity::One) => (role.to_owned(), field.constraint.clone()),
        FieldKind::Value(Arity::Optional) => (format!("optional {role}"), field.constraint.clone()),
        FieldKind::Value(Arity::Many) => (format!("{role}s"), field.constraint.replace("variadic of ", "")),
        FieldKind::Attribute(attribute) => {
            let holds = format!("`{}`", short_type(&attribute.rust_type));
            match attribute.presence {
                Presence::Required => ("attribute".to_owned(), holds),
                Presence::Defaulted | Presence::Optional => ("optional attribute".to_owned(), holds),
                Presence::Unit => ("flag".to_owned(), String::new()),
            }
        }
    };
    writeln!(out, "| `{}` | {kind} | {holds} |", field.name)
}

/// A Rust type without its paths and lifetimes.
fn short_type(rust_type: &str) -> String {
    let plain = rust_type.replace("&'ir ", "").replace("<'ir>", "");
    let parts: Vec<_> = plain.split('<').filter_map(|path| path.rsplit("::").next()).collect();
    parts.join("<")
}
