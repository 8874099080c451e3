//! The steps that reduce: within a tile, and over the chunks of an axis that is too long for one.

use ge_isa::VBinaryOp;
use ge_ops::BinaryOp;

use super::Emitter;
use crate::nest::{Axis, AxisSet};
use crate::tile::{Builder, Elementwise, Expr, Kind, Span, combiner, identity};
use crate::vector::steps::{Action, StepId};
use crate::view::View;

impl Emitter<'_> {
    fn reduction(&self, id: StepId) -> Option<(BinaryOp, AxisSet)> {
        if let Action::Reduce(op, axes) = self.steps[id].action { Some((op, axes)) } else { None }
    }

    /// The chunked axes that a step reduces.
    pub(super) fn loops_of(&self, id: StepId) -> Vec<(Axis, usize)> {
        let axes = self.steps[id].action.reduced();
        self.chunked.iter().copied().filter(|chunk| axes.contains(chunk.0)).collect()
    }

    /// Whether the step evaluates its own inputs, in a loop or a frame of its own.
    pub(super) fn is_self_contained(&self, id: StepId) -> bool {
        matches!(self.steps[id].action, Action::Sort(_) | Action::Scatter(_)) || !self.loops_of(id).is_empty()
    }

    /// Whether the step's tile holds zeros where `axis` has ended, as a plain load leaves it.
    fn is_zero_beyond(&self, id: StepId, axis: Axis) -> bool {
        let step = &self.steps[id];
        match &step.action {
            Action::Load(access) => {
                access.axes().contains(axis)
                    && access.halos.is_empty()
                    && access.lookup.is_none()
                    && access.image.is_none()
            }
            Action::Compute(
                Elementwise::Convert(_) | Elementwise::Binary(VBinaryOp::Add | VBinaryOp::Mul),
            ) => step.inputs.iter().all(|&input| self.is_zero_beyond(input, axis)),
            _ => false,
        }
    }

    /// Reduces the current tile of the step's `input`.
    pub(super) fn reduce(&self, b: &mut Builder, id: StepId, input: &View) -> View {
        let (frame, step) = (self.frame, &self.steps[id]);
        let (op, axes) = self.reduction(id).expect("the step reduces");
        // An axis that the schedule has cut up for some other value's sake would give a part of the total.
        let in_parts = self.chunked.iter().map(|chunk| chunk.0).collect::<AxisSet>() | self.running;
        if (axes - in_parts).iter().any(|axis| !b.is_whole(axis)) {
            b.refuse("it reduces along an axis that its product is tiled along");
        }
        let all = self.steps[step.inputs[0]].axes;
        let is_harmless = |axis: Axis| op == BinaryOp::Add && self.is_zero_beyond(step.inputs[0], axis);
        for axis in axes.iter().filter(|&axis| !is_harmless(axis)) {
            let Span { extent, valid, .. } = b.span(axis).clone();
            b.when(Expr::from(extent) - &valid, |b| {
                frame.mask(b, input, all, (&axis.into(), Expr::from(1) - valid), identity(op, step.dtype));
            });
        }
        let area = frame.area(&frame.shape(b, all));
        if axes.contains(frame.lane) {
            area.fill(b, input, b.span(frame.lane).extent, identity(op, step.dtype));
        }
        let result = frame.alloc(b, "reduced", &frame.shape(b, step.axes), step.dtype);
        area.push(b, Kind::Reduce(op), &[input], &result);
        result
    }

    pub(super) fn reduce_in_chunks(&mut self, b: &mut Builder, id: StepId) -> View {
        let (step, (op, _)) = (&self.steps[id], self.reduction(id).expect("the step reduces"));
        let shape = self.frame.shape(b, step.axes);
        let (area, total) = (self.frame.area(&shape), self.frame.alloc(b, "total", &shape, step.dtype));
        area.fill(b, &total, 0, identity(op, step.dtype));
        b.for_each_chunk(&self.loops_of(id), &mut |b| {
            self.evaluate(b, &step.inputs);
            let input = self.view(b, step.inputs[0]);
            let part = self.reduce(b, id, &input);
            area.update(b, combiner(op), &total, &part);
        });
        total
    }
}
