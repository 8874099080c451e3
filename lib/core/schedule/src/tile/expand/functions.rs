//! The functions that the Vector unit has no instruction for.

use ge_isa::{Comparison, VScalarOp, VUnaryOp};
use ge_tensor::DType;

use super::angles::Phase;
use crate::tile::{Compose, Formula, Function, TermId};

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

impl Formula {
    /// `function` of `x`, from the Vector unit's own ops.
    pub(super) fn compose(&mut self, function: Function, x: TermId, is_coarse: bool) -> TermId {
        let result = match function {
            Function::Sigmoid => self.sigmoid(x),
            Function::Tanh => self.tanh(x, is_coarse),
            Function::Erf => self.erf(x, is_coarse),
            Function::Gelu => self.gelu(x, is_coarse),
            Function::Sin => self.sine(x, Phase::Sine, is_coarse),
            Function::Cos => self.sine(x, Phase::Cosine, is_coarse),
            Function::Atan => self.atan(x, is_coarse),
        };
        self.convert(result, self.dtype(x))
    }

    fn sigmoid(&mut self, x: TermId) -> TermId {
        let negated = self.scale(x, -1.0);
        self.falling_sigmoid(negated)
    }

    /// `1 / (1 + exp(x))`. It is right even where the exponential overflows.
    fn falling_sigmoid(&mut self, x: TermId) -> TermId {
        let exp = self.unary(VUnaryOp::Exp, x);
        let sum = self.shift(exp, 1.0);
        self.unary(VUnaryOp::Reciprocal, sum)
    }

    /// In f32.
    fn tanh(&mut self, x: TermId, is_coarse: bool) -> TermId {
        let x = self.convert(x, DType::F32);
        let doubled = self.scale(x, 2.0);
        let falling = self.falling_sigmoid(doubled);
        let scaled = self.scale(falling, -2.0);
        let far = self.shift(scaled, 1.0);
        // Near zero that difference cancels, and the Taylor series takes over.
        let square = self.mul(x, x);
        let (near, reach) = if is_coarse {
            (x, 0.004_f64)
        } else {
            let series = self.polynomial(square, &[1.0, -1.0 / 3.0, 2.0 / 15.0]);
            (self.mul(x, series), 0.125)
        };
        let threshold = self.constant(reach * reach, DType::F32);
        self.select(Comparison::Lt, (square, threshold), (near, far))
    }

    fn erf(&mut self, x: TermId, is_coarse: bool) -> TermId {
        let x = self.convert(x, DType::F32);
        let argument = self.erf_argument(x, is_coarse, 1.0, 1.0);
        self.tanh(argument, is_coarse)
    }

    /// `x * (1 + erf(x / √2)) / 2`, as `x` times a sigmoid, which does not cancel.
    fn gelu(&mut self, x: TermId, is_coarse: bool) -> TermId {
        let argument = self.erf_argument(x, is_coarse, std::f64::consts::FRAC_1_SQRT_2, -2.0);
        let gate = self.falling_sigmoid(argument);
        self.mul(x, gate)
    }

    /// `factor * atanh(erf(scale * x))`
    fn erf_argument(&mut self, x: TermId, is_coarse: bool, scale: f64, factor: f64) -> TermId {
        let fit = if is_coarse { HALF_ERF } else { PRECISE_ERF };
        let scaled =
            |(power, coefficient): (usize, &f64)| factor * coefficient * scale.powi(2 * power as i32 + 1);
        let coefficients: Vec<_> = fit.coefficients.iter().enumerate().map(scaled).collect();
        let square = self.mul(x, x);
        let square = self.with_scalar(VScalarOp::Min, square, fit.limit / (scale * scale));
        let slope = self.polynomial(square, &coefficients);
        self.mul(x, slope)
    }

    /// By Horner's rule, lowest power first.
    pub(super) fn polynomial(&mut self, x: TermId, coefficients: &[f64]) -> TermId {
        let mut sum = self.constant(coefficients[coefficients.len() - 1], self.dtype(x));
        for &coefficient in coefficients.iter().rev().skip(1) {
            let product = self.mul(sum, x);
            sum = self.shift(product, coefficient);
        }
        sum
    }
}
