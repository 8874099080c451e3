//! Finds the attentions whose mask hides each query's later keys, and says so in the form that the attention
//! schedule skips blocks for: `select(key <= query + offset, logits, -inf)`, just before the softmax.

use anyhow::Result;
use ge_ir::{Builder, Module, Operation, Options, Pass, Value};
use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::{DType, Dim, Tensor, TensorType};

use super::rules::{graph_functions, reaches};
use crate::{GraphBuilder, GraphValue, Primitive, host_reason};

pub const MARK_CAUSAL: Pass =
    Pass::new("mark-causal", "Shows an attention which blocks of keys its causal mask hides", run);

/// With fewer queries there is hardly a block to skip.
const FEWEST_QUERIES: i64 = 256;
/// How far back from a softmax the mask is looked for.
const DEEPEST: usize = 24;
/// Masks also hide with the lowest number of a type. Its weight is exactly 0, beside any key that is seen.
const HIDING: f64 = -60_000.0;

fn run(module: &mut Module, _: &Options) -> Result<()> {
    for op in graph_functions(module).into_iter().flat_map(|function| function.descendants::<Operation>()) {
        let Some(Primitive { op: Op::Softmax { axes }, inputs, ty, .. }) = Primitive::of(op) else {
            continue;
        };
        let [.., queries, _] = &ty.shape[..] else { continue };
        let is_attention = axes == [ty.rank() - 1] && reaches(op.result(0), |user| user.op.is_contraction());
        if !is_attention || host_reason(op).is_some() || queries.bounds().1 < FEWEST_QUERIES {
            continue;
        }
        let place = Place { queries: Some(ty.rank() - 2), keys: Some(ty.rank() - 1), depth: 0 };
        if let Some(offset) = place.hides(inputs[0]).filter(|offset| !is_marked(inputs[0], offset, place)) {
            op.set_operand(
                0,
                masked(
                    &Builder::before(op).located(op.location()),
                    without_mask(inputs[0], &offset),
                    &offset,
                )?,
            );
        }
    }
    Ok(())
}

fn is_marked(logits: Value, offset: &Dim, place: Place) -> bool {
    logits.primitive().is_some_and(|node| {
        node.op == Op::Select
            && node.inputs[0].shape() == logits.shape()
            && place.is_false(node.inputs[0]).as_ref() == Some(offset)
            && node.inputs[0].has_one_use()
    })
}

/// The logits before a constant mask, if that hides nothing more than the new one will.
fn without_mask<'ir>(logits: Value<'ir>, offset: &Dim) -> Value<'ir> {
    let Some(node) = logits.primitive() else { return logits };
    let (scores, mask, shown) = match (&node.op, &node.inputs[..]) {
        (Op::Binary(BinaryOp::Add), &[scores, mask]) | (Op::Select, &[mask, _, scores])
            if !scores.is_constant() =>
        {
            (scores, mask, 0.0)
        }
        (Op::Select, &[mask, scores, _]) => (scores, mask, 1.0),
        _ => return logits,
    };
    let shows_the_rest = mask.constant().zip(offset.as_fixed()).is_some_and(|(mask, offset)| {
        let &[.., queries, keys] = mask.shape() else { return false };
        let is_shown = |(at, value): (usize, ge_tensor::Scalar)| {
            at % keys > at / keys % queries + offset || value.as_f64() == shown
        };
        logits.shape().ends_with(&[queries.into(), keys.into()]) && mask.scalars().enumerate().all(is_shown)
    });
    if shows_the_rest && scores.shape() == logits.shape() { scores } else { logits }
}

fn masked<'ir>(b: &Builder<'ir>, logits: Value<'ir>, offset: &Dim) -> Result<Value<'ir>> {
    let ty = TensorType::new(DType::I32, logits.shape());
    let [query, key] = [2, 1].map(|back| b.push_typed(Op::Iota { axis: ty.rank() - back }, &[], &ty));
    let query = query?;
    let is_seen = b.push(
        Op::Compare(Predicate::Le),
        &[key?, b.push(Op::Binary(BinaryOp::Add), &[query, b.size(offset, query)?])?],
    )?;
    b.push(Op::Select, &[is_seen, logits, b.number(f64::NEG_INFINITY, logits)])
}

