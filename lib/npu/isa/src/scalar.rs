//! The scalar unit's instructions: RV64IMFD with Zfhmin.

use Bank::{F, X};
use Format::{
    Bare, Binary, Branch, Convert, Csr, CsrImmediate, Fence, Fused, Immediate, Jump, Load, Move, Rounded,
    Shift, Store, Upper,
};

/// A register file: the integer or the floating-point one.
#[derive(Clone, Copy)]
enum Bank {
    X,
    F,
}

/// Which bits of a word are operands. Where there are two banks, the first is the result's.
#[derive(Clone, Copy)]
enum Format {
    Upper,
    Jump,
    Branch,
    Load(Bank),
    Store(Bank),
    Immediate,
    /// With the width of the shift amount.
    Shift(u32),
    Binary(Bank, Bank),
    /// Two floating-point operands and a rounding mode.
    Rounded,
    /// Three floating-point operands and a rounding mode.
    Fused,
    /// One operand and a rounding mode.
    Convert(Bank, Bank),
    Move(Bank, Bank),
    Csr,
    CsrImmediate,
    Fence,
    Bare,
}

impl Format {
    /// The bits that tell which instruction a word is.
    fn fixed_bits(self) -> u32 {
        match self {
            Upper | Jump => 0x0000_007f,
            Branch | Load(_) | Store(_) | Immediate | Csr | CsrImmediate | Fence => 0x0000_707f,
            Shift(width) => u32::MAX << (20 + width) | 0x707f,
            Binary(..) => 0xfe00_707f,
            Rounded => 0xfe00_007f,
            Fused => 0x0600_007f,
            Convert(..) => 0xfff0_007f,
            Move(..) => 0xfff0_707f,
            Bare => u32::MAX,
        }
    }

    fn immediate(self, word: u32) -> i32 {
        let signed = word as i32;
        let bits = |from: u32, count: u32, to: u32| ((word >> from & ((1 << count) - 1)) << to) as i32;
        match self {
            Upper => signed & !0xfff,
            Jump => signed >> 31 << 20 | bits(21, 10, 1) | bits(20, 1, 11) | bits(12, 8, 12),
            Branch => signed >> 31 << 12 | bits(25, 6, 5) | bits(8, 4, 1) | bits(7, 1, 11),
            Load(_) | Immediate => signed >> 20,
            Store(_) => signed >> 25 << 5 | bits(7, 5, 0),
            Shift(width) => bits(20, width, 0),
            Csr | CsrImmediate => bits(20, 12, 0),
            _ => 0,
        }
    }
}

macro_rules! scalar_instructions {
    ($($name:ident $mnemonic:literal = $pattern:literal, $format:expr;)*) => {
        /// A scalar instruction without its operands. RISC-V's manual defines each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ScalarOp { $($name),* }

        impl ScalarOp {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];
            const ROWS: &[(&str, u32, Format)] = &[$(($mnemonic, $pattern, $format)),*];
        }
    };
}

