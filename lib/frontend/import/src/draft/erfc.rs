//! The complementary error function, which keeps its relative precision where `1 - erf(x)` is 0.

use ge_tensor::DType;

use super::Expr;

/// Below this, `1 - erf(x)` does not cancel.
const NEAR: f64 = 0.5;
const CENTRE: f64 = 4.0;

/// A Chebyshev fit of `(1 + 2x) exp(x²) erfc(x)`, as a polynomial in `(x - CENTRE) / (x + CENTRE)`.
struct Fit {
    /// Lowest power first.
    coefficients: &'static [f64],
    /// It holds from `NEAR` to here, where erfc has underflowed.
    end: f64,
}

const SINGLE: Fit = Fit {
    coefficients: &[
        1.23299512,
        -0.139621097,
        0.0153795674,
        0.0680955129,
        -0.101039387,
        0.0937609379,
        -0.0662970707,
        0.036994587,
        -0.0164928771,
        0.00533093611,
    ],
    end: 11.0,
};

const DOUBLE: Fit = Fit {
    coefficients: &[
        1.2329951186255526,
        -0.13962111684056253,
        0.015379652102619027,
        0.0680970542546948,
        -0.10103906603625375,
        0.09373283499828751,
        -0.06633036581360713,
        0.03716751553818893,
        -0.01619773403826592,
        0.0050319699756138135,
        -0.0007577734486762808,
        -0.00019925671345040716,
        0.00015062249512264785,
        -2.4398983809134553e-05,
        -1.12247322473501e-05,
        5.7086428044048145e-06,
        2.9955790685567077e-07,
        -8.22559563206072e-07,
        6.702452833728971e-08,
        1.0568025135820959e-07,
        -1.2224048303152388e-08,
        -1.0476718674668371e-08,
    ],
    end: 28.0,
};

impl Expr<'_> {
    pub fn erfc(self) -> Self {
        self.widened(|x| {
            let fit = if x.dtype() == DType::F64 { DOUBLE } else { SINGLE };
            let far = x.clamp(NEAR, fit.end);
            let ratio = (far - CENTRE) / (far + CENTRE);
            let scaled = fit.coefficients.iter().rev().fold(x.alike(0.0), |sum, &next| sum * ratio + next);
            x.lt(NEAR).select(1.0 - x.erf(), scaled / (far * 2.0 + 1.0) * (-far.square()).exp())
        })
    }
}
