use ge_isa::memory_map::{STACK_BASE, STACK_BYTES, UB_BASE};
use ge_isa::scalar::ScalarOp;
use ge_isa::{FULL_MASK, Instr, Pipe, Space, Strided, VUnaryOp};
use ge_tensor::DType;

use super::{INPUT, OUTPUT, Program, decode, encode};

fn copy(dst: u64, src: u64) -> Instr {
    let (dst, src) = (Strided::dense(dst), Strided::dense(src));
    Instr::VUnary { op: VUnaryOp::Copy, dtype: DType::F32, dst, src, repeats: 1, mask: FULL_MASK }
}

/// 256 bytes in UB that `pipe` may use.
pub fn loaded_for(pipe: Pipe) -> Program {
    let mut program = Program::default();
    program.copy_in(Space::Ub, 0, INPUT, 256).sync(Pipe::Mte2, pipe);
    program
}

#[track_caller]
pub fn assert_fault(program: &Program, cores: usize, parts: &[&str]) {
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
    assert_fault(
        program.copy_out(OUTPUT, 0, 64),
        2,
        &["hazard", "core 0 (at 0x", "writes and core 1", "writes gm:"],
    );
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

/// The cycles after which a loop around `body` was stopped.
fn cycles_of_runaway(body: impl FnOnce(&mut Program) -> &mut Program) -> u64 {
    let mut program = Program::default();
    program.copy_in(Space::Ub, 0, INPUT, 4096).sync(Pipe::Mte2, Pipe::Mte3).scalar(ScalarOp::Auipc, 28, 0, 0);
    let message = body(&mut program).scalar(ScalarOp::Jalr, 0, 28, 0).fault(1);
    assert!(message.contains("runaway loop"), "{message}");
    message.rsplit(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_loop_that_keeps_writing_is_stopped_by_its_moves() {
    let barrier = Instr::Barrier { pipe: Pipe::Mte3 };
    let cycles = cycles_of_runaway(|program| program.copy_out(OUTPUT, 0, 32).npu(barrier));
    assert!(cycles < 4500 * 40, "{cycles}");
}

#[test]
fn writing_the_same_bytes_again_is_no_progress() {
    // The record of moves would allow 4096 rounds, of about 40 cycles each.
    let barrier = Instr::Barrier { pipe: Pipe::Mte3 };
    let cycles = cycles_of_runaway(|program| program.copy_out(OUTPUT, 0, 4096).npu(barrier));
    assert!(cycles < 2500 * 40, "{cycles}");
}

#[test]
fn a_loop_of_atomic_adds_is_stopped_before_it_fills_the_host() {
    let (atomic, dst, bytes) = (Some(DType::F32), OUTPUT, 4096);
    let add = Instr::CopyOut { atomic, dst, src: 0, bursts: 1, bytes, dst_stride: 0, src_stride: 0 };
    // 64 adds of 36 cycles reach the limit of 256 KiB.
    let cycles = cycles_of_runaway(|program| program.npu(add));
    assert!(cycles < 3000, "{cycles}");
}

#[test]
fn waiting_for_global_memory_does_not_make_a_scalar_reduction_a_runaway() {
    let mut program = Program::default();
    program.constant(5, INPUT);
    for _ in 0..10_000 {
        program.scalar(ScalarOp::Ld, 6, 5, 0);
    }
    let (_, run) = program.run(1, &[0; 8], 0).unwrap();
    assert!(run.cycles() > 10_000 * 150);
}

#[test]
fn no_address_reaches_past_its_memory() {
    let ub_end = UB_BASE + (256 << 10);
    let ends = [0, UB_BASE - 8, ub_end, STACK_BASE - 8, STACK_BASE + STACK_BYTES, INPUT - 8, INPUT + 4096];
    for address in ends.into_iter().chain([OUTPUT - 8, OUTPUT + 4096, 3 * INPUT, 1 << 63, u64::MAX - 7]) {
        let scalar = |op| {
            let mut program = Program::default();
            program.constant(5, address).scalar(op, 0, 5, 0);
            program
        };
        let parts = ["trap", "out of bounds"];
        assert_fault(&scalar(ScalarOp::Ld), 1, &parts);
        assert_fault(&scalar(ScalarOp::Sd), 1, &["trap"]);
        assert_fault(Program::default().copy_in(Space::Ub, 0, address, 16), 1, &parts);
        assert_fault(loaded_for(Pipe::Mte3).copy_out(address, 0, 16), 1, &["trap"]);
    }
    // The second burst would start the next region.
    let (src, src_stride) = (INPUT + 32, INPUT - 32);
    let leap = Instr::CopyIn { to: Space::Ub, dst: 0, src, bursts: 2, bytes: 32, dst_stride: 32, src_stride };
    assert_fault(Program::default().npu(leap), 1, &["trap", "out of bounds"]);
}
