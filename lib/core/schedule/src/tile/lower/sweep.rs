//! Covers a tile with as few repeats of a vector instruction as it can.
//!
//! An instruction walks two dimensions: the blocks of a repeat, and its repeats. A sweep gives each
//! the dimension of the tile that suits it best, and makes loops of the rest.

use ge_isa::{BLOCK_BYTES, FULL_MASK, Instr, MAX_REPEATS, REPEAT_BYTES, Strided, block_lanes, first_lanes};
use ge_tensor::DType;

use crate::program::{Address, Builder, Expr};
use crate::view::{Dim, Frame, Shape, View, dims, merged, offset_at};

pub const REPEAT_BLOCKS: usize = REPEAT_BYTES / BLOCK_BYTES;
/// In repeats, what it costs the scalar unit to issue one more instruction.
const INSTRUCTION_OVERHEAD: usize = 3;

/// The operands of one instruction of a sweep.
pub struct Stroke {
    pub operands: Vec<Strided<Address>>,
    pub repeats: Expr,
    pub mask: u128,
    /// Where this instruction's comparison bits are, among those of the whole sweep.
    pub bits_offset: Expr,
}

impl Stroke {
    pub fn operand(&self, index: usize) -> Strided<Address> {
        self.operands[index].clone()
    }
}

/// Instructions that differ only in their addresses.
#[derive(Clone)]
struct Pass {
    offsets: Vec<i64>,
    block_strides: Vec<i64>,
    units: usize,
    repeats: Dim,
    loops: Vec<Dim>,
}

impl Pass {
    fn instructions(&self) -> usize {
        self.loops.iter().map(|dim| dim.count).product()
    }
}

pub struct Sweep {
    addresses: Vec<Address>,
    passes: Vec<Pass>,
    /// The lanes in one block of the narrowest operand. The tile is walked in such units.
    unit: usize,
    lanes: usize,
    unit_mask: u128,
}

impl Sweep {
    /// A sweep over `shape`. The first view is the one that is written.
    pub fn new(frame: &Frame, shape: &Shape, views: &[&View]) -> Self {
        let block_sizes = || views.iter().map(|view| block_lanes(view.dtype));
        let (unit, fewest) = (block_sizes().max().unwrap_or(1), block_sizes().min().unwrap_or(1));
        let dims = merged(dims(shape, views, Some((frame.lane, unit))));
        let addresses = views.iter().map(|view| view.address.clone()).collect();
        if unit == fewest {
            return Self::over(dims, addresses, views[0].dtype);
        }

        // The blocks of a wide operand follow from those of a narrow one only along the lanes.
        let has_lanes = shape.extent(frame.lane).is_some();
        let steps: Vec<_> = views.iter().map(|view| view.offset(frame.lane, 1) * unit as i64).collect();
        let block_stride = |view: &&View| match view.offset(frame.lane, block_lanes(view.dtype)) {
            stride if block_lanes(view.dtype) < unit => stride / BLOCK_BYTES as i64,
            _ => i64::from(has_lanes),
        };
        let block_strides: Vec<_> = views.iter().map(block_stride).collect();
        let within = dims.iter().position(|dim| has_lanes && dim.strides == steps);
        let lanes = fewest * REPEAT_BLOCKS;
        let unit_mask = first_lanes(if has_lanes { unit } else { block_lanes(views[0].dtype) });
        Self {
            addresses,
            passes: passes(&dims, within, lanes / unit, &block_strides),
            unit,
            lanes,
            unit_mask,
        }
    }

    /// A sweep over one block at each point of `dims`, for operands of one width.
    pub fn over(dims: Vec<Dim>, addresses: Vec<Address>, dtype: DType) -> Self {
        let (dims, unit) = (merged(dims), block_lanes(dtype));
        let along = |index: usize| {
            let strides: Vec<_> =
                dims[index].strides.iter().map(|stride| stride / BLOCK_BYTES as i64).collect();
            passes(&dims, Some(index), REPEAT_BLOCKS, &strides)
        };
        let cost = |passes: &Vec<Pass>| -> usize {
            passes.iter().map(|pass| pass.instructions() * (pass.repeats.count + INSTRUCTION_OVERHEAD)).sum()
        };
        let best = (0..dims.len()).rev().map(along).min_by_key(cost);
        let passes = best.unwrap_or_else(|| passes(&[], None, REPEAT_BLOCKS, &vec![1; addresses.len()]));
        Self { addresses, passes, unit, lanes: unit * REPEAT_BLOCKS, unit_mask: first_lanes(unit) }
    }

    /// A sweep over so many contiguous bytes of each operand.
    pub fn flat(bytes: usize, addresses: Vec<Address>, dtype: DType) -> Self {
        let blocks =
            Dim { count: bytes.div_ceil(BLOCK_BYTES), strides: vec![BLOCK_BYTES as i64; addresses.len()] };
        Self::over(vec![blocks], addresses, dtype)
    }

