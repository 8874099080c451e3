//! Emits steps for the current tile. All three schedules compute through this.
//!
//! Each step goes to the outermost loop that its value allows. Element-wise steps in a row become one map.

mod indexing;
mod maps;
mod memory;
mod narrow;
mod ordering;
mod reductions;

use std::sync::Arc;

use ge_ops::{Computation, ComputationBuilder, Op, Scalar};
use ge_tensor::TensorType;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::maps::Run;
use super::staging::Staging;
use super::steps::{Action, Step, StepId, Steps};
use crate::nest::{Axis, AxisSet, Index};
use crate::tile::{Base, Builder, Compose, Elementwise, Kind, Scope};
use crate::view::{Frame, View};

pub struct Emitter<'a> {
    pub steps: &'a Steps,
    pub frame: &'a Frame,
    /// The axes that are too long for one tile, each with the extent that reductions take at a time.
    chunked: &'a [(Axis, usize)],
    /// The axes that the schedule itself goes through, adding up what each part reduces to.
    pub running: AxisSet,
    goals: Vec<StepId>,
    readers: Vec<Vec<StepId>>,
    held: FxHashMap<(Scope, StepId), View>,
    /// The tiles of loads that have been started, and of stores whose value is being computed.
    staged: FxHashMap<(Scope, StepId), Staging>,
    /// The tiles that pass data between pipes.
    passed_on: Vec<Base>,
    /// What running totals hand from one tile to the next.
    carried: FxHashMap<StepId, View>,
}

impl<'a> Emitter<'a> {
    /// `goals` are all the steps that will be asked for.
    pub fn new(steps: &'a Steps, frame: &'a Frame, chunked: &'a [(Axis, usize)], goals: &[StepId]) -> Self {
        let mut readers = vec![Vec::new(); steps.count()];
        for (id, step) in steps.iter().rev() {
            if !readers[id.0].is_empty() || goals.contains(&id) {
                step.inputs.iter().for_each(|input| readers[input.0].push(id));
            }
        }
        let (held, staged, passed_on, carried, running) = Default::default();
        Self {
            steps,
            frame,
            chunked,
            running,
            goals: goals.to_vec(),
            readers,
            held,
            staged,
            passed_on,
            carried,
        }
    }

    /// Says where a step's value is, in the current scope.
    pub fn give(&mut self, b: &Builder, id: StepId, view: View) {
        self.held.insert((b.scope(), id), view);
    }

    /// The value of a step that has been evaluated. A number gets a tile only when one is asked for.
    pub fn view(&mut self, b: &mut Builder, id: StepId) -> View {
        if self.scope_of(b, id).is_none() && self.steps.number(id).is_some() {
            b.hoisted(b.home(AxisSet::EMPTY), |b| self.emit(b, id, &[]));
        }
        let scope = self.scope_of(b, id).expect("a step is evaluated before it is read");
        self.held[&(scope, id)].clone()
    }

    /// A value from outside the loop that one of its axes is now at stands for another part of that axis.
    fn scope_of(&self, b: &Builder, id: StepId) -> Option<Scope> {
        let scope = b.scopes().find(|&scope| self.held.contains_key(&(scope, id)))?;
        (scope >= b.home(self.steps[id].axes)).then_some(scope)
    }

    /// Starts the loads that `goals` need. Loads that start together share one flag.
    pub fn prefetch(&mut self, b: &mut Builder, goals: &[StepId]) {
        let missing = self.missing(b, goals);
        self.start_loads(b, &missing);
    }

    fn start_loads(&mut self, b: &mut Builder, missing: &[StepId]) {
        for &id in missing {
            if let (Action::Load(access) | Action::Table(access), []) =
                (&self.steps[id].action, self.steps[id].inputs.as_slice())
            {
                b.hoisted(b.home(self.steps[id].axes), |b| self.start_load(b, id, access));
            }
        }
    }

    pub fn evaluate(&mut self, b: &mut Builder, goals: &[StepId]) {
        let mut missing = self.missing(b, goals);
        while let Some(&id) = missing.iter().find(|&&id| self.is_self_contained(id)) {
            b.hoisted(b.home(self.steps[id].axes), |b| {
                let view = match &self.steps[id].action {
                    Action::Sort(ranking) => self.sort(b, id, ranking),
                    Action::Scatter(scattering) => self.scatter(b, id, *scattering),
                    _ => self.reduce_in_chunks(b, id),
                };
                self.give(b, id, view);
            });
            missing = self.missing(b, goals);
        }
        self.start_loads(b, &missing);
        let mut run = Run::new(b.scope());
        for id in missing.into_iter().filter(|&id| self.steps.number(id).is_none()) {
            let (step, home) = (&self.steps[id], self.home(b, id, &run));
            let is_mapped = maps::can_map(step);
            let leaves_run_open = if is_mapped {
                run.is_continued_by(self.steps, step, home)
            } else {
                !run.feeds(step) && (home != run.scope || self.arrives_ready(home, id))
            };
            if !leaves_run_open {
                self.emit_run(b, &mut run, goals);
            }
            if is_mapped {
                run.push(id, home);
            } else {
                let sinks = if home == b.scope() { goals } else { &[] };
                b.hoisted(home, |b| self.emit(b, id, sinks));
            }
        }
        self.emit_run(b, &mut run, goals);
    }

