//! Instructions as text.

use std::fmt;

use crate::FULL_MASK;
use crate::define::Visited;
use crate::encoding::{Decoded, decode};
use crate::scalar::integer_register;
use crate::table::Instr;

/// Spells the instruction word at `address`. The operands of an NPU instruction are in registers,
/// so only a running program knows their values.
pub fn disassemble(word: u32, address: u64) -> String {
    match decode(word) {
        Some(Decoded::Scalar(scalar)) => scalar.disassemble(address),
        Some(Decoded::Config { pair, registers }) => {
            format!("config.{pair} {}", registers.map(integer_register).join(", "))
        }
        Some(Decoded::Npu { instr, registers }) => {
            let words = instr.operands().iter().map(|part| part.field.word + 1).max().unwrap_or(0);
            let used: Vec<_> = registers.into_iter().take(words).map(integer_register).collect();
            format!("{} {}", instr.full_name(), used.join(", ")).trim_end().to_owned()
        }
        None => format!(".word {word:#010x}"),
    }
}

/// Shows the operands by name. Dense strides and a full mask are left out.
impl fmt::Display for Instr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.full_name();
        self.visit(|field, visited| {
            let value = match visited {
                Visited::Vector(vector) if vector.packed_strides() == 0 => {
                    format!("ub:{:#x}", vector.address)
                }
                Visited::Vector(vector) => {
                    format!("ub:{:#x}[{},{}]", vector.address, vector.block_stride, vector.repeat_stride)
                }
                Visited::Address(address, space) => format!("{space}:{address:#x}"),
                Visited::Integer(bits) if matches!(field.name, "scale" | "slope" | "scalar" | "value") => {
                    format!("{bits:#x}")
                }
                Visited::Integer(integer) => integer.to_string(),
                Visited::Mask(FULL_MASK) => return,
                Visited::Mask(mask) => format!("{mask:#x}"),
            };
            text += &format!(" {}={value}", field.name);
        });
        formatter.pad(&text)
    }
}
