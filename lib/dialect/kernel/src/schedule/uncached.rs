//! Which of a kernel's operands will miss in L2. The search hides their latency, and the estimate counts it.

use std::collections::HashSet;

use ge_ir::{Value, func};
use ge_target::Target;
use itertools::Itertools;

use crate::Fused;
use crate::dialect::UNCACHED;

/// A tensor stays in L2 from one reader to the next if it takes no more than this part.
const LASTING_SHARE: usize = 8;

impl Fused<'_> {
    /// Positions among its inputs and then its outputs. They are noted when it is scheduled.
    pub fn uncached(self) -> Vec<usize> {
        self.attribute(UNCACHED).expect("the op is valid").unwrap_or_default()
    }

    pub(super) fn set_uncached(self, positions: &[usize]) {
        self.remove_attribute(UNCACHED);
        if !positions.is_empty() {
            self.set_attribute(UNCACHED, positions.to_vec());
        }
    }
}

/// For each of `kernels`, what it is the first to read of the weights and the model's inputs, and the model's
/// outputs. What lies between kernels is taken to be in L2.
pub fn find<'ir>(kernels: &[Fused<'ir>], target: &Target) -> Vec<Vec<usize>> {
    let lasts = |value: Value| {
        value.tensor_type().ok().and_then(|ty| ty.room_bytes()) <= Some(target.l2_bytes() / LASTING_SHARE)
    };
    let is_returned = |value: Value| value.users().iter().any(|user| user.is::<func::Return>());
    let mut read = HashSet::new();
    let of_kernel = |kernel: &Fused<'ir>| {
        if kernel.is_planned() {
            return kernel.uncached();
        }
        let inputs = kernel.inputs().into_iter().map(source);
        let inputs = inputs.map(|value| is_given(value) && (read.insert(value) || !lasts(value)));
        inputs.chain(kernel.outputs().into_iter().map(is_returned)).positions(|misses| misses).collect()
    };
    kernels.iter().map(of_kernel).collect()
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
