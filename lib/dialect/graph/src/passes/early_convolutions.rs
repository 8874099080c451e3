//! Moves a 1x1 convolution before a resize or an average pool, where that leaves less to do.
//!
//! The one mixes only channels and the other only pixels, and both are linear, so their order is free.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ge_ir::{Builder, Operation, Pass, Value};
use ge_ops::{BinaryOp, Op, ReduceOp};
use ge_tensor::Dim;
use itertools::Itertools;

use super::rules::{self, Replacement, as_node};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass =
    Pass::new("convolve-early", "Moves 1x1 convolutions before resizes and average pools", |module, _| {
        rules::apply(module, &[&[convolve_early]])
    });

const CHANNELS: usize = 1;
/// A cubic resize has about half as many.
const MOST_OPS: usize = 48;
/// Work is counted in elements of a vector instruction. The Cube does this many multiply-adds in the time of one.
const MACS_AN_ELEMENT: f64 = 32.0;
/// What a further kernel costs, and what each element of a partial sum does on its way through GM.
const KERNEL: f64 = 3e6;
const PARTIAL_SUM: f64 = 4.0;
/// A smaller gain is not worth parting from the model's own order.
const LEAST_GAIN: f64 = 5e5;

/// Ops that do the same to each channel of `source`, and are linear. The last gives their result.
#[derive(Clone)]
struct Filter<'ir> {
    source: Value<'ir>,
    ops: Vec<Primitive<'ir>>,
}

fn convolve_early<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Conv { window, group_width: None, result, .. }, &[x, weights]) = (&node.op, &node.inputs[..])
    else {
        return Ok(None);
    };
    let is_pointwise = window.size.iter().chain(&window.strides).all(|&size| size == 1)
        && x.shape()[2..] == node.ty.shape[2..];
    if !is_pointwise
        || !weights.is_constant()
        || !result.is_float()
        || x.dtype() != *result
        || !x.has_one_use()
    {
        return Ok(None);
    }
    let concat = x.primitive().filter(|concat| concat.op == Op::Concat { axis: CHANNELS });
    let (parts, outputs) = (concat.map_or(vec![x], |concat| concat.inputs), &node.ty.shape[CHANNELS]);
    let filters = parts.iter().map(|&part| best_filter(part, outputs, parts.len() > 1)).collect_vec();
    if filters.iter().all(Option::is_none) {
        return Ok(None);
    }

    let (mut start, mut terms, mut rest) = (Dim::ZERO, Vec::new(), [Vec::new(), Vec::new()]);
    for (part, filter) in parts.into_iter().zip(filters) {
        let channels = part.shape().swap_remove(CHANNELS);
        let own = b.slice(weights, CHANNELS, &start, &channels)?;
        start = start + channels;
        match filter {
            Some(filter) => {
                terms.push(filter.applied_to(b, b.push(node.op.clone(), &[filter.source, own])?)?)
            }
            None => rest.iter_mut().zip([part, own]).for_each(|(list, value)| list.push(value)),
        }
    }
    if !rest[0].is_empty() {
        terms.push(b.push(node.op.clone(), &[b.concat(&rest[0], CHANNELS)?, b.concat(&rest[1], CHANNELS)?])?);
    }
    terms[1..].iter().try_fold(terms[0], |sum, &term| b.add(sum, term)).map(Some)
}

fn pixels(value: Value) -> f64 {
    let shape = value.shape();
    shape[..CHANNELS]
        .iter()
        .chain(&shape[CHANNELS + 1..])
        .map(|size| size.most().unwrap_or(1) as f64)
        .product()
}

