//! Chooses which f32 ops compute in the narrow type.
//!
//! Products are narrow, and most other ops follow their operands. A sensitive op is wide, and so is
//! all that follows it, up to an op that brings the values back into a safe range. What becomes a
//! position, an index or an angle is wide too.

use std::collections::{HashMap, HashSet};

use ge_ir::func::Return;
use ge_ir::{Operation, Value};
use ge_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use ge_tensor::{DType, Scalar, Tensor};

use super::lists::{Listed, Lists};
use super::positions::ops_behind_positions;
use crate::passes::rules::{only_selects, splat_number};
use crate::{GraphValue, Primitive, collects_row};

/// A smaller table may hold positions or coordinates, and narrowing it would save little.
const SMALLEST_NARROW_TABLE: usize = 1 << 16;

/// What is known about an f32 value of the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Range {
    /// It is f32, and nothing speaks against narrowing it.
    Ordinary,
    Narrow,
    /// It may be too large, too small or too precise for the narrow type.
    Sensitive,
}

pub struct Choice<'ir> {
    pub narrow_operands: HashSet<Operation<'ir>>,
    /// Differs only for a product, which can give its f32 sums unrounded.
    pub narrow_results: HashSet<Operation<'ir>>,
}

/// `nodes` holds each primitive after its producers.
pub fn choose<'ir>(nodes: &[Primitive<'ir>], narrow: DType, lists: &Lists) -> Choice<'ir> {
    let mut policy = Policy { narrow, ranges: HashMap::new(), behind_positions: ops_behind_positions(nodes) };
    let mut narrow_operands = HashSet::new();
    let mut forced = HashSet::new();
    for node in nodes.iter().filter(|node| !matches!(node.op, Op::Splat(_))) {
        let listed = lists.find(node);
        let (is_narrow, range) = policy.decide(node, listed);
        narrow_operands.extend(is_narrow.then_some(node.operation));
        forced.extend(matches!(listed, Some(Listed::Lower | Listed::Keep)).then_some(node.operation));
        policy.ranges.insert(node.result(), range);
    }

    // The sums of a product are f32 anyway. They stay so on their way out of the model, or into an op
    // that needs more than their relative precision.
    let mut narrow_results = narrow_operands.clone();
    let mut widened: HashSet<Operation> = HashSet::new();
    for node in nodes.iter().rev().filter(|node| !forced.contains(&node.operation)) {
        let users = node.result().users();
        let wants_wide = |user: &Operation| user.is::<Return>() || widened.contains(user);
        let is_wanted = users.iter().all(wants_wide);
        if needs_exact_input(node) || (is_wanted && is_cheap_epilogue(node, &narrow_results)) {
            widened.insert(node.operation);
            narrow_operands.remove(&node.operation);
            narrow_results.remove(&node.operation);
        } else if node.op.is_contraction() && users.iter().all(|user| !narrow_operands.contains(user)) {
            narrow_results.remove(&node.operation);
        } else if (only_selects(&node.op) || is_weights(node))
            && users.iter().all(|user| narrow_operands.contains(user))
        {
            // Rounding first gives the same values, and moves half the bytes.
            narrow_operands.insert(node.operation);
            narrow_results.insert(node.operation);
        }
    }
    Choice { narrow_operands, narrow_results }
}

/// Narrow weights are widened to whatever type their matmul takes.
fn is_weights(node: &Primitive) -> bool {
    matches!(node.op, Op::DequantizeBlocks { .. })
}

/// Its result depends on the absolute error of its input, however large that input is.
fn needs_exact_input(node: &Primitive) -> bool {
    use UnaryOp::{Ceil, Cos, Floor, Round, Sin};
    match node.op {
        Op::Softmax { .. } | Op::Unary(Sin | Cos | Floor | Ceil | Round) | Op::Quantize => true,
        Op::Cast(to) => to.is_integer(),
        _ => false,
    }
}

/// A bias, a scale, a mask or a reshape. Widening a residual sum would widen the whole stream behind it.
fn is_cheap_epilogue<'ir>(node: &Primitive<'ir>, narrow: &HashSet<Operation<'ir>>) -> bool {
    use BinaryOp::{Add, Div, Mul, Sub};
    let is_stream = |input: &&Value<'ir>| {
        input.tensor() == node.ty && input.defining_op().is_some_and(|op| narrow.contains(&op))
    };
    match node.op {
        Op::Binary(Add | Sub | Mul | Div) | Op::Select => node.inputs.iter().filter(is_stream).count() <= 1,
        Op::Reshape { .. } => true,
        _ => false,
    }
}

struct Policy<'ir> {
    narrow: DType,
    ranges: HashMap<Value<'ir>, Range>,
    behind_positions: HashSet<Operation<'ir>>,
}

