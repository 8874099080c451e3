//! Turns matrix products of one input, such as Q, K and V, into one product with joined weights.
//!
//! The input is then read once, in one launch. Each old result becomes a slice of the new one, which
//! its consumer folds into its loads.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use ge_fusion::{CostModel, RuleSet};
use ge_graph::{Constant, GraphBuilder, GraphValue, MatMul, Primitive, host_reason};
use ge_ir::{Builder, Location, Module, Operation, Options, Pass, Value};
use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op};
use ge_tensor::{Dim, Layout, Tensor, TensorType};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{OPTIONS, Settings, open_blocks};
use crate::estimate::Estimator;
use crate::target::target_to_plan_for;

/// How far the element-wise ops after a product are followed, to see whether siblings meet again.
const MOST_FOLLOWERS: usize = 16;

pub const MERGE_SIBLINGS: Pass =
    Pass::new("merge-siblings", "Joins the weights of matrix products that share an input", run)
        .with_options(OPTIONS);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let settings = Settings::from_options(options)?;
    if !settings.rules.is_enabled(RuleSet::SIBLING_MATMULS) {
        return Ok(());
    }
    let target = target_to_plan_for(module, settings.are_joined)?;
    let mut merger = Merger { settings: &settings, estimator: Estimator(&target), estimates: HashMap::new() };
    for function in module.functions() {
        let mut has_merged = false;
        for block in open_blocks(*function) {
            let mut families: IndexMap<_, Vec<MatMul>> = IndexMap::new();
            for product in block.ops_of::<MatMul>().into_iter().filter(|&product| merger.may_join(product)) {
                let key = (product.left(), product.transposed(), product.output().dtype());
                families.entry(key).or_default().push(product);
            }
            for family in families.into_values().map(without_gates).filter(|family| family.len() > 1) {
                if merger.pays(&family) == Some(true) {
                    merger.merge(&family).with_context(|| family[0].place())?;
                    has_merged = true;
                }
            }
        }
        if has_merged {
            function.erase_dead_ops();
        }
    }
    Ok(())
}

