//! What each instruction costs.

use ge_isa::{Instr, VBinaryOp, VUnaryOp};
use ge_tensor::DType;

use crate::Target;

/// The instructions that a pipe's queue holds. A full queue stalls the scalar unit.
pub const QUEUE_DEPTH: usize = 32;
/// A scalar load or store in UB, the stack or the code's constants. Other scalar instructions take 1.
pub const SCALAR_ON_CHIP_CYCLES: u64 = 3;
/// A scalar load or store in global memory.
pub const SCALAR_GM_CYCLES: u64 = 150;
/// The latency of a move to or from global memory.
pub const GM_LATENCY: u64 = 150;

const ON_CHIP_LATENCY: u64 = 10;
const CUBE_LATENCY: u64 = 6;
const VECTOR_LATENCY: u64 = 24;
const SLOW_VECTOR_LATENCY: u64 = 32;
const REDUCE_LATENCY: u64 = 46;
const FILL_RATE: u64 = 256;
const LEAST_BUSY: u64 = 2;

const BLOCK: u64 = ge_isa::BLOCK_BYTES as u64;
const FRACTAL: u64 = ge_isa::FRACTAL_BYTES as u64;

/// An instruction holds its pipe for `busy` cycles, and its result is visible `latency` later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub busy: u64,
    pub latency: u64,
}

impl Target {
    /// What `instr` costs its pipe. Issuing it costs the scalar unit one cycle besides.
    #[inline]
    pub fn cost<A>(&self, instr: &Instr<A, u64>) -> Cost {
        let (busy, latency) = match *instr {
            Instr::SetFlag { .. } | Instr::WaitFlag { .. } | Instr::Barrier { .. } | Instr::Fail { .. } => {
                return Cost { busy: 1, latency: 0 };
            }
            Instr::CopyIn { bursts, bytes, .. } => (gm_move(bursts, bytes, self.gm_read_rate), GM_LATENCY),
            Instr::LoadNz { rows, bytes, .. } | Instr::LoadImage { bursts: rows, bytes, .. } => {
                (reshaping(gm_move(rows, bytes, self.gm_read_rate)), GM_LATENCY)
            }
            Instr::CopyOut { bursts, bytes, .. } => (gm_move(bursts, bytes, self.gm_write_rate), GM_LATENCY),
            Instr::FillL1 { bytes, .. } => on_chip_move(whole_blocks(bytes), FILL_RATE),
            Instr::CopyToL1 { bursts, bytes, .. } => {
                on_chip_move(bursts * whole_blocks(bytes), self.ub_to_l1_rate)
            }
            Instr::CopyToUb { bursts, bytes, .. } => {
                on_chip_move(bursts * whole_blocks(bytes), self.l1_to_ub_rate)
            }
            Instr::LoadA { dtype, rows, depth, .. } => {
                on_chip_move(rows.div_ceil(16) * blocks(depth, dtype) * FRACTAL, self.l1_to_l0a_rate)
            }
            Instr::LoadB { dtype, rows, depth, .. } => {
                on_chip_move(rows.div_ceil(16) * blocks(depth, dtype) * FRACTAL, self.l1_to_l0b_rate)
            }
            Instr::Img2Col { rows, k_blocks, .. } => {
                on_chip_move(rows.div_ceil(16) * k_blocks * FRACTAL, self.l1_to_l0a_rate)
            }
            Instr::Mmad { dtype, m, k, n, .. } => {
                let each = if dtype == DType::F32 { 2 } else { 1 };
                (each * m.div_ceil(16) * blocks(k, dtype) * n.div_ceil(16), CUBE_LATENCY)
            }
            Instr::Drain { rows, columns, .. } => {
                let bytes = rows.next_multiple_of(16) * columns.next_multiple_of(16) * 4;
                (bytes.div_ceil(self.l0c_to_ub_rate), VECTOR_LATENCY)
            }
            Instr::VUnary { op, dtype, repeats, .. } => match op {
                VUnaryOp::Copy | VUnaryOp::Abs | VUnaryOp::Relu | VUnaryOp::Reciprocal => {
                    (repeats, VECTOR_LATENCY)
                }
                VUnaryOp::Not => (2 * repeats, VECTOR_LATENCY),
                VUnaryOp::Exp | VUnaryOp::Ln | VUnaryOp::Sqrt | VUnaryOp::Rsqrt => {
                    (if dtype == DType::F32 { 2 } else { 4 } * repeats, SLOW_VECTOR_LATENCY)
                }
            },
            Instr::VFill { repeats, .. }
            | Instr::VScalar { repeats, .. }
            | Instr::VConvert { repeats, .. }
            | Instr::VCompareScalar { repeats, .. }
            | Instr::VSelectScalar { repeats, .. } => (repeats, VECTOR_LATENCY),
            Instr::VBinary { op: VBinaryOp::Div, repeats, .. }
            | Instr::VBroadcast { repeats, .. }
            | Instr::VTranspose { tiles: repeats, .. } => (4 * repeats, SLOW_VECTOR_LATENCY),
            Instr::VBinary { repeats, .. }
            | Instr::VCompare { repeats, .. }
            | Instr::VSelect { repeats, .. } => (2 * repeats, VECTOR_LATENCY),
            Instr::VReduce { repeats, .. } => (7 * repeats, REDUCE_LATENCY),
            Instr::VGather { dtype, repeats, .. } => {
                (if dtype.bytes() == 4 { 12 } else { 24 } * repeats, VECTOR_LATENCY)
            }
        };
        Cost { busy: busy.max(LEAST_BUSY), latency }
    }
}

fn whole_blocks(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK)
}

fn blocks(elements: u64, dtype: DType) -> u64 {
    (elements * dtype.bytes() as u64).div_ceil(BLOCK)
}

fn gm_move(bursts: u64, bytes: u64, rate: u64) -> u64 {
    bursts * whole_blocks(bytes).div_ceil(rate)
}

/// A move that rearranges on the way takes 1.4 times as long.
fn reshaping(cycles: u64) -> u64 {
    (cycles * 7).div_ceil(5)
}

fn on_chip_move(bytes: u64, rate: u64) -> (u64, u64) {
    (bytes.div_ceil(rate), ON_CHIP_LATENCY)
}

#[cfg(test)]
mod tests {
    use ge_isa::Space;

    use super::*;

    fn busy(instr: Instr) -> u64 {
        Target::default().cost(&instr).busy
    }

    #[test]
    fn each_burst_rounds_up_to_blocks_and_cycles() {
        // 100 bytes are 4 blocks, which take 2 cycles at 114 bytes a cycle.
        let (dst, src, dst_stride, src_stride) = (0, 0, 128, 100);
        assert_eq!(
            busy(Instr::CopyIn { to: Space::Ub, dst, src, bursts: 10, bytes: 100, dst_stride, src_stride }),
            20
        );
        assert_eq!(busy(Instr::LoadNz { dst, src, rows: 10, bytes: 100, dst_stride, src_stride }), 28);
    }

    #[test]
    fn the_cube_pays_for_whole_fractals() {
        let mmad =
            |dtype| busy(Instr::Mmad { dtype, dst: 0, a: 0, b: 0, m: 17, k: 64, n: 16, accumulate: 0 });
        assert_eq!([DType::I8, DType::F16, DType::F32].map(mmad), [4, 8, 32]);
    }
}
