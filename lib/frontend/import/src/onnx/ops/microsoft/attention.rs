//! The attention ops of optimised encoders and decoders, whose caches grow by joining.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim};

use super::plus;
use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::ops::attention::linear_attention;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("Attention", 1, attention).note("No shared cache buffer, and no do_rotary"),
    Importer::many("LinearAttention", 1, linear_attention).note("No state_window"),
    Importer::many("MultiHeadAttention", 1, multi_head_attention).note("No shared cache buffer"),
    Importer::many("QAttention", 1, quantized_attention).note("No shared cache buffer, and no do_rotary"),
];

/// What a node adds to its scores.
struct Masking<'d> {
    mask: Option<Expr<'d>>,
    bias: Option<Expr<'d>>,
    /// How many keys come before the first query.
    past: Dim,
}

impl<'d> Masking<'d> {
    fn apply(self, node: Node<'d>, scores: Expr<'d>) -> Result<Expr<'d>> {
        let dtype = scores.dtype();
        // A row that is masked throughout must not become NaN.
        let lowest = if dtype == DType::F16 { -65504.0 } else { f32::MIN.into() };
        let hidden =
            node.draft().scalar(dtype, node.attribute_or::<f64>("mask_filter_value", -1e4)?.max(lowest));
        let mut added =
            self.mask.map(|mask| self.visible(mask, scores)).transpose()?.map(|is| is.select(0.0, hidden));
        if node.flag("unidirectional")? {
            let is_earlier = scores.positions(3)?.le(scores.positions(2)? + self.past.clone());
            // ONNX Runtime lets a lone query see all keys.
            let is_seen = is_earlier | node.draft().dim(scores.dim(2)).eq(1);
            added = Some(is_seen.select(added.unwrap_or_else(|| scores.alike(0.0)), lowest));
        }
        Ok(plus(scores, [added, self.bias].into_iter().flatten().reduce(|a, b| a + b)))
    }

    /// The keys that a mask in any of its forms leaves visible.
    fn visible(&self, mask: Expr<'d>, scores: Expr<'d>) -> Result<Expr<'d>> {
        let [batch, _, queries, keys] = scores.dims()?;
        let raw = match mask.rank() {
            1 => {
                let (key, length) = (scores.positions(3)?.cast(mask.dtype()), mask.dim(0));
                let entries = |first: Dim| mask.narrow(0, first, &batch)?.along(0, scores);
                let is_before_end = key.lt(entries(Dim::ZERO)?);
                if length == batch {
                    return Ok(is_before_end);
                }
                // Only a list of twice the batch holds starts after the ends.
                let has_starts = mask.alike(length.clone()).eq(&batch * 2);
                return Ok(is_before_end & key.ge(has_starts.select(entries(length - &batch)?, 0)));
            }
            2 => mask.unsqueeze_all(&[1, 2])?,
            3 => mask.unsqueeze(1)?,
            4 => mask.narrow(2, &self.past, queries)?.narrow(3, 0, keys)?,
            _ => bail!("the mask must have 1 to 4 axes"),
        };
        Ok(raw.gt(0))
    }
}

pub(super) fn scale(node: Node) -> Result<Option<f64>> {
    Ok(node.attribute("scale")?.filter(|&scale| scale != 0.0))
}

fn attention(node: Node) -> Result<Vec<Expr>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let widths = match node.attribute_or::<Vec<usize>>("qkv_hidden_sizes", Vec::new())?[..] {
        [] => vec![weights.dim(1).div_floor(3); 3],
        [q, k, v] => vec![q.into(), k.into(), v.into()],
        _ => bail!("qkv_hidden_sizes must have three values"),
    };
    // Three products, as in the plain form, which `merge-siblings` joins where that pays.
    let (weights, biases) =
        (weights.split(1, &widths)?, node.optional(2).map(|bias| bias.split(0, &widths)).transpose()?);
    let project =
        |which: usize| anyhow::Ok(plus(x.matmul(weights[which])?, biases.as_ref().map(|all| all[which])));
    self_attention(node, [project(0)?, project(1)?, project(2)?], [3, 4], node.optional(5))
}