/// Leaves out products that meet again in an element-wise op, as SwiGLU's do. Those share a kernel
/// as they are, and their results never reach memory.
fn without_gates(mut family: Vec<MatMul<'_>>) -> Vec<MatMul<'_>> {
    if family.len() > 1 {
        let reached = family.iter().flat_map(|product| followers(product.output())).counts();
        family.retain(|product| followers(product.output()).iter().all(|op| reached[op] == 1));
    }
    family
}

fn followers(value: Value<'_>) -> HashSet<Operation<'_>> {
    let (mut pending, mut found) = (vec![value], HashSet::new());
    while let Some(value) = pending.pop().filter(|_| found.len() < MOST_FOLLOWERS) {
        let users =
            value.users().into_iter().filter_map(Primitive::of).filter(|user| user.op.is_elementwise());
        pending.extend(users.filter(|user| found.insert(user.operation)).map(|user| user.result()));
    }
    found
}

struct Merger<'a> {
    settings: &'a Settings,
    estimator: Estimator<'a>,
    estimates: HashMap<Computation, Option<f64>>,
}

impl Merger<'_> {
    fn may_change(&self, op: Operation) -> bool {
        host_reason(op).is_none()
            && self.settings.reason_to_keep_apart(op.location()).is_none()
            && op.result(0).layout() == Layout::RowMajor
    }

    fn may_join(&self, product: MatMul) -> bool {
        let weights = product.right();
        let is_matrix = weights.rank() == 2 && weights.layout() == Layout::RowMajor;
        // Joining would store a second copy of weights that others use too.
        let is_private = weights.producer::<Constant>().is_some() && weights.has_one_use();
        is_matrix && is_private && weights.constant().is_some() && self.may_change(*product)
    }

    fn estimate(&mut self, op: Op, inputs: &[TensorType]) -> Option<f64> {
        let mut builder = ComputationBuilder::new();
        let inputs = inputs.iter().map(|ty| builder.input(ty.clone())).collect_vec();
        let result = builder.push(op, &inputs).ok()?;
        let estimate = |region: &Computation| self.estimator.microseconds(region).ok();
        *self.estimates.entry(builder.finish(&[result])).or_insert_with_key(estimate)
    }

    fn pays(&mut self, family: &[MatMul]) -> Option<bool> {
        let Primitive { op, mut ty, .. } = Primitive::of(*family[0])?;
        let (left, mut weights) = (family[0].left().tensor(), family[0].right().tensor());
        let columns: Dim = family.iter().map(|product| width(product.output())).sum();
        weights.shape[usize::from(!family[0].transposed())] = columns.clone();
        *ty.shape.last_mut()? = columns;

        let mut gain = -self.estimate(op.clone(), &[left.clone(), weights])?;
        for product in family {
            gain += self.estimate(op.clone(), &[left.clone(), product.right().tensor()])?;
            if must_be_stored(self.tail_end(product.output())) {
                gain -= self.estimate(slice(product.output(), 0), &[ty.clone()])?;
            }
        }
        Some(gain > 0.0)
    }

    /// The only user of a value, if it treats each column alike or by a constant of that column.
    fn next_in_tail<'ir>(&self, value: Value<'ir>) -> Option<Primitive<'ir>> {
        let user = Primitive::of(value.only_user()?)?;
        let fits = match user.op {
            Op::Binary(BinaryOp::Add | BinaryOp::Mul) => column_constant(&user, value).is_some(),
            _ => user.op.is_elementwise() && user.inputs.len() == 1,
        };
        (fits && user.operation.block() == value.block() && self.may_change(user.operation)).then_some(user)
    }

    fn tail_end<'ir>(&self, value: Value<'ir>) -> Value<'ir> {
        std::iter::successors(Some(value), |&value| Some(self.next_in_tail(value)?.result()))
            .last()
            .unwrap_or(value)
    }

    fn merge(&self, family: &[MatMul]) -> Result<()> {
        let first = family[0];
        let builder = Builder::before(first);
        let weights = family.iter().map(|product| product.right()).collect_vec();
        let axis = usize::from(!first.transposed());
        let weights =
            located(&builder, weights.iter().map(|value| value.location())).concat(&weights, axis)?;
        let op = Op::MatMul { transpose_b: first.transposed(), result: first.output().dtype() };
        let named = located(&builder, family.iter().map(|product| product.location()));
        let mut joined = named.push(op, &[first.left(), weights])?;

        let mut parts = family.iter().map(|product| product.output()).collect_vec();
        while let Some(longer) = self.join_tails(&builder, joined, &mut parts)? {
            joined = longer;
        }
        let mut start = 0;
        for part in parts {
            // The slice does no work of the source node: the joined product does it all.
            part.replace_all_uses_with(located(&builder, []).push(slice(part, start), &[joined])?);
            start += width(part);
        }
        Ok(())
    }

    /// Moves the next op of each part, such as its bias, onto the joined value. A part without that
    /// sum or product gets a neutral constant.
    fn join_tails<'ir>(
        &self,
        builder: &Builder<'ir>,
        joined: Value<'ir>,
        parts: &mut [Value<'ir>],
    ) -> Result<Option<Value<'ir>>> {
        let mut tails = parts.iter().map(|&part| self.next_in_tail(part)).collect_vec();
        let ops = || tails.iter().map(|tail| tail.as_ref().map(|tail| tail.op.clone()));
        let affine = ops().flatten().find(|op| matches!(op, Op::Binary(_)));
        let Some(op) = affine.or_else(|| ops().all_equal_value().ok().flatten()) else {
            return Ok(None);
        };
        tails.iter_mut().for_each(|tail| *tail = tail.take().filter(|tail| tail.op == op));
        let operands =
            tails.iter().flatten().flat_map(|tail| &tail.inputs).filter(|input| input.is_constant());
        let constants = operands.map(|constant| constant.location());
        let builder =
            located(builder, tails.iter().flatten().map(|tail| tail.operation.location()).chain(constants));

        let mut inputs = vec![joined];
        if let Op::Binary(binary) = op {
            let row = |(&part, tail): (&Value<'ir>, &Option<Primitive<'ir>>)| {
                let mut shape = vec![1; part.rank()];
                shape[part.rank() - 1] = width(part);
                let neutral = || Tensor::splat(part.dtype(), &shape, i64::from(binary == BinaryOp::Mul));
                let constant = tail.as_ref().and_then(|tail| column_constant(tail, part));
                builder.constant(&constant.map_or_else(neutral, |constant| constant.broadcast(&shape)))
            };
            inputs.push(builder.concat(&parts.iter().zip(&tails).map(row).collect_vec(), joined.rank() - 1)?);
        }
        for (part, tail) in parts.iter_mut().zip(&tails) {
            *part = tail.as_ref().map_or(*part, Primitive::result);
        }
        builder.push(op, &inputs).map(Some)
    }
}

fn located<'ir>(builder: &Builder<'ir>, locations: impl IntoIterator<Item = Location<'ir>>) -> Builder<'ir> {
    builder.located(Location::fused(builder.context(), locations))
}

/// The size of the last axis, which comes from constant weights.
fn width(value: Value) -> usize {
    value.shape().last().and_then(Dim::as_fixed).expect("the weights have a fixed shape")
}

/// The slice of the joined value that stands for `part`.
fn slice(part: Value, start: usize) -> Op {
    let sizes = part.shape();
    let mut starts = vec![Dim::ZERO; sizes.len()];
    starts[sizes.len() - 1] = start.into();
    Op::Slice { starts, steps: vec![1; sizes.len()], sizes }
}

/// The other operand of `user`, if it is a constant that varies along the last axis only.
fn column_constant<'ir>(user: &Primitive<'ir>, value: Value<'ir>) -> Option<Tensor> {
    let constant = user.inputs.iter().find(|&&input| input != value)?.constant()?;
    let (columns, rows) = constant.shape().split_last()?;
    (rows.iter().all(|&size| size == 1) && *columns <= width(value)).then_some(constant)
}

/// Whether a slice in its place would be a kernel of its own, since a user cannot fold it.
fn must_be_stored(value: Value) -> bool {
    value.users().into_iter().any(|user| match Primitive::of(user) {
        Some(Primitive { op: Op::Reshape { .. }, operation, .. }) => must_be_stored(operation.result(0)),
        Some(Primitive { op, .. }) => {
            host_reason(user).is_some() || matches!(op, Op::Gather { .. } | Op::GatherElements { .. })
        }
        None => true,
    })
}
