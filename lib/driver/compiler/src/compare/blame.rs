//! Finds where the error of an output begins.
//!
//! A layer may be wrong only because its operands are, or wrong with no effect on any output. So the error
//! is followed back from the output, and each kernel on that way is evaluated on the operands that it
//! really had. What is still wrong then is its own doing.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ge_graph::Interpreter;
use ge_ir::func::Func;
use ge_ir::{Operation, Value};
use ge_reference::Difference;
use ge_tensor::{Bindings, Tensor};
use itertools::{Itertools, izip};

use super::flow::Flow;
use super::layers::{Layer, Layers};
use super::record::Record;
use super::region::{Evaluation, Floats, Region};
use super::tolerance::is_within;

/// The source node at which an output's error begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Culprit {
    pub node: String,
    pub fault: Fault,
    /// The source nodes of its kernel.
    pub kernel_nodes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// 16 bits overflow there, or round too coarsely.
    Narrowing,
    /// The kernel does not give what the reference gives for the same ops and operands.
    Kernel,
    /// The passes have made the graph compute another value there.
    Rewriting,
    /// Each kernel is right for its operands. There their small errors outgrow the tolerance.
    Amplification,
}

pub struct Inquiry<'a, 'ir> {
    pub fused: Func<'ir>,
    pub inputs: &'a [Tensor],
    pub record: Record<'a>,
    pub layers: &'a Layers<'ir>,
    pub floats: Floats,
    pub tolerance: f64,
}

