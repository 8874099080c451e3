//! Finds what a formula of comparisons and selects means, by trying it.
//!
//! Each compiler spells a maximum, an arg max or a comparator in its own way. Such a formula sees only how
//! its operands are ordered, so a few values show all that it does.

use anyhow::{Context, Result, ensure};
use ge_ir::{Block, Operation, Value};
use ge_ops::ReduceOp;
use ge_tensor::{DType, Scalar, Tensor};
use itertools::{Itertools, iproduct, izip};

use super::node::Node;
use super::{liveness, types};
use crate::draft::{Expr, Tie, integer_like};

const ORDERING_OPS: &[&str] = &[
    "cmpf", "cmpi", "compare", "select", "and", "andi", "or", "ori", "xor", "xori", "not", "constant",
    "maximum", "maximumf", "maxnumf", "maxsi", "maxui", "minimum", "minimumf", "minnumf", "minsi", "minui",
];
/// Trying a comparator takes 9 cases to the power of its keys.
const MOST_KEYS: usize = 4;

pub fn mnemonic(op: Operation<'_>) -> &str {
    op.name().rsplit('.').next().unwrap_or_default()
}

pub fn only_orders(op: Operation) -> bool {
    ORDERING_OPS.contains(&mnemonic(op))
}

/// Which of two values a formula keeps.
#[derive(Clone, Copy, PartialEq)]
pub struct Extreme {
    /// `Max` or `Min`.
    pub op: ReduceOp,
    /// Whether it reads signless integers as unsigned.
    pub is_unsigned: bool,
    pub skips_nan: bool,
}

impl Extreme {
    fn prefers(self, a: Scalar, b: Scalar, dtype: DType) -> bool {
        let key = |number: Scalar| match self.is_unsigned || !dtype.is_signed() {
            true => number.to_bits(dtype) as f64,
            false => number.as_f64(),
        };
        if self.op == ReduceOp::Max { key(a) > key(b) } else { key(a) < key(b) }
    }
}

/// Signed and unsigned order differ on these, and so does the order of magnitudes.
fn samples(dtype: DType) -> Vec<Scalar> {
    [-3, 0, 2].into_iter().map(|number| Scalar::Int(number).cast(dtype)).unique().collect()
}

pub struct Trial<'a> {
    pub node: Node<'a>,
    pub block: Block<'a>,
}

