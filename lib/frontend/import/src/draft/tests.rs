//! The formulas that all front ends share, against f64 arithmetic, on seeded values of every magnitude.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use fastrand::Rng;
use ge_ir::Registry;
use itertools::izip;

use super::*;

pub const FLOATS: [DType; 4] = [DType::F16, DType::Bf16, DType::F32, DType::F64];

/// The relative error that a formula may have in a float type, and the absolute one near zero.
pub fn tolerance(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F16 => (2e-3, 6e-8),
        DType::Bf16 => (1.6e-2, f32::MIN_POSITIVE.into()),
        DType::F32 => (2e-5, f32::MIN_POSITIVE.into()),
        _ => (1e-12, f64::MIN_POSITIVE),
    }
}

/// Values from all of the type's range, and more of them where exponentials overflow and underflow.
fn samples(rng: &mut Rng, dtype: DType) -> Tensor {
    let (widest, last_finite) = match dtype {
        DType::F16 => (15.9, 11.7),
        DType::F64 => (1020.0, 710.4),
        _ => (125.0, 89.3),
    };
    let sample = |index: usize| {
        let spread = 2.0 * rng.f64() - 1.0;
        let size = match index % 4 {
            0 => (spread * widest).exp2(),
            1 => (spread * 5.0).exp2(),
            2 => 1.0 + spread.powi(9),
            _ => last_finite - spread.abs(),
        };
        if rng.bool() { size } else { -size }
    };
    Tensor::from_vec(&[400], (0..400).map(sample).collect()).cast(dtype)
}

fn evaluate(inputs: &[Tensor], formula: impl for<'d> Fn(&[Expr<'d>]) -> Result<Expr<'d>>) -> Tensor {
    let draft = Draft::default();
    let input = |(index, tensor): (usize, &Tensor)| draft.input(&format!("x{index}"), tensor.ty(), None);
    let operands: Vec<_> = inputs.iter().enumerate().map(input).collect::<Result<_>>().unwrap();
    let result = draft.within("y", "Formula", || formula(&operands)).unwrap();
    let registry = Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES);
    let module = crate::emit::emit(&registry, &draft, &[("y".to_owned(), result.id())], 1).unwrap();
    ge_graph::evaluate(module.main().unwrap(), inputs).unwrap().remove(0)
}

