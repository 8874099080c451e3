//! Copies of constants into L1, put off until something needs them there. Weights mostly go straight on
//! to L0, and are then read where they lie. No program can tell, since constants never change.

use std::ops::Range;

use ge_isa::{BLOCK_BYTES, Instr, Space};

use super::{Parts, Units};
use crate::gm_move::Move;

/// Every use of L1 looks through them, so further copies are made at once.
const MOST_DEFERRED: usize = 16;
const CONSTANT: &str = "only copies of constants are put off";

/// A `copy_in` whose bursts follow each other in L1 without gaps.
#[derive(Clone, Copy)]
pub(super) struct Deferred {
    dst: u64,
    source: Move,
}

impl Deferred {
    fn of(instr: &Instr) -> Option<Self> {
        let Instr::CopyIn { to: Space::L1, dst, src, bursts, bytes, dst_stride, src_stride } = *instr else {
            return None;
        };
        let source = match bursts == 1 || src_stride == bytes {
            true => Move::single(src, bytes * bursts),
            false => Move { address: src, bytes, count: bursts, stride: src_stride },
        };
        let is_whole = [bytes, source.stride].iter().all(|size| size.is_multiple_of(BLOCK_BYTES as u64));
        (is_whole && (bursts == 1 || dst_stride == bytes)).then_some(Self { dst, source })
    }

    fn place(&self) -> Range<u64> {
        self.dst..self.dst + self.source.bytes * self.source.count
    }

    /// The address and stride in global memory of a matrix in L1, if it lies there as evenly. It fills
    /// part of `extent`, with columns of `column_bytes` that lie `stride` apart.
    fn origin(&self, extent: &Range<u64>, column_bytes: u64, stride: u64) -> Option<(u64, u64)> {
        if extent.start < self.dst || extent.end > self.place().end {
            return None;
        }
        let Move { address, bytes, stride: burst_stride, .. } = self.source;
        let (burst, offset) = ((extent.start - self.dst) / bytes, (extent.start - self.dst) % bytes);
        let start = address + burst * burst_stride + offset;
        if offset + (extent.end - extent.start) <= bytes {
            return Some((start, stride));
        }
        (stride == bytes && offset + column_bytes <= bytes).then_some((start, burst_stride))
    }
}

