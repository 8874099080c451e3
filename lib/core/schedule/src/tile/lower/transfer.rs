//! Moves a box of bytes between GM and a buffer on chip.

use ge_isa::{BLOCK_BYTES, Instr, MAX_BURSTS, Space};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::sweep::Sweep;
use super::sweeps::fill;
use crate::program::{Address, Builder, Expr};
use crate::view::Dim;

/// One dimension of the box. The buffer has room for `count` entries, of which `valid`, from number
/// `start`, exist in GM. Strides are in bytes.
#[derive(Clone, Debug)]
pub struct Leg {
    pub count: usize,
    pub start: Expr,
    pub valid: Expr,
    pub gm_stride: i64,
    pub chip_stride: i64,
}

impl Leg {
    fn is_full(&self) -> bool {
        self.valid.as_const() == Some(self.count as i64)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In(Space),
    /// Into L1, with the blocks of each run this many bytes apart.
    InAsFractals(usize),
    /// With a type, it adds to what GM holds.
    Out(Option<DType>),
}

#[derive(Clone, Debug)]
pub struct Transfer {
    /// Where the first valid entry of every leg is.
    pub gm: Address,
    /// The bytes that are contiguous at each point of the legs.
    pub run: Expr,
    /// The most that `run` can be.
    pub longest: usize,
    /// The room for a run on chip, in whole blocks.
    pub pitch: usize,
    /// The innermost first.
    pub legs: Vec<Leg>,
}

/// The part of a transfer that one instruction moves.
pub struct Move {
    pub gm: Address,
    pub chip: Address,
    pub count: Expr,
    pub bytes: Expr,
    pub gm_stride: Expr,
    pub chip_stride: Expr,
}

impl Transfer {
    pub fn emit(&self, b: &mut Builder, direction: Direction, chip: &Address) {
        self.for_each_move(
            b,
            direction,
            chip,
            |b, Move { gm, chip, count, bytes, gm_stride, chip_stride }| {
                b.issue(match direction {
                    Direction::In(to) => Instr::CopyIn {
                        to,
                        dst: chip,
                        src: gm,
                        bursts: count,
                        bytes,
                        dst_stride: chip_stride,
                        src_stride: gm_stride,
                    },
                    Direction::InAsFractals(plane) => Instr::LoadNz {
                        dst: chip,
                        src: gm,
                        rows: count,
                        bytes,
                        dst_stride: plane.into(),
                        src_stride: gm_stride,
                    },
                    Direction::Out(atomic) => Instr::CopyOut {
                        atomic,
                        dst: gm,
                        src: chip,
                        bursts: count,
                        bytes,
                        dst_stride: gm_stride,
                        src_stride: chip_stride,
                    },
                });
            },
        );
    }

    /// Calls `issue` inside the loops that cover the box.
    pub fn for_each_move(
        &self,
        b: &mut Builder,
        direction: Direction,
        chip: &Address,
        issue: impl FnOnce(&mut Builder, Move),
    ) {
        let gm = self.gm.clone();
        let chip = self.legs.iter().fold(chip.clone(), |chip, leg| chip.plus(&leg.start * leg.chip_stride));
        let (bytes, longest, mut loops) = self.joined(direction);
        let can_burst = |leg: &Leg| {
            leg.gm_stride >= longest
                && (leg.chip_stride >= longest || matches!(direction, Direction::InAsFractals(_)))
                && (leg.chip_stride == BLOCK_BYTES as i64 || !matches!(direction, Direction::InAsFractals(_)))
        };
        let best = (0..loops.len())
            .filter(|&index| can_burst(&loops[index]))
            .max_by_key(|&index| loops[index].count);
        let chip_stride = (longest as usize).next_multiple_of(BLOCK_BYTES) as i64;
        let once = Leg { count: 1, start: 0.into(), valid: 1.into(), gm_stride: longest, chip_stride };
        let bursts = best.map_or(once, |index| loops.remove(index));
        loops.reverse();
        let mut counts: Vec<_> = loops.iter().map(|leg| leg.valid.clone()).collect();
        counts.push(bursts.count.div_ceil(MAX_BURSTS).into());

        b.batch(|b| {
            b.repeat_each(&counts, |b, indices| {
                let done = &indices[loops.len()] * MAX_BURSTS;
                let steps = || loops.iter().zip(indices).chain([(&bursts, &done)]);
                let gm = steps().fold(gm, |gm, (leg, index)| gm.plus(index * leg.gm_stride));
                let chip = steps().fold(chip, |chip, (leg, index)| chip.plus(index * leg.chip_stride));
                let count = match bursts.count {
                    0..=MAX_BURSTS => bursts.valid.clone(),
                    _ => (&bursts.valid - &done).min(MAX_BURSTS).max(0),
                };
                let (gm_stride, chip_stride) = (bursts.gm_stride.into(), bursts.chip_stride.into());
                issue(b, Move { gm, chip, count, bytes, gm_stride, chip_stride });
            });
        });
    }

