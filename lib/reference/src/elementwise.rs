//! Element-wise ops.

use ge_ops::{Op, Predicate, UnaryOp};
use ge_tensor::{DType, Element, Tensor, with_element};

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

fn zip<T: Element, R>(a: &Tensor, b: &Tensor, shape: &[usize], combine: impl Fn(T, T) -> R) -> Vec<R> {
    let (a, b) = (a.broadcast(shape), b.broadcast(shape));
    a.values().iter().zip(b.values().iter()).map(|(&a, &b)| combine(a, b)).collect()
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