/// The axes of a value that run along the queries and the keys. Each answer is an `offset`: it holds wherever
/// `key > query + offset`.
#[derive(Clone, Copy)]
struct Place {
    queries: Option<usize>,
    keys: Option<usize>,
    depth: usize,
}

/// `queries * query + keys * key + rest`.
struct Linear {
    queries: i64,
    keys: i64,
    rest: Dim,
}

impl Place {
    /// The op behind `value`, past those that only rearrange it, and the place in its operands.
    fn producer(self, value: Value<'_>) -> Option<(Primitive<'_>, Self)> {
        let node = value.primitive().filter(|_| self.depth < DEEPEST)?;
        let (shape, deeper) = (&node.ty.shape, Self { depth: self.depth + 1, ..self });
        let varying = |axis: Option<usize>| axis.filter(|&axis| !shape[axis].is_one());
        let place = Self { queries: varying(self.queries), keys: varying(self.keys), ..deeper };
        let moved = |source: &dyn Fn(usize) -> Option<usize>| {
            let [queries, keys] = [place.queries, place.keys]
                .map(|axis| axis.map_or(Some(None), |axis| source(axis).map(Some)));
            Self { queries: queries?, keys: keys?, ..deeper }.producer(node.inputs[0])
        };
        let long_axes =
            |shape: &[Dim]| (0..shape.len()).filter(|&axis| !shape[axis].is_one()).collect::<Vec<_>>();
        match &node.op {
            Op::Broadcast { .. } if !node.inputs[0].is_constant() => moved(&Some),
            Op::Transpose { perm } => moved(&|axis| Some(perm[axis])),
            Op::Reshape { .. } => {
                let source = node.inputs[0].shape();
                let (from, to) = (long_axes(&source), long_axes(shape));
                let only_ones_differ =
                    from.iter().map(|&axis| &source[axis]).eq(to.iter().map(|&axis| &shape[axis]));
                moved(&|axis| {
                    Some(from[to.iter().position(|&own| own == axis).filter(|_| only_ones_differ)?])
                })
            }
            _ => Some((node, place)),
        }
    }

    /// Where a logit is so low that its weight is 0.
    fn hides(self, logits: Value) -> Option<Dim> {
        if let Some(mask) = logits.constant() {
            return self.constant_offset(&mask, |value| value <= HIDING);
        }
        let (node, place) = self.producer(logits)?;
        let is_hiding = |value: Value| value.splat().is_some_and(|number| number.as_f64() <= HIDING);
        match (&node.op, &node.inputs[..]) {
            (Op::Cast(to), &[x]) if to.is_float() => place.hides(x),
            (Op::Binary(BinaryOp::Add), &[a, b]) => place.hides(b).or_else(|| place.hides(a)),
            (Op::Select, &[condition, _, otherwise]) if is_hiding(otherwise) => place.is_false(condition),
            (Op::Select, &[condition, then, otherwise]) if is_hiding(then) => {
                place.is_true(condition).or_else(|| place.hides(otherwise))
            }
            _ => None,
        }
    }

    fn is_false(self, condition: Value) -> Option<Dim> {
        self.is(false, condition)
    }

    fn is_true(self, condition: Value) -> Option<Dim> {
        self.is(true, condition)
    }

