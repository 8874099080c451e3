//! A mask that hides the keys after each query's own, and so whole blocks of them.

use ge_ops::{BinaryOp, Op, Predicate};

use super::pattern::Pattern;
use crate::nest::{Axis, Index, Kind, Nest, NodeId};
use crate::tile::{Builder, Expr};

/// The logits are `if key <= query + offset { unmasked } else { -inf }`.
pub struct Causal {
    pub unmasked: NodeId,
    key: Axis,
    query: Index,
    offset: Expr,
}

impl Causal {
    pub fn find(nest: &Nest, pattern: &Pattern) -> Option<Self> {
        let logits = nest.node(pattern.logits);
        let (Kind::Map(Op::Select), &[is_seen, unmasked, hidden]) = (&logits.kind, &logits.inputs[..]) else {
            return None;
        };
        let is_hidden =
            matches!(nest.node(hidden).kind, Kind::Const(value) if value.as_f64() == f64::NEG_INFINITY);
        let is_seen = Some(nest.node(is_seen))
            .filter(|node| is_hidden && node.kind == Kind::Map(Op::Compare(Predicate::Le)))?;
        let (key, (query, offset)) = (affine(nest, is_seen.inputs[0])?, affine(nest, is_seen.inputs[1])?);
        let is_causal = key == (pattern.key.into(), 0.into())
            && query.terms().all(|(axis, step)| axis != pattern.key && step > 0)
            && nest.node(unmasked).axes.covers(logits.axes);
        is_causal.then_some(Self { unmasked, key: pattern.key, query, offset })
    }

    /// How many keys the last query of the current tile sees.
    pub fn keys_seen(&self, b: &Builder) -> Expr {
        let reach = Index::new(0, self.query.terms()).range(|axis| b.span(axis).extent).1;
        (b.origin(&self.query) + &self.offset + (reach + 1)).max(0)
    }

    /// An index that is above 0 where a key is hidden, its first value in the current tile, and its greatest.
    pub fn excess(&self, b: &Builder) -> (Index, Expr, Expr) {
        let index = Index::from(self.key) + self.query.clone() * -1;
        let first = b.origin(&index) - &self.offset;
        let greatest = &first + (b.span(self.key).extent - 1);
        (index, first, greatest)
    }
}

/// The node's value as a function of the axes, plus one of the sizes.
fn affine(nest: &Nest, id: NodeId) -> Option<(Index, Expr)> {
    let node = nest.node(id);
    match &node.kind {
        _ if !node.dtype.is_integer() || node.dtype.bytes() < 4 => None,
        Kind::Iota(index) => Some((index.clone(), 0.into())),
        Kind::Const(number) => Some((Index::default(), number.as_i64().into())),
        Kind::Size(size) => Some((Index::default(), size.clone())),
        Kind::Map(Op::Cast(_)) => affine(nest, node.inputs[0]),
        Kind::Map(Op::Binary(BinaryOp::Add)) => {
            let (left, right) = (affine(nest, node.inputs[0])?, affine(nest, node.inputs[1])?);
            Some((left.0 + right.0, left.1 + right.1))
        }
        _ => None,
    }
}