impl<'a> Trial<'a> {
    /// The `result` in each case. A case has a number for each of the `operands`.
    fn run(&self, result: Value<'a>, operands: &[Value<'a>], cases: &[Vec<Scalar>]) -> Result<Vec<Scalar>> {
        let column = |(index, &operand): (usize, &Value<'a>)| {
            let numbers = cases.iter().map(|case| case[index]);
            let tensor = Tensor::from_scalars(types::dtype(operand.ty())?, &[cases.len()], numbers);
            anyhow::Ok((operand, self.node.draft().constant(tensor)?))
        };
        let bindings: Vec<_> = operands.iter().enumerate().map(column).try_collect()?;
        let results = self.node.scope.evaluate(self.block, &bindings, &[result])?[0];
        let results = results.broadcast_to(&[cases.len().into()])?.constant_tensor()?;
        Ok(results.context("its comparison depends on values from outside")?.scalars().collect())
    }

    /// Whether `result` is the larger or the smaller of `total` and `item`.
    pub fn extreme(&self, result: Value<'a>, total: Value<'a>, item: Value<'a>) -> Result<Option<Extreme>> {
        let dtype = types::dtype(total.ty())?;
        let cases = iproduct!(samples(dtype), samples(dtype)).map(|(a, b)| vec![a, b]).collect_vec();
        let results = self.run(result, &[total, item], &cases)?;
        let after_nan = || self.run(result, &[total, item], &[vec![Scalar::from(1.0), f64::NAN.into()]]);
        let skips_nan = dtype.is_float() && !after_nan()?[0].as_f64().is_nan();
        let may_be_unsigned = |&is_unsigned: &bool| !is_unsigned || dtype.is_integer();
        let candidates =
            iproduct!([false, true].into_iter().filter(may_be_unsigned), [ReduceOp::Max, ReduceOp::Min]);
        Ok(candidates.map(|(is_unsigned, op)| Extreme { op, is_unsigned, skips_nan }).find(|extreme| {
            let kept = |case: &Vec<Scalar>| case[usize::from(extreme.prefers(case[1], case[0], dtype))];
            cases.iter().map(kept).eq(results.iter().copied())
        }))
    }

    /// Whether `result` is the position of that extreme, and of which among equals. The operands are the
    /// total, the item, and then their positions.
    pub fn tie(&self, result: Value<'a>, extreme: Extreme, operands: [Value<'a>; 4]) -> Result<Option<Tie>> {
        let dtype = types::dtype(operands[0].ty())?;
        let case = |(total, item)| vec![total, item, Scalar::Int(0), Scalar::Int(1)];
        let cases = iproduct!(samples(dtype), samples(dtype)).map(case).collect_vec();
        let results = self.run(result, &operands, &cases)?;
        Ok([Tie::First, Tie::Last].into_iter().find(|&tie| {
            let moves = |case: &Vec<Scalar>| {
                extreme.prefers(case[1], case[0], dtype) || (tie == Tie::Last && case[0] == case[1])
            };
            cases.iter().map(moves).eq(results.iter().map(|position| position.as_i64() == 1))
        }))
    }

    /// Sorts tensors together. The block takes two elements of each, and says whether the first come first.
    pub fn sort(&self, tensors: &[Expr<'a>], axis: i64) -> Result<Vec<Expr<'a>>> {
        let mut sorted = tensors.to_vec();
        // A stable sort by each key in turn, the least important first.
        for (key, order) in self.sort_keys(tensors.len())?.into_iter().rev() {
            let (x, axis) = (sorted[key], sorted[key].axis(axis)?);
            let x = if order.is_unsigned { x.reinterpret(integer_like(x.dtype(), false)) } else { x };
            let positions = x.argsort(axis, order.op == ReduceOp::Max)?;
            sorted = sorted.iter().map(|x| x.gather_elements(axis, positions)).try_collect()?;
        }
        Ok(sorted)
    }

    /// The tensors that the comparator looks at, each with the extreme that comes first.
    pub fn sort_keys(&self, count: usize) -> Result<Vec<(usize, Extreme)>> {
        let (arguments, yielded) = (self.block.arguments(), liveness::yielded(self.block));
        ensure!(arguments.len() == 2 * count && yielded.len() == 1, "its comparator has the wrong signature");
        let (ops, used) = liveness::needed(self.block, &yielded, &[]);
        let keys =
            arguments.chunks(2).positions(|pair| pair.iter().any(|value| used.contains(value))).collect_vec();
        let refusal = format!(
            "its comparator is no ascending or descending order of up to {MOST_KEYS} keys\n  \
             help: compute the key before the sort"
        );
        ensure!(ops.into_iter().all(only_orders) && (1..=MOST_KEYS).contains(&keys.len()), refusal);

        let operands = keys.iter().flat_map(|key| [arguments[2 * key], arguments[2 * key + 1]]).collect_vec();
        let dtypes: Vec<_> = operands.iter().map(|operand| types::dtype(operand.ty())).try_collect()?;
        let mut cases = dtypes.iter().map(|&dtype| samples(dtype)).multi_cartesian_product().collect_vec();
        let deciding_key = |case: &Vec<Scalar>| case.chunks(2).position(|pair| pair[0] != pair[1]);
        cases.retain(|case| deciding_key(case).is_some());
        let results = self.run(yielded[0], &operands, &cases)?;
        let order = |(place, key): (usize, usize)| {
            let dtype = dtypes[2 * place];
            let agrees = |order: &Extreme| {
                let mut decided =
                    izip!(&cases, &results).filter(|(case, _)| deciding_key(case) == Some(place));
                let comes_first =
                    |case: &[Scalar]| order.prefers(case[2 * place], case[2 * place + 1], dtype);
                (!order.is_unsigned || dtype.is_integer())
                    && decided.all(|(case, result)| comes_first(case) == (result.as_i64() != 0))
            };
            let orders = iproduct!([false, true], [ReduceOp::Min, ReduceOp::Max]);
            let mut orders = orders.map(|(is_unsigned, op)| Extreme { op, is_unsigned, skips_nan: false });
            Some((key, orders.find(agrees)?))
        };
        keys.into_iter().enumerate().map(order).collect::<Option<_>>().context(refusal)
    }
}
