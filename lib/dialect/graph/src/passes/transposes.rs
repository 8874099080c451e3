//! Cancels transposes that have other ops between them, as in a network that was written for NHWC.
//!
//! Ops that work in any order of axes form connected webs. A web changes to the order that leaves
//! the fewest elements to transpose at its edges.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use ge_ir::{Block, Builder, Location, Operation, Pass, Value};
use ge_ops::Op;
use ge_tensor::Dim;

use super::rules::graph_functions;
use super::simplify::only_moves_unit_axes;
use crate::{GraphBuilder, GraphValue, Primitive, Transpose};

pub const PASS: Pass =
    Pass::new("cancel-transposes", "Reorders the axes of ops to cancel transposes", |module, _| {
        for function in graph_functions(module) {
            let blocks = function.descendants().into_iter().flat_map(Operation::blocks);
            for block in blocks.chain([function.entry()]) {
                let mut read_by_webs = HashSet::new();
                webs(block).iter().try_for_each(|web| web.reorder(&mut read_by_webs))?;
            }
            function.erase_dead_ops();
        }
        Ok(())
    });

/// The size that a symbol is assumed to have when tensors are compared.
const TYPICAL_SIZE: i64 = 64;
/// Bounds the search in a web that meets many different transposes.
const MOST_ORDERS: usize = 8;

struct Web<'ir> {
    /// In their order in the block.
    ops: Vec<Operation<'ir>>,
    members: HashSet<Operation<'ir>>,
}

fn webs(block: Block<'_>) -> Vec<Web<'_>> {
    let ops = block.ops();
    if !ops.iter().any(|op| op.is::<Transpose>()) {
        return Vec::new();
    }
    let takes_any_order = |op: &Operation| {
        Primitive::of(*op).is_some_and(|node| permuted(&node.op, &identity(node.ty.rank())).is_some())
    };
    let mut unplaced: HashMap<_, _> = ops.iter().copied().filter(takes_any_order).zip(0..).collect();
    let mut webs = Vec::new();
    for seed in ops {
        let (mut pending, mut found) = (vec![seed], Vec::new());
        while let Some(op) = pending.pop() {
            if let Some(position) = unplaced.remove(&op) {
                found.push((position, op));
                pending.extend(op.operands().into_iter().filter_map(Value::defining_op));
                pending.extend(op.result(0).users());
            }
        }
        found.sort_by_key(|&(position, _): &(usize, _)| position);
        let ops: Vec<_> = found.into_iter().map(|(_, op)| op).collect();
        webs.extend((!ops.is_empty()).then(|| Web { members: ops.iter().copied().collect(), ops }));
    }
    webs
}

impl<'ir> Web<'ir> {
    /// `read_by_webs` holds the inputs of earlier webs, which spares listing their users again for each.
    fn reorder(&self, read_by_webs: &mut HashSet<Value<'ir>>) -> Result<()> {
        let inputs = self.inputs();
        let is_shared =
            |&input: &Value<'ir>| !read_by_webs.insert(input) || !self.outside_users(input).is_empty();
        let shared: HashSet<_> = inputs.iter().copied().filter(is_shared).collect();
        let readers =
            self.ops.iter().flat_map(|op| op.result(0).users()).filter_map(Operation::view::<Transpose>);
        let writers = inputs.iter().filter_map(|input| input.producer::<Transpose>());
        let orders: BTreeSet<_> =
            readers.map(Transpose::perm).chain(writers.map(|op| inverse(&op.perm()))).collect();
        if orders.is_empty() {
            return Ok(());
        }
        let unchanged = identity(self.ops[0].result(0).rank());
        let choices = std::iter::once(&unchanged).chain(orders.iter().take(MOST_ORDERS));
        match choices.min_by_key(|order| self.cost(&inputs, &shared, order)) {
            Some(best) if *best != unchanged => self.rebuild(best),
            _ => Ok(()),
        }
    }

    /// The values that it reads from outside, but for constants, which cost nothing to transpose.
    fn inputs(&self) -> HashSet<Value<'ir>> {
        let is_outside =
            |value: &Value<'ir>| value.defining_op().is_none_or(|op| !self.members.contains(&op));
        self.ops
            .iter()
            .flat_map(|op| op.operands())
            .filter(|value| is_outside(value) && !value.is_constant())
            .collect()
    }

    fn outside_users(&self, value: Value<'ir>) -> Vec<Operation<'ir>> {
        value.users().into_iter().filter(|user| !self.members.contains(user)).collect()
    }

    /// The elements that are transposed at its edges if each of its values is transposed by `order`.
    /// Other ops read the `shared` inputs too.
    fn cost(&self, inputs: &HashSet<Value<'ir>>, shared: &HashSet<Value<'ir>>, order: &[usize]) -> i64 {
        let mut cost = 0_i64;
        for &input in inputs {
            let (source, perm) = through_transpose(input, order);
            let stays_anyway = order.is_sorted() && shared.contains(&input);
            cost = cost.saturating_add(if stays_anyway { 0 } else { moved_elements(&source.shape(), &perm) });
        }
        for result in self.ops.iter().map(|op| op.result(0)) {
            let perms: BTreeSet<_> =
                self.outside_users(result).into_iter().map(|user| perm_for(user, order)).collect();
            for perm in perms {
                cost = cost.saturating_add(moved_elements(&permute(&result.shape(), order), &perm));
            }
        }
        cost
    }

    fn rebuild(&self, order: &[usize]) -> Result<()> {
        let mut reordered: HashMap<Value<'ir>, Value<'ir>> = HashMap::new();
        for node in self.ops.iter().filter_map(|&op| Primitive::of(op)) {
            let b = Builder::before(node.operation);
            let unnamed = b.located(Location::unknown(b.context()));
            for &input in &node.inputs {
                if let Entry::Vacant(entry) = reordered.entry(input) {
                    let (source, perm) = through_transpose(input, order);
                    let b = if source == input { unnamed } else { b.located(input.location()) };
                    entry.insert(b.transpose(source, &perm)?);
                }
            }
            let inputs: Vec<_> = node.inputs.iter().map(|input| reordered[input]).collect();
            let result = b.fold(permuted(&node.op, order).expect("a web holds only such ops"), &inputs)?;
            reordered.insert(node.result(), result);
            let restored = unnamed.transpose(result, &inverse(order))?;
            reordered.insert(restored, result);
            node.result().replace_uses_if(restored, |each| !self.members.contains(&each.user));
        }
        Ok(())
    }
}

/// What to transpose, and how, to get `value` transposed by `order`.
fn through_transpose<'ir>(value: Value<'ir>, order: &[usize]) -> (Value<'ir>, Vec<usize>) {
    match value.producer::<Transpose>() {
        Some(transpose) => (transpose.input(), permute(&transpose.perm(), order)),
        None => (value, order.to_vec()),
    }
}

