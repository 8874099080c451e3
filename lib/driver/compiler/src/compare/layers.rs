//! Works out what each kernel should have given, and how far from that it is.
//!
//! The reference evaluates the fused graph, kernel by kernel. A result that agrees with a value of the
//! source model is that value, and gives way to it, so no error builds up. Any other is one that the
//! compiler made up, such as three projections side by side, or one that a pass has spoilt.
//!
//! Where rounding tips a value over a step, as of a quantisation, both outcomes are right, and all that
//! follows differs. A second evaluation then takes the emulator's outcome, to measure the later kernels.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ge_graph::{Interpreter, Reshape};
use ge_ir::func::Func;
use ge_ir::{Operation, Value};
use ge_reference::Difference;
use ge_runtime::LayerError;
use ge_tensor::{Bindings, Tensor};
use indexmap::IndexMap;
use itertools::izip;

use super::candidates::{Candidate, Candidates};
use super::record::Record;
use super::region::{Evaluation, Floats, Nudged, Region};
use super::tolerance::is_within;

/// One result of one kernel.
pub struct Layer {
    /// Nothing for a conversion of our own.
    pub node: Option<String>,
    /// From what it should be. In a loop, of the worst round.
    pub difference: Difference,
    /// The same, with each tipped value before it taken as the emulator has it.
    pub untipped: Difference,
    pub is_source_value: bool,
    /// If it is not, though it has the name and the shape of one: how far it is from the nearest.
    pub from_source: Option<Difference>,
}

impl Layer {
    pub fn row(&self, difference: Difference) -> Option<LayerError> {
        let Difference { max_error, cosine, overflows } = difference;
        Some(LayerError { node: self.node.clone()?, cosine, max_error, overflows })
    }
}

/// In the order of the kernels.
pub type Layers<'ir> = IndexMap<Value<'ir>, Layer>;

pub struct Survey<'a, 'ir> {
    record: Record<'a>,
    candidates: &'a Candidates<'a>,
    floats: Floats,
    /// How near a result must come to a value of the source model.
    closeness: f64,
    layers: Layers<'ir>,
    /// A result that the compiler made up may be tipped, which shows only in the next kernel's.
    nudged: HashMap<Value<'ir>, Nudged>,
    is_tipped: bool,
    /// For the second evaluation: the layers that have been measured again.
    measured_again: HashSet<Value<'ir>>,
}

impl<'a, 'ir> Survey<'a, 'ir> {
    pub fn new(record: Record<'a>, candidates: &'a Candidates<'a>, floats: Floats, closeness: f64) -> Self {
        let (layers, nudged, measured_again) = Default::default();
        Self { record, candidates, floats, closeness, layers, nudged, is_tipped: false, measured_again }
    }

    /// The layers, and the outputs that the fused graph has with flawless kernels.
    pub fn run(mut self, fused: Func<'ir>, inputs: &[Tensor]) -> (Layers<'ir>, Result<Vec<Tensor>>) {
        let record = self.record.clone();
        let outputs = Interpreter::new()
            .delegating(|op, operands, sizes| self.measure(op, operands, sizes))
            .run(fused, inputs);
        if std::mem::take(&mut self.is_tipped) {
            self.record = record;
            let again =
                Interpreter::new().delegating(|op, operands, sizes| self.measure_again(op, operands, sizes));
            if let Err(error) = again.run(fused, inputs) {
                tracing::info!(target: "compare", "the second evaluation ended early: {error:#}");
            }
        }
        (self.layers, outputs)
    }

