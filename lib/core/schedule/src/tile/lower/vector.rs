//! The ops within UB.

use std::sync::Arc;

use ge_isa::{BLOCK_BYTES, VScalarOp, block_lanes};
use ge_ops::{BinaryOp, Computation, Scalar};
use itertools::Itertools;

use super::Lowering;
use super::reduce::Partial;
use super::shuffle::{copying, for_each_element, ramp, shuffle, spread};
use super::sweeps::{Operand, bits, with_scalar};
use crate::nest::{Axis, AxisSet};
use crate::program::{Base, Builder};
use crate::tile::{Elementwise, Op, Program, View};
use crate::view::{self, Dim, Frame, dims, packed};

/// How a copy within UB is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyMethod {
    /// Through the strides of a vector instruction.
    Blocks,
    /// Adjacent values into a column.
    Spread,
    /// Through a table of offsets. This writes all of the destination's tile.
    Gather,
    /// On the scalar unit.
    Elements,
}

impl CopyMethod {
    pub fn of(program: &Program, op: &Op) -> Self {
        let (src, dst) = (&op.inputs[0], &op.outputs[0]);
        let ([from, to], shape) = ([src, dst].map(|view| program.tile(view.base)), op.shape());
        let lanes = shape.extent(op.lane());
        let writes_blocks = lanes.map_or(to.is_column(), |lanes| lanes.is_multiple_of(block_lanes(to.dtype)));
        let is_packed = || {
            let address = crate::program::Address::from(Base::Argument(0));
            let view = src.by_axes(from, address.clone(), op.extents.len());
            src.is_aligned(from) && view.lies_like(&packed(address, &shape, from.dtype), &shape)
        };
        if to.dtype.bytes() == 8 {
            Self::Elements
        } else if writes_blocks && src.is_in_blocks(from) && dst.is_in_blocks(to) {
            Self::Blocks
        } else if to.is_column() && dst.is_box(to, &shape) && is_packed() {
            Self::Spread
        } else {
            Self::Gather
        }
    }
}

/// The layout of temporaries that are to lie like `view`.
pub(super) fn frame_like(op: &Op, view: &view::View) -> Frame {
    let padding = view.grouping.map_or(block_lanes(view.dtype), |group| group.lanes);
    Frame { lane: op.lane(), rows: Vec::new(), padding, grouped: view.grouping.is_some() }
}

