//! Normalisation layers and losses.

use anyhow::{Result, ensure};
use ge_ops::Op;
use ge_tensor::DType;

use super::Expr;

#[derive(Clone, Copy, PartialEq)]
pub enum LossReduction {
    None,
    Mean,
    Sum,
}

impl Expr<'_> {
    pub fn layer_norm(self, axes: &[usize], epsilon: f64) -> Result<Self> {
        self.apply(Op::LayerNorm { axes: axes.to_vec(), epsilon: epsilon.into() })
    }

    pub fn rms_norm(self, axes: &[usize], epsilon: f64) -> Result<Self> {
        self.apply(Op::RmsNorm { axes: axes.to_vec(), epsilon: epsilon.into() })
    }

    /// Normalises each group of channels, without gain and bias.
    pub fn group_norm(self, groups: usize, epsilon: f64) -> Result<Self> {
        let grouped = self.split_axis(1, groups)?;
        grouped.merge_axes(2..grouped.rank())?.layer_norm(&[2], epsilon)?.reshape(&self.shape())
    }

    /// `x / (bias + alpha * energy) ^ beta`, where the energy sums the squares of an element and of
    /// this many neighbours before and after it along an axis.
    pub fn local_response_norm(
        self,
        axis: usize,
        [before, after]: [usize; 2],
        alpha: f64,
        beta: f64,
        bias: f64,
    ) -> Result<Self> {
        let x = self.widen();
        let energy = x.square().neighbour_sum(axis, before, after)?;
        Ok((x * (energy * alpha + bias).pow(-beta)).cast(self.dtype()))
    }

    /// One multiplication and one addition, so that constant statistics fold into a convolution.
    pub fn batch_norm(self, gain: Self, bias: Self, mean: Self, variance: Self, epsilon: f64) -> Self {
        let factor = gain / (variance + epsilon).sqrt();
        let offset = bias - mean * factor;
        self * factor.cast(self.dtype()) + offset.cast(self.dtype())
    }

    /// The class of each target, and its weight. An ignored target has class 0 and weight 0.
    fn weigh_targets(self, weights: Option<Self>, ignored: Option<i64>, dtype: DType) -> Result<[Self; 2]> {
        let counts = ignored.map(|ignored| self.ne(ignored));
        let classes = counts.map_or(self, |counts| counts.select(self, 0));
        let weights = match weights {
            Some(weights) => weights.gather(0, classes)?.cast(dtype),
            None => self.draft().full(dtype, &self.shape(), 1.0)?,
        };
        Ok([classes, counts.map_or(weights, |counts| counts.select(weights, 0.0))])
    }

    /// The negative log likelihood of `targets`, given these log probabilities with classes on axis 1.
    pub fn likelihood_loss(
        self,
        targets: Self,
        weights: Option<Self>,
        ignored: Option<i64>,
        reduction: LossReduction,
    ) -> Result<Self> {
        ensure!(self.rank() == targets.rank() + 1, "the targets must have one axis fewer than the input");
        let x = self.widen();
        let [classes, weights] = targets.weigh_targets(weights, ignored, x.dtype())?;
        let picked = x.gather_elements(1, classes.unsqueeze(1)?)?.squeeze(&[1])?;
        let losses = weights.eq(0.0).select(0.0, -picked * weights);
        let total = |values: Self| values.sum(&values.all_axes())?.reshape(&[]);
        let loss = match reduction {
            LossReduction::None => losses,
            LossReduction::Sum => total(losses)?,
            LossReduction::Mean => total(losses)? / total(weights)?,
        };
        Ok(loss.cast(self.dtype()))
    }
}