    fn is(self, truth: bool, condition: Value) -> Option<Dim> {
        if let Some(mask) = condition.constant() {
            return self.constant_offset(&mask, |value| (value != 0.0) == truth);
        }
        let (node, place) = self.producer(condition)?;
        match (&node.op, &node.inputs[..]) {
            (Op::Unary(UnaryOp::Not), &[x]) => place.is(!truth, x),
            (Op::Binary(op), &[a, b]) if *op == if truth { BinaryOp::Or } else { BinaryOp::And } => {
                place.is(truth, a).or_else(|| place.is(truth, b))
            }
            (&Op::Compare(predicate), &[a, b]) => {
                // Each is turned into `small <= large + slack`, which is what fails for a hidden key.
                let (small, large, slack) = match (predicate, truth) {
                    (Predicate::Le, false) | (Predicate::Gt, true) => (a, b, 0),
                    (Predicate::Lt, false) | (Predicate::Ge, true) => (a, b, -1),
                    (Predicate::Ge, false) | (Predicate::Lt, true) => (b, a, 0),
                    (Predicate::Gt, false) | (Predicate::Le, true) => (b, a, -1),
                    _ => return None,
                };
                let (small, large) = (place.linear(small, false)?, place.linear(large, true)?);
                (small.keys - large.keys == 1 && large.queries - small.queries == 1)
                    .then(|| large.rest - small.rest + slack)
            }
            _ => None,
        }
    }

    /// What an index equals. If it `may_exceed`, this need only be at least the index.
    fn linear(self, index: Value, may_exceed: bool) -> Option<Linear> {
        let of_size = |rest: Dim| Some(Linear { queries: 0, keys: 0, rest });
        let of_axis = |axis: usize, rest: Dim| {
            let [queries, keys] = [self.queries, self.keys].map(|own| i64::from(own == Some(axis)));
            (queries + keys == 1).then_some(Linear { queries, keys, rest })
        };
        if !matches!(index.dtype(), DType::I32 | DType::I64) {
            return None;
        }
        if let Some(number) = index.splat() {
            return of_size(number.as_i64().into());
        }
        if let Some(tensor) = index.constant() {
            let (axis, values) =
                (tensor.shape().iter().position(|&size| size == tensor.len())?, tensor.to_i64());
            let first = *values
                .first()
                .filter(|&&first| values.iter().copied().eq(first..first + values.len() as i64))?;
            return of_axis(axis, first.into());
        }
        let (node, place) = self.producer(index)?;
        match (&node.op, &node.inputs[..]) {
            (Op::DimValue(size), _) => of_size(size.clone()),
            (&Op::Iota { axis }, _) if node.ty.shape[axis].is_one() => of_size(Dim::ZERO),
            (&Op::Iota { axis }, _) => {
                let [queries, keys] = [place.queries, place.keys].map(|own| i64::from(own == Some(axis)));
                (queries + keys == 1).then_some(Linear { queries, keys, rest: Dim::ZERO })
            }
            (Op::Cast(_), &[x]) => place.linear(x, may_exceed),
            (Op::Binary(BinaryOp::Min), &[a, b]) if may_exceed => [b, a]
                .into_iter()
                .filter_map(|side| place.linear(side, true))
                .find(|bound| bound.queries == 1),
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), &[a, b]) => {
                let sign = if *op == BinaryOp::Add { 1 } else { -1 };
                let (a, b) = (place.linear(a, may_exceed)?, place.linear(b, may_exceed && sign > 0)?);
                Some(Linear {
                    queries: a.queries + sign * b.queries,
                    keys: a.keys + sign * b.keys,
                    rest: a.rest + b.rest * sign,
                })
            }
            _ => None,
        }
    }

    /// The offset that lines up the last query with the last key, if `holds` for all that lies beyond it.
    fn constant_offset(self, mask: &Tensor, holds: impl Fn(f64) -> bool) -> Option<Dim> {
        let (shape, last) = (mask.shape(), mask.rank().checked_sub(1)?);
        if (self.queries?, self.keys?) != (last.checked_sub(1)?, last) || shape[last - 1] < 2 {
            return None;
        }
        let (queries, keys) = (shape[last - 1], shape[last]);
        let offset = keys.checked_sub(queries)?;
        let is_right = |(at, value): (usize, ge_tensor::Scalar)| {
            at % keys <= at / keys % queries + offset || holds(value.as_f64())
        };
        mask.scalars().enumerate().all(is_right).then(|| offset.into())
    }
}
