//! Emits steps for the current tile. All three schedules compute through this.
//!
//! Each step goes to the outermost loop that its value allows, and a buffer is reused as soon as its
//! last reader has run.

mod memory;

use std::collections::HashMap;

use ge_isa::VScalarOp;
use ge_ops::{BinaryOp, Scalar};
use itertools::Itertools;

use super::ops::{Operand, bits, with_scalar};
use super::reduce::{Partial, combiner, identity};
use super::shuffle::{copying, for_each_element, ramp, spread};
use super::staging::Staging;
use super::steps::{Action, Step, StepId, Steps};
use super::view::{Dim, Frame, Shape, View, dims, packed};
use crate::nest::{Axis, AxisSet, Index};
use crate::program::{Builder, Scope};

/// A step's value, while it is in UB.
struct Held {
    view: View,
    /// The steps that have yet to read it.
    readers: Vec<StepId>,
}

pub struct Emitter<'a> {
    pub steps: &'a Steps,
    pub frame: &'a Frame,
    /// The axes that are too long for one tile, each with the extent that reductions take at a time.
    chunked: &'a [(Axis, usize)],
    readers: Vec<Vec<StepId>>,
    held: HashMap<(Scope, StepId), Held>,
    /// The buffers of loads that have been started, and of stores whose value is being computed.
    staged: HashMap<(Scope, StepId), Staging>,
}

impl<'a> Emitter<'a> {
    /// `goals` are all the steps that will be asked for.
    pub fn new(steps: &'a Steps, frame: &'a Frame, chunked: &'a [(Axis, usize)], goals: &[StepId]) -> Self {
        let mut readers = vec![Vec::new(); steps.count()];
        for (id, step) in steps.iter().rev() {
            if goals.contains(&id) || !readers[id.0].is_empty() {
                step.inputs.iter().unique().for_each(|input| readers[input.0].push(id));
            }
        }
        Self { steps, frame, chunked, readers, held: HashMap::new(), staged: HashMap::new() }
    }

    /// Says where a step's value is, in the current scope.
    pub fn give(&mut self, b: &Builder, id: StepId, view: View) {
        self.held.insert((b.scope(), id), Held { view, readers: self.readers[id.0].clone() });
    }

    /// The value of a goal that has been evaluated.
    pub fn view(&self, b: &Builder, id: StepId) -> View {
        let scope = self.scope_of(b, id).expect("a step is evaluated before it is read");
        self.held[&(scope, id)].view.clone()
    }

    fn scope_of(&self, b: &Builder, id: StepId) -> Option<Scope> {
        b.scopes().find(|&scope| self.held.contains_key(&(scope, id)))
    }

    /// Starts the loads that `goals` need. Loads that start together share one flag.
    pub fn prefetch(&mut self, b: &mut Builder, goals: &[StepId]) {
        for id in self.missing(b, goals) {
            if let (Action::Load(access), []) = (&self.steps[id].action, self.steps[id].inputs.as_slice()) {
                b.hoisted(self.home(b, id), |b| self.start_load(b, id, access));
            }
        }
    }

    pub fn evaluate(&mut self, b: &mut Builder, goals: &[StepId]) {
        while let Some(&id) = self.missing(b, goals).iter().find(|&&id| !self.loops_of(id).is_empty()) {
            b.hoisted(b.home(self.steps[id].axes), |b| self.reduce_in_chunks(b, id));
        }
        self.prefetch(b, goals);
        let missing = self.missing(b, goals);
        for &id in &missing {
            // A value that was kept for others must now wait for this step too.
            for &input in &self.steps[id].inputs {
                if let Some(held) =
                    self.scope_of(b, input).and_then(|scope| self.held.get_mut(&(scope, input)))
                {
                    held.readers.push(id);
                }
            }
        }
        let current = b.scope();
        for &id in &missing {
            b.hoisted(self.home(b, id), |b| {
                let sink = self.readers[id.0]
                    .iter()
                    .copied()
                    .find(|reader| b.scope() == current && goals.contains(reader));
                self.emit(b, id, sink);
            });
        }
    }