impl Units<'_> {
    /// Carries out an instruction that uses L1 without touching it, if it can. If not, it makes the
    /// copies that the instruction would meet there.
    pub fn bypass_l1(&mut self, instr: &Instr) -> bool {
        let memory = self.memory;
        if let Some(copy) = Deferred::of(instr)
            && let Some(constant) = memory.constant(copy.source.address)
        {
            self.settle(copy.place(), copy.place());
            if self.buffers.deferred.len() == MOST_DEFERRED {
                return false;
            }
            self.buffers.deferred.push(copy);
            self.buffers.hints.add(Move { address: constant.as_ptr().addr() as u64, ..copy.source });
            return true;
        }
        let mut is_done = false;
        instr.footprints(|&address, footprint| {
            if footprint.space == Space::L1 {
                let extent = address + footprint.offset..address + footprint.extent();
                is_done = self.load_from_origin(instr, &extent);
                if !is_done {
                    self.settle(extent, 0..0);
                }
            }
        });
        is_done
    }

    fn load_from_origin(&mut self, instr: &Instr, extent: &Range<u64>) -> bool {
        let (Instr::LoadA { transposed, rows, depth, src_stride, .. }
        | Instr::LoadB { transposed, rows, depth, src_stride, .. }) = *instr
        else {
            return false;
        };
        let column_bytes = BLOCK_BYTES as u64 * if transposed { depth } else { rows };
        let origin =
            self.buffers.deferred.iter().find_map(|copy| copy.origin(extent, column_bytes, src_stride));
        let Some((address, stride)) = origin else { return false };
        self.load_fractals(instr, Some((self.memory.constant(address).expect(CONSTANT), stride)));
        true
    }

    /// Makes the copies that reach into `needed`, but for bursts that are about to be `overwritten`.
    fn settle(&mut self, needed: Range<u64>, overwritten: Range<u64>) {
        let Parts { l1, deferred, .. } = self.buffers.parts();
        for copy in deferred.extract_if(.., |copy| copy.dst < needed.end && needed.start < copy.place().end) {
            let bytes = copy.source.bytes;
            for (dst, burst) in copy.place().step_by(bytes as usize).zip(copy.source.bursts()) {
                if dst < overwritten.start || dst + bytes > overwritten.end {
                    let from = self.memory.constant(burst.start).expect(CONSTANT);
                    l1[dst as usize..][..bytes as usize].copy_from_slice(&from[..bytes as usize]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ge_target::Target;
    use ge_tensor::{DType, Tensor};

    use super::*;
    use crate::execute::{Buffers, Sums};
    use crate::host::Host;
    use crate::memory::Memory;

    const USED_BYTES: u64 = 1 << 15;

    /// Mostly reads what `last` has copied, as a matrix of its own bursts or of other columns.
    fn random_instr(random: &mut fastrand::Rng, constant: u64, last: &mut [u64; 2]) -> Instr {
        let (kind, fits, transposed) = (random.u8(..8), random.u8(..4) > 0, random.bool());
        let dtype = [DType::F32, DType::F16, DType::I8][random.usize(..3)];
        let [bursts, rows, depth] = [1..7, 1..20, 1..20].map(|range| random.u64(range));
        let [place, size, gap, skip] = [0..400, 1..40, 0..3, 0..40].map(|range| 32 * random.u64(range));
        let (src, src_stride) = if fits { (last[0] + skip, last[1]) } else { (last[0] + gap, size) };
        match kind {
            0..3 => {
                *last = [if transposed { last[0] } else { place }, size];
                let (bytes, dst_stride) = if fits { (size, size) } else { (size - depth % 2, size + gap) };
                let (dst, src, src_stride) = (last[0], constant + skip + rows % 2, size + gap + depth / 19);
                Instr::CopyIn { to: Space::L1, dst, src, bursts, bytes, dst_stride, src_stride }
            }
            3..5 => Instr::LoadB { dtype, transposed, dst: 0, src, rows, depth, src_stride },
            5 => Instr::LoadA { dtype, transposed, dst: 0, src, rows, depth, src_stride },
            6 => Instr::FillL1 { dst: place, bytes: size, value: rows },
            _ => Instr::CopyToUb { dst: 0, src: place, bursts, bytes: 32, dst_stride: 32, src_stride: size },
        }
    }

    #[test]
    fn putting_copies_off_changes_nothing() {
        let (random, mut memory) = (&mut fastrand::Rng::with_seed(1), Memory::new());
        let bytes: Vec<u8> = (0..USED_BYTES).map(|_| random.u8(..)).collect();
        let constant = memory.add_constant(Tensor::from_vec(&[bytes.len()], bytes));
        let [mut eager, mut lazy] = [(); 2].map(|()| Buffers::new(&Target::default()).unwrap());
        let (mut last, mut loads_from_origin) = ([0, 32], 0);
        for step in 0..10_000 {
            let instr = random_instr(random, constant, &mut last);
            for (buffers, may_bypass) in [(&mut eager, false), (&mut lazy, true)] {
                let other_reads = &mut Vec::new();
                let mut units = Units { host: Host::detect(), memory: &memory, buffers, other_reads };
                if may_bypass && units.bypass_l1(&instr) {
                    loads_from_origin += usize::from(!matches!(instr, Instr::CopyIn { .. }));
                } else {
                    units.execute(&instr, &mut Sums::default(), &mut |_| Ok(())).unwrap();
                }
            }
            let (eager, lazy) = (eager.parts(), lazy.parts());
            for (eager, lazy) in [(eager.ub, lazy.ub), (eager.l0a, lazy.l0a), (eager.l0b, lazy.l0b)] {
                assert!(eager[..USED_BYTES as usize] == lazy[..USED_BYTES as usize], "step {step}: {instr}");
            }
        }
        assert!(loads_from_origin > 100, "only {loads_from_origin} loads passed L1 by");
    }
}
