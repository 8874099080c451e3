//! The vector instructions that move elements between lanes.

use std::array::from_fn;

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use ge_isa::{BLOCK_BYTES, Instr, REPEAT_BYTES, Strided};
use ge_tensor::DType;

use super::{Block, Units};
use crate::fault::{Outcome, trap};

/// A block in which every element has these bits.
pub(super) fn filled_block(bits: u32, dtype: DType) -> Block {
    match dtype.bytes() {
        1 => [bits as u8; BLOCK_BYTES],
        2 => cast([bits as u16; 16]),
        _ => cast([bits; 8]),
    }
}

pub(super) fn block_address(operand: Strided, repeat: usize, block: usize) -> usize {
    let blocks = repeat * usize::from(operand.repeat_stride) + block * usize::from(operand.block_stride);
    operand.address as usize + blocks * BLOCK_BYTES
}

impl Units<'_> {
    pub(super) fn shuffle(&mut self, instr: &Instr, gathered: &mut dyn FnMut(u64) -> Outcome) -> Outcome {
        let ub = self.buffers.ub_mut();
        match *instr {
            Instr::VGather { dtype, dst, base, offsets, repeats, mask } => {
                let table = Gather { dst, base: base as usize, offsets: offsets as usize, mask };
                for repeat in 0..repeats as usize {
                    match dtype.bytes() {
                        4 => table.gather::<u32>(ub, repeat, gathered)?,
                        _ => table.gather::<u16>(ub, repeat, gathered)?,
                    }
                }
            }
            Instr::VBroadcast { dtype, dst, src, repeats } => {
                for repeat in 0..repeats as usize {
                    let values = &ub[src as usize + repeat * 8 * dtype.bytes()..];
                    let values: [u32; 8] = match dtype.bytes() {
                        4 => bytemuck::pod_read_unaligned(&values[..32]),
                        _ => bytemuck::pod_read_unaligned::<[u16; 8]>(&values[..16]).map(u32::from),
                    };
                    for (block, bits) in values.into_iter().enumerate() {
                        ub[block_address(dst, repeat, block)..][..BLOCK_BYTES]
                            .copy_from_slice(&filled_block(bits, dtype));
                    }
                }
            }
            Instr::VTranspose {
                dtype,
                dst,
                src,
                dst_row_stride,
                src_row_stride,
                dst_tile_stride,
                src_tile_stride,
                tiles,
            } => {
                for tile in 0..tiles {
                    let to = [dst + tile * dst_tile_stride, dst_row_stride].map(|bytes| bytes as usize);
                    let from = [src + tile * src_tile_stride, src_row_stride].map(|bytes| bytes as usize);
                    match dtype.bytes() {
                        4 => transpose::<u32>(ub, to, from),
                        2 => transpose::<u16>(ub, to, from),
                        _ => transpose::<u8>(ub, to, from),
                    }
                }
            }
            _ => unreachable!("{} shuffles nothing", instr.mnemonic()),
        }
        Ok(())
    }
}

/// Each tile is given by its address and its row stride.
fn transpose<T: Pod>(ub: &mut [u8], [dst, dst_stride]: [usize; 2], [src, src_stride]: [usize; 2]) {
    let row_bytes = size_of::<[T; 16]>();
    let tile: [[T; 16]; 16] =
        from_fn(|row| bytemuck::pod_read_unaligned(&ub[src + row * src_stride..][..row_bytes]));
    for column in 0..16 {
        let turned: [T; 16] = from_fn(|row| tile[row][column]);
        ub[dst + column * dst_stride..][..row_bytes].copy_from_slice(cast_slice(&turned));
    }
}

struct Gather {
    dst: Strided,
    base: usize,
    offsets: usize,
    mask: u128,
}

impl Gather {
    fn gather<T: Pod>(
        &self,
        ub: &mut [u8],
        repeat: usize,
        gathered: &mut dyn FnMut(u64) -> Outcome,
    ) -> Outcome {
        let size = size_of::<T>();
        let (lanes, per_block) = (REPEAT_BYTES / size, BLOCK_BYTES / size);
        let enabled = || (0..lanes).filter(|lane| self.mask >> lane & 1 == 1);
        let (offsets, table): (&[u32], &[T]) = (cast_slice(ub), cast_slice(ub));
        let mut values = [T::zeroed(); REPEAT_BYTES / 2];
        let mut last_block = usize::MAX;
        for lane in enabled() {
            let address = self.base + offsets[self.offsets / 4 + repeat * lanes + lane] as usize;
            match table.get(address / size) {
                Some(&value) if address.is_multiple_of(size) => values[lane] = value,
                _ => trap!(
                    "lane {lane} of repeat {repeat} reads ub:{address:#x}, out of bounds or out of alignment"
                ),
            }
            if std::mem::replace(&mut last_block, address / BLOCK_BYTES) != address / BLOCK_BYTES {
                gathered(address as u64)?;
            }
        }
        let ub: &mut [T] = cast_slice_mut(ub);
        for lane in enabled() {
            ub[block_address(self.dst, repeat, lane / per_block) / size + lane % per_block] = values[lane];
        }
        Ok(())
    }
}
