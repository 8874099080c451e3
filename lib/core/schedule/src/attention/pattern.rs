//! Finds the parts of an attention in a nest.

use ge_ops::{Computation, Op, Predicate};
use itertools::Itertools;

use crate::nest::{Axis, Kind, Nest, NodeId};

/// Whether a product's result goes through a softmax into another product.
pub fn is_attention(region: &Computation) -> bool {
    // For each value, how many of those three it comes after.
    let mut progress = vec![0; region.value_count()];
    for (id, node) in region.iter() {
        let so_far = node.inputs.iter().map(|input| progress[input.0]).max().unwrap_or(0);
        let advances = match so_far {
            0 | 2 => node.op.is_contraction(),
            1 => matches!(node.op, Op::Softmax { .. }),
            _ => false,
        };
        progress[id.0] = so_far + u8::from(advances);
    }
    progress.contains(&3)
}

pub struct Pattern {
    pub scores: NodeId,
    /// The softmax's input.
    pub logits: NodeId,
    pub result: NodeId,
    /// Whether a row that is masked throughout gives zeros, and not NaN.
    pub zeroes_empty_rows: bool,
    pub key: Axis,
}

impl Pattern {
    pub fn find(nest: &Nest) -> Option<Self> {
        let ((scores, _), (result, key)) = nest.contractions().collect_tuple()?;
        let weights = uncast(nest, nest.node(result).inputs[0]);
        let guarded = with_nan_as_zero(nest, weights);
        let softmax = nest.node(guarded.unwrap_or(weights));
        let zeroes_empty_rows = guarded.is_some();
        (softmax.kind == Kind::Softmax(key)).then(|| Self {
            scores,
            logits: softmax.inputs[0],
            result,
            zeroes_empty_rows,
            key,
        })
    }
}

/// The node before any casts between float types.
fn uncast(nest: &Nest, mut id: NodeId) -> NodeId {
    while matches!(nest.node(id).kind, Kind::Map(Op::Cast(to)) if to.is_float()) {
        id = nest.node(id).inputs[0];
    }
    id
}

/// The `x`, if the node is `if x != x { 0 } else { x }`.
fn with_nan_as_zero(nest: &Nest, id: NodeId) -> Option<NodeId> {
    let node = nest.node(id);
    let (Kind::Map(Op::Select), &[test, zero, x]) = (&node.kind, node.inputs.as_slice()) else { return None };
    let (test, x) = (nest.node(test), uncast(nest, x));
    let is_nan = test.kind == Kind::Map(Op::Compare(Predicate::Ne))
        && test.inputs.iter().all(|&input| uncast(nest, input) == x);
    let is_zero = matches!(nest.node(zero).kind, Kind::Const(value) if value.as_f64() == 0.0);
    (is_nan && is_zero).then_some(x)
}
