//! Gathers element-wise steps into maps.

use itertools::Itertools;

use super::Emitter;
use crate::tile::{Builder, Compose, Elementwise, Formula, Kind, Op, Scope, TermId};
use crate::vector::steps::{Action, Step, StepId, Steps};

/// Steps along the same axes, in order, that have yet to be emitted.
pub struct Run {
    steps: Vec<StepId>,
    pub scope: Scope,
}

pub fn can_map(step: &Step) -> bool {
    step.dtype.bytes() < 8
        && matches!(&step.action, Action::Compute(op) if !matches!(op, Elementwise::Element(_)))
}

impl Run {
    pub fn new(scope: Scope) -> Self {
        Self { steps: Vec::new(), scope }
    }

    fn has(&self, id: &StepId) -> bool {
        self.steps.binary_search(id).is_ok()
    }

    pub fn feeds(&self, step: &Step) -> bool {
        step.inputs.iter().any(|input| self.has(input))
    }

    pub fn is_continued_by(&self, steps: &Steps, step: &Step, home: Scope) -> bool {
        self.steps.first().is_none_or(|&first| steps[first].axes == step.axes && self.scope == home)
    }

    pub fn push(&mut self, id: StepId, home: Scope) {
        self.steps.push(id);
        self.scope = home;
    }
}

impl Emitter<'_> {
    /// Emits `run` as one map, and empties it.
    pub(super) fn emit_run(&mut self, b: &mut Builder, run: &mut Run, goals: &[StepId]) {
        let Some(&first) = run.steps.first() else { return };
        let sinks = if run.scope == b.scope() { goals } else { &[] };
        let steps = self.steps;
        let is_read_later =
            |id: &StepId| self.readers[id.0].iter().any(|reader| !run.has(reader)) || self.goals.contains(id);
        let results = run.steps.iter().copied().filter(is_read_later).collect_vec();
        let operands =
            run.steps.iter().flat_map(|&id| &steps[id].inputs).copied().filter(|input| !run.has(input));
        let (numbers, inputs): (Vec<_>, Vec<_>) =
            operands.sorted().dedup().partition(|&id| steps.number(id).is_some());

        let mut formula = Formula::default();
        let term_of = |id: &StepId| match (inputs.binary_search(id), numbers.binary_search(id)) {
            (Ok(index), _) => TermId(index),
            (_, Ok(index)) => TermId(inputs.len() + index),
            _ => TermId(inputs.len() + numbers.len() + run.steps.partition_point(|own| own < id)),
        };
        for (index, &id) in inputs.iter().enumerate() {
            formula.input(index, steps[id].dtype);
        }
        for step in numbers.iter().chain(&run.steps).map(|&id| &steps[id]) {
            let Action::Compute(op) = &step.action else { unreachable!("a run only computes") };
            formula.term(op.clone(), &step.inputs.iter().map(term_of).collect_vec(), step.dtype);
        }
        formula.results = results.iter().map(term_of).collect();

        b.hoisted(run.scope, |b| {
            let area = self.frame.area(&self.frame.shape(b, steps[first].axes));
            let (mut read, mut outputs) = (Vec::new(), Vec::new());
            for &id in &inputs {
                let view = self.view(b, id);
                read.push(area.operand(b, &view));
            }
            for &id in &results {
                let view = self.destination(b, id, sinks);
                outputs.push(area.operand(b, &view));
                self.give(b, id, view);
            }
            let (extents, indices) = (area.extents().map(Into::into).collect(), Vec::new());
            b.push(Op { kind: Kind::Map(formula), inputs: read, outputs, extents, indices, origin: 0 });
        });
        run.steps.clear();
    }
}
