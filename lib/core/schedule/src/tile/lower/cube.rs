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

    pub(super) fn mma(&self, b: &mut Builder, op: &Op) {
        let [m, n, k] = [0, 1, 2].map(|dim| op.extents[dim].clone());
        let as_bit = |adds: &Expr| match adds.range(&self.ranges) {
            [..0, _] => adds.clone().max(0).min(1),
            _ => adds.clone().min(1),
        };
        b.issue(Instr::Mmad {
            dtype: self.storage.tile(&op.inputs[0]).dtype,
            dst: self.storage.address(&op.outputs[0]),
            a: self.storage.address(&op.inputs[0]),
            b: self.storage.address(&op.inputs[1]),
            m,
            k,
            n,
            accumulate: op.indices.first().map_or(0.into(), as_bit),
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
