//! The scalar unit's arithmetic, at the values where it could go wrong.

use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::{DType, Scalar, Tensor};
use itertools::{Itertools, iproduct};

use crate::harness::{assert_agrees, each_of};

fn edge_values(dtype: DType) -> Vec<Scalar> {
    if dtype.is_float() {
        let sizes =
            [0.0, 1e-310, 1e-40, 1e-7, 0.1, 0.3, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 5.9, 70.0, 709.5, 744.0];
        let large = [65504.0, 1e6 + 1.0, 3e9, 1e19, 1e22, 1e300, f64::INFINITY, f64::NAN];
        sizes.into_iter().chain(large).flat_map(|size| [size, -size]).map(Scalar::Float).collect()
    } else {
        let small = [0, 1, -1, 2, -2, 3, 7, 8, 31, 63, 64, 100, -100, 1 << 40].map(Scalar::Int);
        small.into_iter().chain([Scalar::lowest(dtype), Scalar::highest(dtype)]).collect()
    }
}

fn edges(dtype: DType) -> [Tensor; 1] {
    let values = edge_values(dtype);
    [Tensor::from_scalars(dtype, &[values.len()], values)]
}

/// A few units in the last place.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-14,
        DType::F32 => 3e-7,
        DType::F16 => 1e-3,
        _ => 8e-3,
    }
}

/// Among the smallest numbers, precision runs out.
fn slack(dtype: DType) -> f64 {
    if dtype == DType::F64 { 1e-320 } else { 1e-37 }
}

#[test]
fn unary_ops_agree_with_the_reference() {
    for &dtype in DType::ALL {
        let ops = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| Op::Unary(op));
        let slack = if dtype == DType::F64 { 1e-300 } else { slack(dtype) };
        assert_agrees(&each_of(ops, &edges(dtype)), &edges(dtype), tolerance(dtype), slack);
    }
}

#[test]
fn elementary_functions_are_accurate_over_their_range() {
    use UnaryOp::{Atan, Cos, Erf, Exp, Log, Sigmoid, Sin, Tanh};
    let near = (-300..300).map(|step| f64::from(step) * 0.0217);
    let far = (-100..300).map(|power| 1.37 * 10f64.powi(power));
    let values = near.chain(far).collect_vec();
    let inputs = [Tensor::from_vec(&[values.len()], values)];
    let ops = [Atan, Cos, Erf, Exp, Log, Sigmoid, Sin, Tanh].map(Op::Unary);
    assert_agrees(&each_of(ops, &inputs), &inputs, 1e-14, 0.0);
}

#[test]
fn binary_ops_agree_with_the_reference() {
    for &dtype in DType::ALL {
        let [values] = edges(dtype);
        let inputs = [values.reshape(&[values.len(), 1]), values.reshape(&[1, values.len()])];
        let arithmetic = BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| Op::Binary(op));
        let ops = arithmetic.chain(Predicate::ALL.iter().map(|&predicate| Op::Compare(predicate)));
        // A power's error grows with its logarithm.
        assert_agrees(&each_of(ops, &inputs), &inputs, tolerance(dtype).max(2e-13), slack(dtype));
    }
}

#[test]
fn casts_agree_with_the_reference() {
    for &from in DType::ALL {
        let casts = DType::ALL.iter().filter(|&&to| to != from).map(|&to| Op::Cast(to));
        assert_agrees(&each_of(casts, &edges(from)), &edges(from), 0.0, 0.0);
    }
}

#[test]
fn bitcasts_keep_the_bits() {
    let types = || DType::ALL.iter().copied().filter(|&dtype| dtype != DType::Bool);
    for (from, to) in iproduct!(types(), types()).filter(|(a, b)| a.bytes() == b.bytes() && a < b) {
        assert_agrees(&each_of([Op::Bitcast(to)], &edges(from)), &edges(from), 0.0, 0.0);
    }
}
