//! The vector instructions that write fewer elements than they read: block reductions and compress.

use std::array::from_fn;

use bytemuck::{Pod, cast, cast_slice};
use ge_isa::{BLOCK_BYTES, Instr, REPEAT_BYTES, Strided, VReduceOp};
use ge_tensor::DType;
use half::f16;

use super::arithmetic::{canonical, maximum, minimum};
use super::shuffle::{block_address, filled_block};
use super::{Block, Units};

const REPEAT_BLOCKS: usize = REPEAT_BYTES / BLOCK_BYTES;

impl Units<'_> {
    pub(super) fn pack(&mut self, instr: &Instr) {
        let ub = self.buffers.ub_mut();
        let (dst, mut packed, bytes) = match *instr {
            Instr::VBlockReduce { op, dtype, dst, src, repeats, mask } => {
                let totals = reduce_blocks(ub, src, repeats as usize, mask, op, dtype);
                let bytes = totals.len().next_multiple_of(BLOCK_BYTES);
                (dst, totals, bytes)
            }
            Instr::VCompress { dtype, dst, src, bits, count, repeats } => {
                let is_picked = |lane: usize| ub[bits as usize + lane / 8] >> (lane % 8) & 1 == 1;
                let picked = pick(ub, src, repeats as usize, dtype, is_picked);
                let number = filled_block((picked.len() / dtype.bytes()) as u32, DType::I32);
                ub[count as usize..][..BLOCK_BYTES].copy_from_slice(&number);
                (dst, picked, repeats as usize * REPEAT_BYTES)
            }
            Instr::VCompressStride { dtype, dst, src, repeats, first, step } => {
                let picked = pick(ub, src, repeats as usize, dtype, |lane| lane as u64 % step == first);
                (dst, picked, repeats as usize * REPEAT_BYTES / step as usize)
            }
            _ => unreachable!("{} packs nothing", instr.mnemonic()),
        };
        // With no repeats only a count is written, so no rule has held `dst` in bounds.
        if bytes > 0 {
            packed.resize(bytes, 0);
            ub[dst as usize..][..bytes].copy_from_slice(&packed);
        }
    }
}

fn block_at(ub: &[u8], src: Strided, number: usize) -> Block {
    let address = block_address(src, number / REPEAT_BLOCKS, number % REPEAT_BLOCKS);
    bytemuck::pod_read_unaligned(&ub[address..][..BLOCK_BYTES])
}

/// The bytes of the lanes that are picked. They are numbered through all repeats.
fn pick(ub: &[u8], src: Strided, repeats: usize, dtype: DType, is_picked: impl Fn(usize) -> bool) -> Vec<u8> {
    let all: Vec<u8> = (0..repeats * REPEAT_BLOCKS).flat_map(|number| block_at(ub, src, number)).collect();
    let lanes = all.chunks(dtype.bytes()).enumerate();
    lanes.filter(|&(lane, _)| is_picked(lane)).flat_map(|(_, bytes)| bytes).copied().collect()
}

fn reduce_blocks(
    ub: &[u8],
    src: Strided,
    repeats: usize,
    mask: u128,
    op: VReduceOp,
    dtype: DType,
) -> Vec<u8> {
    let blocks = Blocks { ub, src, repeats, mask };
    match dtype {
        DType::I32 => bytes_of(blocks.reduce_integers(op)),
        DType::F32 => bytes_of(blocks.reduce_floats(op, cast::<Block, [f32; 8]>)),
        _ => {
            let widen = |block| cast::<Block, [u16; 16]>(block).map(|bits| f16::from_bits(bits).to_f32());
            bytes_of(blocks.reduce_floats(op, widen).map(|total| f16::from_f32(total).to_bits()))
        }
    }
}

fn bytes_of<T: Pod>(values: impl Iterator<Item = T>) -> Vec<u8> {
    cast_slice(&values.collect::<Vec<_>>()).to_vec()
}

/// The operand of a block reduction.
struct Blocks<'a> {
    ub: &'a [u8],
    src: Strided,
    repeats: usize,
    mask: u128,
}

impl Blocks<'_> {
    fn reduce_integers(&self, op: VReduceOp) -> impl Iterator<Item = i32> {
        let lanes = cast::<Block, [i32; 8]>;
        let totals = match op {
            VReduceOp::Sum => self.fold(lanes, 0, i32::wrapping_add),
            VReduceOp::Max => self.fold(lanes, i32::MIN, i32::max),
            VReduceOp::Min => self.fold(lanes, i32::MAX, i32::min),
        };
        totals.into_iter()
    }

    /// A NaN spreads, and has the same bits on every host.
    fn reduce_floats<const N: usize>(
        &self,
        op: VReduceOp,
        lanes: impl Fn(Block) -> [f32; N],
    ) -> impl Iterator<Item = f32> {
        let totals = match op {
            VReduceOp::Sum => self.fold(lanes, -0.0, |a, b| a + b),
            VReduceOp::Max => self.fold(lanes, f32::NEG_INFINITY, |total, lane| maximum(lane, total)),
            VReduceOp::Min => self.fold(lanes, f32::INFINITY, |total, lane| minimum(lane, total)),
        };
        totals.into_iter().map(canonical)
    }

    /// Combines each block's lanes in order. A repeat's blocks go side by side, which suits the host's SIMD.
    fn fold<T: Copy, const N: usize>(
        &self,
        lanes: impl Fn(Block) -> [T; N],
        identity: T,
        op: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        let all = (1 << N) - 1;
        let enabled: [u32; REPEAT_BLOCKS] = from_fn(|block| (self.mask >> (block * N)) as u32 & all);
        let mut totals = vec![[identity; REPEAT_BLOCKS]; self.repeats];
        for (repeat, totals) in totals.iter_mut().enumerate() {
            let mut blocks = [[identity; N]; REPEAT_BLOCKS];
            // A block with no enabled lane may lie anywhere, so it is not read.
            for block in (0..REPEAT_BLOCKS).filter(|&block| enabled[block] != 0) {
                let values = lanes(block_at(self.ub, self.src, repeat * REPEAT_BLOCKS + block));
                blocks[block] = match enabled[block] == all {
                    true => values,
                    false => {
                        from_fn(|lane| if enabled[block] >> lane & 1 == 1 { values[lane] } else { identity })
                    }
                };
            }
            *totals =
                (0..N).fold(*totals, |totals, lane| from_fn(|block| op(totals[block], blocks[block][lane])));
        }
        totals.into_flattened()
    }
}
