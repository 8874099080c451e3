//! The opcodes of NPU instructions, and their place in RISC-V's R4 format.

/// The operand words that travel in `rs1`, `rs2` and `rs3`.
pub const REGISTER_WORDS: usize = 3;
/// The pairs of configuration registers.
pub const CONFIG_PAIRS: usize = 2;
/// All operand words.
pub const OPERAND_WORDS: usize = REGISTER_WORDS + 2 * CONFIG_PAIRS;

/// RISC-V's major opcodes custom-0 and custom-1.
pub(crate) const MAJOR_OPCODES: [u32; 2] = [0x0b, 0x2b];

/// Names an NPU instruction with its modifiers. From the top, its 11 bits are the choice of major
/// opcode, `funct2`, `funct3` and the `rd` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(pub u16);

impl Opcode {
    /// The instruction that writes `rs1` and `rs2` to a pair of configuration registers.
    pub fn config(pair: usize) -> Self {
        Self(pair as u16)
    }

    fn parts(self) -> [u32; 4] {
        let code = u32::from(self.0);
        [MAJOR_OPCODES[(code >> 10) as usize & 1], (code >> 5) & 7, (code >> 8) & 3, code & 31]
    }

    /// The instruction word, given the numbers of `rs1`, `rs2` and `rs3`.
    pub fn word(self, registers: [u8; REGISTER_WORDS]) -> u32 {
        let [major, funct3, funct2, rd] = self.parts();
        let [rs1, rs2, rs3] = registers.map(u32::from);
        major | rd << 7 | funct3 << 12 | rs1 << 15 | rs2 << 20 | funct2 << 25 | rs3 << 27
    }

    /// The same as a line for LLVM's assembler, given three registers such as `$0` or `zero`.
    pub fn assembly(self, registers: [&str; REGISTER_WORDS]) -> String {
        let [major, funct3, funct2, rd] = self.parts();
        format!(".insn r4 {major}, {funct3}, {funct2}, x{rd}, {}", registers.join(", "))
    }
}