scalar_instructions! {
    Lui "lui" = 0x0000_0037, Upper;
    Auipc "auipc" = 0x0000_0017, Upper;
    Jal "jal" = 0x0000_006f, Jump;
    Jalr "jalr" = 0x0000_0067, Load(X);
    Beq "beq" = 0x0000_0063, Branch;
    Bne "bne" = 0x0000_1063, Branch;
    Blt "blt" = 0x0000_4063, Branch;
    Bge "bge" = 0x0000_5063, Branch;
    Bltu "bltu" = 0x0000_6063, Branch;
    Bgeu "bgeu" = 0x0000_7063, Branch;
    Lb "lb" = 0x0000_0003, Load(X);
    Lh "lh" = 0x0000_1003, Load(X);
    Lw "lw" = 0x0000_2003, Load(X);
    Ld "ld" = 0x0000_3003, Load(X);
    Lbu "lbu" = 0x0000_4003, Load(X);
    Lhu "lhu" = 0x0000_5003, Load(X);
    Lwu "lwu" = 0x0000_6003, Load(X);
    Sb "sb" = 0x0000_0023, Store(X);
    Sh "sh" = 0x0000_1023, Store(X);
    Sw "sw" = 0x0000_2023, Store(X);
    Sd "sd" = 0x0000_3023, Store(X);
    Addi "addi" = 0x0000_0013, Immediate;
    Slti "slti" = 0x0000_2013, Immediate;
    Sltiu "sltiu" = 0x0000_3013, Immediate;
    Xori "xori" = 0x0000_4013, Immediate;
    Ori "ori" = 0x0000_6013, Immediate;
    Andi "andi" = 0x0000_7013, Immediate;
    Slli "slli" = 0x0000_1013, Shift(6);
    Srli "srli" = 0x0000_5013, Shift(6);
    Srai "srai" = 0x4000_5013, Shift(6);
    Addiw "addiw" = 0x0000_001b, Immediate;
    Slliw "slliw" = 0x0000_101b, Shift(5);
    Srliw "srliw" = 0x0000_501b, Shift(5);
    Sraiw "sraiw" = 0x4000_501b, Shift(5);
    Add "add" = 0x0000_0033, Binary(X, X);
    Sll "sll" = 0x0000_1033, Binary(X, X);
    Slt "slt" = 0x0000_2033, Binary(X, X);
    Sltu "sltu" = 0x0000_3033, Binary(X, X);
    Xor "xor" = 0x0000_4033, Binary(X, X);
    Srl "srl" = 0x0000_5033, Binary(X, X);
    Or "or" = 0x0000_6033, Binary(X, X);
    And "and" = 0x0000_7033, Binary(X, X);
    Sub "sub" = 0x4000_0033, Binary(X, X);
    Sra "sra" = 0x4000_5033, Binary(X, X);
    Addw "addw" = 0x0000_003b, Binary(X, X);
    Subw "subw" = 0x4000_003b, Binary(X, X);
    Sllw "sllw" = 0x0000_103b, Binary(X, X);
    Srlw "srlw" = 0x0000_503b, Binary(X, X);
    Sraw "sraw" = 0x4000_503b, Binary(X, X);
    Mul "mul" = 0x0200_0033, Binary(X, X);
    Mulh "mulh" = 0x0200_1033, Binary(X, X);
    Mulhsu "mulhsu" = 0x0200_2033, Binary(X, X);
    Mulhu "mulhu" = 0x0200_3033, Binary(X, X);
    Div "div" = 0x0200_4033, Binary(X, X);
    Divu "divu" = 0x0200_5033, Binary(X, X);
    Rem "rem" = 0x0200_6033, Binary(X, X);
    Remu "remu" = 0x0200_7033, Binary(X, X);
    Mulw "mulw" = 0x0200_003b, Binary(X, X);
    Divw "divw" = 0x0200_403b, Binary(X, X);
    Divuw "divuw" = 0x0200_503b, Binary(X, X);
    Remw "remw" = 0x0200_603b, Binary(X, X);
    Remuw "remuw" = 0x0200_703b, Binary(X, X);
    Fence "fence" = 0x0000_000f, Fence;
    Ecall "ecall" = 0x0000_0073, Bare;
    Ebreak "ebreak" = 0x0010_0073, Bare;
    Csrrw "csrrw" = 0x0000_1073, Csr;
    Csrrs "csrrs" = 0x0000_2073, Csr;
    Csrrc "csrrc" = 0x0000_3073, Csr;
    Csrrwi "csrrwi" = 0x0000_5073, CsrImmediate;
    Csrrsi "csrrsi" = 0x0000_6073, CsrImmediate;
    Csrrci "csrrci" = 0x0000_7073, CsrImmediate;
    Flh "flh" = 0x0000_1007, Load(F);
    Fsh "fsh" = 0x0000_1027, Store(F);
    Flw "flw" = 0x0000_2007, Load(F);
    Fsw "fsw" = 0x0000_2027, Store(F);
    Fld "fld" = 0x0000_3007, Load(F);
    Fsd "fsd" = 0x0000_3027, Store(F);
    FmaddS "fmadd.s" = 0x0000_0043, Fused;
    FmsubS "fmsub.s" = 0x0000_0047, Fused;
    FnmsubS "fnmsub.s" = 0x0000_004b, Fused;
    FnmaddS "fnmadd.s" = 0x0000_004f, Fused;
    FaddS "fadd.s" = 0x0000_0053, Rounded;
    FsubS "fsub.s" = 0x0800_0053, Rounded;
    FmulS "fmul.s" = 0x1000_0053, Rounded;
    FdivS "fdiv.s" = 0x1800_0053, Rounded;
    FsqrtS "fsqrt.s" = 0x5800_0053, Convert(F, F);
    FsgnjS "fsgnj.s" = 0x2000_0053, Binary(F, F);
    FsgnjnS "fsgnjn.s" = 0x2000_1053, Binary(F, F);
    FsgnjxS "fsgnjx.s" = 0x2000_2053, Binary(F, F);
    FminS "fmin.s" = 0x2800_0053, Binary(F, F);
    FmaxS "fmax.s" = 0x2800_1053, Binary(F, F);
    FleS "fle.s" = 0xa000_0053, Binary(X, F);
    FltS "flt.s" = 0xa000_1053, Binary(X, F);
    FeqS "feq.s" = 0xa000_2053, Binary(X, F);
    FclassS "fclass.s" = 0xe000_1053, Move(X, F);
    FcvtWS "fcvt.w.s" = 0xc000_0053, Convert(X, F);
    FcvtWuS "fcvt.wu.s" = 0xc010_0053, Convert(X, F);
    FcvtLS "fcvt.l.s" = 0xc020_0053, Convert(X, F);
    FcvtLuS "fcvt.lu.s" = 0xc030_0053, Convert(X, F);
    FcvtSW "fcvt.s.w" = 0xd000_0053, Convert(F, X);
    FcvtSWu "fcvt.s.wu" = 0xd010_0053, Convert(F, X);
    FcvtSL "fcvt.s.l" = 0xd020_0053, Convert(F, X);
    FcvtSLu "fcvt.s.lu" = 0xd030_0053, Convert(F, X);
    FmaddD "fmadd.d" = 0x0200_0043, Fused;
    FmsubD "fmsub.d" = 0x0200_0047, Fused;
    FnmsubD "fnmsub.d" = 0x0200_004b, Fused;
    FnmaddD "fnmadd.d" = 0x0200_004f, Fused;
    FaddD "fadd.d" = 0x0200_0053, Rounded;
    FsubD "fsub.d" = 0x0a00_0053, Rounded;
    FmulD "fmul.d" = 0x1200_0053, Rounded;
    FdivD "fdiv.d" = 0x1a00_0053, Rounded;
    FsqrtD "fsqrt.d" = 0x5a00_0053, Convert(F, F);
    FsgnjD "fsgnj.d" = 0x2200_0053, Binary(F, F);
    FsgnjnD "fsgnjn.d" = 0x2200_1053, Binary(F, F);
    FsgnjxD "fsgnjx.d" = 0x2200_2053, Binary(F, F);
    FminD "fmin.d" = 0x2a00_0053, Binary(F, F);
    FmaxD "fmax.d" = 0x2a00_1053, Binary(F, F);
    FleD "fle.d" = 0xa200_0053, Binary(X, F);
    FltD "flt.d" = 0xa200_1053, Binary(X, F);
    FeqD "feq.d" = 0xa200_2053, Binary(X, F);
    FclassD "fclass.d" = 0xe200_1053, Move(X, F);
    FcvtWD "fcvt.w.d" = 0xc200_0053, Convert(X, F);
    FcvtWuD "fcvt.wu.d" = 0xc210_0053, Convert(X, F);
    FcvtLD "fcvt.l.d" = 0xc220_0053, Convert(X, F);
    FcvtLuD "fcvt.lu.d" = 0xc230_0053, Convert(X, F);
    FcvtDW "fcvt.d.w" = 0xd200_0053, Convert(F, X);
    FcvtDWu "fcvt.d.wu" = 0xd210_0053, Convert(F, X);
    FcvtDL "fcvt.d.l" = 0xd220_0053, Convert(F, X);
    FcvtDLu "fcvt.d.lu" = 0xd230_0053, Convert(F, X);
    FmvXW "fmv.x.w" = 0xe000_0053, Move(X, F);
    FmvWX "fmv.w.x" = 0xf000_0053, Move(F, X);
    FmvXD "fmv.x.d" = 0xe200_0053, Move(X, F);
    FmvDX "fmv.d.x" = 0xf200_0053, Move(F, X);
    FmvXH "fmv.x.h" = 0xe400_0053, Move(X, F);
    FmvHX "fmv.h.x" = 0xf400_0053, Move(F, X);
    FcvtSD "fcvt.s.d" = 0x4010_0053, Convert(F, F);
    FcvtSH "fcvt.s.h" = 0x4020_0053, Convert(F, F);
    FcvtDS "fcvt.d.s" = 0x4200_0053, Convert(F, F);
    FcvtDH "fcvt.d.h" = 0x4220_0053, Convert(F, F);
    FcvtHS "fcvt.h.s" = 0x4400_0053, Convert(F, F);
    FcvtHD "fcvt.h.d" = 0x4410_0053, Convert(F, F);
}

