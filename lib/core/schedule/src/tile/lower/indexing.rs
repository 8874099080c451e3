//! The ops within UB that follow indices.

use std::sync::Arc;

use ge_isa::{Comparison, REPEAT_BYTES, VBinaryOp, VScalarOp, VUnaryOp, block_lanes};
use ge_ops::{BinaryOp, Computation, ComputationBuilder, Node, Scalar};
use ge_tensor::{DType, TensorType};

use super::Lowering;
use super::reduce::Partial;
use super::shuffle::{BLOCK_WORDS, WORD_BYTES, copying, for_each_element, gather, shuffle};
use super::sweeps::{Operand, bits, with_scalar};
use super::vector::frame_like;
use crate::nest::Axis;
use crate::program::{Builder, Expr, Statement};
use crate::tile::{self, Op, Program, combiner};
use crate::view::{Frame, Shape, View};

/// A tile of i32, taken as one row.
struct Words {
    frame: Frame,
    shape: Shape,
}

impl Words {
    fn new(bytes: usize) -> Self {
        let frame = Frame { lane: Axis(0), rows: Vec::new(), padding: BLOCK_WORDS, grouped: false };
        Self { frame, shape: Shape(vec![(Axis(0), bytes / WORD_BYTES)]) }
    }

    fn temporary(&self, b: &mut Builder) -> View {
        self.frame.temporary(b, &self.shape, DType::I32)
    }

    fn with_scalar(&self, b: &mut Builder, op: VScalarOp, dst: &View, src: &View, number: i64) {
        let sweep = self.frame.over(&self.shape).sweep(&[dst, src]);
        with_scalar(b, &sweep, op, DType::I32, &bits(Scalar::Int(number), DType::I32));
    }
}

impl Op {
    /// Whether the Vector unit can update a scatter's rows.
    pub(crate) fn has_rows_of_blocks(&self, program: &Program) -> bool {
        let width = self.extents.iter().skip(1).next_back().and_then(Expr::as_const).unwrap_or(1) as usize;
        [&self.inputs[1], &self.outputs[0]].into_iter().all(|view| {
            let tile = program.tile(view.base);
            let is_whole =
                if width == 1 { tile.is_column() } else { width.is_multiple_of(block_lanes(tile.dtype)) };
            is_whole && view.is_in_blocks(tile)
        })
    }
}

