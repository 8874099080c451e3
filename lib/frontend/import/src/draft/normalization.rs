//! Normalisation layers and losses.

use anyhow::{Result, ensure};
use ge_ops::Op;
use ge_tensor::DType;

use super::Expr;
use super::math::rounds_well;

/// `x * factor` and `mean * factor` cancel, which multiplies their rounding errors by the mean's distance
/// from zero in standard deviations. Beyond these distances, a batch norm subtracts its mean first.
const FARTHEST_MEAN: f64 = 256.0;
const FARTHEST_HALF_MEAN: f64 = 2.0;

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

    /// One multiplication and one addition where that is safe, as those fold into a convolution.
    pub fn batch_norm(self, [gain, bias, mean, variance]: [Self; 4], epsilon: f64) -> Result<Self> {
        let dtype = self.dtype();
        let [gain, bias, mean, variance] =
            [gain, bias, mean, variance].map(|part| part.cast(dtype.accumulator()));
        let deviation = (variance + epsilon).sqrt();
        let factor = gain / deviation;
        let offset = bias - mean * factor;
        let constant = |value: Self| anyhow::Ok(value.constant_tensor()?.map(|tensor| tensor.to_f64()));
        let is_safe = match (constant(factor)?, constant(offset)?, constant(mean / deviation)?) {
            (Some(factors), Some(offsets), Some(distances)) => {
                let fits = |&number: &f64| rounds_well(number, dtype);
                let largest = |numbers: &[f64]| numbers.iter().fold(0.0, |most, next| next.abs().max(most));
                let most = if dtype.is_half() { FARTHEST_HALF_MEAN } else { FARTHEST_MEAN };
                // A product's own rounding is as large as what cancels here.
                let is_precise =
                    self.follows_product() || (largest(&distances) <= most && factors.iter().all(fits));
                is_precise && fits(&largest(&factors)) && fits(&largest(&offsets).max(1.0))
            }
            _ => false,
        };
        Ok(match is_safe {
            true => self * factor.cast(dtype) + offset.cast(dtype),
            false => self.widened(|x| (x - mean) * factor + bias),
        })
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
