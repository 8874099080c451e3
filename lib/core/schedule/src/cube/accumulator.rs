//! A tile of sums in L0C: multiplying into it, and draining it to UB.

use ge_isa::{FRACTAL_ROWS, Instr, Space, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::drain::Drain;
use super::fetch::InL1;
use super::operand::Operand;
use crate::nest::{Axis, AxisSet};
use crate::program::{Address, Builder, Expr};
use crate::vector::ops::bits;
use crate::vector::view::{Frame, View};

/// A sum is an f32 or an i32.
pub const SUM_BYTES: usize = 4;
/// The bytes of one row of a fractal of sums.
const ROW_BYTES: usize = FRACTAL_ROWS * SUM_BYTES;
/// The depth of an instruction has 16 bits.
const LONGEST_STEP: usize = 1 << 15;
/// A drain starts at a multiple of so many rows.
pub const DRAIN_ROWS: usize = ge_isa::FRACTAL_BYTES / ROW_BYTES;

pub struct Accumulator {
    address: Address,
    dtype: DType,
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

/// Runs of rows with gaps between them in L0C, as the images of a convolution have. Strides are in bytes.
struct Segments {
    count: usize,
    dst_stride: i64,
    src_stride: usize,
}

impl Accumulator {
    /// For the current tile of the product of `lhs` with something whose rows are `column`.
    pub fn new(b: &mut Builder, lhs: &Operand, column: Axis, slots: usize) -> Self {
        let (strides, row_count) = lhs.row_strides(|axis| b.span(axis).extent);
        let column_count = b.span(column).extent;
        let bytes =
            row_count.next_multiple_of(FRACTAL_ROWS) * column_count.div_ceil(FRACTAL_ROWS) * ROW_BYTES;
        Self {
            address: b.alloc(Space::L0c, bytes, slots),
            dtype: if lhs.dtype == DType::I8 { DType::I32 } else { DType::F32 },
            rows: lhs
                .rows
                .iter()
                .zip(strides)
                .map(|(&axis, stride)| RowAxis { axis, stride, origin: b.span(axis).origin.clone() })
                .collect(),
            row_count,
            column,
            first_column: b.span(column).origin.clone(),
            column_count,
        }
    }

    /// Moves the current slice of the tile to a temporary.
    pub fn drain(&self, b: &mut Builder, frame: &Frame, axes: AxisSet, drain: Drain) -> View {
        let Drain { scale, relu, to } = drain;
        let shape = frame.shape(b, axes);
        let (tile, lane) = (frame.over(&shape), self.column);
        let dst = tile.temporary(b, to);
        let src_stride = self.row_count.next_multiple_of(FRACTAL_ROWS) * ROW_BYTES;
        let mut src =
            self.address.plus((&b.span(lane).origin - &self.first_column) / FRACTAL_ROWS * src_stride);
        let (mut rows, mut row_stride) = (1, 0);
        let mut segments = Segments { count: 1, dst_stride: 0, src_stride: 0 };
        for RowAxis { axis, stride, origin } in self.rows.iter().rev() {
            let span = b.span(*axis);
            src = src.plus((&span.origin - origin) * (stride * ROW_BYTES));
            if *stride == rows {
                row_stride = if rows == 1 { dst.offset(*axis, 1) } else { row_stride };
                rows *= span.extent;
            } else if span.extent > 1 {
                segments = Segments {
                    count: span.extent,
                    dst_stride: dst.offset(*axis, 1),
                    src_stride: stride * ROW_BYTES,
                };
            }
        }
        let (columns, padded) = (b.span(lane).extent, shape.extent(lane).unwrap_or(1));
        let (group, group_stride) = dst.grouping.map_or((padded, 0), |group| (group.lanes, group.stride));
        b.batch(|b| {
            b.repeat(segments.count, |b, segment| {
                b.issue(Instr::Drain {
                    from: self.dtype,
                    to,
                    relu,
                    dst: dst.address.plus(segment * segments.dst_stride),
                    src: src.plus(segment * segments.src_stride),
                    rows: rows.into(),
                    columns: columns.into(),
                    src_stride: src_stride.into(),
                    row_stride: row_stride.into(),
                    group: group.into(),
                    group_stride: group_stride.into(),
                    scale: bits(scale.into(), DType::F32),
                });
            });
            tile.fill_lanes(b, &dst, columns.next_multiple_of(block_lanes(to)), Scalar::Int(0).cast(to));
        });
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
        for (right, (_, _, sums)) in rights.into_iter().zip(products) {
            b.issue(Instr::Mmad {
                dtype: lhs.dtype,
                dst: sums.address.clone(),
                a: a.clone(),
                b: right,
                m: sums.row_count.into(),
                k: span.valid.clone(),
                n: sums.column_count.into(),
                accumulate: (&span.origin - start).min(1),
            });
        }
    });
}

/// The longest step of the depth for which `room` in L0A and L0B holds two tiles of so many rows.
pub fn longest_step(room: [usize; 2], rows: [usize; 2], dtype: DType) -> Option<usize> {
    let fits = |side: usize| room[side] / 2 / (rows[side].next_multiple_of(FRACTAL_ROWS) * dtype.bytes());
    let blocks = fits(0).min(fits(1)).min(LONGEST_STEP) / block_lanes(dtype);
    (blocks > 0).then(|| blocks * block_lanes(dtype))
}