    /// The steps that `goals` need and that are not in UB, in order.
    fn missing(&self, b: &Builder, goals: &[StepId]) -> Vec<StepId> {
        let mut wanted = vec![false; self.steps.count()];
        goals.iter().for_each(|goal| wanted[goal.0] = true);
        let mut missing = Vec::new();
        for (id, step) in self.steps.iter().rev() {
            if wanted[id.0] && self.scope_of(b, id).is_none() {
                missing.push(id);
                if !self.is_self_contained(id) {
                    step.inputs.iter().for_each(|input| wanted[input.0] = true);
                }
            }
        }
        missing.reverse();
        missing
    }

    fn home(&self, b: &Builder, id: StepId, run: &Run) -> Scope {
        let step = &self.steps[id];
        if matches!(step.action, Action::Store(_) | Action::Export) {
            return b.scope();
        }
        let scopes = step.inputs.iter().filter_map(|&input| self.scope_of(b, input));
        scopes.chain(run.feeds(step).then_some(run.scope)).fold(b.home(step.axes), Scope::max)
    }

    /// The tile for a step's value. If one of `sinks` will pass it to another pipe, it is that one's.
    fn destination(&mut self, b: &mut Builder, id: StepId, sinks: &[StepId]) -> View {
        let (step, sink) = (
            &self.steps[id],
            self.readers[id.0]
                .iter()
                .copied()
                .find(|reader| sinks.contains(reader) && self.steps[*reader].inputs[0] == id),
        );
        sink.and_then(|sink| self.sink_tile(b, sink))
            .unwrap_or_else(|| self.frame.alloc(b, "t", &self.frame.shape(b, step.axes), step.dtype))
    }

    /// Emits a step that no map can hold.
    fn emit(&mut self, b: &mut Builder, id: StepId, sinks: &[StepId]) {
        let step = &self.steps[id];
        let number = self.steps.number(if step.action == Action::Spread { step.inputs[0] } else { id });
        let read = step.inputs.iter().filter(|_| number.is_none());
        let inputs = read.map(|&input| self.view(b, input)).collect_vec();
        let view = match &step.action {
            Action::Load(access) => self.finish_load(b, id, access),
            Action::Store(access) => self.store(b, id, access, &inputs),
            Action::Export => self.export(b, id, &inputs[0]),
            Action::Given(_) => unreachable!("the schedule gives its tiles before it evaluates"),
            Action::Reduce(..) => self.reduce(b, id, &inputs[0]),
            Action::Table(access) => self.arrive(b, id, access).view,
            Action::CheckIndex(limit) => self.check_index(b, id, *limit, &inputs[0]),
            Action::Pick(axis) => self.pick(b, id, *axis, &inputs[0], &inputs[1]),
            Action::Scan(op, axis) => self.scan(b, id, *op, *axis, &inputs[0]),
            Action::Iota(index) => self.frame.iota(b, index, b.origin(index)),
            Action::Size(size) => self.frame.iota(b, &Index::default(), size.clone()),
            Action::Widen(narrow) => self.widen(b, narrow, step.dtype),
            Action::Compute(Elementwise::Element(formula)) => self.each(b, step, formula.clone(), &inputs),
            _ if step.dtype.bytes() == 8 => self.each(b, step, moving(step, number, &inputs), &inputs),
            _ => {
                let (area, dst) =
                    (self.frame.area(&self.frame.shape(b, step.axes)), self.destination(b, id, sinks));
                match number {
                    Some(value) => area.fill(b, &dst, 0, value),
                    None => area.copy(b, &dst, &inputs[0]),
                }
                dst
            }
        };
        self.give(b, id, view);
    }

    /// 64-bit values are only ever read by the scalar unit, so their padding needs no value.
    fn each(&self, b: &mut Builder, step: &Step, formula: Arc<Computation>, inputs: &[View]) -> View {
        let (frame, padded) = (self.frame, self.frame.shape(b, step.axes));
        let dst = frame.alloc(b, "t", &padded, step.dtype);
        frame.area(&frame.exact_shape(b, step.axes)).push(
            b,
            Kind::Each(formula),
            &inputs.iter().collect_vec(),
            &dst,
        );
        if step.axes.contains(frame.lane) && step.dtype.bytes() < 8 {
            frame.area(&padded).fill(b, &dst, b.span(frame.lane).extent, Scalar::Int(0));
        }
        dst
    }
}

/// The formula of a step that only places 64-bit values: a `number`, or the bits of its input.
fn moving(step: &Step, number: Option<Scalar>, inputs: &[View]) -> Arc<Computation> {
    let (mut formula, ty) = (ComputationBuilder::new(), TensorType::scalar(step.dtype));
    let value = match number {
        Some(number) => formula.splat(number, ty),
        None if inputs[0].dtype == step.dtype => formula.input(ty),
        None => {
            let inputs = vec![formula.input(TensorType::scalar(inputs[0].dtype))];
            formula.append(ge_ops::Node { op: Op::Bitcast(step.dtype), inputs, ty })
        }
    };
    formula.finish(&[value]).into()
}
