//! Matrix products with NumPy's rules.

use anyhow::{Result, ensure};
use ge_ops::Op;

use super::Expr;

impl Expr<'_> {
    /// A vector counts as a row on the left and as a column on the right. Batch axes broadcast.
    pub fn matmul(self, right: Self) -> Result<Self> {
        self.product(right, false)
    }

    /// The product with the transpose of `right`.
    pub fn matmul_transposed(self, right: Self) -> Result<Self> {
        self.product(right, true)
    }

    fn product(self, right: Self, transpose_b: bool) -> Result<Self> {
        ensure!(self.rank() > 0 && right.rank() > 0, "the operands of a matrix product need an axis each");
        if right.rank() == 1 {
            let product = self.product(right.unsqueeze(0)?, true)?;
            return product.squeeze(&[product.rank() - 1]);
        }
        if self.rank() == 1 {
            let product = self.unsqueeze(0)?.product(right, transpose_b)?;
            return product.squeeze(&[product.rank() - 2]);
        }
        let rank = self.rank().max(right.rank());
        let right = if right.rank() == 2 { right } else { right.with_rank(rank)? };
        self.draft().op(Op::MatMul { transpose_b, result: self.dtype() }, &[self.with_rank(rank)?, right])
    }
}