    fn measure(
        &mut self,
        op: Operation<'ir>,
        operands: &[Tensor],
        sizes: &mut Bindings,
    ) -> Result<Vec<Tensor>> {
        let region = Region::of(op)?;
        let mut evaluation = region.evaluate(operands, sizes, self.floats)?;
        let nudged = |operand: Value<'ir>| {
            let mut views =
                std::iter::successors(Some(operand), |view| Some(view.producer::<Reshape>()?.input()));
            views.find_map(|view| self.nudged.get(&view)).cloned()
        };
        evaluation.nudged_operands = op.operands().into_iter().map(nudged).collect();
        let (mut expected, actual) =
            (evaluation.results(), self.record.next_results(region.kernel).unwrap_or_default());
        for (result, expected, actual) in izip!(op.results(), &mut expected, &actual) {
            match self.layers.get_mut(&result) {
                Some(layer) => {
                    layer.difference = worse(layer.difference, Difference::between(actual, expected))
                }
                None => {
                    let layer = self.identify(&evaluation, result.index(), expected, actual);
                    self.layers.insert(result, layer);
                }
            }
            let layer = &mut self.layers[&result];
            layer.untipped = layer.difference;
            let is_off = !is_within(layer.difference.max_error, self.closeness);
            self.is_tipped =
                self.is_tipped || (is_off && evaluation.agrees(result.index(), actual, self.closeness));
        }
        self.keep_nudged(op, evaluation);
        Ok(expected)
    }

    fn keep_nudged(&mut self, op: Operation<'ir>, mut evaluation: Evaluation) {
        let is_made_up =
            |result: &Value<'ir>| self.layers.get(result).is_none_or(|layer| !layer.is_source_value);
        if !op.results().iter().any(is_made_up) {
            return;
        }
        // Nudges that added up over many kernels could explain any fault.
        if evaluation.region.has_steps() {
            evaluation.nudged_operands.clear();
        }
        let nudged = izip!(op.results(), evaluation.nudged_results(self.closeness).unwrap_or_default());
        self.nudged.extend(nudged.filter(|(result, _)| is_made_up(result)));
    }

    /// Changes no layer before the first that is tipped.
    fn measure_again(
        &mut self,
        op: Operation<'ir>,
        operands: &[Tensor],
        sizes: &mut Bindings,
    ) -> Result<Vec<Tensor>> {
        let region = Region::of(op)?;
        let evaluation = region.evaluate(operands, sizes, self.floats)?;
        let (mut expected, actual) =
            (evaluation.results(), self.record.next_results(region.kernel).unwrap_or_default());
        for (result, expected, actual) in izip!(op.results(), &mut expected, &actual) {
            let Some(layer) = self.layers.get_mut(&result) else { continue };
            let difference = Difference::between(actual, expected);
            if self.is_tipped {
                let is_first = self.measured_again.insert(result);
                layer.untipped = if is_first { difference } else { worse(layer.untipped, difference) };
            }
            let is_off = !is_within(layer.difference.max_error.max(difference.max_error), self.closeness);
            if is_off && evaluation.agrees(result.index(), actual, self.closeness) {
                // What merely stays within the tolerance must still be able to add up.
                if !self.is_tipped || !is_within(difference.max_error, self.closeness) {
                    *expected = actual.cast(expected.dtype());
                }
                self.is_tipped = true;
            }
        }
        Ok(expected)
    }

    /// Replaces `expected` by the value of the source model that it is, if any.
    fn identify(
        &self,
        evaluation: &Evaluation,
        index: usize,
        expected: &mut Tensor,
        actual: &Tensor,
    ) -> Layer {
        let region = evaluation.region;
        let choices = self.candidates.of(region.kernel.kernel_name(), index);
        let fitting = choices.iter().filter_map(|candidate| {
            let value = candidate.in_form_of(expected)?;
            Some((Difference::between(expected, &value).max_error, candidate, value))
        });
        let best = fitting.min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, candidate, value)) =
            best.filter(|(.., value)| evaluation.agrees(index, value, self.closeness))
        {
            let (node, difference) = (Some(candidate.node.clone()), Difference::between(actual, &value));
            *expected = value.cast(expected.dtype());
            return Layer {
                node,
                difference,
                untipped: difference,
                is_source_value: true,
                from_source: None,
            };
        }
        // Another shape may mean another order of the elements.
        let sizes =
            |tensor: &Tensor| tensor.shape().iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        let is_alike = |candidate: &&Candidate| sizes(&candidate.value) == sizes(actual);
        let alike =
            choices.iter().filter(is_alike).filter(|_| choices.namesake.iter().any(|it| is_alike(&it)));
        let from = |candidate: &Candidate| Some(Difference::between(actual, &candidate.in_form_of(actual)?));
        let own_node = || Some(region.kernel.location().first_source()?.name.to_owned());
        let difference = Difference::between(actual, expected);
        Layer {
            node: choices.namesake.as_ref().map(|namesake| namesake.node.clone()).or_else(own_node),
            difference,
            untipped: difference,
            is_source_value: false,
            from_source: alike.filter_map(from).min_by(|a, b| a.max_error.total_cmp(&b.max_error)),
        }
    }
}

fn worse(a: Difference, b: Difference) -> Difference {
    if b.max_error > a.max_error { b } else { a }
}
