//! Matrix products with NumPy's rules.

use anyhow::{Result, ensure};
use ge_ops::{BinaryOp, Op};

use super::{Definition, Expr};

/// A bias and changes of layout put at most this many ops after a product.
const LONGEST_EPILOGUE: usize = 8;

impl Expr<'_> {
    /// A vector counts as a row on the left and as a column on the right. Batch axes broadcast.
    pub fn matmul(self, right: Self) -> Result<Self> {
        self.product(right, false)
    }

    /// The product with the transpose of `right`.
    pub fn matmul_transposed(self, right: Self) -> Result<Self> {
        self.product(right, true)
    }

    /// This value in at least f32. A product gives its sums as they were before it rounded them.
    pub fn unrounded(self) -> Result<Self> {
        let Some((mut op, operands)) = self.producer() else { return Ok(self.widen()) };
        match &mut op {
            Op::MatMul { result, .. } | Op::Conv { result, .. } if result.is_half() => {
                *result = result.accumulator();
                self.draft().op(op, &operands)
            }
            _ => Ok(self.widen()),
        }
    }

    /// Whether this is the result of a convolution or a matrix product, perhaps moved or with a bias added.
    pub(super) fn follows_product(self) -> bool {
        let values = self.draft().values();
        let ops =
            std::iter::successors(Some(&values[self.id().0].definition), |definition| match definition {
                Definition::Op(
                    Op::Binary(BinaryOp::Add) | Op::Reshape { .. } | Op::Transpose { .. },
                    operands,
                ) => Some(&values[operands[0].0].definition),
                _ => None,
            });
        ops.take(LONGEST_EPILOGUE)
            .any(|definition| matches!(definition, Definition::Op(op, _) if op.is_contraction()))
    }

    pub(super) fn product(self, right: Self, transpose_b: bool) -> Result<Self> {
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
