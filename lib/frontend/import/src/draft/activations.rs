//! Activation functions.

use anyhow::Result;
use ge_ops::{Op, ReduceOp};

use super::Expr;

impl Expr<'_> {
    pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;
    pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

    pub fn leaky_relu(self, slope: f64) -> Self {
        self.lt(0).select(self.scale(slope), self)
    }

    pub fn parametric_relu(self, slope: Self) -> Self {
        self.lt(0).select(self * slope, self)
    }

    pub fn threshold(self, least: f64) -> Self {
        self.gt(least).select(self, 0.0)
    }

    pub fn elu(self, alpha: f64) -> Self {
        self.widened(|x| x.lt(0.0).select(x.expm1().scale(alpha), x))
    }

    pub fn selu(self, alpha: f64, scale: f64) -> Self {
        self.widened(|x| x.elu(alpha) * scale)
    }

    pub fn celu(self, alpha: f64) -> Self {
        self.widened(|x| x.lt(0.0).select((x / alpha).expm1().scale(alpha), x))
    }

    pub fn hard_sigmoid(self, slope: f64, offset: f64) -> Self {
        (self.scale(slope) + offset).clamp(0.0, 1.0)
    }

    pub fn hard_swish(self) -> Self {
        self * self.hard_sigmoid(1.0 / 6.0, 0.5)
    }

    pub fn silu(self) -> Self {
        self * self.sigmoid()
    }

    pub fn softplus(self) -> Self {
        self.widened(|x| x.relu() + (-x.abs()).exp().log1p())
    }

    pub fn softsign(self) -> Self {
        self / (self.abs() + 1.0)
    }

    pub fn mish(self) -> Self {
        self.widened(|x| x * x.softplus().tanh())
    }

    pub fn gelu(self, tanh: bool) -> Self {
        self.elementwise(Op::Gelu { tanh }, &[self])
    }

    pub fn softmax(self, axes: &[usize]) -> Result<Self> {
        self.apply(Op::Softmax { axes: axes.to_vec() })
    }

    pub fn log_softmax(self, axes: &[usize]) -> Result<Self> {
        let shifted = self.widen() - self.widen().reduce(ReduceOp::Max, axes)?;
        Ok((shifted - shifted.exp().sum(axes)?.log()).cast(self.dtype()))
    }
}
