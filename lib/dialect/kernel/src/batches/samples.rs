//! Finds the kernels that treat each sample of a batch by itself.

use std::collections::HashSet;

use ge_graph::{GraphValue, Primitive, Reshape};
use ge_ir::{Builder, Operation, Value};
use ge_ops::Op;
use ge_tensor::{Dim, Layout, TensorType};

use crate::{Engine, Fused};

/// The size of the first axis of all its activations, if it keeps their samples apart. A kernel that has
/// settings is left with the shapes that they were chosen for.
pub fn batch_of(op: Operation) -> Option<Dim> {
    let batch = op.results().first()?.tensor_type().ok()?.shape.first()?.clone();
    batch.most().filter(|&most| most > 1 && (batch.as_int().is_some() || ge_graph::takes_sizes(op)))?;
    let is_batched = |value: Value| has_batch(&value.tensor(), &batch);
    let mut activations = op.operands().into_iter().filter(|value| !value.is_constant()).chain(op.results());
    if !activations.all(is_batched) || op.operands().into_iter().all(GraphValue::is_constant) {
        return None;
    }
    if op.is::<Reshape>() {
        return Some(batch);
    }
    let kernel = op.view::<Fused>().filter(|kernel| kernel.engine() == Engine::Npu)?;
    let is_open = kernel.schedule().is_none() && kernel.config().is_empty();
    let batched = batched_values(kernel, &batch).filter(|_| is_open)?;
    kernel.body().block().last_op()?.operands().iter().all(|value| batched.contains(value)).then_some(batch)
}

fn has_batch(ty: &TensorType, batch: &Dim) -> bool {
    matches!(ty.layout, Layout::RowMajor | Layout::Nc1hwc0) && ty.shape.first() == Some(batch)
}

pub fn with_batch(ty: &TensorType, batch: &Dim) -> TensorType {
    let mut ty = ty.clone();
    ty.shape[0] = batch.clone();
    ty
}

/// The values in a kernel that depend on the samples. `None` if one op mixes those.
fn batched_values<'ir>(kernel: Fused<'ir>, batch: &Dim) -> Option<HashSet<Value<'ir>>> {
    let body = kernel.body().block();
    let arguments = body.arguments().into_iter().zip(kernel.inputs());
    let mut batched: HashSet<_> = arguments.filter(|pair| !pair.1.is_constant()).map(|pair| pair.0).collect();
    for op in body.ops().into_iter().filter(|&op| Some(op) != body.last_op()) {
        if op.operands().iter().any(|operand| batched.contains(operand)) {
            let node = Primitive::of(op)?;
            let flags: Vec<_> = node.inputs.iter().map(|input| batched.contains(input)).collect();
            (has_batch(&node.ty, batch) && keeps_samples_apart(&node, &flags))
                .then(|| batched.insert(node.result()))?;
        }
    }
    Some(batched)
}

/// Its result has the batch as its first axis, as do the inputs that are `batched`.
fn keeps_samples_apart(node: &Primitive, batched: &[bool]) -> bool {
    let only_first = batched[0] && !batched[1..].contains(&true);
    let is_shared = |(input, &batched): (&Value, &bool)| batched || input.shape().first() == Some(&Dim::ONE);
    let broadcasts = || node.inputs.iter().zip(batched).all(is_shared);
    match &node.op {
        op if op.is_elementwise() => broadcasts(),
        Op::Reshape { .. }
        | Op::Broadcast { .. }
        | Op::Relayout { .. }
        | Op::Pad { .. }
        | Op::Pool { .. } => true,
        Op::Conv { .. } => only_first,
        Op::MatMul { .. } if node.inputs[1].rank() == 2 => only_first,
        Op::MatMul { .. } => broadcasts(),
        Op::Transpose { perm } => perm[0] == 0,
        Op::Slice { steps, .. } => steps[0] == 1,
        Op::Concat { .. } => !batched.contains(&false),
        Op::Reduce { axes, .. }
        | Op::Softmax { axes }
        | Op::LayerNorm { axes, .. }
        | Op::RmsNorm { axes, .. } => !axes.contains(&0),
        _ => false,
    }
}

/// Gives a copy of an op, whose operands already have fewer `samples`, the types that follow from that.
pub fn shrink(op: Operation, batch: &Dim, samples: &Dim) {
    let inner = op.view::<Fused>().and_then(|kernel| batched_values(kernel, batch));
    for value in inner.into_iter().flatten().chain(op.results()) {
        value.set_type(Builder::before(op).tensor_type(&with_batch(&value.tensor(), samples)));
    }
}