impl<'ir> Inquiry<'_, 'ir> {
    /// For an output that the kernels got wrong.
    pub fn blame_kernels(&self, output: Value<'ir>) -> Option<Culprit> {
        self.blame_by(output, |layer| layer.untipped)
            .or_else(|| self.blame_by(output, |layer| layer.difference))
    }

    fn blame_by(&self, output: Value<'ir>, measure: fn(&Layer) -> Difference) -> Option<Culprit> {
        let way = self.way_back(output, measure);
        if way.is_empty() {
            return None;
        }
        let faults = self.own_faults(&way);
        let faulty = |layer: &Value<'ir>| faults.get(layer).map(|found| (*layer, found.clone()));
        let earliest =
            || way.iter().filter_map(faulty).min_by_key(|(layer, _)| self.layers.get_index_of(layer));
        // Rounding may have gone out of tolerance long before, but it is the overflow that spoils the output.
        let overflow = way.iter().take_while(|layer| measure(&self.layers[*layer]).overflows > 0).last();
        let is_worse = |(_, (fault, _)): &(Value, (Fault, _))| *fault == Fault::Kernel && overflow.is_none();
        let own = earliest().filter(is_worse).or_else(|| overflow.and_then(faulty)).or_else(earliest);
        let (layer, (fault, node)) =
            own.or_else(|| Some((*overflow.or(way.last())?, (Fault::Amplification, None))))?;
        // A conversion of our own serves the layer after it.
        let onwards = way.iter().take_while_inclusive(|&&other| other != layer).collect_vec();
        let named = onwards.into_iter().rfind(|layer| self.layers[*layer].node.is_some())?;
        self.culprit(*named, fault, node)
    }

    /// For an output that flawless kernels would get wrong too. Also gives the layers that are spoilt.
    pub fn blame_passes(&self, output: Value<'ir>) -> Option<(Culprit, HashSet<Value<'ir>>)> {
        let flow = Flow::new(self.fused, self.layers);
        let (mut pending, mut strayed) = (flow.layers_at(vec![output]), HashSet::new());
        while let Some(layer) = pending.pop() {
            if !self.layers[&layer].is_source_value && strayed.insert(layer) {
                pending.extend(flow.layers_before(layer));
            }
        }
        strayed.retain(|layer| self.layers[layer].from_source.is_some());
        let first = *self.layers.keys().find(|layer| strayed.contains(layer))?;
        Some((self.culprit(first, Fault::Rewriting, None)?, strayed))
    }

    fn culprit(&self, layer: Value<'ir>, fault: Fault, node: Option<String>) -> Option<Culprit> {
        let sources = layer.defining_op()?.location().sources();
        let kernel_nodes = sources.iter().map(|source| source.name.to_owned()).collect();
        Some(Culprit { node: node.or_else(|| self.layers[&layer].node.clone())?, fault, kernel_nodes })
    }

    /// From the output, by the worst operand each time, for as long as that is out of tolerance.
    fn way_back(&self, output: Value<'ir>, measure: fn(&Layer) -> Difference) -> Vec<Value<'ir>> {
        let flow = Flow::new(self.fused, self.layers);
        let badness = |layer: &Value<'ir>| {
            let Difference { max_error, overflows, .. } = measure(&self.layers[layer]);
            (overflows > 0, max_error)
        };
        let (mut way, mut seen) = (Vec::new(), HashSet::new());
        let mut next = flow.layers_at(vec![output]);
        loop {
            next.retain(|layer| !seen.contains(layer) && !is_within(badness(layer).1, self.tolerance));
            let worst = next
                .iter()
                .max_by(|a, b| badness(a).partial_cmp(&badness(b)).unwrap_or(std::cmp::Ordering::Equal));
            let Some(&layer) = worst else { return way };
            way.push(layer);
            seen.insert(layer);
            next = flow.layers_before(layer);
        }
    }

    /// Replays the run, and evaluates the kernels of `suspects`. A fault may name a node within its kernel.
    fn own_faults(&self, suspects: &[Value<'ir>]) -> HashMap<Value<'ir>, (Fault, Option<String>)> {
        let suspects: HashSet<_> = suspects.iter().collect();
        let (mut record, mut faults) = (self.record.clone(), HashMap::new());
        let replay = |op: Operation<'ir>, operands: &[Tensor], sizes: &mut Bindings| {
            let region = Region::of(op)?;
            let mut actual = record.next_results(region.kernel);
            let is_suspect = op.results().iter().any(|result| suspects.contains(result));
            if let Some(actual) = actual.take_if(|_| !is_suspect && !region.finds_a_size()) {
                return Ok(actual);
            }
            let evaluation = region.evaluate(operands, sizes, self.floats)?;
            for (result, actual) in izip!(op.results(), actual.iter().flatten()) {
                if !faults.contains_key(&result) && !evaluation.agrees(result.index(), actual, self.tolerance)
                {
                    faults.insert(result, self.diagnose(&evaluation, result.index(), operands, sizes)?);
                }
            }
            Ok(actual.unwrap_or_else(|| evaluation.results()))
        };
        // What has been found up to a failure still holds.
        if let Err(error) = Interpreter::new().delegating(replay).run(self.fused, self.inputs) {
            tracing::info!(target: "compare", "the replay ended early: {error:#}");
        }
        faults
    }

    /// Narrowing is at fault if the reference goes wrong as well in the kernel's own types.
    fn diagnose(
        &self,
        wide: &Evaluation,
        result: usize,
        operands: &[Tensor],
        sizes: &mut Bindings,
    ) -> Result<(Fault, Option<String>)> {
        let region = wide.region;
        let narrow = region.evaluate(operands, sizes, Floats::AsTyped)?;
        let difference = |id: usize| Difference::between(&narrow.values[id], &wide.values[id]);
        let end = difference(region.computation.outputs[result].0);
        if is_within(end.max_error, self.tolerance / 2.0) {
            return Ok((
                Fault::Kernel,
                region.kernel.location().first_source().map(|source| source.name.into()),
            ));
        }
        let goes_wrong = |index: usize| match difference(operands.len() + index) {
            found if end.overflows > 0 => found.overflows > 0,
            found => !is_within(found.max_error, self.tolerance / 2.0),
        };
        let ops = region.kernel.body().block().ops();
        let first = (0..region.computation.nodes.len()).find(|&index| goes_wrong(index)).unwrap_or(0);
        // A cast that we added belongs to the op that it follows, or else to the next one.
        let before = std::iter::successors(Some(ops[first]), |op| op.operands().first()?.defining_op());
        let source = before.chain(ops[first..].iter().copied()).find_map(|op| op.location().first_source());
        Ok((Fault::Narrowing, source.map(|source| source.name.into())))
    }
}
