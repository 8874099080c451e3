//! Cores that wait for each other.

use ge_isa::scalar::ScalarOp;
use ge_isa::{Instr, Pipe, Space};
use ge_tensor::DType;

use super::checking::{assert_fault, loaded_for};
use super::{OUTPUT, Program, decode, encode};

const SYNC_ALL: Instr = Instr::SyncAll {};
const ADD: Instr = Instr::CopyOut {
    atomic: Some(DType::F32),
    dst: OUTPUT,
    src: 0,
    bursts: 1,
    bytes: 4,
    dst_stride: 0,
    src_stride: 0,
};

impl Program {
    /// Only core 0 executes the next instruction: the others branch 8 bytes on.
    fn on_core_0(&mut self) -> &mut Self {
        self.scalar(ScalarOp::Bne, 8, 10, 0)
    }

    /// Core 0 clears the first output, and all cores then add their first input to it.
    fn summing() -> Self {
        let mut program = loaded_for(Pipe::Mte3);
        program.constant(28, OUTPUT).on_core_0().scalar(ScalarOp::Sw, 0, 28, 0).npu(SYNC_ALL).npu(ADD);
        program
    }
}

#[test]
fn atomic_adds_appear_at_a_sync_all_and_buffers_outlast_it() {
    let mut program = Program::summing();
    // Each core copies the sum to its own place, after the first output.
    program.npu(SYNC_ALL).scalar(ScalarOp::Lw, 6, 28, 0).scalar(ScalarOp::Slli, 7, 10, 2);
    program.scalar(ScalarOp::Add, 7, 7, 28).scalar(ScalarOp::Sw, 4, 7, 6);
    let (output, _) = program.run(3, &encode(DType::F32, &[1.5; 64]), 16).unwrap();
    assert_eq!(decode(DType::F32, output), [4.5; 4]);
}

#[test]
fn a_sum_may_not_be_read_before_the_cores_meet() {
    let mut own = Program::summing();
    own.sync(Pipe::Mte3, Pipe::Mte2).copy_in(Space::Ub, 512, OUTPUT, 4);
    assert_fault(&own, 1, &["hazard", "reaches it only at the next sync_all"]);

    let mut others = loaded_for(Pipe::Mte3);
    others.constant(28, OUTPUT).on_core_0().scalar(ScalarOp::Sw, 0, 28, 0).npu(SYNC_ALL);
    others.scalar(ScalarOp::Lw, 6, 28, 0).sync(Pipe::S, Pipe::Mte3).npu(ADD);
    assert_fault(&others, 2, &["hazard", "reads and core 1", "adds to gm:", "no sync_all"]);
}

#[test]
fn all_go_on_800_cycles_after_the_last_arrives() {
    let mut program = Program::default();
    program.on_core_0().scalar(ScalarOp::Addi, 0, 0, 0).npu(SYNC_ALL);
    let (_, run) = program.run(3, &[], 0).unwrap();
    // Core 0 arrives after two instructions. Returning is one more.
    assert!(run.cores.iter().all(|core| core.cycles == 2 + 800 + 1), "{run:?}");
}

#[test]
fn a_deadlock_says_who_waits_for_whom() {
    insta::assert_snapshot!(Program::default().on_core_0().npu(SYNC_ALL).fault(3), @r"
    trap in kernel k: deadlock: the sync_all of core 0 at 0x10004 waits for cores 1, 2, which ended without reaching it
      help: every core of a task must pass equally many
    ");
}

#[test]
fn meeting_for_ever_is_a_runaway() {
    let mut program = Program::default();
    program.scalar(ScalarOp::Auipc, 28, 0, 0).npu(SYNC_ALL).scalar(ScalarOp::Jalr, 0, 28, 0);
    assert_fault(&program, 2, &["runaway loop"]);
}
