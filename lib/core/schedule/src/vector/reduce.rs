//! Reduces a tile along some of its axes.

use ge_isa::{BLOCK_BYTES, Instr, Strided, VBinaryOp, VReduceOp, block_lanes, first_lanes};
use ge_ops::{BinaryOp, ReduceOp, Scalar};
use ge_tensor::DType;

use super::shuffle::{ALIGNED_REPEATS, spread};
use super::sweep::{REPEAT_BLOCKS, in_pieces};
use super::view::{Frame, Shape, View, dims, merged, packed};
use crate::nest::{Axis, AxisSet};
use crate::program::Builder;

/// Up to so many elements are combined one by one, which needs less room than halving.
const FEW: usize = 9;

pub fn combiner(op: BinaryOp) -> VBinaryOp {
    match op {
        BinaryOp::Max => VBinaryOp::Max,
        BinaryOp::Min => VBinaryOp::Min,
        BinaryOp::Mul => VBinaryOp::Mul,
        _ => VBinaryOp::Add,
    }
}

pub fn identity(op: BinaryOp, dtype: DType) -> Scalar {
    let reduction = ReduceOp::ALL.iter().find(|reduction| reduction.combiner() == op);
    reduction.expect("steps reduce with a reduction's combiner").identity(dtype)
}

/// A reduction under way.
pub struct Partial<'a> {
    pub frame: &'a Frame,
    pub op: BinaryOp,
    pub shape: Shape,
    pub view: View,
    /// Whether `view` is a temporary that may be overwritten.
    pub is_ours: bool,
}

impl Partial<'_> {
    /// The result is a temporary. The tile must be whole along `axes`, except for the lanes' padding.
    pub fn reduce(mut self, b: &mut Builder, axes: AxisSet) -> View {
        let lane = self.frame.lane;
        let rows =
            Shape(self.shape.0.iter().copied().filter(|dim| dim.0 != lane && axes.contains(dim.0)).collect());
        if rows.points() <= FEW {
            self.combine_in_turn(b, &rows);
        } else {
            for &(axis, _) in &rows.0 {
                while self.shape.extent(axis) > Some(1) {
                    self.halve(b, axis, 1);
                }
            }
        }
        self.shape = self.shape.without(axes - lane);
        self.view.strides.retain(|dim| dim.0 == lane || !axes.contains(dim.0));
        if axes.contains(lane) {
            return self.across_lanes(b);
        }
        if !self.is_ours {
            self.make_dense(b);
        }
        self.view
    }

    fn replace(&mut self, b: &mut Builder, view: View) {
        if self.is_ours && view.address.base != self.view.address.base {
            b.release(&self.view.address);
        }
        (self.view, self.is_ours) = (view, true);
    }

    fn make_dense(&mut self, b: &mut Builder) {
        let dense = self.frame.temporary(b, &self.shape, self.view.dtype);
        self.frame.over(&self.shape).copy(b, &dense, &self.view);
        self.replace(b, dense);
    }

    fn combine_in_turn(&mut self, b: &mut Builder, rows: &Shape) {
        let mut slices = vec![self.view.clone()];
        for &(axis, extent) in &rows.0 {
            slices = slices
                .iter()
                .flat_map(|slice| (0..extent).map(move |index| slice.shifted(axis, index)))
                .collect();
        }
        if slices.len() > 1 {
            let shape = self.shape.without(rows.0.iter().map(|dim| dim.0).collect::<AxisSet>());
            let total = self.frame.temporary(b, &shape, self.view.dtype);
            for (index, slice) in slices.iter().enumerate().skip(1) {
                let so_far = if index == 1 { &slices[0] } else { &total };
                self.frame.over(&shape).binary(b, combiner(self.op), &total, so_far, slice);
            }
            self.replace(b, total);
        }
    }

    /// Combines the second half of `axis` into the first, in steps of `granule`.
    fn halve(&mut self, b: &mut Builder, axis: Axis, granule: usize) {
        let count = self.shape.extent(axis).unwrap_or(1) / granule;
        let (pairs, kept) = (count / 2 * granule, count.div_ceil(2) * granule);
        let shape = self.shape.with(axis, kept);
        let dst =
            if self.is_ours { self.view.clone() } else { self.frame.temporary(b, &shape, self.view.dtype) };
        b.batch(|b| {
            let second = self.view.shifted(axis, kept);
            self.frame.over(&shape.with(axis, pairs)).binary(b, combiner(self.op), &dst, &self.view, &second);
            if kept > pairs && !self.is_ours {
                let middle = (dst.shifted(axis, pairs), self.view.shifted(axis, pairs));
                self.frame.over(&shape.with(axis, granule)).copy(b, &middle.0, &middle.1);
            }
        });
        self.shape = shape;
        self.replace(b, dst);
    }

    fn across_lanes(mut self, b: &mut Builder) -> View {
        let (frame, lane, dtype) = (self.frame, self.frame.lane, self.view.dtype);
        let unit = block_lanes(dtype);
        let valid = b.span(lane).valid.as_const().expect("a reduced axis has no ragged tiles") as usize;
        frame.over(&self.shape).fill_lanes(b, &self.view, valid, identity(self.op, dtype));
        let width = loop {
            let width = self.shape.extent(lane).unwrap_or(unit);
            let group = self.view.grouping.map(|group| group.lanes).filter(|&lanes| lanes < width);
            if width <= REPEAT_BLOCKS * unit && group.is_none_or(|lanes| lanes == unit) {
                break width;
            }
            let coarsest = if frame.grouped && frame.padding < width { frame.padding } else { unit };
            self.halve(b, lane, coarsest.max(group.unwrap_or(unit)));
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
        let totals = b.temporary(rows.points() * dtype.bytes());
        let [block_stride, repeat_stride] = [self.view.offset(lane, unit), row_stride]
            .map(|bytes| b.vector_stride(bytes / BLOCK_BYTES as i64));
        in_pieces(b, rows.points(), ALIGNED_REPEATS, |first, repeats| {
            let address = self.view.address.plus(&first * row_stride);
            let src = Strided { address, block_stride, repeat_stride };
            Instr::VReduce {
                op,
                dtype,
                dst: totals.plus(first * dtype.bytes()),
                src,
                repeats,
                mask: first_lanes(width),
            }
        });
        let result = spread(b, frame, &rows, &totals, dtype);
        b.release(&totals);
        self.replace(b, result);
        self.view
    }
}