    /// The steps that `goals` need and that are not in UB, in order.
    fn missing(&self, b: &Builder, goals: &[StepId]) -> Vec<StepId> {
        let mut wanted = vec![false; self.steps.count()];
        goals.iter().for_each(|goal| wanted[goal.0] = true);
        let mut missing = Vec::new();
        for (id, step) in self.steps.iter().rev() {
            if wanted[id.0] && self.scope_of(b, id).is_none() {
                missing.push(id);
                if self.loops_of(id).is_empty() {
                    step.inputs.iter().for_each(|input| wanted[input.0] = true);
                }
            }
        }
        missing.reverse();
        missing
    }

    fn home(&self, b: &Builder, id: StepId) -> Scope {
        let step = &self.steps[id];
        if matches!(step.action, Action::Store(_) | Action::Export) {
            return b.scope();
        }
        step.inputs.iter().filter_map(|&input| self.scope_of(b, input)).fold(b.home(step.axes), Scope::max)
    }

    fn loops_of(&self, id: StepId) -> Vec<(Axis, usize)> {
        let Action::Reduce(_, axes) = self.steps[id].action else { return Vec::new() };
        self.chunked.iter().copied().filter(|chunk| axes.contains(chunk.0)).collect()
    }

    /// Whether `reader` is the last to need `input`, and may overwrite it.
    fn is_spent(&self, b: &Builder, input: StepId, reader: StepId) -> bool {
        let held = self.held.get(&(b.scope(), input));
        held.is_some_and(|held| {
            held.readers.iter().all(|&other| other == reader) && b.holds(&held.view.address)
        })
    }

    /// Emits one step. If a `sink` will pass its value to another pipe, it is made in that one's buffer.
    fn emit(&mut self, b: &mut Builder, id: StepId, sink: Option<StepId>) {
        let (frame, step) = (self.frame, &self.steps[id]);
        let inputs = step.inputs.iter().map(|&input| self.view(b, input)).collect_vec();
        let view = match &step.action {
            Action::Load(access) => self.finish_load(b, id, access),
            Action::Store(access) => self.store(b, id, access, &inputs[0]),
            Action::Export => self.export(b, id, &inputs[0]),
            Action::Keep => return self.give(b, id, inputs[0].clone()),
            Action::Given(_) => unreachable!("the schedule gives its tiles before it evaluates"),
            Action::Reduce(op, axes) => {
                let (shape, is_ours) =
                    (frame.shape(b, self.steps[step.inputs[0]].axes), self.is_spent(b, step.inputs[0], id));
                if is_ours {
                    self.held.remove(&(b.scope(), step.inputs[0]));
                }
                Partial { frame, op: *op, shape, view: inputs[0].clone(), is_ours }.reduce(b, *axes)
            }
            _ if step.dtype.bytes() == 8 || matches!(step.action, Action::Element(_)) => {
                self.on_scalar_unit(b, step, &inputs)
            }
            Action::Iota(index) => self.iota(b, step, index),
            _ => {
                let shape = frame.shape(b, step.axes);
                let dst = sink
                    .and_then(|sink| self.sink_buffer(b, sink))
                    .unwrap_or_else(|| self.destination(b, id, &shape));
                self.compute(b, step, &shape, &dst, &inputs);
                dst
            }
        };
        for &input in step.inputs.iter().unique() {
            let Some(held) = self.held.get_mut(&(b.scope(), input)) else { continue };
            held.readers.retain(|&reader| reader != id);
            if held.readers.is_empty() {
                if held.view.address.base != view.address.base {
                    b.release(&held.view.address);
                }
                self.held.remove(&(b.scope(), input));
            }
        }
        self.give(b, id, view);
    }

    fn destination(&self, b: &mut Builder, id: StepId, shape: &Shape) -> View {
        let step = &self.steps[id];
        let fits = |&&input: &&StepId| {
            let candidate = &self.steps[input];
            candidate.axes == step.axes
                && candidate.dtype.bytes() == step.dtype.bytes()
                && self.is_spent(b, input, id)
        };
        match step.inputs.iter().find(fits) {
            Some(&input) => View { dtype: step.dtype, ..self.view(b, input) },
            None => self.frame.temporary(b, shape, step.dtype),
        }
    }

