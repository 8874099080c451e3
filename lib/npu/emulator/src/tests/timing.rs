use ge_isa::{FULL_MASK, Instr, Pipe, Space, Strided};
use ge_target::Target;
use ge_tensor::DType;

use super::{INPUT, Program};
use crate::L2;
use crate::timing::Timing;

const FILL: Instr = Instr::VFill {
    dtype: DType::F32,
    dst: Strided { address: 0, block_stride: 1, repeat_stride: 8 },
    repeats: 100,
    value: 0,
    mask: FULL_MASK,
};
const LOAD: Instr =
    Instr::CopyIn { to: Space::Ub, dst: 0, src: 0, bursts: 50, bytes: 32, dst_stride: 32, src_stride: 32 };

fn cycles(instrs: &[Instr]) -> u64 {
    let target = Target::default();
    let mut timing = Timing::new(&target);
    for instr in instrs {
        timing.issue(instr).unwrap();
    }
    timing.cycles()
}

#[test]
fn pipes_overlap_until_a_flag_orders_them() {
    let (from, to, id) = (Pipe::Mte2, Pipe::V, 0);
    assert_eq!(cycles(&[LOAD, FILL]), 1 + 50 + 150);
    assert_eq!(
        cycles(&[LOAD, Instr::SetFlag { from, to, id }, Instr::WaitFlag { from, to, id }, FILL]),
        201 + 2 + 124
    );
}

#[test]
fn a_barrier_waits_out_the_latency() {
    assert_eq!(cycles(&[FILL, FILL]), 1 + 200 + 24);
    assert_eq!(cycles(&[FILL, Instr::Barrier { pipe: Pipe::V }, FILL]), 1 + 124 + 1 + 124);
}

#[test]
fn a_full_queue_stalls_the_scalar_unit() {
    let target = Target::default();
    let mut timing = Timing::new(&target);
    let issued: Vec<_> = (0..34).map(|_| timing.issue(&FILL).unwrap().issued).collect();
    assert_eq!(issued[31..], [31, 101, 201]);
}

#[test]
fn cores_share_lines_in_l2() {
    let (_, run) = Program::default().copy_in(Space::Ub, 0, INPUT + 500, 1024).run(4, &[0; 2048], 0).unwrap();
    assert_eq!(run.gm_bytes, 4 * 1024);
    let mut l2 = L2::new(&Target::default());
    assert_eq!([l2.replay(&run), l2.replay(&run)], [3 * 512, 0]);
}
