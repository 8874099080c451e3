//! Any word disassembles, and any NPU instruction encodes back to what it was decoded from.
#![no_main]

use ge_isa::{Decoded, OPERAND_WORDS};

libfuzzer_sys::fuzz_target!(|input: (u32, [u64; OPERAND_WORDS], &[u8])| {
    let (word, operands, elf) = input;
    assert!(!ge_isa::disassemble(word, operands[0]).is_empty());
    if let Some(Decoded::Npu { instr: blank, registers }) = ge_isa::decode(word) {
        let instr = blank.with_operands(&operands);
        let encoded = instr.encode().unwrap();
        assert_eq!(encoded.opcode.word(registers), word);
        assert_eq!(blank.with_operands(&encoded.pack().unwrap()), instr);
    }
    if let Ok(code) = ge_emulator::Code::load(elf) {
        assert!(code.symbols().all(|symbol| code.disassemble(symbol).is_ok()));
    }
});
