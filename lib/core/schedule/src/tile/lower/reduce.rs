//! Reduces a tile along some of its axes.

use ge_isa::{
    BLOCK_BYTES, FULL_MASK, Instr, MAX_REPEATS, REPEAT_BYTES, Strided, VReduceOp, block_lanes, first_lanes,
};
use ge_ops::BinaryOp;

use super::shuffle::{ALIGNED_REPEATS, spread};
use super::sweep::{REPEAT_BLOCKS, in_pieces};
use crate::nest::{Axis, AxisSet};
use crate::program::{Builder, Expr};
use crate::tile::combiner;
use crate::view::{Frame, Shape, View, dims, merged, packed};

/// Up to so many elements are combined one by one, which needs less room than halving.
const FEW: usize = 9;
/// From so many rows on, two cheap reductions within blocks beat one within repeats, despite their latency.
const MANY_ROWS: usize = 16;

/// A reduction under way.
pub struct Partial<'a> {
    frame: &'a Frame,
    op: BinaryOp,
    shape: Shape,
    view: View,
    /// Whether `view` may be overwritten, and whether it is a temporary of this reduction's.
    is_spent: bool,
    is_ours: bool,
}

impl<'a> Partial<'a> {
    pub fn new(frame: &'a Frame, op: BinaryOp, shape: Shape, view: View, is_spent: bool) -> Self {
        Self { frame, op, shape, view, is_spent, is_ours: false }
    }

    pub fn reduce(mut self, b: &mut Builder, axes: AxisSet, dst: &View) {
        let lane = self.frame.lane;
        let rows =
            Shape(self.shape.0.iter().copied().filter(|dim| dim.0 != lane && axes.contains(dim.0)).collect());
        // The last step writes the result.
        let last = (!axes.contains(lane)).then_some(dst);
        if rows.points() <= FEW {
            self.combine_in_turn(b, &rows, last);
        } else {
            for (index, &(axis, _)) in rows.0.iter().enumerate() {
                while self.shape.extent(axis) > Some(1) {
                    let is_last = index + 1 == rows.0.len() && self.shape.extent(axis) == Some(2);
                    self.halve(b, axis, 1, last.filter(|_| is_last));
                }
            }
        }
        self.shape = self.shape.without(axes - lane);
        if axes.contains(lane) {
            self.across_lanes(b, dst);
        } else if rows.0.is_empty() {
            self.frame.over(&self.shape).copy(b, dst, &self.view);
        }
    }

    /// Goes on from `view`, which is a temporary unless it is the result.
    fn replace(&mut self, b: &mut Builder, view: View) {
        if view.address.base != self.view.address.base {
            if self.is_ours {
                b.release(&self.view.address);
            }
            self.is_ours = true;
        }
        (self.view, self.is_spent) = (view, true);
    }

    fn make_dense(&mut self, b: &mut Builder) {
        let dense = self.frame.temporary(b, &self.shape, self.view.dtype);
        self.frame.over(&self.shape).copy(b, &dense, &self.view);
        self.replace(b, dense);
    }

    fn combine_in_turn(&mut self, b: &mut Builder, rows: &Shape, last: Option<&View>) {
        let mut slices = vec![self.view.clone()];
        for &(axis, extent) in &rows.0 {
            slices = slices
                .iter()
                .flat_map(|slice| (0..extent).map(move |index| slice.shifted(axis, index)))
                .collect();
        }
        if slices.len() > 1 {
            let shape = self.shape.without(rows.0.iter().map(|dim| dim.0).collect::<AxisSet>());
            let total = last.cloned().unwrap_or_else(|| self.frame.temporary(b, &shape, self.view.dtype));
            for (index, slice) in slices.iter().enumerate().skip(1) {
                let so_far = if index == 1 { &slices[0] } else { &total };
                self.frame.over(&shape).binary(b, combiner(self.op), &total, so_far, slice);
            }
            self.replace(b, total);
        }
    }