impl Lowering<'_> {
    /// The inputs, and the one output.
    pub(super) fn operands(&self, op: &Op) -> (Vec<view::View>, view::View) {
        let operand = |view: &View| self.storage.operand(view, op.extents.len());
        (op.inputs.iter().map(operand).collect(), operand(&op.outputs[0]))
    }

    pub(super) fn map(&self, b: &mut Builder, op: &Op, instruction: &Elementwise) {
        let ((inputs, dst), shape) = (self.operands(op), op.shape());
        let frame = frame_like(op, &dst);
        let tile = frame.over(&shape);
        match *instruction {
            Elementwise::Unary(op) => tile.unary(b, op, &dst, &inputs[0]),
            Elementwise::Binary(op) => tile.binary(b, op, &dst, &inputs[0], &inputs[1]),
            Elementwise::WithScalar(op, number) => {
                with_scalar(b, &tile.sweep(&[&dst, &inputs[0]]), op, dst.dtype, &bits(number, dst.dtype));
            }
            Elementwise::Convert(rounding) => tile.convert(b, rounding, &dst, &inputs[0]),
            Elementwise::Select { predicate, right, otherwise } => {
                let mut rest = inputs.iter();
                let mut pair = |number: Option<Scalar>| {
                    let mut next = || rest.next().expect("a selection has an input for each tile");
                    (next(), number.map_or_else(|| Operand::Tile(next()), Operand::Number))
                };
                tile.select(b, predicate, &dst, pair(right), pair(otherwise));
            }
            Elementwise::Reinterpret => tile.copy(b, &dst, &inputs[0]),
            Elementwise::Input(_)
            | Elementwise::Const(_)
            | Elementwise::Function { .. }
            | Elementwise::Element(_) => {
                unreachable!("these are no instructions")
            }
        }
    }

    pub(super) fn each(&self, b: &mut Builder, op: &Op, formula: &Arc<Computation>) {
        let ((inputs, dst), shape, tile) = (self.operands(op), op.shape(), self.storage.tile(&op.outputs[0]));
        let inputs = inputs.iter().collect_vec();
        if tile.element_bytes() == tile.dtype.bytes() {
            return for_each_element(b, &shape, formula, &inputs, &dst);
        }
        let values = packed(b.temporary(shape.points() * tile.dtype.bytes()), &shape, tile.dtype);
        for_each_element(b, &shape, formula, &inputs, &values);
        spread(b, &shape, &values.address, &dst);
        b.release(&values.address);
    }

    pub(super) fn copy_in_ub(&self, b: &mut Builder, op: &Op) {
        let ((inputs, dst), shape) = (self.operands(op), op.shape());
        match CopyMethod::of(self.storage.program, op) {
            CopyMethod::Blocks => frame_like(op, &dst).over(&shape).copy(b, &dst, &inputs[0]),
            CopyMethod::Spread => spread(b, &shape, &inputs[0].address, &dst),
            CopyMethod::Elements => for_each_element(b, &shape, &copying(dst.dtype), &[&inputs[0]], &dst),
            CopyMethod::Gather => {
                let [from, to] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.tile(view).bytes());
                shuffle(b, &shape, (&dst, to), (&inputs[0], from - dst.dtype.bytes()));
            }
        }
    }

    pub(super) fn fill(&self, b: &mut Builder, op: &Op, value: Scalar, first_lane: usize) {
        let (dst, shape) = (self.operands(op).1, op.shape());
        frame_like(op, &dst).over(&shape).fill_lanes(b, &dst, first_lane, value);
    }

    pub(super) fn reduce(&self, b: &mut Builder, op: &Op, combiner: BinaryOp, is_spent: bool) {
        let ((mut inputs, dst), shape) = (self.operands(op), op.shape());
        let is_kept = |axis: Axis| dst.strides.iter().any(|dim| dim.0 == axis);
        let axes: AxisSet = shape.0.iter().map(|dim| dim.0).filter(|&axis| !is_kept(axis)).collect();
        let view = inputs.swap_remove(0);
        let frame = frame_like(op, &view);
        Partial::new(&frame, combiner, shape, view, is_spent).reduce(b, axes, &dst);
    }

    pub(super) fn unpack(&self, b: &mut Builder, op: &Op) {
        let [src, dst] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.address(view));
        let repeats = self.storage.tile(&op.outputs[0]).bytes() / ge_isa::REPEAT_BYTES;
        super::sweep::in_pieces(b, repeats, ge_isa::MAX_REPEATS, |first, repeats| {
            ge_isa::Instr::VConvertI4 {
                dst: ge_isa::Strided {
                    address: dst.plus(&first * ge_isa::REPEAT_BYTES),
                    block_stride: 1,
                    repeat_stride: 8,
                },
                src: src.plus(first * (ge_isa::REPEAT_BYTES / 4)),
                repeats,
                mask: ge_isa::FULL_MASK,
            }
        });
    }

    pub(super) fn iota(&self, b: &mut Builder, op: &Op, steps: &[i64]) {
        let (dst, shape) = (self.operands(op).1, op.shape());
        let (frame, size) = (frame_like(op, &dst), dst.dtype.bytes());
        let bytes = frame.bytes(&shape, dst.dtype).max(BLOCK_BYTES);
        let within_tile = b.table(bytes, |b, address| {
            let table = frame.dense(address.clone(), &shape, dst.dtype);
            let strides = steps.iter().enumerate().map(|(axis, &step)| (Axis(axis), step)).collect();
            let values = view::View { strides, grouping: None, ..table.clone() };
            let in_words =
                |dim: Dim| Dim { strides: vec![dim.strides[0] / size as i64, dim.strides[1]], ..dim };
            let loops = dims(&shape, &[&table, &values], None).into_iter().map(in_words).collect();
            ramp(b, address, bytes / size, loops, &0.into());
        });
        let sweep = frame.over(&shape).sweep(&[&dst, &frame.dense(within_tile, &shape, dst.dtype)]);
        with_scalar(b, &sweep, VScalarOp::Add, dst.dtype, &op.indices[0]);
    }
}
