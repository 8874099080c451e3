//! Which of a kernel's operands will miss in L2. The search hides their latency, and the estimate counts it.

use std::collections::HashSet;

use ge_ir::{Value, func};
use ge_target::Target;
use itertools::Itertools;

use crate::Fused;

/// Like the config, it is not declared in TableGen.
pub(crate) const UNCACHED: &str = "uncached";
/// A tensor stays in L2 from one reader to the next if it takes no more than this part.
const LASTING_SHARE: usize = 8;

impl Fused<'_> {
    /// Positions among its inputs and then its outputs.
    pub fn uncached(self) -> Vec<usize> {
        self.attribute(UNCACHED).expect("the op is valid").unwrap_or_default()
    }
}

/// Marks what each of `kernels` is the first to read of the weights and the model's inputs, and the model's
/// outputs. What lies between kernels is taken to be in L2.
pub fn mark<'ir>(kernels: &[Fused<'ir>], target: &Target) {
    let mut read = HashSet::new();
    for kernel in kernels.iter().filter(|kernel| !kernel.is_planned()) {
        let lasts = |value: Value| {
            value.tensor_type().ok().and_then(|ty| ty.bytes()) <= Some(target.l2_bytes() / LASTING_SHARE)
        };
        let inputs = kernel.inputs().into_iter().map(source).collect_vec();
        let inputs = inputs.into_iter().map(|value| is_given(value) && (read.insert(value) || !lasts(value)));
        let is_returned = |value: Value| value.users().iter().any(|user| user.is::<func::Return>());
        let positions =
            inputs.chain(kernel.outputs().into_iter().map(is_returned)).positions(|misses| misses);
        let positions = positions.collect_vec();
        if kernel.schedule().is_none() && !positions.is_empty() {
            kernel.set_attribute(UNCACHED, positions);
        }
    }
}

/// The tensor whose bytes `value` is.
fn source(value: Value<'_>) -> Value<'_> {
    value.producer::<ge_graph::Reshape>().map_or(value, |reshape| source(reshape.operand(0)))
}

/// Whether it is a constant, or an argument of the model.
fn is_given(value: Value) -> bool {
    value
        .defining_op()
        .map_or_else(|| value.block().parent().is::<func::Func>(), |op| op.operand_count() == 0)
}
