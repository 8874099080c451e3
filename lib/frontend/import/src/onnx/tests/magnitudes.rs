//! An op in a narrow float type agrees with the same op in f64, on seeded values far from 1.

use fastrand::Rng;
use ge_tensor::Scalar;
use itertools::{iproduct, izip};

use super::*;
use crate::draft::tests::tolerance;

/// `x`, `u` and `v` are images of the values under test. `mean` and `variance` describe them, `gain` and
/// `bias` are near 1, and `a` and `b` are matrices of them.
const LINES: &[&str] = &[
    "AveragePool x kernel_shape=[3,3] pads=[1,1,1,1]",
    "BatchNormalization x gain bias mean variance",
    "CumSum x last",
    "Gelu x",
    "Gelu x approximate=tanh",
    "Gemm a b transB=1 alpha=0.00001",
    "GlobalAveragePool x",
    "GlobalLpPool x",
    "GroupNormalization x gain bias num_groups=2",
    "HardSwish x",
    "InstanceNormalization x gain bias",
    "LRN x size=3",
    "LayerNormalization x gain bias",
    "LogSoftmax x",
    "LpNormalization x",
    "LpPool x kernel_shape=[2,2]",
    "Mean x u v",
    "MeanVarianceNormalization x",
    "RMSNormalization x gain",
    "ReduceL1 x",
    "ReduceL2 x",
    "ReduceLogSum x",
    "ReduceLogSumExp x",
    "ReduceMean x",
    "ReduceSum x",
    "ReduceSumSquare x",
    "Resize x _ scales mode=cubic",
    "Resize x _ scales mode=linear",
    "Softmax x",
    "Sum x u v",
    "Swish x",
];

/// The centre and the spread of the values.
const RANGES: &[(f64, f64)] = &[(0.0, 1e-3), (0.0, 300.0), (0.0, 6e4), (100.0, 1.5), (-3.5, 0.5), (4e4, 2e4)];

fn operand(rng: &mut Rng, name: &str, (centre, spread): (f64, f64)) -> Tensor {
    let (shape, centre, spread): (&[usize], _, _) = match name {
        "a" | "b" => (&[4, 8], centre, spread),
        "gain" | "bias" => (&[4], 1.0, 0.5),
        "mean" => (&[4], centre, spread / 8.0),
        "variance" => (&[4], (spread * spread).min(4e4), 0.0),
        _ => (&[1, 4, 6, 4], centre, spread),
    };
    let values = (0..shape.iter().product()).map(|_: usize| centre + spread * (2.0 * rng.f64() - 1.0));
    Tensor::from_vec(shape, values.collect())
}

fn evaluate(line: &str, operands: &[(&str, Tensor)], dtype: DType) -> Vec<f64> {
    let net =
        Net::new(&[&format!("y = {line}")], "y").opset(24).constant("last", Tensor::scalar(DType::I64, -1));
    let net = net.constant("scales", floats(&[4], &[1.0, 1.0, 1.5, 1.5]));
    operands.iter().fold(net, |net, (name, value)| net.constant(name, value.cast(dtype))).run(&[])[0].to_f64()
}

#[test]
fn narrow_floats_lose_only_their_last_places() {
    let mut rng = Rng::with_seed(0);
    let mut faults = Vec::new();
    for (line, &range, dtype) in iproduct!(LINES, RANGES, [DType::F16, DType::Bf16, DType::F32]) {
        let names = ["x", "u", "v", "a", "b", "gain", "bias", "mean", "variance"];
        let operands = names.map(|name| (name, operand(&mut rng, name, range).cast(dtype)));
        let (got, want) = (evaluate(line, &operands, dtype), evaluate(line, &operands, DType::F64));
        let largest = want.iter().filter(|y| y.is_finite()).fold(0.0, |most, y| y.abs().max(most));
        let (relative, absolute) = tolerance(dtype);
        let agrees = |got: f64, want: f64| {
            (got - want).abs() <= 2.0 * relative * largest + absolute
                || got == Scalar::from(want).cast(dtype).as_f64()
                || (got.is_nan() && want.is_nan())
        };
        let fault = izip!(got, want).find(|&(got, want)| !agrees(got, want));
        faults.extend(
            fault.map(|(got, want)| format!("{line} in {dtype} at {range:?}: {got:e}, not {want:e}")),
        );
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_large_zero_point_is_subtracted_exactly() {
    let net = Net::new(&["y = DequantizeLinear levels scale zero"], "y");
    let net = net.constant("levels", ints(&[1_700_000_001, 1_699_999_997]).cast(DType::I32));
    let net = net.constant("zero", Tensor::scalar(DType::I32, 1_700_000_000));
    assert_eq!(net.constant("scale", floats(&[], &[0.5])).run(&[])[0].to_f32(), [0.5, -1.5]);
}
