use ge_isa::scalar::ScalarOp;
use ge_isa::{FULL_MASK, Instr, Pipe, Space, Strided, VUnaryOp};
use ge_tensor::DType;

use super::{INPUT, OUTPUT, Program, decode, encode};

fn copy(dst: u64, src: u64) -> Instr {
    let (dst, src) = (Strided::dense(dst), Strided::dense(src));
    Instr::VUnary { op: VUnaryOp::Copy, dtype: DType::F32, dst, src, repeats: 1, mask: FULL_MASK }
}

/// 256 bytes in UB that `pipe` may use.
fn loaded_for(pipe: Pipe) -> Program {
    let mut program = Program::default();
    program.copy_in(Space::Ub, 0, INPUT, 256).sync(Pipe::Mte2, pipe);
    program
}

#[track_caller]
fn assert_fault(program: &Program, cores: usize, parts: &[&str]) {
    let message = program.fault(cores);
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_hazard_names_both_instructions() {
    insta::assert_snapshot!(
        Program::default().copy_in(Space::Ub, 0, INPUT, 256).npu(copy(256, 0)).fault(1),
        @"hazard in kernel k: core 0, at 0x100d0 (vunary.copy.f32 dst=ub:0x100 src=ub:0x0 repeats=1): pipe v reads ub:0x0, which pipe mte2 may still be writing at 0x10088 (copy_in.ub t0, t1, zero): no flag from mte2 to v orders them"
    );
}

#[test]
fn one_pipe_needs_barriers() {
    assert_fault(loaded_for(Pipe::V).npu(copy(256, 0)).npu(copy(512, 256)), 1, &["hazard", "no barrier"]);
    assert_fault(
        loaded_for(Pipe::V).npu(copy(256, 0)).npu(copy(0, 0)),
        1,
        &["writes ub:0x0", "still be reading"],
    );
}

#[test]
fn unwritten_bytes_may_not_be_read() {
    assert_fault(loaded_for(Pipe::V).npu(copy(512, 32)), 1, &["ub:0x100, which nothing wrote"]);
    let mut program = loaded_for(Pipe::Mte3);
    program.copy_out(OUTPUT, 0, 31).sync(Pipe::Mte3, Pipe::Mte2).copy_in(Space::Ub, 0, OUTPUT, 32);
    assert_fault(&program, 1, &["gm:0x2000000001f, which nothing wrote"]);
}

#[test]
fn global_memory_is_checked_between_pipes_and_cores() {
    let mut program = loaded_for(Pipe::Mte3);
    assert_fault(program.copy_out(OUTPUT, 0, 64), 2, &["hazard", "core 0 writes and core 1 writes gm:"]);
    assert_fault(program.copy_in(Space::Ub, 512, OUTPUT + 63, 1), 1, &["no flag from mte3 to mte2"]);
}

#[test]
fn interleaved_bursts_are_no_hazard() {
    let mut program = loaded_for(Pipe::Mte3);
    for dst in [OUTPUT, OUTPUT + 3] {
        program.npu(Instr::CopyOut {
            atomic: None,
            dst,
            src: 0,
            bursts: 4,
            bytes: 3,
            dst_stride: 6,
            src_stride: 32,
        });
    }
    let (_, run) = program.run(1, &[0; 256], 24).unwrap();
    assert_eq!(run.writes, std::iter::once(OUTPUT..OUTPUT + 24).collect());
}

#[test]
fn atomic_adds_follow_all_plain_writes() {
    let atomic = Some(DType::F16);
    let add =
        Instr::CopyOut { atomic, dst: OUTPUT, src: 0, bursts: 1, bytes: 2, dst_stride: 0, src_stride: 0 };
    assert_fault(loaded_for(Pipe::Mte3).npu(add), 2, &["an atomic add reads"]);

    // Only core 0 stores the first value: the others branch 8 bytes on, over that store.
    let mut program = loaded_for(Pipe::Mte3);
    program.npu(add).constant(5, OUTPUT).scalar(ScalarOp::Bne, 8, 10, 0).scalar(ScalarOp::Sh, 0, 5, 0);
    let (output, _) = program.run(4, &encode(DType::F16, &[1.5; 128]), 2).unwrap();
    assert_eq!(decode(DType::F16, output), [6.0]);
}

#[test]
fn broken_rules_trap() {
    let (from, to) = (Pipe::V, Pipe::M);
    let new = Program::default;
    for (program, expected) in [
        (new().copy_in(Space::Ub, 0, INPUT + 1, 4096), "out of bounds"),
        (new().copy_in(Space::Ub, (256 << 10) - 32, INPUT, 33), "out of bounds"),
        (new().copy_in(Space::L1, 16, INPUT, 32), "out of alignment"),
        (loaded_for(Pipe::Mte3).copy_out(INPUT, 0, 32), "is a constant"),
        (new().copy_in(Space::L0a, 0, INPUT, 32), "unknown instruction"),
        (new().npu(Instr::WaitFlag { from, to, id: 0 }), "can never end"),
        (new().npu(Instr::SetFlag { from, to, id: 1 }).npu(Instr::SetFlag { from, to, id: 1 }), "still set"),
        (new().npu(Instr::SetFlag { from, to, id: 8 }), "8 flags"),
        (new().scalar(ScalarOp::Ld, 5, 0, 8), "out of bounds"),
        (new().scalar(ScalarOp::Jal, 0, 0, 0), "runaway loop"),
    ] {
        assert_fault(program, 2, &["trap in kernel k: core 0, at 0x", expected]);
    }
}

#[test]
fn a_loop_that_keeps_writing_is_stopped_by_its_moves() {
    let mut program = loaded_for(Pipe::Mte3);
    program
        .scalar(ScalarOp::Auipc, 28, 0, 0)
        .copy_out(OUTPUT, 0, 32)
        .npu(Instr::Barrier { pipe: Pipe::Mte3 });
    let message = program.scalar(ScalarOp::Jalr, 0, 28, 0).fault(1);
    let cycles: u64 = message.rsplit(' ').nth(1).unwrap().parse().unwrap();
    assert!(message.contains("runaway loop") && cycles < 1 << 20, "{message}");
}
