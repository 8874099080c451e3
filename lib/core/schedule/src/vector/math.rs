//! The functions that the Vector unit has no instruction for.

use ge_isa::{Comparison, VBinaryOp, VScalarOp, VUnaryOp};
use ge_tensor::DType;

use super::steps::{StepId, Steps};

/// `erf(x) = tanh(x * P(min(x², limit)))`. These are minimax fits of `P`, lowest power first.
struct ErfFit {
    coefficients: &'static [f64],
    limit: f64,
}

/// Within 8e-8 of erf.
const PRECISE_ERF: ErfFit = ErfFit {
    coefficients: &[
        1.128_379_3,
        0.102_768_442,
        -1.899_890_79e-4,
        -6.215_378_27e-4,
        8.831_549_64e-5,
        -5.778_817_85e-6,
        1.480_488_78e-7,
    ],
    limit: 16.0,
};
/// Within 5e-5 of erf, which is a tenth of f16's spacing near 1.
const HALF_ERF: ErfFit =
    ErfFit { coefficients: &[1.128_297_63, 0.103_771_594, -1.680_705_93e-3], limit: 10.24 };

/// The largest whole exponent that is worth multiplying out.
const MOST_FACTORS: f64 = 16.0;

impl Steps {
    pub fn sigmoid(&mut self, x: StepId) -> StepId {
        let negated = self.scale(x, -1.0);
        self.falling_sigmoid(negated)
    }

    /// `1 / (1 + exp(x))`. It is right even where the exponential overflows.
    fn falling_sigmoid(&mut self, x: StepId) -> StepId {
        let exp = self.unary(VUnaryOp::Exp, x);
        let sum = self.shift(exp, 1.0);
        self.unary(VUnaryOp::Reciprocal, sum)
    }

    /// In f32, to the precision of `dtype`.
    pub fn tanh(&mut self, x: StepId, dtype: DType) -> StepId {
        let x = self.convert(x, DType::F32);
        let doubled = self.scale(x, 2.0);
        let falling = self.falling_sigmoid(doubled);
        let scaled = self.scale(falling, -2.0);
        let far = self.shift(scaled, 1.0);
        // Near zero that difference cancels, and the Taylor series takes over.
        let square = self.mul(x, x);
        let (near, reach) = if dtype.is_half() {
            (x, 0.004_f64)
        } else {
            let series = self.polynomial(square, &[1.0, -1.0 / 3.0, 2.0 / 15.0]);
            (self.mul(x, series), 0.125)
        };
        let threshold = self.constant(reach * reach, DType::F32);
        self.select(Comparison::Lt, (square, threshold), (near, far))
    }

    pub fn erf(&mut self, x: StepId, dtype: DType) -> StepId {
        let x = self.convert(x, DType::F32);
        let argument = self.erf_argument(x, dtype, 1.0, 1.0);
        self.tanh(argument, dtype)
    }

    /// `x * (1 + erf(x / √2)) / 2`, as `x` times a sigmoid, which does not cancel.
    pub fn gelu(&mut self, x: StepId, dtype: DType) -> StepId {
        let argument = self.erf_argument(x, dtype, std::f64::consts::FRAC_1_SQRT_2, -2.0);
        let gate = self.falling_sigmoid(argument);
        self.mul(x, gate)
    }

    /// `factor * atanh(erf(scale * x))`
    fn erf_argument(&mut self, x: StepId, dtype: DType, scale: f64, factor: f64) -> StepId {
        let fit = if dtype.is_half() { HALF_ERF } else { PRECISE_ERF };
        let scaled =
            |(power, coefficient): (usize, &f64)| factor * coefficient * scale.powi(2 * power as i32 + 1);
        let coefficients: Vec<_> = fit.coefficients.iter().enumerate().map(scaled).collect();
        let square = self.mul(x, x);
        let square = self.with_scalar(VScalarOp::Min, square, fit.limit / (scale * scale));
        let slope = self.polynomial(square, &coefficients);
        self.mul(x, slope)
    }

    /// By Horner's rule, lowest power first.
    fn polynomial(&mut self, x: StepId, coefficients: &[f64]) -> StepId {
        let mut sum = self.constant(coefficients[coefficients.len() - 1], self[x].dtype);
        for &coefficient in coefficients.iter().rev().skip(1) {
            let product = self.mul(sum, x);
            sum = self.shift(product, coefficient);
        }
        sum
    }

    /// `x` to a fixed power, unless that needs the sign rules of a general power.
    pub fn power(&mut self, x: StepId, exponent: f64) -> Option<StepId> {
        if exponent == 0.5 || exponent == -0.5 {
            return Some(self.unary(if exponent > 0.0 { VUnaryOp::Sqrt } else { VUnaryOp::Rsqrt }, x));
        }
        if exponent.is_finite() && exponent.fract() != 0.0 {
            let x = self.convert(x, DType::F32);
            let log = self.unary(VUnaryOp::Ln, x);
            let scaled = self.scale(log, exponent);
            return Some(self.unary(VUnaryOp::Exp, scaled));
        }
        (1.0..=MOST_FACTORS).contains(&exponent.abs()).then(|| {
            let base = if exponent < 0.0 { self.unary(VUnaryOp::Reciprocal, x) } else { x };
            self.product_of(base, exponent.abs() as u32)
        })
    }

    fn product_of(&mut self, x: StepId, factors: u32) -> StepId {
        if factors == 1 {
            return x;
        }
        let half = self.product_of(x, factors / 2);
        let square = self.binary(VBinaryOp::Mul, half, half);
        if factors % 2 == 1 { self.mul(square, x) } else { square }
    }
}
