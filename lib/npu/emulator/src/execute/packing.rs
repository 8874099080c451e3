//! The vector instructions that write fewer elements than they read: block reductions and compress.

use bytemuck::{Pod, cast, cast_slice};
use ge_isa::{BLOCK_BYTES, Instr, REPEAT_BYTES, Strided, VReduceOp, block_lanes};
use ge_tensor::DType;
use half::f16;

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
    let lanes = block_lanes(dtype);
    // A block with no enabled lane may lie anywhere, so it is not read.
    let blocks = (0..repeats * REPEAT_BLOCKS).map(|number| {
        let enabled = (mask >> (number % REPEAT_BLOCKS * lanes)) as u32 & ((1 << lanes) - 1);
        (if enabled == 0 { [0; BLOCK_BYTES] } else { block_at(ub, src, number) }, enabled)
    });
    match dtype {
        DType::I32 => {
            bytes_of(blocks.map(|(block, enabled)| reduce_integers(op, only::<i32, 8>(cast(block), enabled))))
        }
        DType::F32 => {
            bytes_of(blocks.map(|(block, enabled)| reduce_floats(op, only::<f32, 8>(cast(block), enabled))))
        }
        _ => bytes_of(blocks.map(|(block, enabled)| {
            let values = only::<u16, 16>(cast(block), enabled).map(|bits| f16::from_bits(bits).to_f32());
            f16::from_f32(reduce_floats(op, values)).to_bits()
        })),
    }
}

fn only<T, const N: usize>(values: [T; N], enabled: u32) -> impl Iterator<Item = T> {
    values.into_iter().enumerate().filter(move |(lane, _)| enabled >> lane & 1 == 1).map(|(_, value)| value)
}

fn bytes_of<T: Pod>(values: impl Iterator<Item = T>) -> Vec<u8> {
    cast_slice(&values.collect::<Vec<_>>()).to_vec()
}

fn reduce_integers(op: VReduceOp, values: impl Iterator<Item = i32>) -> i32 {
    match op {
        VReduceOp::Sum => values.fold(0, i32::wrapping_add),
        VReduceOp::Max => values.fold(i32::MIN, i32::max),
        VReduceOp::Min => values.fold(i32::MAX, i32::min),
    }
}

/// A NaN spreads, and has the same bits on every host.
fn reduce_floats(op: VReduceOp, values: impl Iterator<Item = f32>) -> f32 {
    let total = match op {
        VReduceOp::Sum => values.fold(-0.0, |a, b| a + b),
        VReduceOp::Max => values.fold(f32::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a }),
        VReduceOp::Min => values.fold(f32::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a }),
    };
    if total.is_nan() { f32::NAN } else { total }
}
