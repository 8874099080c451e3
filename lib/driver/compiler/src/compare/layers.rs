//! Works out what each kernel should have given, and how far from that it is.
//!
//! The reference evaluates the fused graph, kernel by kernel. A result that agrees with a value of the
//! source model is that value, and gives way to it, so no error builds up. Any other is one that the
//! compiler made up, such as three projections side by side, or one that a pass has spoilt.

use anyhow::Result;
use ge_graph::Interpreter;
use ge_ir::func::Func;
use ge_ir::{Operation, Value};
use ge_reference::Difference;
use ge_runtime::LayerError;
use ge_tensor::{Bindings, Tensor};
use indexmap::IndexMap;
use itertools::izip;

use super::candidates::{Candidate, Candidates};
use super::record::Record;
use super::region::{Floats, Region};

/// One result of one kernel.
pub struct Layer {
    /// Nothing for a conversion of our own.
    pub node: Option<String>,
    /// From what it should be. In a loop, of the worst round.
    pub difference: Difference,
    pub is_source_value: bool,
    /// If it is not, though it is named after one: how far it is from that.
    pub from_namesake: Option<Difference>,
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
    pub record: Record<'a>,
    pub candidates: &'a Candidates<'a>,
    pub floats: Floats,
    /// How near a result must come to a value of the source model.
    pub closeness: f64,
    pub layers: Layers<'ir>,
}

impl<'ir> Survey<'_, 'ir> {
    /// Fills `layers`, and gives the outputs that the fused graph has with flawless kernels.
    pub fn run(&mut self, fused: Func<'ir>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Interpreter::new()
            .delegating(|op, operands, sizes| self.kernel(op, operands, sizes))
            .run(fused, inputs)
    }

    fn kernel(
        &mut self,
        op: Operation<'ir>,
        operands: &[Tensor],
        sizes: &mut Bindings,
    ) -> Result<Vec<Tensor>> {
        let region = Region::of(op)?;
        let mut expected = region.results(&region.values(operands, sizes, self.floats)?);
        let actual = self.record.next_results(region.kernel).unwrap_or_default();
        for (result, expected, actual) in izip!(op.results(), &mut expected, &actual) {
            match self.layers.get_mut(&result) {
                Some(layer) => {
                    let difference = Difference::between(actual, expected);
                    if difference.max_error > layer.difference.max_error {
                        layer.difference = difference;
                    }
                }
                None => {
                    let layer = self.identify(&region, result.index(), expected, actual);
                    self.layers.insert(result, layer);
                }
            }
        }
        Ok(expected)
    }

    /// Replaces `expected` by the value of the source model that it is, if any.
    fn identify(&self, region: &Region, index: usize, expected: &mut Tensor, actual: &Tensor) -> Layer {
        let choices = self.candidates.of(region.kernel.kernel_name(), index);
        let fitting = choices.iter().filter_map(|candidate| {
            let value = candidate.in_form_of(expected)?;
            Some((Difference::between(expected, &value).max_error, candidate, value))
        });
        let best = fitting.min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, candidate, value)) =
            best.filter(|(.., value)| region.agrees(expected, value, self.closeness))
        {
            let difference = Difference::between(actual, &value);
            *expected = value.cast(expected.dtype());
            return Layer {
                node: Some(candidate.node.clone()),
                difference,
                is_source_value: true,
                from_namesake: None,
            };
        }
        // Another shape may mean another order of the elements.
        let sizes =
            |tensor: &Tensor| tensor.shape().iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        let namesake = choices.namesake.as_ref().filter(|namesake| sizes(&namesake.value) == sizes(actual));
        let from = |namesake: &Candidate| Some(Difference::between(actual, &namesake.in_form_of(actual)?));
        let own_node = || Some(region.kernel.location().first_source()?.name.to_owned());
        Layer {
            node: choices.namesake.as_ref().map(|namesake| namesake.node.clone()).or_else(own_node),
            difference: Difference::between(actual, expected),
            is_source_value: false,
            from_namesake: namesake.and_then(from),
        }
    }
}