    /// Leaves the first `lanes` of each block alone.
    pub fn skipping(mut self, lanes: usize) -> Self {
        self.unit_mask &= !first_lanes(lanes);
        self
    }

    /// The room that a comparison over this sweep needs for its bits.
    pub fn bits_bytes(&self) -> usize {
        self.passes.iter().map(|pass| pass.instructions() * self.bits_of(pass)).sum()
    }

    fn bits_of(&self, pass: &Pass) -> usize {
        (pass.repeats.count * self.lanes / 8).next_multiple_of(BLOCK_BYTES)
    }

    pub fn emit(&self, b: &mut Builder, instruction: impl Fn(Stroke) -> Instr<Address, Expr>) {
        let mut bits_start = 0;
        b.batch(|b| {
            for pass in &self.passes {
                let counts: Vec<Expr> = pass.loops.iter().map(|dim| dim.count.into()).collect();
                b.repeat_each(&counts, |b, indices| {
                    let stroke = self.stroke(b, pass, indices, bits_start);
                    b.issue(instruction(stroke));
                });
                bits_start += pass.instructions() * self.bits_of(pass);
            }
        });
    }

    fn stroke(&self, b: &mut Builder, pass: &Pass, indices: &[Expr], bits_start: usize) -> Stroke {
        let operand = |(operand, start): (usize, &Address)| {
            let address = start.plus(offset_at(&pass.loops, indices, operand) + pass.offsets[operand]);
            let repeat_stride = pass.repeats.strides[operand] / BLOCK_BYTES as i64;
            Strided {
                address,
                block_stride: b.vector_stride(pass.block_strides[operand]),
                repeat_stride: b.vector_stride(repeat_stride),
            }
        };
        let mask = (0..pass.units).fold(0, |mask, unit| mask | self.unit_mask << (unit * self.unit));
        let serial = pass
            .loops
            .iter()
            .zip(indices)
            .fold(Expr::from(0), |serial, (dim, index)| serial * dim.count + index);
        Stroke {
            operands: self.addresses.iter().enumerate().map(operand).collect(),
            repeats: pass.repeats.count.into(),
            mask: if mask == first_lanes(self.lanes) { FULL_MASK } else { mask },
            bits_offset: serial * self.bits_of(pass) + bits_start,
        }
    }
}

/// The passes that cover `dims` when a repeat takes up to `most_units` along dimension `within`.
fn passes(dims: &[Dim], within: Option<usize>, most_units: usize, block_strides: &[i64]) -> Vec<Pass> {
    let operands = block_strides.len();
    let mut others = dims.to_vec();
    let inner = within.map_or(Dim { count: 1, strides: vec![0; operands] }, |index| others.remove(index));
    let mut passes = Vec::new();
    for (offsets, outer, units) in pieces(&inner, most_units) {
        let mut loops = merged(others.iter().cloned().chain([outer]).collect());
        let longest = (0..loops.len()).max_by_key(|&index| loops[index].count);
        let once = Dim { count: 1, strides: vec![REPEAT_BYTES as i64; operands] };
        let repeats = longest.map_or(once, |index| loops.remove(index));
        for (more, outer, count) in pieces(&repeats, MAX_REPEATS) {
            passes.push(Pass {
                offsets: offsets.iter().zip(more).map(|(offset, more)| offset + more).collect(),
                block_strides: block_strides.to_vec(),
                units,
                repeats: Dim { count, strides: repeats.strides.clone() },
                loops: loops.iter().cloned().chain([outer]).filter(|dim| dim.count > 1).collect(),
            });
        }
    }
    passes
}

/// `dim` as a loop over pieces of `most`, and then a shorter piece: the offsets, loop and length of each.
fn pieces(dim: &Dim, most: usize) -> Vec<(Vec<i64>, Dim, usize)> {
    let times = |steps: usize| dim.strides.iter().map(|stride| stride * steps as i64).collect::<Vec<_>>();
    let (whole, rest) = (dim.count / most, dim.count % most);
    let pieces = [(0, whole, most), (whole * most, 1, rest)].into_iter();
    let present = pieces.filter(|&(_, count, length)| count * length > 0);
    present
        .map(|(start, count, length)| (times(start), Dim { count, strides: times(most) }, length))
        .collect()
}

/// Issues `count` repeats as instructions of at most `most`. `instruction` gets the first and their number.
pub fn in_pieces(
    b: &mut Builder,
    count: usize,
    most: usize,
    instruction: impl Fn(Expr, Expr) -> Instr<Address, Expr>,
) {
    b.batch(|b| {
        b.repeat(count / most, |b, piece| b.issue(instruction(piece * most, most.into())));
        if !count.is_multiple_of(most) {
            b.issue(instruction((count / most * most).into(), (count % most).into()));
        }
    });
}
