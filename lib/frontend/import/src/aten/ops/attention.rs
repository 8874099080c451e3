//! The fused attention that PyTorch picks on the CPU, and its gradient.
//!
//! PyTorch's own decomposition of the forward op returns the weights where the backward op expects
//! their log-sum-exp, which spoils the gradients. So both ops are imported here.

use anyhow::{Result, ensure};

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::Expr;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("_scaled_dot_product_flash_attention_for_cpu", forward),
    Importer::many("_scaled_dot_product_flash_attention_for_cpu_backward", backward),
];

/// All are `[batch, heads, tokens, depth]`, with keys and values repeated for each head of the queries.
struct Attention<'d> {
    q: Expr<'d>,
    k: Expr<'d>,
    v: Expr<'d>,
    scale: f64,
    scores: Expr<'d>,
    weights: Expr<'d>,
}

impl<'d> Attention<'d> {
    fn of(node: Node<'d>) -> Result<Self> {
        ensure!(node.get::<f64>("dropout_p")? == 0.0, "dropout is not supported");
        let q = node.tensor("query")?;
        let (k, v) =
            (node.tensor("key")?.repeat_to(1, q.size(1)?)?, node.tensor("value")?.repeat_to(1, q.size(1)?)?);
        let scale = node.optional("scale")?.unwrap_or((q.size(3)? as f64).sqrt().recip());
        // As in PyTorch, the scores of 16-bit floats are f32.
        let mut scores = q.matmul_transposed(k)?.unrounded()? * scale;
        if node.flag("is_causal")? {
            scores = scores + scores.positions(3)?.le(scores.positions(2)?).as_score_bias(scores.dtype());
        }
        let mask = node.optional::<Expr>("attn_mask")?;
        let scores = mask.map_or(scores, |mask| scores + mask.as_score_bias(scores.dtype()));
        let softmax = scores.softmax(&[3])?;
        // A query that may see no key gets zeros.
        let weights = if mask.is_some() { softmax.zero_if_nan() } else { softmax }.cast(q.dtype());
        Ok(Self { q, k, v, scale, scores, weights })
    }
}

fn forward(node: Node) -> Result<Vec<Expr>> {
    let Attention { v, scores, weights, .. } = Attention::of(node)?;
    Ok(vec![weights.matmul(v)?, scores.log_sum_exp(&[3])?])
}

fn backward<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    let Attention { q, k, v, scale, weights, .. } = Attention::of(node.implied(&["logsumexp"]))?;
    let gradient = node.tensor("grad_out")?;
    let expected = (gradient * node.tensor("out")?).sum(&[3])?;
    let of_scores = weights * (gradient.matmul_transposed(v)? - expected) * scale;
    let shared_heads = node.tensor("key")?.size(1)?;
    let over_sharers = |x: Expr<'d>| x.split_axis(1, shared_heads)?.sum(&[2]);
    Ok(vec![
        of_scores.matmul(k)?,
        over_sharers(of_scores.transpose_matrices()?.matmul(q)?)?,
        over_sharers(weights.transpose_matrices()?.matmul(gradient)?)?,
    ])
}