impl ScalarOp {
    /// The name in RISC-V's manual.
    pub(crate) fn mnemonic(self) -> &'static str {
        Self::ROWS[self as usize].0
    }

    /// The instruction word with every operand zero.
    pub fn pattern(self) -> u32 {
        Self::ROWS[self as usize].1
    }

    fn format(self) -> Format {
        Self::ROWS[self as usize].2
    }
}

/// A decoded scalar instruction. Fields that its format lacks mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub op: ScalarOp,
    pub rd: u8,
    pub rs1: u8,
    pub rs2: u8,
    pub rs3: u8,
    /// RISC-V's `rm` field.
    pub rounding: u8,
    pub immediate: i32,
}

impl Scalar {
    pub(crate) fn decode(word: u32) -> Option<Self> {
        let &op = ScalarOp::ALL.iter().find(|op| word & op.format().fixed_bits() == op.pattern())?;
        let [rd, rs1, rs2, rs3] = [7, 15, 20, 27].map(|shift| (word >> shift & 31) as u8);
        let rounding = (word >> 12 & 7) as u8;
        Some(Self { op, rd, rs1, rs2, rs3, rounding, immediate: op.format().immediate(word) })
    }

    /// Spells the instruction, which lies at `address`.
    pub(crate) fn disassemble(self, address: u64) -> String {
        let Self { op, rd, rs1, rs2, rs3, immediate, .. } = self;
        let (x, f) = (integer_register, |number| register(F, number));
        let target = address.wrapping_add_signed(immediate.into());
        let rounding =
            [", rne", ", rtz", ", rdn", ", rup", ", rmm", ", ?", ", ?", ""][usize::from(self.rounding)];
        let operands = match op.format() {
            Upper => format!("{}, {:#x}", x(rd), immediate as u32 >> 12),
            Jump => format!("{}, {target:#x}", x(rd)),
            Branch => format!("{}, {}, {target:#x}", x(rs1), x(rs2)),
            Load(bank) => format!("{}, {immediate}({})", register(bank, rd), x(rs1)),
            Store(bank) => format!("{}, {immediate}({})", register(bank, rs2), x(rs1)),
            Immediate | Shift(_) => format!("{}, {}, {immediate}", x(rd), x(rs1)),
            Binary(to, from) => {
                format!("{}, {}, {}", register(to, rd), register(from, rs1), register(from, rs2))
            }
            Rounded => format!("{}, {}, {}{rounding}", f(rd), f(rs1), f(rs2)),
            Fused => format!("{}, {}, {}, {}{rounding}", f(rd), f(rs1), f(rs2), f(rs3)),
            Convert(to, from) => format!("{}, {}{rounding}", register(to, rd), register(from, rs1)),
            Move(to, from) => format!("{}, {}", register(to, rd), register(from, rs1)),
            Csr => format!("{}, {immediate:#x}, {}", x(rd), x(rs1)),
            CsrImmediate => format!("{}, {immediate:#x}, {rs1}", x(rd)),
            Fence | Bare => return op.mnemonic().to_owned(),
        };
        format!("{} {operands}", op.mnemonic())
    }
}

pub(crate) fn integer_register(number: u8) -> String {
    register(X, number)
}

/// A register's name in the calling convention.
fn register(bank: Bank, number: u8) -> String {
    match (bank, number) {
        (X, 0..=4) => ["zero", "ra", "sp", "gp", "tp"][usize::from(number)].to_owned(),
        (X, 5..=7) => format!("t{}", number - 5),
        (X, 28..) => format!("t{}", number - 25),
        (F, 0..=7) => format!("ft{number}"),
        (F, 28..) => format!("ft{}", number - 20),
        (F, _) => format!("f{}", register(X, number)),
        (X, 8..=9) => format!("s{}", number - 8),
        (X, 10..=17) => format!("a{}", number - 10),
        (X, 18..=27) => format!("s{}", number - 16),
    }
}
