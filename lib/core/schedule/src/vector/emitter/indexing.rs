//! The steps that follow indices within UB.

use ge_isa::{VBinaryOp, VScalarOp};
use ge_ops::ReduceOp;
use ge_tensor::DType::I32;
use itertools::Itertools;

use super::Emitter;
use crate::nest::{Axis, Scattering};
use crate::tile::{self, Builder, Compose, Extent, Formula, Kind, Op};
use crate::vector::steps::StepId;
use crate::view::View;

impl Emitter<'_> {
    pub(super) fn check_index(&self, b: &mut Builder, id: StepId, limit: usize, indices: &View) -> View {
        let (frame, axes) = (self.frame, self.steps[id].axes);
        let padded = frame.shape(b, axes);
        let checked = frame.alloc(b, "checked", &padded, I32);
        let area = frame.area(&if indices.dtype == I32 { padded } else { frame.exact_shape(b, axes) });
        let valid = |&(axis, _): &(Axis, usize)| {
            if axes.contains(axis) { b.span(axis).valid.clone() } else { 1.into() }
        };
        // A row of one entry is no dimension of the area, and may lie beyond the data too.
        let exists =
            axes.iter().map(|axis| b.span(axis).valid.clone().min(1)).fold(1.into(), tile::Expr::min);
        let mut valid = area.0.iter().map(valid).collect_vec();
        valid[0] = &valid[0] * exists;
        b.push(area.op(b, Kind::CheckIndex { limit }, &[indices], &checked).at(valid));
        checked
    }

    pub(super) fn pick(
        &self,
        b: &mut Builder,
        id: StepId,
        along: Axis,
        table: &View,
        indices: &View,
    ) -> View {
        let (frame, step) = (self.frame, &self.steps[id]);
        if !step.axes.contains(frame.lane) && step.dtype.bytes() < 4 {
            b.refuse("it looks up 16-bit values that do not vary along the lanes");
        }
        let shape = frame.shape(b, step.axes);
        let (area, last) = (frame.area(&shape), b.tile(table.address.base).bytes() - step.dtype.bytes());
        let mut formula = Formula::default();
        let (index, start) = (formula.input(0, I32), formula.input(1, I32));
        let scaled = formula.with_scalar(VScalarOp::Mul, index, table.offset(along, 1));
        let mut offset = formula.binary(VBinaryOp::Add, start, scaled);
        if table.offset(frame.lane, 1) != 0 {
            // The lanes of padding must stay inside the table.
            offset = formula.with_scalar(VScalarOp::Min, offset, last as i64);
            offset = formula.with_scalar(VScalarOp::Max, offset, 0_i64);
        }
        formula.results = vec![offset];

        // Every tile has its table in the same places, so the offsets last as long as the indices.
        let offsets = b.hoisted(self.scope_of(b, step.inputs[1]).unwrap_or(b.scope()), |b| {
            let [starts, offsets] = ["starts", "offsets"].map(|name| frame.alloc(b, name, &shape, I32));
            let steps = area.0.iter().map(|dim| table.offset(dim.0, 1)).collect();
            b.push(area.op(b, Kind::Iota(steps), &[], &starts).at([&table.address.offset]));
            area.push(b, Kind::Map(formula), &[indices, &starts], &offsets);
            offsets
        });
        let picked = frame.alloc(b, "picked", &shape, step.dtype);
        let [table, offsets, all] = [table, &offsets, &picked].map(|view| b.whole(view.address.base));
        b.push(Op::new(Kind::Pick, [table, offsets], all.clone()).over(all.sizes()));
        picked
    }

    /// Each tile of the table meets all updates, and takes those that are for its rows.
    pub(super) fn scatter(&mut self, b: &mut Builder, id: StepId, scattering: Scattering) -> View {
        let (frame, step) = (self.frame, &self.steps[id]);
        let Scattering { over, rows, first, limit, combine } = scattering;
        self.evaluate(b, &step.inputs[..1]);
        let (shape, given) = (frame.shape(b, step.axes), self.view(b, step.inputs[0]));
        let table = frame.alloc(b, "table", &shape, step.dtype);
        frame.area(&shape).copy(b, &table, &given);

        let row = frame.area(&shape.without(rows));
        let kind = Kind::Scatter { limit, combiner: combine.map(ReduceOp::combiner) };
        b.for_each_chunk(&self.loops_of(id), &mut |b| {
            self.evaluate(b, &step.inputs[1..]);
            let [numbers, updates] = [1, 2].map(|input| self.view(b, step.inputs[input]));
            let list = |view: &View, axis: Axis, within: &[(Axis, usize)]| {
                let size = b.tile(view.address.base).element_bytes() as i64;
                let dim = |(axis, extent): (Axis, usize)| {
                    Extent::new(extent, if extent == 1 { 1 } else { view.offset(axis, 1) / size })
                };
                let dims = [(axis, b.span(axis).extent)].into_iter().chain(within.iter().copied()).map(dim);
                tile::View {
                    base: view.address.base,
                    offset: &view.address.offset / size,
                    dims: dims.collect(),
                }
            };
            let inputs = [list(&numbers, over, &[]), list(&updates, over, &row.0)];
            let extents = inputs[1].sizes();
            let update = Op::new(kind.clone(), inputs, list(&table, rows, &row.0)).over(extents);
            b.push(update.at([&b.span(rows).origin + first]));
        });
        table
    }
}