/// Of the filters that end in `result`, the one that gains most, if any does.
fn best_filter<'ir>(result: Value<'ir>, outputs: &Dim, is_part: bool) -> Option<Filter<'ir>> {
    let [inputs, outputs] = [result.shape()[CHANNELS].as_fixed()? as f64, outputs.as_fixed()? as f64];
    let gain = |filter: &Filter| {
        let taps = |node: &Primitive| match &node.op {
            // A sum is in f32, at half the rate.
            Op::Pool { window, .. } => 2 * window.size.iter().product::<usize>(),
            _ => 1,
        };
        let work: f64 = filter.ops.iter().map(|node| taps(node) as f64 * pixels(node.result())).sum();
        let macs = inputs * outputs * (pixels(result) - pixels(filter.source));
        let added = if is_part { KERNEL + PARTIAL_SUM * outputs * pixels(result) } else { 0.0 };
        work * (inputs - outputs) + macs / MACS_AN_ELEMENT - added
    };
    let weighed = filters(result).into_iter().map(|filter| (gain(&filter), filter));
    weighed
        .filter(|(gain, _)| *gain > LEAST_GAIN)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, filter)| filter)
}

/// Each is needed by nothing but the one user of `result`.
fn filters(result: Value<'_>) -> Vec<Filter<'_>> {
    let (mut found, mut ops, mut open) = (Vec::new(), Vec::new(), vec![result]);
    let mut inside: HashSet<Operation> =
        result.users().into_iter().filter(|_| result.has_one_use()).collect();
    while ops.len() < MOST_OPS {
        let next = open.iter().enumerate().find_map(|(index, value)| {
            let node = value.primitive().filter(|node| node.operation.block() == result.block())?;
            let inputs =
                linear_inputs(&node).filter(|_| value.users().iter().all(|user| inside.contains(user)))?;
            Some((index, inputs, node))
        });
        let Some((index, inputs, node)) = next else { break };
        open.swap_remove(index);
        open = open.into_iter().chain(inputs).unique().collect();
        inside.insert(node.operation);
        ops.insert(0, node);
        if let [source] = open[..]
            && source.rank() == result.rank()
            && !source.is_constant()
        {
            found.push(Filter { source, ops: ops.clone() });
        }
    }
    found
}

/// The operands that an op is linear in, if it does the same to each channel.
fn linear_inputs<'ir>(node: &Primitive<'ir>) -> Option<Vec<Value<'ir>>> {
    let is_whole = |value: Value| value.shape() == node.ty.shape;
    let is_factor =
        |value: Value| value.is_constant() && value.shape().get(CHANNELS).is_some_and(Dim::is_one);
    let keeps_channels =
        |x: Value| x.shape().get(..=CHANNELS).is_some_and(|own| node.ty.shape.starts_with(own));
    match (&node.op, &node.inputs[..]) {
        (Op::Pool { op: ReduceOp::Sum, .. } | Op::Reshape { .. } | Op::Broadcast { .. }, &[x]) => {
            keeps_channels(x).then(|| vec![x])
        }
        (&Op::Gather { axis }, &[x, _]) if axis > CHANNELS => Some(vec![x]),
        (Op::Binary(BinaryOp::Mul), &[x, factor]) if is_whole(x) && is_factor(factor) => Some(vec![x]),
        (Op::Binary(BinaryOp::Add | BinaryOp::Sub), &[a, b]) if is_whole(a) && is_whole(b) => {
            Some(vec![a, b])
        }
        _ => None,
    }
}

impl<'ir> Filter<'ir> {
    /// `x` is like the source, but for its channels.
    fn applied_to(&self, b: &Builder<'ir>, x: Value<'ir>) -> Result<Value<'ir>> {
        let (mut copies, mut last) = (HashMap::from([(self.source, x)]), x);
        for node in &self.ops {
            let mut op = node.op.clone();
            if let Op::Reshape { shape } | Op::Broadcast { shape } = &mut op {
                shape[CHANNELS] = x.shape().swap_remove(CHANNELS);
            }
            let inputs = node.inputs.iter().map(|input| *copies.get(input).unwrap_or(input)).collect_vec();
            last = as_node(b, node).push(op, &inputs)?;
            copies.insert(node.result(), last);
        }
        Ok(last)
    }
}