    /// The run, its greatest length and the legs, after joining all that are contiguous on both sides.
    fn joined(&self, direction: Direction) -> (Expr, i64, Vec<Leg>) {
        let mut run = self.run.clone();
        let mut longest = run.as_const().unwrap_or(self.longest as i64);
        let mut legs: Vec<Leg> = Vec::new();
        for leg in self.legs.iter().filter(|leg| leg.count > 1 || !leg.is_full()) {
            let follows = |gm: i64, chip: i64| leg.gm_stride == gm && leg.chip_stride == chip;
            match legs.last_mut() {
                None if !matches!(direction, Direction::InAsFractals(_))
                    && run.as_const() == Some(longest)
                    && follows(longest, longest) =>
                {
                    run = &leg.valid * longest;
                    longest *= leg.count as i64;
                }
                Some(inner)
                    if inner.is_full()
                        && follows(
                            inner.gm_stride * inner.count as i64,
                            inner.chip_stride * inner.count as i64,
                        ) =>
                {
                    inner.valid = &leg.valid * inner.count;
                    inner.count *= leg.count;
                }
                _ => legs.push(leg.clone()),
            }
        }
        (run, longest, legs)
    }

    /// Sets the blocks of a UB buffer that lie outside the legs' valid entries.
    pub fn fill_rest_of_ub(&self, b: &mut Builder, chip: &Address, dtype: DType, value: Scalar) {
        // Bytes and doubles are filled as words, which suits every value that they are filled with.
        let (dtype, value) = match dtype.bytes() {
            1 => (DType::U32, Scalar::Int(value.to_bits(dtype) as i64 * 0x0101_0101)),
            8 => (DType::U32, Scalar::Int(0)),
            _ => (dtype, value),
        };
        let legs = &self.legs;
        for (index, (first, count)) in
            legs.iter().enumerate().flat_map(|(index, leg)| gaps(leg).map(move |gap| (index, gap)))
        {
            let others = legs.iter().enumerate().filter(|other| other.0 != index);
            let dims: Vec<_> =
                others.map(|(_, leg)| Dim { count: leg.count, strides: vec![leg.chip_stride] }).collect();
            let stride = legs[index].chip_stride;
            let start = chip.plus(first * stride);
            b.when(count.clone(), |b| match count.as_const() {
                Some(count) => {
                    let dims = dims
                        .into_iter()
                        .chain([Dim { count: count as usize, strides: vec![stride] }])
                        .collect();
                    fill(b, &Sweep::over(dims, vec![start], dtype), dtype, value);
                }
                None => b.batch(|b| {
                    b.repeat(count, |b, step| {
                        fill(b, &Sweep::over(dims, vec![start.plus(step * stride)], dtype), dtype, value)
                    });
                }),
            });
        }
    }

    /// Zeroes them in L1, where the legs leave no gaps.
    pub fn fill_rest_of_l1(&self, b: &mut Builder, chip: &Address) {
        let all = self.legs.iter().map(|leg| leg.count).product::<usize>() * BLOCK_BYTES;
        for leg in &self.legs {
            let whole = leg.chip_stride as usize * leg.count;
            for (first, count) in gaps(leg) {
                let (start, bytes) = (chip.plus(first * leg.chip_stride), &count * leg.chip_stride);
                b.when(count, |b| {
                    b.batch(|b| {
                        b.repeat(all / whole, |b, outer| {
                            b.issue(Instr::FillL1 { dst: start.plus(outer * whole), bytes, value: 0.into() });
                        });
                    });
                });
            }
        }
    }
}

/// The start and length of what lies before and after a leg's valid entries.
fn gaps(leg: &Leg) -> [(Expr, Expr); 2] {
    let end = &leg.start + &leg.valid;
    [(0.into(), leg.start.clone()), (end.clone(), Expr::from(leg.count) - end)]
}
