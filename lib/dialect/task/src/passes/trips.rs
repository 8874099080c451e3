//! Counts a loop's trips, by running just the arithmetic that its condition follows from.

use std::collections::HashMap;

use ge_graph::{GraphValue, Primitive, While};
use ge_ir::Value;
use ge_kernel::Fused;
use ge_tensor::Tensor;

use crate::joining::MOST_EXECUTIONS;

/// A condition that needs larger tensors, or a longer chain of ops, is taken to depend on data.
const MOST_ELEMENTS: usize = 16;
const DEEPEST: usize = 64;

/// `None` if they depend on data, or are too many to join.
pub fn trips(repeat: While) -> Option<usize> {
    let body = repeat.body().block();
    let (arguments, yielded) = (body.arguments(), body.last_op()?.operands());
    let mut state = Known::default().all(&repeat.initial());
    for trip in 0..=MOST_EXECUTIONS {
        if state[0].as_ref()?.get(0).as_i64() == 0 {
            return Some(trip);
        }
        state = Known(arguments.iter().copied().zip(state).collect()).all(&yielded);
    }
    None
}

#[derive(Default)]
struct Known<'ir>(HashMap<Value<'ir>, Option<Tensor>>);

impl<'ir> Known<'ir> {
    fn all(mut self, values: &[Value<'ir>]) -> Vec<Option<Tensor>> {
        values.iter().map(|&value| self.value(value, DEEPEST)).collect()
    }

    fn value(&mut self, value: Value<'ir>, depth: usize) -> Option<Tensor> {
        if !self.0.contains_key(&value) {
            let computed = self.compute(value, depth);
            self.0.insert(value, computed);
        }
        self.0[&value].clone()
    }

    /// A float might round otherwise on the NPU.
    fn compute(&mut self, value: Value<'ir>, depth: usize) -> Option<Tensor> {
        let (ty, depth) = (value.tensor(), depth.checked_sub(1)?);
        if ty.dtype.is_float() || ty.elements().as_fixed()? > MOST_ELEMENTS {
            return None;
        }
        let Some(op) = value.defining_op() else {
            return self.value(value.block().parent().view::<Fused>()?.inputs()[value.index()], depth);
        };
        if let Some(kernel) = op.view::<Fused>() {
            return self.value(kernel.body().block().last_op()?.operand(value.index()), depth);
        }
        value.constant().or_else(|| {
            let node = Primitive::of(op)?;
            let inputs: Option<Vec<_>> = node.inputs.iter().map(|&input| self.value(input, depth)).collect();
            node.op.evaluate(&inputs?, &node.ty).ok()
        })
    }
}
