//! Element-wise ops.

use std::ops::{Add, Mul};

use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::{DType, Element, Tensor, with_element};

use crate::movement::broadcast_positions;
use crate::number::{Number, with_number};

pub fn apply(op: &Op, inputs: &[Tensor], shape: &[usize]) -> Tensor {
    let ones = vec![1; shape.len()];
    if shape != ones && inputs.iter().all(|input| input.as_splat().is_some()) {
        let elements: Vec<_> = inputs.iter().map(|input| input.select(&ones, |_, _| 0)).collect();
        return apply(op, &elements, &ones).broadcast(shape);
    }
    let (x, dtype) = (&inputs[0], inputs[0].dtype());
    match *op {
        Op::Cast(to) => x.cast(to),
        Op::Bitcast(to) => x.bitcast(to),
        Op::Unary(UnaryOp::Not) if dtype == DType::Bool => {
            Tensor::from_bools(shape, x.values::<u8>().iter().map(|&value| value == 0))
        }
        Op::Unary(op) => with_number!(dtype, T => {
            Tensor::from_vec(shape, x.values::<T>().iter().map(|&value| T::unary(op, value)).collect()).cast(dtype)
        }),
        // These two fold scales into large weights, so they get loops of their own.
        Op::Binary(BinaryOp::Add) if dtype == DType::F32 => {
            Tensor::from_vec(shape, zip(x, &inputs[1], shape, f32::add))
        }
        Op::Binary(BinaryOp::Mul) if dtype == DType::F32 => {
            Tensor::from_vec(shape, zip(x, &inputs[1], shape, f32::mul))
        }
        Op::Binary(op) => with_number!(dtype, T => {
            Tensor::from_vec(shape, zip(x, &inputs[1], shape, |a: T, b| T::binary(op, a, b))).cast(dtype)
        }),
        Op::Compare(predicate) => with_number!(dtype, T => {
            Tensor::from_bools(shape, zip(x, &inputs[1], shape, |a: T, b| holds(predicate, a, b)))
        }),
        Op::Select => with_element!(inputs[1].dtype(), T => select::<T>(inputs, shape)),
        _ => unreachable!("{} is not an element-wise primitive", op.name()),
    }
}

/// Works in rows, along each of which the right operand is either whole or one value.
fn zip<T: Element, R>(left: &Tensor, right: &Tensor, shape: &[usize], combine: impl Fn(T, T) -> R) -> Vec<R> {
    let trailing =
        |same: &dyn Fn(usize) -> bool| (0..shape.len()).rev().take_while(|&axis| same(axis)).count();
    let whole = trailing(&|axis| right.shape()[axis] == shape[axis]);
    let (outer, inner) = shape.split_at(shape.len() - whole.max(trailing(&|axis| right.shape()[axis] == 1)));
    let width: usize = right.shape()[outer.len()..].iter().product();
    let rows = broadcast_positions(&right.shape()[..outer.len()], outer);

    let left = left.broadcast(shape);
    let (left, right) = (left.values::<T>(), right.values::<T>());
    let mut results = Vec::with_capacity(left.len());
    for (left, row) in left.chunks(inner.iter().product()).zip(rows) {
        match &right[row * width..][..width] {
            &[only] => results.extend(left.iter().map(|&a| combine(a, only))),
            right => results.extend(left.iter().zip(right).map(|(&a, &b)| combine(a, b))),
        }
    }
    results
}

fn holds<T: PartialOrd>(predicate: Predicate, a: T, b: T) -> bool {
    match predicate {
        Predicate::Eq => a == b,
        Predicate::Ne => a != b,
        Predicate::Lt => a < b,
        Predicate::Le => a <= b,
        Predicate::Gt => a > b,
        Predicate::Ge => a >= b,
    }
}

fn select<T: Element>(inputs: &[Tensor], shape: &[usize]) -> Tensor {
    let [condition, if_true, if_false] = [0, 1, 2].map(|index| inputs[index].broadcast(shape));
    let (condition, first, second) =
        (condition.values::<u8>(), if_true.values::<T>(), if_false.values::<T>());
    let chosen = (0..condition.len()).map(|i| if condition[i] != 0 { first[i] } else { second[i] });
    Tensor::from_vec(shape, chosen.collect()).bitcast(if_true.dtype())
}