/// The transpose that serves `user`, once the value that it reads has been transposed by `order`.
fn perm_for(user: Operation, order: &[usize]) -> Vec<usize> {
    let undo = inverse(order);
    user.view::<Transpose>().map_or_else(|| undo.clone(), |transpose| permute(&undo, &transpose.perm()))
}

fn moved_elements(shape: &[Dim], perm: &[usize]) -> i64 {
    let elements = shape.iter().product::<Dim>().substitute_with(&|_| Some(TYPICAL_SIZE.into()));
    if only_moves_unit_axes(shape, perm) { 0 } else { elements.as_int().unwrap_or(0) }
}

/// The op that does the same work on operands that were transposed by `order`.
fn permuted(op: &Op, order: &[usize]) -> Option<Op> {
    let mut op = op.clone();
    let moved = inverse(order);
    match &mut op {
        Op::Concat { axis } => *axis = moved[*axis],
        Op::Broadcast { shape } => *shape = permute(shape, order),
        Op::Pad { before, after, .. } => (*before, *after) = (permute(before, order), permute(after, order)),
        Op::Slice { starts, steps, sizes } => {
            (*starts, *steps, *sizes) =
                (permute(starts, order), permute(steps, order), permute(sizes, order));
        }
        Op::Reduce { axes, .. } | Op::LayerNorm { axes, .. } | Op::RmsNorm { axes, .. } => {
            axes.iter_mut().for_each(|axis| *axis = moved[*axis]);
            axes.sort_unstable();
        }
        other if other.is_elementwise() => {}
        _ => return None,
    }
    Some(op)
}

fn identity(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

fn inverse(perm: &[usize]) -> Vec<usize> {
    let mut inverse = identity(perm.len());
    inverse.sort_by_key(|&axis| perm[axis]);
    inverse
}

fn permute<T: Clone>(items: &[T], perm: &[usize]) -> Vec<T> {
    perm.iter().map(|&axis| items[axis].clone()).collect()
}
