//! No program makes the emulator panic, hang or touch memory outside the chip.
#![no_main]

use ge_emulator::{Call, Chip, Code, L2, Memory, Options, Trace};
use ge_isa::memory_map::CODE_BASE;
use ge_isa::scalar::ScalarOp;
use ge_isa::{CONFIG_PAIRS, Instr, OPERAND_WORDS, Opcode, REGISTER_WORDS, Space};
use ge_target::{Takes, Target};
use ge_tensor::Tensor;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

const SMALL_BUFFERS: &str = "l0a_kib = 8\nl0b_kib = 8\nl0c_kib = 16\nl1_kib = 16\nub_kib = 16";
const GM_BYTES: usize = 8192;
const FIRST_REGISTER: u8 = 20;
const POINTER: u32 = 31;

/// Mostly an operand that a real program might have, so that instructions get past the rules.
fn operand(input: &mut Unstructured, unit: u64, base: u64) -> u64 {
    let small = u64::from(input.arbitrary::<u8>().unwrap_or(0));
    match input.arbitrary::<u8>().unwrap_or(0) % 8 {
        0..=2 => base + small % 4 * unit,
        3 | 4 => base + small * unit,
        5 | 6 => base + small * 32,
        _ => input.arbitrary().unwrap_or(0),
    }
}

/// Jumps over the operands, loads them into registers, and issues the instruction.
fn issue(code: &mut Vec<u32>, opcode: Opcode, words: [u64; OPERAND_WORDS]) {
    if code.len().is_multiple_of(2) {
        code.push(ScalarOp::Addi.pattern());
    }
    code.push(ScalarOp::Jal.pattern() | POINTER << 7 | (4 + 8 * OPERAND_WORDS as u32) << 20);
    code.extend(words.iter().flat_map(|&word| [word as u32, (word >> 32) as u32]));
    for word in 0..OPERAND_WORDS as u32 {
        code.push(
            ScalarOp::Ld.pattern()
                | (u32::from(FIRST_REGISTER) + word) << 7
                | POINTER << 15
                | (8 * word) << 20,
        );
    }
    for pair in 0..CONFIG_PAIRS {
        let first = FIRST_REGISTER + (REGISTER_WORDS + 2 * pair) as u8;
        code.push(Opcode::config(pair).word([first, first + 1, 0]));
    }
    code.push(opcode.word([0, 1, 2].map(|word| FIRST_REGISTER + word)));
}

fn program(input: &mut Unstructured, source: u64, gm: u64) -> Result<Vec<u8>> {
    let mut code = Vec::new();
    while !input.is_empty() {
        let opcode = Opcode(input.int_in_range(0..=0x7ff)?);
        let Some(blank) = Instr::from_opcode(opcode) else {
            code.push(input.arbitrary()?);
            continue;
        };
        // Strides and masks come from these bits, and the other operands replace their part of them.
        let mut words = [0; OPERAND_WORDS];
        for word in &mut words {
            *word = if input.ratio(1, 8)? { input.arbitrary::<u64>()? & 0x000f_000f_ffff_ffff } else { 0 };
        }
        let copies_in = matches!(blank, Instr::CopyIn { .. });
        for part in blank.operands() {
            let value = match part.operand {
                ge_isa::Operand::Address(_, Space::Gm) if copies_in => operand(input, 4, source),
                ge_isa::Operand::Address(_, Space::Gm) => operand(input, 4, gm),
                ge_isa::Operand::Address(_, space) => operand(input, space.alignment() as u64, 0),
                ge_isa::Operand::Integer(_) => operand(input, 1, 0),
            };
            let (word, field) = (&mut words[part.field.word], part.field);
            *word = *word & !(field.max() << field.shift) | (value & field.max()) << field.shift;
        }
        issue(&mut code, opcode, words);
    }
    code.push(ScalarOp::Jalr.pattern() | 1 << 15);
    Ok(code.into_iter().flat_map(u32::to_le_bytes).collect())
}

libfuzzer_sys::fuzz_target!(|input: (bool, bool, u8, &[u8])| {
    let (check, portable, cores, bytes) = input;
    let mut memory = Memory::new();
    let gm = memory.add_zeroed(GM_BYTES).unwrap();
    let data: Vec<u8> = bytes.iter().copied().cycle().take(GM_BYTES / 2).collect();
    memory.write(gm, &data).unwrap();
    // Copies of constants take a way of their own.
    let source = if cores < 128 { memory.add_constant(Tensor::from_vec(&[data.len()], data)) } else { gm };
    let Ok(image) = program(&mut Unstructured::new(bytes), source, gm) else { return };
    let kernel = ("kernel".to_owned(), CODE_BASE..CODE_BASE + image.len() as u64);
    let code = Code::new(image, [kernel]).unwrap();

    thread_local!(static SMALL: [Target; 2] = ["ascend310", "ascend910b4"]
        .map(|base| Target::from_toml(&format!("base = '{base}'\n{SMALL_BUFFERS}")).unwrap()));
    let target = SMALL.with(|both| both[usize::from(cores % 2)].clone());
    let takes = [Takes::Cube, Takes::Vector, Takes::Groups][usize::from(cores % 3)];
    let call = Call { symbol: "kernel", cores: 2, takes, arguments: &[gm], operands: &[] };
    let options = Options { check, portable, threads: 1, trace: Trace::Instructions, work_limit: 1 << 16 };
    if let Ok(run) = Chip::new(&target, options).call_alone(&code, call, &mut memory) {
        L2::new(&target).replay(&run);
    }
});
