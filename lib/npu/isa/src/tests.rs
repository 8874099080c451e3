use ge_tensor::DType;

use crate::*;

#[test]
fn opcodes_and_fields_do_not_overlap() {
    let mut next_free = CONFIG_PAIRS as u16;
    for definition in DEFINITIONS {
        assert!(definition.opcodes.first >= next_free, "{}", definition.mnemonic);
        next_free = definition.opcodes.all().end;

        let mut used = [0u64; OPERAND_WORDS];
        if definition.masked {
            used[REGISTER_WORDS..][..2].fill(u64::MAX);
        }
        let strides = definition.vectors.iter().map(|&field| Field { shift: 32, bits: 32, ..field });
        for field in definition.fields.iter().chain(definition.vectors).copied().chain(strides) {
            let bits = field.max() << field.shift;
            assert_eq!(used[field.word] & bits, 0, "{}.{}", definition.mnemonic, field.name);
            used[field.word] |= bits;
        }
    }
    assert!(next_free <= 1 << 11);
}

#[test]
fn every_opcode_survives_encoding() {
    let words = std::array::from_fn(|index| 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(index as u64 + 1));
    for opcode in (0..1 << 11).map(Opcode) {
        let Some(blank) = Instr::from_opcode(opcode) else { continue };
        let registers = [5, 17, 31];
        assert_eq!(decode(opcode.word(registers)), Some(Decoded::Npu { instr: blank, registers }));

        let instr = blank.with_operands(&words);
        assert_eq!(instr.definition().build(&instr.statics().unwrap()), Some(instr.map(|_, _, _| 0, |_| 0)));
        let encoded = instr.encode().unwrap();
        assert_eq!(encoded.opcode, opcode);
        assert_eq!(blank.with_operands(&encoded.pack().unwrap()), instr);
    }
}

#[test]
fn an_operand_that_is_too_large_is_refused() {
    let fill = Instr::VFill { dtype: DType::F16, dst: Strided::dense(0), repeats: 256, value: 0, mask: 1 };
    assert_eq!(fill.encode().unwrap().pack().unwrap_err().to_string(), "repeats = 256 does not fit 8 bits");
}

#[test]
fn instructions_print_their_operands() {
    let src = Strided { address: 0x40, block_stride: 0, repeat_stride: 1 };
    let dst = Strided::dense(0x100);
    let exp = Instr::VUnary { op: VUnaryOp::Exp, dtype: DType::F16, dst, src, repeats: 3, mask: 0xff };
    assert_eq!(exp.to_string(), "vunary.exp.f16 dst=ub:0x100 src=ub:0x40[0,1] repeats=3 mask=0xff");
    assert_eq!(disassemble(exp.opcode().unwrap().word([10, 11, 0]), 0), "vunary.exp.f16 a0, a1");
}

#[test]
fn scalar_words_disassemble() {
    for (word, text) in [
        (0xff01_0113, "addi sp, sp, -16"),
        (0x0011_3423, "sd ra, 8(sp)"),
        (0xfeb5_1ee3, "bne a0, a1, 0xffc"),
        (0x0000_8067, "jalr zero, 0(ra)"),
        (0xc005_1553, "fcvt.w.s a0, fa0, rtz"),
        (0x0000_0000, ".word 0x00000000"),
    ] {
        assert_eq!(disassemble(word, 0x1000), text);
    }
}

#[test]
fn a_missing_form_has_neighbours_in_other_types() {
    let (dst, src, mask) = (Strided::dense(0), Strided::dense(0), FULL_MASK);
    let exp: Instr = Instr::VUnary { op: VUnaryOp::Exp, dtype: DType::I32, dst, src, repeats: 1, mask };
    assert!(!exp.exists());
    let names: Vec<_> = exp.nearest_forms().iter().map(Instr::full_name).collect();
    assert_eq!(names, ["vunary.exp.f32", "vunary.exp.f16"]);
}

#[test]
fn flags_keep_the_opcodes_that_they_had_before_the_fix_pipe() {
    let opcode = |from, to| Instr::<u64>::WaitFlag { from, to, id: 0 }.opcode().map(|opcode| opcode.0);
    assert_eq!(opcode(Pipe::Mte2, Pipe::V), Some(0x050 + 4 * 6 + 1));
    assert_eq!(opcode(Pipe::Mte3, Pipe::Mte2), Some(0x050 + 5 * 6 + 4));
    assert_eq!(opcode(Pipe::M, Pipe::Fix), Some(0x050 + 36 + 2));
    assert_eq!(opcode(Pipe::Fix, Pipe::M), Some(0x050 + 42 + 2));
    assert_eq!(opcode(Pipe::Fix, Pipe::Fix), None);
}

#[test]
fn nothing_leads_between_ub_and_the_cube_on_a_split_chip() {
    let forms = || (0..1 << 11).map(Opcode).filter_map(Instr::from_opcode).filter(Instr::exists);
    let is_split = |form: &Instr| CoreKind::ALL.iter().any(|&kind| form.runs_on(Some(kind)));
    let moves = forms().filter(|form| !is_split(form) && !form.mnemonic().ends_with("_flag"));
    let mut missing: Vec<_> = moves.map(|form| form.mnemonic()).collect();
    missing.dedup();
    assert_eq!(missing, ["copy_to_l1", "copy_to_ub", "drain"]);
}
