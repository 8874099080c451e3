//! A tile of sums in L0C: multiplying into it, and draining it to UB.

use ge_isa::{FRACTAL_ROWS, Space, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::drain::Drain;
use super::operand::Operand;
use super::patches::InL1;
use crate::nest::{Axis, AxisSet};
use crate::tile::{self, Builder, Expr, Kind, Op};
use crate::view::{Frame, Grouping, View};

/// A sum is an f32 or an i32.
pub const SUM_BYTES: usize = 4;
/// The bytes of one row of a fractal of sums.
const ROW_BYTES: usize = FRACTAL_ROWS * SUM_BYTES;
/// The depth of an instruction has 16 bits.
pub const LONGEST_STEP: usize = 1 << 15;
/// A drain starts at a multiple of so many rows.
pub const DRAIN_ROWS: usize = ge_isa::FRACTAL_BYTES / ROW_BYTES;

pub struct Accumulator {
    tile: tile::View,
    /// The outermost first.
    rows: Vec<RowAxis>,
    row_count: usize,
    column: Axis,
    first_column: Expr,
    column_count: usize,
}

struct RowAxis {
    axis: Axis,
    /// The rows that one step along it moves.
    stride: usize,
    /// Where the tile starts along it.
    origin: Expr,
}

impl Accumulator {
    /// For the current tile of the product of `lhs` with something whose rows are `column`.
    pub fn new(b: &mut Builder, lhs: &Operand, column: Axis, slots: usize) -> Self {
        let (strides, row_count) = lhs.row_strides(|axis| b.span(axis).extent);
        let column_count = b.span(column).extent;
        let dtype = if lhs.dtype == DType::I8 { DType::I32 } else { DType::F32 };
        let shape =
            vec![column_count.div_ceil(FRACTAL_ROWS), row_count.next_multiple_of(FRACTAL_ROWS), FRACTAL_ROWS];
        let tile = b.alloc("acc", Space::L0c, dtype, shape);
        b.set_slots(tile.base, Some(slots));
        let row =
            |(&axis, stride): (&Axis, usize)| RowAxis { axis, stride, origin: b.span(axis).origin.clone() };
        Self {
            tile,
            rows: lhs.rows.iter().zip(strides).map(row).collect(),
            row_count,
            column,
            first_column: b.span(column).origin.clone(),
            column_count,
        }
    }

    /// Moves the current slice of the tile to UB.
    pub fn drain(&self, b: &mut Builder, frame: &Frame, axes: AxisSet, drain: Drain) -> View {
        let (Drain { scale, relu, to }, lane) = (drain, self.column);
        let (shape, columns) = (frame.shape(b, axes), b.span(lane).extent);
        let (area, dst) = (frame.area(&shape), frame.alloc(b, "sums", &shape, to));
        let plane = self.tile.dims[0].stride;
        let rows = self.rows.iter().map(|row| (row.axis, (row.stride * ROW_BYTES) as i64));
        let sums = View {
            address: self.tile.base.into(),
            dtype: b.tile(self.tile.base).dtype,
            strides: rows.chain([(lane, SUM_BYTES as i64)]).collect(),
            grouping: Some(Grouping { axis: lane, lanes: FRACTAL_ROWS, stride: plane * SUM_BYTES as i64 }),
        };
        let exact = frame.area(&shape.with(lane, columns));
        let start = (&b.span(lane).origin - &self.first_column) / FRACTAL_ROWS * plane;
        let offset = self.rows.iter().fold(start, |offset, row| {
            offset + (&b.span(row.axis).origin - &row.origin) * (row.stride * FRACTAL_ROWS)
        });
        let src = tile::View { offset, ..exact.operand(b, &sums) };
        b.push(Op::new(Kind::Drain { scale, relu }, [src], area.operand(b, &dst)).over(exact.extents()));
        area.fill(b, &dst, columns.next_multiple_of(block_lanes(to)), Scalar::Int(0));
        dst
    }
}

/// Multiplies over the current span of the depth, `step` at a time. Sums start afresh at depth `start`.
pub fn multiply(
    b: &mut Builder,
    (lhs, left): (&Operand, &InL1),
    products: &[(&Operand, &InL1, &Accumulator)],
    step: usize,
    start: &Expr,
) {
    let span = b.span(lhs.depth).clone();
    let step = step.min(span.extent);
    let steps = if step == span.extent { 1.into() } else { span.valid.div_ceil(step) };
    b.repeat(steps, |b, index| {
        b.narrow(lhs.depth, index, step);
        let a = lhs.to_l0(b, left, Space::L0a);
        let rights: Vec<_> = products.iter().map(|(rhs, right, _)| rhs.to_l0(b, right, Space::L0b)).collect();
        let span = b.span(lhs.depth).clone();
        let done = Some(&span.origin - start).filter(|done| *done != 0.into());
        for (right, (_, _, sums)) in rights.into_iter().zip(products) {
            let extents = [sums.row_count.into(), sums.column_count.into(), span.valid.clone()];
            b.push(Op::new(Kind::Mma, [a.clone(), right], sums.tile.clone()).over(extents).at(done.as_ref()));
        }
    });
}

/// The longest step of the depth for which `room` in L0A and L0B holds two tiles of so many rows.
pub fn longest_step(room: [usize; 2], rows: [usize; 2], dtype: DType) -> Option<usize> {
    let fits = |side: usize| room[side] / 2 / (rows[side].next_multiple_of(FRACTAL_ROWS) * dtype.bytes());
    let blocks = fits(0).min(fits(1)).min(LONGEST_STEP) / block_lanes(dtype);
    (blocks > 0).then(|| blocks * block_lanes(dtype))
}
