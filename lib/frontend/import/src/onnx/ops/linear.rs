//! Matrix products and other linear algebra.

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;

use super::ascend;
use crate::draft::{Expr, Tie};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Det", 11, determinant),
    Importer::new("Einsum", 12, |n| Expr::einsum(n.required("equation")?, &n.inputs()?)),
    Importer::new("Gemm", 7, gemm),
    Importer::new("GroupedMatMul", 29, grouped_matmul),
    Importer::new("MatMul", 1, matmul),
];

fn matmul(node: Node) -> Result<Expr> {
    let [a, b] = ascend::operands(node.input(0)?, node.input(1)?)?;
    a.matmul(b)
}

/// The product of a Gemm's first two inputs, transposed as its attributes say.
pub fn gemm_product<'d>(node: Node<'d>, a: Expr<'d>, b: Expr<'d>) -> Result<Expr<'d>> {
    ensure!(b.rank() == 2, "B must be a matrix");
    let a = if node.flag("transA")? && a.rank() > 1 { a.transpose_matrices()? } else { a };
    if node.flag("transB")? { a.matmul_transposed(b) } else { a.matmul(b) }
}

pub fn gemm(node: Node) -> Result<Expr> {
    let [a, b] = ascend::operands(node.input(0)?, node.input(1)?)?;
    let product = gemm_product(node, a, b)?;
    let (alpha, beta) = (node.attribute_or("alpha", 1.0)?, node.attribute_or("beta", 1.0)?);
    let bias = node.optional(2).filter(|_| beta != 0.0);
    let is_exact = product.dtype().is_float() || (alpha.fract() == 0.0 && beta.fract() == 0.0);
    // Alpha may be what brings the sums into the range of a 16-bit float.
    let sums = if alpha == 1.0 { product } else { product.unrounded()? };
    let dtype = if is_exact { sums.dtype() } else { DType::F64 };
    let scaled = sums.cast(dtype).scale(alpha);
    let sum = bias.map_or(scaled, |bias| scaled + bias.cast(dtype).scale(beta));
    ensure!(sum.rank() == product.rank(), "C has more axes than the product");
    Ok(sum.cast(product.dtype()))
}

/// Every token goes through every group on the Cube, which beats gathering a matrix for each token.
fn grouped_matmul(node: Node) -> Result<Expr> {
    let (tokens, weights, selected) = (node.input(0)?, node.input(1)?, node.input(2)?);
    tokens.dims::<2>()?;
    weights.dims::<3>()?;
    let mut all =
        if node.flag("transB")? { tokens.matmul_transposed(weights)? } else { tokens.matmul(weights)? };
    if let Some(bias) = node.optional(3) {
        all = all + bias.unsqueeze(1)?;
    }
    all.transpose(&[1, 0, 2])?.gather_nd(1, selected.unsqueeze(2)?)
}

/// Gaussian elimination with partial pivoting, one column at a time.
fn determinant(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (rows, columns) = (x.axis(-2)?, x.axis(-1)?);
    let order = x.size(rows)?;
    ensure!(order == x.size(columns)?, "the matrices must be square");
    let mut rest = x.widen();
    let mut product = node.draft().full(rest.dtype(), &x.shape()[..rows], 1.0)?;
    for size in (0..order).rev() {
        let row = rest.positions(rows)?;
        let best = rest.narrow(columns, 0, 1)?.abs().arg_reduce(ReduceOp::Max, rows, Tie::First)?;
        let pivot_row = row.eq(best).select(rest, 0.0).sum(&[rows])?;
        let pivot = pivot_row.narrow(columns, 0, 1)?;
        product = product * best.eq(0).select(pivot, -pivot).squeeze(&[rows, columns])?;

        let others = row.eq(best).select(rest.narrow(rows, 0, 1)?, rest).narrow(rows, 1, size)?;
        let factors = others.narrow(columns, 0, 1)? / pivot.eq(0.0).select(1.0, pivot);
        rest = (others - factors * pivot_row).narrow(columns, 1, size)?;
    }
    Ok(product.cast(x.dtype()))
}