fn quantized_attention(node: Node) -> Result<Vec<Expr>> {
    let sums = node.input(0)?.centred(node.optional(6)).matmul(node.input(1)?.centred(node.optional(7)))?;
    let (bias, scale) = (node.input(2)?, node.input(3)?.widen() * node.input(4)?.widen());
    let projected = (sums.cast(DType::F32) * scale).cast(bias.dtype()) + bias;
    self_attention(node, projected.split_into(2)?, [5, 8], None)
}

/// The inputs `mask` and `past` are optional. The latter stacks keys and values, as the second result does.
fn self_attention<'d>(
    node: Node<'d>,
    projected: [Expr<'d>; 3],
    [mask, past]: [usize; 2],
    bias: Option<Expr<'d>>,
) -> Result<Vec<Expr<'d>>> {
    // It matters only with do_rotary.
    node.without_effect(&["rotary_embedding_dim"]);
    let (count, past) = (node.required("num_heads")?, node.optional(past));
    let cached = |which: usize| {
        let new = projected[1 + which].split_heads(count)?;
        past.map_or(Ok(new), |past| Expr::concat(&[past.at(0, which)?, new], 2))
    };
    let (q, k, v) = (projected[0].split_heads(count)?, cached(0)?, cached(1)?);
    let masking =
        Masking { mask: node.optional(mask), bias, past: past.map_or(Dim::ZERO, |past| past.dim(3)) };
    let y = masking.apply(node, q.attention_scores(k, scale(node)?)?)?.softmax(&[3])?.weigh_values(v)?;
    Ok(if node.wants(1) { vec![y, Expr::stack(&[k, v], 0)?] } else { vec![y] })
}

/// The heads of the queries, keys and values, from any of the ways to give them.
fn separate_heads<'d>(node: Node<'d>) -> Result<[Expr<'d>; 3]> {
    let (count, query) = (node.required("num_heads")?, node.input(0)?);
    let unpacked = |packed: Expr<'d>, which: usize| packed.at(3, which)?.merge_axes(2..4);
    let [q, k, v] = match (node.optional(1), node.optional(2)) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(both), None) if both.rank() == 5 => [query, unpacked(both, 0)?, unpacked(both, 1)?],
        (None, None) if query.rank() == 5 => [unpacked(query, 0)?, unpacked(query, 1)?, unpacked(query, 2)?],
        _ => bail!("it needs a key and a value, or them packed into one input of 5 axes"),
    };
    let bias =
        |first: Dim, x: Expr<'d>| node.optional(3).map(|all| all.narrow(0, first, x.dim(2))).transpose();
    // Keys and values that come as heads have their bias already.
    let heads =
        |first, x: Expr<'d>| if x.rank() == 4 { Ok(x) } else { plus(x, bias(first, x)?).split_heads(count) };
    q.dims::<3>().context("the query")?;
    Ok([heads(Dim::ZERO, q)?, heads(q.dim(2), k)?, heads(q.dim(2) * 2, v)?])
}

fn multi_head_attention(node: Node) -> Result<Vec<Expr>> {
    let [q, mut k, mut v] = separate_heads(node)?;
    let (past_keys, past_values) = (node.optional(6), node.optional(7));
    ensure!(past_keys.is_some() == past_values.is_some(), "past_key and past_value must come together");
    if let Some((keys, values)) = past_keys.zip(past_values) {
        (k, v) = (Expr::concat(&[keys, k], 2)?, Expr::concat(&[values, v], 2)?);
    }
    let past = past_keys.map_or(Dim::ZERO, |keys| keys.dim(2));
    let masking = Masking { mask: node.optional(4), bias: node.optional(5), past };
    let scores = masking.apply(node, q.attention_scores(k, scale(node)?)?)?;
    Ok(vec![scores.softmax(&[3])?.weigh_values(v)?, k, v, scores])
}
