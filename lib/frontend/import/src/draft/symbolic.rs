//! Evaluates ops on short lists of symbolic sizes.

use anyhow::Result;
use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp};
use ge_reference::evaluate_op;
use ge_tensor::{DType, Dim, Scalar, Tensor, TensorType};
use itertools::Itertools;

use super::known::{Known, LARGEST_KNOWN};
use super::limits::DEEPEST_FORMULA;

/// Enough for the pads of the largest rank, with room to spare.
const LONGEST_LIST: usize = 64;
/// Up to here, every float type that sizes are cast to holds whole numbers exactly.
const LARGEST_WHOLE_FLOAT: f64 = (1 << 24) as f64;
/// Repeated squaring would otherwise build polynomials without bound.
const LONGEST_FORMULA: usize = 500;

type Element = Option<Dim>;

pub fn evaluate(op: &Op, operands: &[(&Known, &TensorType)], ty: &TensorType) -> Result<Known> {
    if let Op::DimValue(dim) = op {
        return Ok(Known::Elements(vec![Some(dim.clone())]));
    }
    if !op.symbols().is_empty() {
        return Ok(Known::Nothing);
    }
    let tensors: Option<Vec<_>> = operands.iter().map(|(known, _)| tensor(known).cloned()).collect();
    if let Some(tensors) = tensors {
        return Ok(Known::Tensor(evaluate_op(op, &tensors, ty)?));
    }

    let Some(shape) = short_shape(ty) else { return Ok(Known::Nothing) };
    let lists: Option<Vec<_>> = operands.iter().map(|(known, ty)| elements(known, ty)).collect();
    let Some(lists) = lists else { return Ok(Known::Nothing) };
    let results = match op {
        _ if lists.iter().flatten().all(Option::is_none) => return Ok(Known::Nothing),
        Op::Pad { .. } => return Ok(Known::Nothing),
        Op::Gather { .. } => match tensor(operands[1].0) {
            Some(indices) => moved(op, &lists[..1], &[operands[0].1], Some(indices), ty)?,
            None => return Ok(Known::Nothing),
        },
        _ if op.is_movement() => {
            moved(op, &lists, &operands.iter().map(|(_, ty)| *ty).collect_vec(), None, ty)?
        }
        Op::Reduce { op, .. } if ty.elements().is_one() && !lists[0].is_empty() && *op != ReduceOp::Mean => {
            let join = |a, b| elementwise(&Op::Binary(op.combiner()), &[a, b], ty.dtype);
            lists[0].iter().cloned().reduce(join).into_iter().collect()
        }
        _ if op.is_elementwise() => {
            let broadcast = Op::Broadcast { shape: ty.shape.clone() };
            let spread = |(list, (_, own)): (&Vec<Element>, &(&Known, &TensorType))| {
                moved(&broadcast, std::slice::from_ref(list), &[own], None, ty)
            };
            let lists: Vec<_> = lists.iter().zip(operands).map(spread).try_collect()?;
            let at = |place: usize| lists.iter().map(|list| list[place].clone()).collect_vec();
            (0..shape.iter().product()).map(|place| elementwise(op, &at(place), ty.dtype)).collect()
        }
        _ => return Ok(Known::Nothing),
    };
    let numbers: Option<Vec<_>> =
        results.iter().map(|element| Some(Scalar::Int(element.as_ref()?.as_int()?))).collect();
    Ok(numbers.map_or(Known::Elements(results), |numbers| {
        Known::Tensor(Tensor::from_scalars(ty.dtype, &shape, numbers))
    }))
}

fn tensor(known: &Known) -> Option<&Tensor> {
    if let Known::Tensor(tensor) = known { Some(tensor) } else { None }
}

fn short_shape(ty: &TensorType) -> Option<Vec<usize>> {
    ty.fixed_shape().filter(|_| ty.elements().always_le(LONGEST_LIST))
}

/// One entry for each element, unless the value is too long for that.
pub fn elements(known: &Known, ty: &TensorType) -> Option<Vec<Element>> {
    let whole = |value| match value {
        Scalar::Int(value) => (value >= 0 || ty.dtype != DType::U64).then(|| Dim::int(value)),
        Scalar::Float(value) => {
            (value.fract() == 0.0 && value.abs() <= LARGEST_WHOLE_FLOAT).then(|| Dim::int(value as i64))
        }
    };
    match known {
        Known::Elements(elements) => Some(elements.clone()),
        Known::Tensor(tensor) => (tensor.len() <= LARGEST_KNOWN
            && (ty.dtype.is_integer() || short_shape(ty).is_some()))
        .then(|| tensor.scalars().map(whole).collect()),
        Known::Nothing => Some(vec![None; short_shape(ty)?.iter().product()]),
    }
}

