//! Suppression of overlapping boxes.

use anyhow::Result;
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Dim};

use super::{Expr, Step, Tie};

/// Each part has rank 0.
#[derive(Clone, Copy)]
pub struct Suppression<'d> {
    /// The most boxes to keep for one class of one image.
    pub limit: Expr<'d>,
    /// The largest intersection over union that a box may have with a better one.
    pub overlap: Expr<'d>,
    /// What a score must exceed.
    pub threshold: Expr<'d>,
}

impl<'d> Suppression<'d> {
    /// From boxes `[B, N, 4]` and scores `[B, C, N]`, the i64 rows of image, class and box that stay.
    pub fn apply(self, boxes: Expr<'d>, scores: Expr<'d>, centered: bool) -> Result<Expr<'d>> {
        let draft = boxes.draft();
        let count = draft.fresh_symbol(scores.element_count().as_int().unwrap_or(i64::MAX));
        let [overlap, threshold] = [self.overlap, self.threshold].map(|value| value.cast(DType::F32));
        let operands = [boxes, scores, self.limit.cast(DType::I64), overlap, threshold];
        draft.op(Op::NonMaxSuppression { centered, count }, &operands)
    }

    /// Soft suppression of corners `[N, 4]`, which for a positive `sigma` lowers the scores of overlapping
    /// boxes and does not drop them. Gives `limit` indices and scores, the latter -inf once no box is left.
    pub fn apply_softly(self, boxes: Expr<'d>, scores: Expr<'d>, sigma: Expr<'d>) -> Result<[Expr<'d>; 2]> {
        const GONE: f64 = f64::NEG_INFINITY;
        let [boxes, scores, sigma, overlap, threshold] =
            [boxes, scores, sigma, self.overlap, self.threshold].map(|value| value.cast(DType::F32));
        // One more box, so that there is always a best one.
        let (boxes, scores) = (boxes.pad_axis(0, 0, 1, 0.0)?, scores.pad_axis(0, 0, 1, GONE)?);
        let [first, second] = boxes.split_into(1)?;
        let (low, high) = (first.min(second), first.max(second));
        let area =
            |low: Expr<'d>, high: Expr<'d>| (high - low).relu().reduce(ReduceOp::Product, &[1])?.flatten();
        let areas = area(low, high)?;
        let trips: Dim = self.limit.to_size("the number of boxes")?;
        let results =
            boxes.draft().repeat(trips, &[scores.gt(threshold).select(scores, GONE)], &|_, carried| {
                let scores = carried[0];
                let best = scores.arg_reduce(ReduceOp::Max, 0, Tie::First)?;
                let common = area(low.max(low.gather(0, best)?), high.min(high.gather(0, best)?))?;
                let ratio = common.gt(0.0).select(common / (areas + areas.gather(0, best)? - common), 0.0);
                let soft = scores * (ratio.square() * (-0.5 / sigma)).exp();
                let lowered = sigma.gt(0.0).select(soft, ratio.gt(overlap).select(GONE, scores));
                let stays = lowered.gt(threshold) & scores.positions(0)?.ne(best);
                let picked = vec![best.reshape(&[])?, scores.gather(0, best)?.reshape(&[])?];
                Ok(Step::new(vec![stays.select(lowered, GONE)], picked))
            })?;
        Ok([results.collected[0], results.collected[1]])
    }
}
