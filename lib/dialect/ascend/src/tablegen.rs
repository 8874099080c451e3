//! Writes `dialects/AscendInstructions.td` from the instruction table, and tests that it is current.

use std::fmt::{Result, Write};

use ge_isa::{DEFINITIONS, Definition};

use crate::signature::{ModifierForm, Signature, strides_name};

fn tablegen() -> String {
    let mut text = String::from(
        "// One op for each row of the instruction table in lib/npu/isa. Do not edit: run\n\
         // `GE_UPDATE_DOCS=1 cargo test -p ge-ascend --lib tablegen`.\n",
    );
    for definition in DEFINITIONS {
        write_op(&mut text, definition).unwrap();
    }
    text
}

fn write_op(out: &mut String, definition: &'static Definition) -> Result {
    let signature = Signature::of(definition);
    let (mut arguments, mut format) = (Vec::new(), Vec::new());
    for (position, modifier) in signature.modifiers.iter().enumerate() {
        let name = modifier.name;
        let arrow = if name == "to" && position > 0 { "`->` " } else { "" };
        let (attribute, syntax) = match modifier.form {
            ModifierForm::Keyword => ("StrAttr", format!("{arrow}custom<Keyword>(${name})")),
            ModifierForm::Optional => {
                ("OptionalAttr<StrAttr>", format!("(`{name}` custom<Keyword>(${name})^)?"))
            }
            ModifierForm::Flag => ("UnitAttr", format!("(`{name}` ${name}^)?")),
        };
        arguments.push(format!("{attribute}:${name}"));
        format.push(syntax);
    }
    for &position in &signature.written_order {
        let name = signature.addresses[position];
        let offset = format!("{name}_offset");
        arguments.push(format!("Ascend_BufferType:${name}, I64:${offset}"));
        format.push(format!("`{name}` ${name} `[` ${offset} `]`"));
        if position < definition.vectors.len() {
            let strides = strides_name(name);
            arguments.push(format!("OptionalAttr<DenseI64ArrayAttr>:${strides}"));
            format.push(format!("(`strides` ${strides}^)?"));
        }
    }
    let mut integers = signature.integers.clone();
    let element = signature.element.and_then(|_| integers.pop());
    for name in integers {
        arguments.push(format!("I64:${name}"));
        format.push(format!("`{name}` ${name}"));
    }
    arguments.extend(element.map(|name| format!("Optional<I64>:${name}")));
    arguments.extend(definition.masked.then(|| "OptionalAttr<DenseI64ArrayAttr>:$lanes".into()));
    format.push(match (element, definition.masked) {
        (Some(name), masked) => {
            let lanes = if masked { "$lanes, " } else { "" };
            format!(r#"`{name}` custom<Element>("\"{name}\"", ${name}, {lanes}attr-dict)"#)
        }
        (None, true) => "(`lanes` $lanes^)?\n    attr-dict".into(),
        (None, false) => "attr-dict".into(),
    });

    let class: String =
        definition.mnemonic.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    writeln!(out, "\ndef Ascend_{class}Op : Ascend_Op<\"{}\"> {{", definition.mnemonic)?;
    writeln!(out, "  let summary = \"Issues one `{}` instruction\";", definition.mnemonic)?;
    writeln!(out, "  let description = [{{")?;
    for line in definition.doc.lines() {
        writeln!(out, "    {}", line.trim())?;
    }
    writeln!(out, "  }}];")?;
    if arguments.is_empty() {
        return writeln!(out, "  let assemblyFormat = \"attr-dict\";\n}}");
    }
    writeln!(out, "  let arguments = (ins\n    {});", arguments.join(",\n    "))?;
    writeln!(out, "  let assemblyFormat = [{{\n    {}\n  }}];\n}}", format.join("\n    "))
}

#[test]
fn the_instruction_ops_are_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../dialects/AscendInstructions.td");
    ge_files::assert_generated(path, &tablegen());
}