/// Follows where an op moves elements, by running it on their numbers.
fn moved(
    op: &Op,
    lists: &[Vec<Element>],
    types: &[&TensorType],
    indices: Option<&Tensor>,
    result: &TensorType,
) -> Result<Vec<Element>> {
    let mut numbers = 0_i64..;
    let numbered = |(list, ty): (&Vec<Element>, &&TensorType)| {
        Tensor::from_vec(&ty.fixed_shape().unwrap_or_default(), numbers.by_ref().take(list.len()).collect())
    };
    let operands = lists.iter().zip(types).map(numbered).chain(indices.cloned()).collect_vec();
    let all = lists.concat();
    let sources = evaluate_op(op, &operands, &result.with_dtype(DType::I64))?.to_i64();
    Ok(sources.into_iter().map(|source| all[source as usize].clone()).collect())
}

fn elementwise(op: &Op, operands: &[Element], result: DType) -> Element {
    if let (Op::Select, [condition, if_true, if_false]) = (op, operands) {
        let choice = condition.as_ref().and_then(Dim::as_int);
        return match choice {
            Some(0) => if_false.clone(),
            Some(_) => if_true.clone(),
            None => if_true.clone().filter(|_| if_true == if_false),
        };
    }
    // Narrower types would wrap or round, which symbolic sizes do not.
    if !matches!(result, DType::Bool | DType::I32 | DType::I64 | DType::F32 | DType::F64) {
        return None;
    }
    let a = operands[0].as_ref()?;
    let value = match op {
        Op::Cast(DType::Bool) => compare(Predicate::Ne, a, &Dim::ZERO),
        Op::Cast(_) | Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round) => a.clone(),
        Op::Unary(UnaryOp::Neg) => -a,
        Op::Unary(UnaryOp::Abs) => a.max(-a),
        Op::Unary(UnaryOp::Relu) => a.max(0),
        Op::Unary(UnaryOp::Not) if result == DType::Bool => Dim::ONE - a,
        Op::Compare(predicate) => compare(*predicate, a, operands[1].as_ref()?),
        Op::Binary(op) => binary(*op, a, operands[1].as_ref()?, result)?,
        _ => return None,
    };
    (value.formula_size() <= LONGEST_FORMULA && value.formula_depth() <= DEEPEST_FORMULA).then_some(value)
}

fn binary(op: BinaryOp, a: &Dim, b: &Dim, dtype: DType) -> Element {
    // Truncating and rounding down agree where nothing is negative.
    let rounds_down = dtype.is_integer() && Dim::ZERO.always_le(a) && Dim::ZERO.always_le(b) && !b.is_zero();
    let is_exact = || !b.is_zero() && a.rem_floor(b).is_zero();
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Div if rounds_down || is_exact() => a.div_floor(b),
        BinaryOp::Rem if rounds_down => a.rem_floor(b),
        BinaryOp::And if dtype == DType::Bool => a.min(b),
        BinaryOp::Or if dtype == DType::Bool => a.max(b),
        BinaryOp::Xor if dtype == DType::Bool => compare(Predicate::Ne, a, b),
        _ => return None,
    })
}

/// 1 or 0, as a formula unless the ranges of the symbols decide it.
pub fn compare(predicate: Predicate, a: &Dim, b: &Dim) -> Dim {
    match predicate {
        Predicate::Ne if a == b => Dim::ZERO,
        Predicate::Ne if !a.may_equal(b) => Dim::ONE,
        Predicate::Ne => (a - b).max(b - a).max(0).min(1),
        Predicate::Lt if b.always_le(a) => Dim::ZERO,
        Predicate::Lt if a.always_lt(b) => Dim::ONE,
        Predicate::Lt => (b - a).max(0).min(1),
        Predicate::Gt => compare(Predicate::Lt, b, a),
        Predicate::Eq => Dim::ONE - compare(Predicate::Ne, a, b),
        Predicate::Le => Dim::ONE - compare(Predicate::Lt, b, a),
        Predicate::Ge => Dim::ONE - compare(Predicate::Lt, a, b),
    }
}
