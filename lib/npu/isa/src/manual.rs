//! Writes `docs/instructions.md` from the tables, and tests that it is current.

use crate::define::{Definition, Field};
use crate::opcode::REGISTER_WORDS;
use crate::scalar::ScalarOp;
use crate::table::DEFINITIONS;

const INTRODUCTION: &str = "\
# Instruction reference

<!-- Generated from lib/npu/isa. Rewrite it with `GE_UPDATE_DOCS=1 cargo test -p ge-isa`. -->

A core runs RISC-V code with the NPU instructions below mixed in. [The NPU](npu.md) gives their
costs and the rules that order them.

## Encoding

An NPU instruction has RISC-V's R4 format, with the major opcode custom-0 or custom-1. Its 11-bit
opcode is, from the top, that choice, `funct2`, `funct3` and the `rd` field. An instruction owns a
range of opcodes, one for each combination of its modifiers, of which the last varies fastest. The
flags differ: the 36 pairs without `fix` come first, then the six to `fix`, then the six from it.

Operands are packed into 64-bit words. Three are in `rs1`, `rs2` and `rs3`, and the rest in the
configuration registers `c0` to `c3`. `config.0` (opcode 0) copies `rs1` and `rs2` to `c0` and `c1`,
and `config.1` to `c2` and `c3`. Issuing an NPU instruction latches these and clears them.

Not every combination of modifiers exists: each instruction says which types it takes. The verifier
refuses the others, and their opcodes trap.

A hand-written kernel checks each computed operand that might not fit its field, and executes a `fail`
that traps if it does not. That `code` has 2 in bits 0-7, the operand's position in bits 8-15 and the
instruction's opcode above them.

Sizes and strides are in bytes unless stated, and a stride runs from start to start. A count of 0
does nothing. C0 is the number of elements in a block of 32 bytes.

A vector instruction runs `repeats` times over 256 bytes of its widest operand; a narrower operand
uses fewer blocks. A *strided* operand has its address in bits 0-23 of its word, its block stride
xor 1 in bits 32-47 and its repeat stride xor 8 in bits 48-63, both in blocks. The *mask* has a bit
for each lane, stored inverted. A lane that is off is neither read nor written. The destination may
be the same as a source.

## NPU instructions
";

/// The reference of all instructions, as Markdown.
fn manual() -> String {
    let mut text = INTRODUCTION.to_owned();
    for definition in DEFINITIONS {
        text += &section(definition);
    }
    text += "\n## Scalar instructions\n\nRV64IMFD with Zfhmin, without compressed instructions.\n\n";
    for line in ScalarOp::ALL.chunks(8) {
        let names: Vec<_> = line.iter().map(|op| format!("`{}`", op.mnemonic())).collect();
        text += &format!("{}\n", names.join(" "));
    }
    text
}

fn section(definition: &Definition) -> String {
    let Definition { mnemonic, opcodes, .. } = definition;
    let (first_opcode, variants) = (opcodes.first, opcodes.all().len() as u16);
    let mut text = format!("\n### {mnemonic}\n\n");
    for line in definition.doc.lines() {
        text += &format!("{}\n", line.trim());
    }
    let pipe = match definition.modifiers.iter().any(|(name, _)| *name == definition.pipe) {
        true => format!("`{}`", definition.pipe),
        false => definition.pipe.to_uppercase(),
    };
    let opcodes = match variants {
        1 => format!("Opcode {first_opcode:#05x}"),
        _ => format!("Opcodes {first_opcode:#05x} to {:#05x}", first_opcode + variants - 1),
    };
    text += &format!("\n{opcodes}, on pipe {pipe}.\n");
    if definition.modifiers.is_empty() && definition.fields.is_empty() {
        return text;
    }
    text += "\n| Operand | Place |\n|---|---|\n";
    for (name, values) in definition.modifiers {
        let values = values().into_iter().map(|value| if value.is_empty() { "none".into() } else { value });
        text += &format!("| `{name}` | modifier: {} |\n", values.collect::<Vec<_>>().join(", "));
    }
    for vector in definition.vectors {
        text += &format!("| `{}` | `{}`, strided |\n", vector.name, word_name(vector));
    }
    for field in definition.fields {
        let last = field.shift + field.bits - 1;
        text += &format!("| `{}` | `{}`, bits {}-{last} |\n", field.name, word_name(field), field.shift);
    }
    if definition.masked {
        text += "| `mask` | `c0` and `c1` |\n";
    }
    text
}

fn word_name(field: &Field) -> String {
    match field.word.checked_sub(REGISTER_WORDS) {
        Some(config) => format!("c{config}"),
        None => format!("rs{}", field.word + 1),
    }
}

#[test]
fn the_reference_in_the_docs_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/instructions.md");
    ge_files::assert_generated(path, &manual());
}
