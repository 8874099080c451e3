//! The parts that attention ops share. Heads are `[batch, heads, tokens, depth]`.

use anyhow::{Result, ensure};

use super::Expr;

impl Expr<'_> {
    /// From `[batch, tokens, heads * depth]`.
    pub fn split_heads(self, count: usize) -> Result<Self> {
        self.dims::<3>()?;
        self.split_axis(2, count)?.transpose(&[0, 2, 1, 3])
    }

    /// To `[batch, tokens, heads * depth]`.
    pub fn join_heads(self) -> Result<Self> {
        self.transpose(&[0, 2, 1, 3])?.merge_axes(2..4)
    }

    /// The scores of these queries. Several of their heads may share one of `keys`. The scale is one over
    /// the root of the depth, unless given.
    pub fn attention_scores(self, keys: Self, scale: Option<f64>) -> Result<Self> {
        let scale = scale.unwrap_or((self.size(3)? as f64).sqrt().recip());
        let keys = keys.repeat_to(1, self.size(1)?)?;
        // The product could overflow 16 bits before it is scaled.
        if self.dtype().is_half() {
            return self.scale(scale).matmul_transposed(keys);
        }
        Ok(self.matmul_transposed(keys)?.scale(scale))
    }

    /// The sums of `values` by these weights, with their heads joined.
    pub fn weigh_values(self, values: Self) -> Result<Self> {
        self.matmul(values.repeat_to(1, self.size(1)?)?)?.join_heads()
    }

    /// Turns pairs among the first values of each head by angles, which are `[batch, tokens, pairs]` and
    /// broadcast. The two of a pair are neighbours, or else lie as far apart as there are pairs.
    pub fn rotate_pairs(self, [cos, sin]: [Self; 2], is_interleaved: bool) -> Result<Self> {
        cos.dims::<3>()?;
        let (depth, pairs) = (self.size(3)?, cos.size(2)?);
        ensure!(2 * pairs <= depth, "cannot rotate {} of a head's {depth} values", 2 * pairs);
        let (cos, sin) = (cos.unsqueeze(1)?, sin.unsqueeze(1)?);
        let (second, step) = if is_interleaved { (1, 2) } else { (pairs, 1) };
        let (a, b) = (self.strided(3, 0, pairs, step)?, self.strided(3, second, pairs, step)?);
        let turned =
            Self::stack(&[a * cos - b * sin, a * sin + b * cos], if is_interleaved { 4 } else { 3 })?;
        Self::concat(&[turned.merge_axes(3..5)?, self.narrow(3, 2 * pairs, depth - 2 * pairs)?], 3)
    }
}