pub fn is_near(got: f64, want: f64, dtype: DType) -> bool {
    let ((relative, absolute), rounded) = (tolerance(dtype), Scalar::from(want).cast(dtype).as_f64());
    got == rounded
        || (got.is_nan() && want.is_nan())
        || (want.is_finite() && (got - want).abs() <= relative * want.abs() + absolute)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn elu(x: f64, alpha: f64) -> f64 {
    if x < 0.0 { alpha * x.exp_m1() } else { x }
}

type Function = (&'static str, fn(Expr) -> Expr, fn(f64) -> f64);

const FUNCTIONS: &[Function] = &[
    ("acos", |x| x.acos(), libm::acos),
    ("acosh", |x| x.acosh(), |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    ("asin", |x| x.asin(), libm::asin),
    ("asinh", |x| x.asinh(), libm::asinh),
    ("atanh", |x| x.atanh(), libm::atanh),
    ("celu", |x| x.celu(2.0), |x| 2.0 * elu(x / 2.0, 1.0)),
    ("cosh", |x| x.cosh(), libm::cosh),
    ("elu", |x| x.elu(1e5), |x| elu(x, 1e5)),
    ("erfc", |x| x.erfc(), libm::erfc),
    ("exp2", |x| x.exp2(), libm::exp2),
    ("expm1", |x| x.expm1(), libm::expm1),
    ("leaky_relu", |x| x.leaky_relu(1e-7), |x| if x < 0.0 { x * 1e-7 } else { x }),
    ("log10", |x| x.log10(), libm::log10),
    ("log1p", |x| x.log1p(), libm::log1p),
    ("log2", |x| x.log2(), libm::log2),
    ("mish", |x| x.mish(), |x| if softplus(x) < 1e-30 { x * x.exp() } else { x * softplus(x).tanh() }),
    ("scale", |x| x.scale(1e5), |x| x * 1e5),
    ("selu", |x| x.selu(1.5, 1.25), |x| 1.25 * elu(x, 1.5)),
    ("sinh", |x| x.sinh(), libm::sinh),
    ("softplus", |x| x.softplus(), softplus),
    ("softsign", |x| x.softsign(), |x| x / (1.0 + x.abs())),
    ("tan", |x| x.tan(), libm::tan),
];

#[test]
fn functions_are_right_at_every_magnitude() {
    let mut rng = Rng::with_seed(0);
    let mut faults = Vec::new();
    for (&(name, formula, exact), dtype) in itertools::iproduct!(FUNCTIONS, FLOATS) {
        let input = samples(&mut rng, dtype);
        let results = evaluate(std::slice::from_ref(&input), |x| Ok(formula(x[0]))).to_f64();
        let fault = izip!(input.to_f64(), results).find(|&(x, y)| !is_near(y, exact(x), dtype));
        faults.extend(fault.map(|(x, y)| format!("{name}({x:e}) in {dtype} is {y:e}, not {:e}", exact(x))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn powers_of_two_and_of_ten_are_exact() {
    for (dtype, twos, tens) in
        [(DType::F16, -24..16, 5), (DType::F32, -149..128, 11), (DType::F64, -1074..1024, 23)]
    {
        let list = |values: Vec<f64>| Tensor::from_vec(&[values.len()], values).cast(dtype);
        let exponents = list(twos.clone().map(f64::from).collect());
        let powers = list(twos.map(|exponent| libm::ldexp(1.0, exponent)).collect());
        assert_eq!(evaluate(std::slice::from_ref(&exponents), |x| Ok(x[0].exp2())), powers);
        assert_eq!(evaluate(&[powers], |x| Ok(x[0].log2())), exponents);
        let powers = list((0..tens).map(|exponent| 10_u128.pow(exponent) as f64).collect());
        assert_eq!(evaluate(&[powers], |x| Ok(x[0].log10())), list((0..tens).map(f64::from).collect()));
    }
}

#[test]
fn an_angle_is_right_on_the_axes_and_at_infinity() {
    let y = Tensor::from_vec(&[6], vec![0.0, -0.0, 0.0, 1.0, f64::INFINITY, -1e-300]);
    let x = Tensor::from_vec(&[6], vec![-0.0, -1.0, 0.0, -0.0, f64::INFINITY, 1.0]);
    let angles = evaluate(&[y, x], |x| Ok(x[0].atan2(x[1])));
    assert_eq!(angles.to_f64(), [PI, -PI, 0.0, FRAC_PI_2, FRAC_PI_4, -1e-300]);
}

#[test]
fn floor_division_is_that_of_python_or_of_tensorflow() {
    let operands =
        [[1.0_f32, -1.0, 3.0], [0.1, 0.1, f32::INFINITY]].map(|values| Tensor::from_vec(&[3], values.into()));
    assert_eq!(evaluate(&operands, |x| Ok(x[0].exact_floor_div(x[1]))).to_f32(), [9.0, -10.0, 0.0]);
    assert_eq!(evaluate(&operands, |x| Ok(x[0].floor_div(x[1]))).to_f32(), [10.0, -10.0, 0.0]);
}

#[test]
fn the_mean_of_integers_never_wraps() {
    use DType::{I8, I16, I32, I64, U8, U16, U32};
    let mut rng = Rng::with_seed(0);
    for dtype in [I8, I16, I32, I64, U8, U16, U32] {
        let (low, high) = dtype.integer_range().unwrap();
        let ranges = [low..=high, high - 9..=high, low..=low + 9, low.max(-9)..=9].into_iter().cycle();
        let rows: Vec<[i128; 7]> =
            ranges.take(40).map(|range| [(); 7].map(|()| rng.i128(range.clone()))).collect();
        let input = Tensor::from_vec(&[40, 7], rows.as_flattened().iter().map(|&x| x as i64).collect());
        let means: Vec<_> = rows.iter().map(|row| (row.iter().sum::<i128>() / 7) as i64).collect();
        assert_eq!(evaluate(&[input.cast(dtype)], |x| x[0].mean(&[1])).to_i64(), means, "{dtype}");
    }
}

#[test]
fn an_adaptive_pool_keeps_an_infinity_in_its_window() {
    let row = Tensor::from_vec(&[1, 6], vec![f32::INFINITY, 1.0, 2.0, 3.0, 4.0, 5.0]);
    let pooled = |size: usize| {
        evaluate(std::slice::from_ref(&row), |x| x[0].adaptive_average_pool(&[size.into()])).to_f32()
    };
    assert_eq!(pooled(3), [f32::INFINITY, 2.5, 4.5]);
    assert_eq!(pooled(4), [f32::INFINITY, 1.5, 3.5, 4.5]);
}
