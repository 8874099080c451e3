//! The ops that random graphs leave out, on the values where implementations differ.

use anyhow::{Result, ensure};
use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op, Predicate, ReduceOp, UnaryOp, ValueId};
use ge_tensor::{DType, Scalar, Tensor};

use crate::evaluate;

/// A computation with one f32 output for each op that takes an element type, and its inputs.
pub struct EdgeCases {
    pub computation: Computation,
    pub inputs: [Tensor; 3],
    /// The op of each output.
    ops: Vec<Op>,
}

impl EdgeCases {
    /// For one element type of each kind.
    pub fn all() -> impl Iterator<Item = Self> {
        [DType::F32, DType::F16, DType::I32, DType::I8, DType::U8, DType::Bool].into_iter().map(Self::new)
    }

    fn new(dtype: DType) -> Self {
        let column = |values: [f64; 8]| Tensor::from_scalars(dtype, &[8], values.map(Scalar::Float));
        let inputs = [
            column([-11.0, 11.0, 0.0, 2.5, -0.5, 200.0, f64::NAN, 11.0]),
            column([4.0, -4.0, 0.0, 2.0, 1.0, 3.0, 1.0, 40.0]),
            Tensor::from_vec(&[8], vec![3_i64, -1, 3, 0, 0, 5, -8, 3]),
        ];
        let mut builder = ComputationBuilder::new();
        let [a, b, rows] = inputs.each_ref().map(|tensor| builder.input(tensor.ty()));
        let mut cases: Vec<(Op, Vec<ValueId>)> = vec![(Op::Gather { axis: 0 }, vec![a, rows])];
        cases.extend(UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), vec![a])));
        cases.extend(BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), vec![a, b])));
        cases.extend(Predicate::ALL.iter().map(|&predicate| (Op::Compare(predicate), vec![a, b])));
        cases.extend(DType::ALL.iter().map(|&to| (Op::Cast(to), vec![a])));
        cases.extend([false, true].map(|descending| (Op::ArgSort { axis: 0, descending }, vec![a])));
        cases.push((Op::Scatter { combine: None }, vec![a, rows, b]));
        let distinct =
            builder.push(Op::ArgSort { axis: 0, descending: true }, &[rows]).expect("integers sort");
        cases.push((Op::Put { axis: 0 }, vec![a, distinct, b]));
        for &op in ReduceOp::ALL {
            cases.push((Op::Reduce { op, axes: vec![0] }, vec![b]));
            cases.push((Op::Cumulative { op, axis: 0 }, vec![a]));
            cases.push((Op::Scatter { combine: Some(op) }, vec![a, rows, b]));
        }
        let apply = |(op, operands): (Op, Vec<ValueId>)| {
            let result = builder.push(op.clone(), &operands).ok()?;
            Some((op, builder.push(Op::Cast(DType::F32), &[result]).expect("any type casts to f32")))
        };
        let (ops, outputs): (Vec<_>, Vec<_>) = cases.into_iter().filter_map(apply).unzip();
        Self { computation: builder.finish(&outputs), inputs, ops }
    }

    /// Names the first op whose output is not the evaluator's.
    pub fn check(&self, outputs: &[Tensor]) -> Result<()> {
        let (expected, dtype) = (evaluate(&self.computation, &self.inputs)?, self.inputs[0].dtype());
        ensure!(outputs.len() == expected.len(), "{} outputs, not {}", outputs.len(), expected.len());
        let agree =
            |(a, e): (f32, f32)| a == e || (a.is_nan() && e.is_nan()) || (a - e).abs() <= 1e-5 * e.abs();
        for ((op, actual), expected) in self.ops.iter().zip(outputs).zip(&expected) {
            let all_agree = actual.to_f32().into_iter().zip(expected.to_f32()).all(agree);
            ensure!(all_agree, "{op:?} of {dtype} gives {actual:?}, not {expected:?}");
        }
        Ok(())
    }
}