impl Lowering<'_> {
    /// The Vector unit only finds out whether any index is out of range. If one is, the scalar unit looks
    /// for it among the valid ones.
    pub(super) fn check_index(&self, b: &mut Builder, op: &Op, limit: usize) {
        let (inputs, dst) = self.operands(op);
        let words = Words::new(self.storage.tile(&op.outputs[0]).bytes());
        let (all, checked) =
            (words.frame.over(&words.shape), words.frame.dense(dst.address, &words.shape, DType::I32));
        let given = self.narrowed_indices(b, op, &words, &checked);
        words.with_scalar(b, VScalarOp::ShiftRight, &checked, &given, 31);
        words.with_scalar(b, VScalarOp::And, &checked, &checked, limit as i64);
        all.binary(b, VBinaryOp::Add, &given, &given, &checked);
        words.with_scalar(b, VScalarOp::Max, &checked, &given, 0);
        words.with_scalar(b, VScalarOp::Min, &checked, &checked, limit as i64 - 1);
        all.binary(b, VBinaryOp::Sub, &given, &given, &checked);
        all.unary(b, VUnaryOp::Abs, &given, &given);

        let worst = words.frame.dense(b.temporary(REPEAT_BYTES), &Shape(Vec::new()), DType::I32);
        Partial::new(&words.frame, BinaryOp::Max, words.shape.clone(), given.clone(), true).reduce(
            b,
            words.frame.lane.into(),
            &worst,
        );
        let excess = b.var();
        b.push(Statement::LoadIndex {
            var: excess,
            address: worst.address.clone(),
            dtype: DType::I32,
            limit: (1_i64 << 31).into(),
        });
        let axes = Shape((0..op.extents.len()).map(|axis| (Axis(axis), 0)).collect());
        b.when(excess.into(), |b| {
            b.repeat_each(&op.indices, |b, at| {
                let (var, address) = (b.var(), inputs[0].element(&axes, at));
                b.push(Statement::LoadIndex { var, address, dtype: inputs[0].dtype, limit: limit.into() });
            });
        });
        b.release(&worst.address);
        b.release(&given.address);
    }

    /// The indices in a temporary that lies like the output. An i64 that no i32 holds becomes the largest.
    fn narrowed_indices(&self, b: &mut Builder, op: &Op, words: &Words, spare: &View) -> View {
        let ((inputs, dst), shape, low) = (self.operands(op), op.shape(), words.temporary(b));
        let like_output = |view: &View| View { address: view.address.clone(), ..dst.clone() };
        if inputs[0].dtype == DType::I32 {
            frame_like(op, &dst).over(&shape).copy(b, &like_output(&low), &inputs[0]);
            return low;
        }
        let high = words.temporary(b);
        let [from, to] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.tile(view).bytes());
        for (half, start) in [(&low, 0), (&high, WORD_BYTES)] {
            let src = View { address: inputs[0].address.plus(start), dtype: DType::I32, ..inputs[0].clone() };
            shuffle(b, &shape, (&like_output(half), to), (&src, from - 2 * WORD_BYTES + start));
        }
        words.with_scalar(b, VScalarOp::ShiftRight, spare, &low, 31);
        let choices = (&low, Operand::Number(Scalar::Int(i32::MAX.into())));
        words.frame.over(&words.shape).select(
            b,
            Comparison::Eq,
            &low,
            (&high, Operand::Tile(spare)),
            choices,
        );
        b.release(&high.address);
        low
    }

    pub(super) fn pick(&self, b: &mut Builder, op: &Op) {
        let [table, offsets, dst] =
            [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|view| self.storage.address(view));
        let tile = self.storage.tile(&op.outputs[0]);
        gather(b, &dst, &table, &offsets, tile.bytes() / tile.dtype.bytes(), tile.dtype);
    }

    pub(super) fn scatter(&self, b: &mut Builder, op: &Op, limit: usize, join: Option<BinaryOp>) {
        let (numbers, updates, rows) = (&op.inputs[0], &op.inputs[1], &op.outputs[0]);
        let (dtype, shape) = (self.storage.tile(rows).dtype, op.shape().without(Axis(0)));
        let row = |view: &tile::View, number: &Expr| {
            let start = view.part(std::slice::from_ref(number), &[]).offset;
            self.storage.operand(&tile::View { offset: start, ..view.first_row() }, op.extents.len())
        };
        b.repeat(&op.extents[0], |b, update| {
            let (var, number) = (b.var(), row(numbers, update));
            b.push(Statement::LoadIndex {
                var,
                address: number.address,
                dtype: number.dtype,
                limit: limit.into(),
            });
            let place = Expr::from(var) - &op.indices[0];
            b.when((&place + 1).min(&rows.dims[0].size - &place), |b| {
                let (old, new) = (row(rows, &place), row(updates, update));
                let frame = frame_like(op, &old);
                match (op.has_rows_of_blocks(self.storage.program), join) {
                    (true, None) => frame.over(&shape).copy(b, &old, &new),
                    (true, Some(join)) => frame.over(&shape).binary(b, combiner(join), &old, &old, &new),
                    (false, None) => for_each_element(b, &shape, &copying(dtype), &[&new], &old),
                    (false, Some(join)) => {
                        for_each_element(b, &shape, &joining(join, dtype), &[&old, &new], &old)
                    }
                }
            });
        });
    }
}

fn joining(op: BinaryOp, dtype: DType) -> Arc<Computation> {
    let (mut formula, ty) = (ComputationBuilder::new(), TensorType::scalar(dtype));
    let inputs = vec![formula.input(ty.clone()), formula.input(ty.clone())];
    let joined = formula.append(Node { op: ge_ops::Op::Binary(op), inputs, ty });
    formula.finish(&[joined]).into()
}