    fn compute(&self, b: &mut Builder, step: &Step, shape: &Shape, dst: &View, inputs: &[View]) {
        let tile = self.frame.over(shape);
        match step.action {
            Action::Const(value) => tile.fill(b, dst, value),
            Action::Unary(op) => tile.unary(b, op, dst, &inputs[0]),
            Action::Binary(op) => tile.binary(b, op, dst, &inputs[0], &inputs[1]),
            Action::WithScalar(op, number) => {
                with_scalar(b, &tile.sweep(&[dst, &inputs[0]]), op, dst.dtype, &bits(number, dst.dtype))
            }
            Action::Convert(rounding) => tile.convert(b, rounding, dst, &inputs[0]),
            Action::Select { predicate, right, otherwise } => {
                let mut rest = inputs.iter();
                let mut pair = |number: Option<Scalar>| {
                    let mut next = || rest.next().expect("a selection has an input for each tile");
                    (next(), number.map_or_else(|| Operand::Tile(next()), Operand::Number))
                };
                tile.select(b, predicate, dst, pair(right), pair(otherwise));
            }
            _ => tile.copy(b, dst, &inputs[0]),
        }
    }

    /// 64-bit values are only ever read by the scalar unit, so they need no padding.
    fn on_scalar_unit(&self, b: &mut Builder, step: &Step, inputs: &[View]) -> View {
        let (frame, dtype) = (self.frame, step.dtype);
        let formula = match step.action {
            Action::Element(ref formula) => formula.clone(),
            Action::Const(value) => {
                let mut formula = ge_ops::ComputationBuilder::new();
                let value = formula.splat(value, ge_tensor::TensorType::scalar(dtype));
                formula.finish(&[value]).into()
            }
            _ => copying(dtype),
        };
        let (exact, padded) = (frame.exact_shape(b, step.axes), frame.shape(b, step.axes));
        let has_lanes = step.axes.contains(frame.lane);
        let dst = if has_lanes {
            frame.temporary(b, &padded, dtype)
        } else {
            packed(b.temporary(exact.points() * dtype.bytes()), &exact, dtype)
        };
        for_each_element(b, &exact, &formula, &inputs.iter().collect_vec(), &dst);
        if dtype.bytes() == 8 {
            dst
        } else if has_lanes {
            frame.over(&padded).fill_lanes(b, &dst, b.span(frame.lane).extent, Scalar::Int(0).cast(dtype));
            dst
        } else {
            let spread = spread(b, frame, &exact, &dst.address, dtype);
            b.release(&dst.address);
            spread
        }
    }

    fn iota(&self, b: &mut Builder, step: &Step, index: &Index) -> View {
        let (frame, shape) = (self.frame, self.frame.shape(b, step.axes));
        let within_tile = b.hoisted(b.home(AxisSet::EMPTY), |b| {
            let table = frame.temporary(b, &shape, step.dtype);
            let values = View { strides: index.terms().collect(), grouping: None, ..table.clone() };
            let size = step.dtype.bytes();
            let in_words =
                |dim: Dim| Dim { strides: vec![dim.strides[0] / size as i64, dim.strides[1]], ..dim };
            let loops = dims(&shape, &[&table, &values], None).into_iter().map(in_words).collect();
            ramp(b, &table.address, frame.bytes(&shape, step.dtype) / size, loops, &0.into());
            table
        });
        let dst = frame.temporary(b, &shape, step.dtype);
        let origin = b.origin(index);
        with_scalar(b, &frame.over(&shape).sweep(&[&dst, &within_tile]), VScalarOp::Add, step.dtype, &origin);
        dst
    }

    fn reduce_in_chunks(&mut self, b: &mut Builder, id: StepId) {
        let step = &self.steps[id];
        let Action::Reduce(op, axes) = step.action else { return };
        let shape = self.frame.shape(b, step.axes);
        let total = self.frame.temporary(b, &shape, step.dtype);
        self.frame.over(&shape).fill(b, &total, identity(op, step.dtype));
        b.for_each_chunk(&self.loops_of(id), &mut |b| self.accumulate(b, (id, op, axes), &shape, &total));
        self.give(b, id, total);
    }

    fn accumulate(
        &mut self,
        b: &mut Builder,
        (id, op, axes): (StepId, BinaryOp, AxisSet),
        shape: &Shape,
        total: &View,
    ) {
        let (frame, input) = (self.frame, self.steps[id].inputs[0]);
        self.evaluate(b, &[input]);
        let (view, is_ours) = (self.view(b, input), self.is_spent(b, input, id));
        let part = Partial { frame, op, shape: frame.shape(b, self.steps[input].axes), view, is_ours }
            .reduce(b, axes);
        frame.over(shape).binary(b, combiner(op), total, total, &part);
    }
}
