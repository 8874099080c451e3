//! Moves that leave their bytes as they are.

use ge_isa::{BLOCK_BYTES, Instr, Space};

use super::{Block, Parts, Sums, Units};
use crate::fault::Outcome;
use crate::memory::Window;

/// Where the bursts of a move start.
#[derive(Clone, Copy)]
struct Bursts {
    count: usize,
    bytes: usize,
    dst_stride: usize,
    src_stride: usize,
}

impl Bursts {
    fn new(count: u64, bytes: u64, dst_stride: u64, src_stride: u64) -> Self {
        let [count, bytes, dst_stride, src_stride] =
            [count, bytes, dst_stride, src_stride].map(|n| n as usize);
        match bytes == dst_stride && bytes == src_stride {
            true => Self { count: 1, bytes: bytes * count, dst_stride, src_stride },
            false => Self { count, bytes, dst_stride, src_stride },
        }
    }

    fn extent(self, stride: usize) -> u64 {
        ((self.count - 1) * stride + self.bytes) as u64
    }

    /// Has `read` fill each burst from its offset in the source, and zeroes the rest of its last block.
    #[inline]
    fn fill(self, dst: &mut [u8], read: impl Fn(usize, &mut [u8])) {
        for burst in 0..self.count {
            let blocks = &mut dst[burst * self.dst_stride..][..self.bytes.next_multiple_of(BLOCK_BYTES)];
            if self.bytes == BLOCK_BYTES {
                // A constant length needs no call.
                read(burst * self.src_stride, &mut blocks[..BLOCK_BYTES]);
                continue;
            }
            if self.bytes < blocks.len() {
                blocks[self.bytes / BLOCK_BYTES * BLOCK_BYTES..][..BLOCK_BYTES].fill(0);
            }
            read(burst * self.src_stride, &mut blocks[..self.bytes]);
        }
    }

    fn copy(self, dst: &mut [u8], src: &[u8]) {
        self.fill(dst, |offset, into| into.copy_from_slice(&src[offset..][..into.len()]));
    }
}

impl Units<'_> {
    pub(super) fn move_bytes(&mut self, instr: &Instr, sums: &mut Sums) -> Outcome {
        let Parts { ub, l1, .. } = self.buffers.parts();
        match *instr {
            Instr::CopyIn { to, dst, src, bursts, bytes, dst_stride, src_stride } => {
                let bursts = Bursts::new(bursts, bytes, dst_stride, src_stride);
                let window = self.memory.window(src, bursts.extent(bursts.src_stride), false)?;
                let buffer = if to == Space::Ub { ub } else { l1 };
                bursts.fill(&mut buffer[dst as usize..], |offset, into| window.read(offset, into));
            }
            Instr::LoadNz { dst, src, rows, bytes, dst_stride, src_stride } => {
                let window = self.memory.window(src, (rows - 1) * src_stride + bytes, false)?;
                let [count, bytes, dst_stride, src_stride] =
                    [rows, bytes, dst_stride, src_stride].map(|n| n as usize);
                let rows = Bursts { count, bytes, dst_stride, src_stride };
                load_nz(l1[dst as usize..].as_chunks_mut().0, &window, rows);
            }
            Instr::FillL1 { dst, bytes, value } => {
                let blocks = &mut l1[dst as usize..][..(bytes as usize).next_multiple_of(BLOCK_BYTES)];
                blocks.as_chunks_mut().0.fill((value as u32).to_le_bytes());
            }
            Instr::CopyOut { atomic, dst, src, bursts, bytes, dst_stride, src_stride } => {
                let bursts = Bursts::new(bursts, bytes, dst_stride, src_stride);
                let window = self.memory.window(dst, bursts.extent(bursts.dst_stride), true)?;
                for burst in 0..bursts.count {
                    let from = &ub[src as usize + burst * bursts.src_stride..][..bursts.bytes];
                    let offset = burst * bursts.dst_stride;
                    if let Some(dtype) = atomic {
                        sums.push(dst + offset as u64, dtype, from);
                    } else {
                        window.write(offset, from);
                    }
                }
            }
            Instr::CopyToL1 { dst, src, bursts, bytes, dst_stride, src_stride } => {
                Bursts::new(bursts, bytes, dst_stride, src_stride)
                    .copy(&mut l1[dst as usize..], &ub[src as usize..]);
            }
            Instr::CopyToUb { dst, src, bursts, bytes, dst_stride, src_stride } => {
                Bursts::new(bursts, bytes, dst_stride, src_stride)
                    .copy(&mut ub[dst as usize..], &l1[src as usize..]);
            }
            _ => unreachable!("{} is not a move", instr.mnemonic()),
        }
        Ok(())
    }
}

/// Here `dst_stride` lies between the columns of blocks.
fn load_nz(dst: &mut [Block], window: &Window, rows: Bursts) {
    // A few rows at a time fill whole lines of the host's cache, whatever the stride.
    const BAND: usize = 8;
    let (whole, rest) = (rows.bytes / BLOCK_BYTES, rows.bytes % BLOCK_BYTES);
    for first in (0..rows.count).step_by(BAND) {
        for column in 0..rows.bytes.div_ceil(BLOCK_BYTES) {
            let band =
                &mut dst[column * rows.dst_stride / BLOCK_BYTES + first..][..BAND.min(rows.count - first)];
            for (row, block) in (first..).zip(band) {
                let offset = row * rows.src_stride + column * BLOCK_BYTES;
                if column < whole {
                    window.read(offset, block);
                } else {
                    block.fill(0);
                    window.read(offset, &mut block[..rest]);
                }
            }
        }
    }
}
