//! Element-wise primitives.

use std::ops::{Add, Mul};

use anyhow::{Result, ensure};
use ge_tensor::{DType, Element, Tensor, TensorType, with_element};

use super::movement::broadcast_positions;
use super::number::{Number, with_number};
use crate::definition::Definition;
use crate::evaluate::fixed_shape;
use crate::op::{Binary, Bitcast, Cast, Compare, Select, Unary};
use crate::requirement::Checks;
use crate::shape::{broadcast_type, check_accepts, common_dtype};
use crate::{BinaryOp, Predicate};

impl Definition for Unary<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let dtype = inputs[0].dtype;
        check_accepts(self.op.into(), self.op.accepts(dtype), dtype)?;
        broadcast_type(c, dtype, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let (op, x) = (*self.op, &inputs[0]);
        // Only `not` takes bools.
        if x.dtype() == DType::Bool {
            return Ok(Tensor::from_bools(x.shape(), x.values::<u8>().iter().map(|&value| value == 0)));
        }
        Ok(with_number!(x.dtype(), T => {
            let values = x.values::<T>().iter().map(|&value| T::unary(op, value)).collect();
            Tensor::from_vec(x.shape(), values).cast(x.dtype())
        }))
    }
}

impl Definition for Binary<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        check_accepts(self.op.into(), self.op.accepts(inputs[0].dtype), inputs[0].dtype)?;
        broadcast_type(c, common_dtype(inputs)?, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let (left, right, shape) = (&inputs[0], &inputs[1], &fixed_shape(result)?);
        Ok(match (*self.op, result.dtype) {
            // These two fold scales into large weights, so they get loops of their own.
            (BinaryOp::Add, DType::F32) => Tensor::from_vec(shape, zip(left, right, shape, f32::add)),
            (BinaryOp::Mul, DType::F32) => Tensor::from_vec(shape, zip(left, right, shape, f32::mul)),
            (op, dtype) => with_number!(dtype, T => {
                Tensor::from_vec(shape, zip(left, right, shape, |a: T, b| T::binary(op, a, b))).cast(dtype)
            }),
        })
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

impl Definition for Compare<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        common_dtype(inputs)?;
        broadcast_type(c, DType::Bool, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let (predicate, shape) = (*self.predicate, &fixed_shape(result)?);
        Ok(with_number!(inputs[0].dtype(), T => {
            Tensor::from_bools(shape, zip(&inputs[0], &inputs[1], shape, |a: T, b| holds(predicate, a, b)))
        }))
    }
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

impl Definition for Select {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        ensure!(inputs[0].dtype == DType::Bool, "the condition is {}, not bool", inputs[0].dtype);
        broadcast_type(c, common_dtype(&inputs[1..])?, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let shape = &fixed_shape(result)?;
        Ok(with_element!(result.dtype, T => select::<T>(inputs, shape)))
    }
}

fn select<T: Element>(inputs: &[Tensor], shape: &[usize]) -> Tensor {
    let [condition, if_true, if_false] = [0, 1, 2].map(|index| inputs[index].broadcast(shape));
    let (condition, first, second) =
        (condition.values::<u8>(), if_true.values::<T>(), if_false.values::<T>());
    let chosen = (0..condition.len()).map(|i| if condition[i] != 0 { first[i] } else { second[i] });
    Tensor::from_vec(shape, chosen.collect()).bitcast(if_true.dtype())
}

impl Definition for Cast<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        broadcast_type(c, *self.to, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].cast(*self.to))
    }
}

impl Definition for Bitcast<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (from, to) = (inputs[0].dtype, *self.to);
        ensure!(from.bytes() == to.bytes(), "{from} and {to} differ in width");
        check_accepts("bitcast", to != DType::Bool, to)?;
        broadcast_type(c, to, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].bitcast(*self.to))
    }
}
