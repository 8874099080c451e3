//! The ops that feed the Cube, run it and drain it.

use ge_isa::{FRACTAL_ROWS, Instr, Space};
use ge_tensor::DType;
use itertools::Itertools;

use super::Lowering;
use super::sweeps::bits;
use crate::nest::Axis;
use crate::program::{Builder, Expr};
use crate::tile::Op;
use crate::view::{Dim, dims, merged, offset_at};

impl Lowering<'_> {
    pub(super) fn copy_to_l0(&self, b: &mut Builder, op: &Op, to: Space, transposed: bool) {
        let (l1, dtype) = (&op.inputs[0], self.storage.tile(&op.inputs[0]).dtype);
        let (dst, src) = (self.storage.address(&op.outputs[0]), self.storage.address(l1));
        let (rows, depth) = (op.extents[0].clone(), op.extents[1].clone());
        let src_stride = (l1.dims[0].stride * dtype.bytes() as i64).into();
        b.issue(match to {
            Space::L0a => Instr::LoadA { dtype, transposed, dst, src, rows, depth, src_stride },
            _ => Instr::LoadB { dtype, transposed, dst, src, rows, depth, src_stride },
        });
    }

    pub(super) fn copy_to_bias(&self, b: &mut Builder, op: &Op) {
        let [src, dst] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.address(view));
        let dtype = self.storage.tile(&op.inputs[0]).dtype;
        b.issue(Instr::LoadBias { dtype, dst, src, count: op.extents[0].clone() });
    }

    pub(super) fn mma(&self, b: &mut Builder, op: &Op) {
        let dtype = self.storage.tile(&op.inputs[0]).dtype;
        let operands = || {
            let addresses =
                [&op.outputs[0], &op.inputs[0], &op.inputs[1]].map(|view| self.storage.address(view));
            (addresses, [0, 1, 2].map(|dim| op.extents[dim].clone()))
        };
        let mmad = |accumulate: Expr| {
            let ([dst, a, b], [m, n, k]) = operands();
            Instr::Mmad { dtype, dst, a, b, m, k, n, accumulate }
        };
        let adds = op.indices.first().map_or(0.into(), |adds| match adds.range(&self.ranges) {
            [..0, _] => adds.clone().max(0).min(1),
            _ => adds.clone().min(1),
        });
        let Some(bias) = op.inputs.get(2).map(|bias| self.storage.address(bias)) else {
            return b.issue(mmad(adds));
        };
        let ([dst, left, right], [m, n, k]) = operands();
        let first = Instr::MmadBias { dtype, dst, a: left, b: right, bias, m, k, n };
        b.batch(|b| {
            b.when(Expr::from(1) - &adds, |b| b.issue(first));
            b.when(adds, |b| b.issue(mmad(1.into())));
        });
    }

    pub(super) fn drain(&self, b: &mut Builder, op: &Op, scale: f64, relu: bool) {
        let (rank, lane) = (op.extents.len(), Axis(op.extents.len() - 1));
        let [src, dst] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.operand(view, rank));
        let mut loops = merged(dims(&op.shape().without(lane), &[&dst, &src], None));
        let row_bytes = (FRACTAL_ROWS * src.dtype.bytes()) as i64;
        let adjacent = loops.iter().position(|dim| dim.strides[1] == row_bytes);
        let rows = adjacent.map_or(Dim { count: 1, strides: vec![0; 2] }, |index| loops.remove(index));
        let lanes = op.outputs[0].dims.last().map_or(1, |dim| dim.count());
        let (group, group_stride) = dst.grouping.map_or((lanes, 0), |group| (group.lanes, group.stride));
        b.batch(|b| {
            b.repeat_each(&loops.iter().map(|dim| dim.count.into()).collect_vec(), |b, indices| {
                b.issue(Instr::Drain {
                    from: src.dtype,
                    to: dst.dtype,
                    relu,
                    dst: dst.address.plus(offset_at(&loops, indices, 0)),
                    src: src.address.plus(offset_at(&loops, indices, 1)),
                    rows: rows.count.into(),
                    columns: op.extents[rank - 1].clone(),
                    src_stride: (op.inputs[0].dims[0].stride * src.dtype.bytes() as i64).into(),
                    row_stride: rows.strides[0].into(),
                    group: group.into(),
                    group_stride: group_stride.into(),
                    scale: bits(scale.into(), DType::F32),
                });
            });
        });
    }
}