    /// Combines the second half of `axis` into the first, in steps of `granule`.
    fn halve(&mut self, b: &mut Builder, axis: Axis, granule: usize, last: Option<&View>) {
        let count = self.shape.extent(axis).unwrap_or(1) / granule;
        let (pairs, kept) = (count / 2 * granule, count.div_ceil(2) * granule);
        let shape = self.shape.with(axis, kept);
        let dst = match last.or(self.is_spent.then_some(&self.view)) {
            Some(dst) => dst.clone(),
            None => self.frame.temporary(b, &shape, self.view.dtype),
        };
        b.batch(|b| {
            let second = self.view.shifted(axis, kept);
            self.frame.over(&shape.with(axis, pairs)).binary(b, combiner(self.op), &dst, &self.view, &second);
            if kept > pairs && !self.is_spent {
                let middle = (dst.shifted(axis, pairs), self.view.shifted(axis, pairs));
                self.frame.over(&shape.with(axis, granule)).copy(b, &middle.0, &middle.1);
            }
        });
        self.shape = shape;
        self.replace(b, dst);
    }

    fn across_lanes(mut self, b: &mut Builder, dst: &View) {
        let (frame, lane, dtype) = (self.frame, self.frame.lane, self.view.dtype);
        let unit = block_lanes(dtype);
        let width = loop {
            let width = self.shape.extent(lane).unwrap_or(unit);
            let group = self.view.grouping.map(|group| group.lanes).filter(|&lanes| lanes < width);
            if width <= REPEAT_BLOCKS * unit && group.is_none_or(|lanes| lanes == unit) {
                break width;
            }
            let coarsest = if frame.grouped && frame.padding < width { frame.padding } else { unit };
            self.halve(b, lane, coarsest.max(group.unwrap_or(unit)), None);
        };

        let rows = self.shape.without(lane);
        let row_dims =
            |view: &View| merged(dims(&rows, &[view, &packed(view.address.clone(), &rows, dtype)], None));
        if row_dims(&self.view).len() > 1 {
            self.make_dense(b);
        }
        let row_stride = row_dims(&self.view).first().map_or(0, |dim| dim.strides[0]);
        let op = match self.op {
            BinaryOp::Max => VReduceOp::Max,
            BinaryOp::Min => VReduceOp::Min,
            _ => VReduceOp::Sum,
        };
        let [block_stride, repeat_stride] = [self.view.offset(lane, unit), row_stride]
            .map(|bytes| b.vector_stride(bytes / BLOCK_BYTES as i64));
        let source = |first: &Expr| {
            let address = self.view.address.plus(first * row_stride);
            Strided { address, block_stride, repeat_stride }
        };
        let (count, mask) = (rows.points(), first_lanes(width));
        let totals = b.temporary(count * dtype.bytes());
        if unit == REPEAT_BLOCKS && count >= MANY_ROWS {
            // A row's blocks give one block, and eight rows of those give another.
            let blocks = b.temporary(count * BLOCK_BYTES);
            in_pieces(b, count, MAX_REPEATS, |first, repeats| Instr::VBlockReduce {
                op,
                dtype,
                dst: blocks.plus(&first * BLOCK_BYTES),
                src: source(&first),
                repeats,
                mask,
            });
            let second = |first: Expr, repeats, mask| {
                let (dst, src) =
                    (totals.plus(&first * BLOCK_BYTES), Strided::dense(blocks.plus(first * REPEAT_BYTES)));
                Instr::VBlockReduce { op, dtype, dst, src, repeats, mask }
            };
            b.batch(|b| {
                in_pieces(b, count / unit, MAX_REPEATS, |first, repeats| second(first, repeats, FULL_MASK));
                if !count.is_multiple_of(unit) {
                    b.issue(second((count / unit).into(), 1.into(), first_lanes(count % unit * unit)));
                }
            });
            b.release(&blocks);
        } else {
            in_pieces(b, count, ALIGNED_REPEATS, |first, repeats| Instr::VReduce {
                op,
                dtype,
                dst: totals.plus(&first * dtype.bytes()),
                src: source(&first),
                repeats,
                mask,
            });
        }
        spread(b, &rows, &totals, dst);
        b.release(&totals);
        self.replace(b, dst.clone());
    }
}