impl<'ir> Policy<'ir> {
    /// Whether the op's f32 operands are narrowed, and the range of its result.
    fn decide(&mut self, node: &Primitive<'ir>, listed: Option<Listed>) -> (bool, Range) {
        let floats: Vec<_> =
            node.inputs.iter().copied().filter(|input| input.dtype() == DType::F32).collect();
        if floats.is_empty() {
            let is_exact = node.inputs.first().is_some_and(|input| self.narrow.holds_all(input.dtype()));
            return (false, if is_exact { Range::Ordinary } else { Range::Sensitive });
        }
        let mut worst = floats.iter().map(|&input| self.range_of(input)).max().unwrap_or(Range::Ordinary);
        if let Op::Pad { value, .. } | Op::Conv { pad_value: value, .. } = node.op {
            worst = worst.max(self.range_of_constant(&Tensor::scalar(DType::F32, value)));
        }
        let is_known =
            |input: Value| input.is_constant() || input.primitive().is_some_and(|own| is_weights(&own));
        let constants_fit =
            floats.iter().all(|&input| !is_known(input) || self.ranges[&input] != Range::Sensitive);
        let is_large_table = matches!(node.op, Op::Gather { .. })
            && node.inputs[0].constant().is_some_and(|table| table.len() >= SMALLEST_NARROW_TABLE);
        let is_narrow = match listed {
            _ if needs_f32(&node.op) => false,
            // A loop carries its table in f32, and would convert all of it twice in each round.
            _ if collects_row(node.operation) => false,
            Some(Listed::Keep) => return (false, Range::Sensitive),
            Some(Listed::Lower) => true,
            Some(Listed::Follow) => worst == Range::Narrow,
            None if is_sensitive(node) => return (false, Range::Sensitive),
            None if self.behind_positions.contains(&node.operation) => false,
            None if node.op.is_contraction() || is_large_table => constants_fit,
            None if needs_exact_input(node) => false,
            // The vector unit computes bf16 in f32, so rounding each step would only cost time and accuracy.
            None if self.narrow == DType::Bf16 && !only_selects(&node.op) => false,
            None => worst == Range::Narrow,
        };
        let range = match is_narrow {
            true => Range::Narrow,
            false if bounds_its_result(node) => Range::Ordinary,
            false if worst == Range::Narrow => Range::Ordinary,
            false => worst,
        };
        (is_narrow, range)
    }

    fn range_of(&mut self, value: Value<'ir>) -> Range {
        if !self.ranges.contains_key(&value) {
            let constant =
                value.splat().map(|number| Tensor::scalar(DType::F32, number)).or_else(|| value.constant());
            self.ranges
                .insert(value, constant.map_or(Range::Ordinary, |tensor| self.range_of_constant(&tensor)));
        }
        self.ranges[&value]
    }

    /// A huge mask must not become infinity, nor a tiny epsilon zero.
    fn range_of_constant(&self, tensor: &Tensor) -> Range {
        let largest = tensor.finite_magnitude();
        let is_tiny =
            self.narrow == DType::F16 && 0.0 < largest && largest < ge_tensor::f16::MIN_POSITIVE.to_f64();
        let is_huge = Scalar::from(largest).cast(self.narrow).as_f64().is_infinite();
        if is_tiny || is_huge { Range::Sensitive } else { Range::Ordinary }
    }
}

/// Their meaning depends on the type, or the host runs them.
fn needs_f32(op: &Op) -> bool {
    matches!(op, Op::Bitcast(_) | Op::Quantize | Op::Dequantize | Op::NonMaxSuppression { .. })
}

/// The table of sensitive ops: those whose results outgrow their operands, or magnify their errors.
fn is_sensitive(node: &Primitive) -> bool {
    use UnaryOp::{Exp, Reciprocal, Rsqrt};
    match node.op {
        Op::Unary(Exp | Reciprocal | Rsqrt) | Op::Binary(BinaryOp::Pow | BinaryOp::Rem) => true,
        Op::Binary(BinaryOp::Mul) => node.inputs[0] == node.inputs[1],
        Op::Binary(BinaryOp::Div) => !node.inputs[1].is_constant(),
        Op::Reduce { op, .. }
        | Op::Cumulative { op, .. }
        | Op::Pool { op, .. }
        | Op::Scatter { combine: Some(op) } => {
            matches!(op, ReduceOp::Sum | ReduceOp::Product)
        }
        _ => false,
    }
}

fn bounds_its_result(node: &Primitive) -> bool {
    use UnaryOp::{Atan, Cos, Erf, Log, Sigmoid, Sin, Tanh};
    let is_average = || {
        let sums_a_window = node.inputs[0].primitive().is_some_and(|sum| matches!(sum.op, Op::Pool { .. }));
        sums_a_window && splat_number(node.inputs[1]).is_some_and(|factor| factor.abs() < 1.0)
    };
    match node.op {
        Op::Softmax { .. }
        | Op::LayerNorm { .. }
        | Op::RmsNorm { .. }
        | Op::Unary(Tanh | Sigmoid | Erf | Sin | Cos | Atan | Log) => true,
        Op::Binary(BinaryOp::Mul) => is_average(),
        _ => false,
    }
}
