//! Attention and its companions.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Dim};

use crate::draft::{Expr, Step};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("Attention", 23, attention),
    Importer::many("LinearAttention", 27, linear_attention),
    Importer::new("RotaryEmbedding", 23, rotary_embedding),
];

/// An input as [batch, heads, tokens, depth]. One of rank 3 holds its heads side by side.
fn heads<'d>(node: Node<'d>, index: usize, count_name: &str) -> Result<Expr<'d>> {
    let x = node.input(index)?;
    let count: Option<usize> = node.attribute(count_name)?;
    if x.rank() == 4 {
        return Ok(x);
    }
    x.split_heads(count.with_context(|| format!("{count_name} is missing"))?)
}

fn attention(node: Node) -> Result<Vec<Expr>> {
    let q = heads(node, 0, "q_num_heads")?;
    let mut cache = [heads(node, 1, "kv_num_heads")?, heads(node, 2, "kv_num_heads")?];
    for (present, past) in cache.iter_mut().zip([node.optional(4), node.optional(5)]) {
        if let Some(past) = past {
            *present = Expr::concat(&[past, *present], 2)?;
        }
    }
    let [k, v] = cache;

    let scale = node.attribute_or("scale", (q.size(3)? as f64).sqrt().recip())?;
    let product = (q * scale.sqrt()).matmul_transposed(k.repeat_to(1, q.size(1)?)? * scale.sqrt())?;
    let softcap = node.attribute_or("softcap", 0.0)?;
    let capped = if softcap > 0.0 { (product / softcap).tanh() * softcap } else { product };
    let bias = attention_bias(node, capped)?;
    let scores = bias.map_or(capped, |bias| capped + bias);
    let softmax = scores.cast(node.attribute_or("softmax_precision", q.dtype())?).softmax(&[3])?;
    let weights = if bias.is_some() { softmax.zero_if_nan() } else { softmax }.cast(q.dtype());

    let mixed = weights.cast(v.dtype()).matmul(v.repeat_to(1, q.size(1)?)?)?.cast(q.dtype());
    let y = if node.input(0)?.rank() == 3 { mixed.join_heads()? } else { mixed };
    let stages = [product, capped, scores, weights];
    let shown = stages.get(node.attribute_or::<usize>("qk_matmul_output_mode", 0)?);
    Ok(vec![y, k, v, *shown.context("qk_matmul_output_mode must be from 0 to 3")?])
}

/// What the mask, causality, the windows and the valid lengths add to the scores.
fn attention_bias<'d>(node: Node<'d>, scores: Expr<'d>) -> Result<Option<Expr<'d>>> {
    let (dtype, keys) = (scores.dtype(), scores.positions(3)?);
    let lengths = node.optional(6).map(|lengths| lengths.along(0, scores)).transpose()?;
    let queries = match (node.optional(4), lengths) {
        (Some(past), _) => scores.positions(2)? + past.dim(2),
        (None, Some(lengths)) => scores.positions(2)? + (lengths - scores.dim(2)),
        (None, None) => scores.positions(2)?,
    };
    let (left, right) = (
        node.attribute_or::<i64>("left_window_size", -1)?,
        node.attribute_or::<i64>("right_window_size", -1)?,
    );
    let conditions = [
        node.flag("is_causal")?.then(|| keys.le(queries)),
        (left >= 0).then(|| (queries - keys).le(left)),
        (right >= 0).then(|| (keys - queries).le(right)),
        lengths.map(|lengths| keys.lt(lengths)),
    ];
    let allowed = conditions.into_iter().flatten().reduce(|a, b| a & b);

    let mask = node.optional(3).map(|mask| {
        let last = mask.axis(-1)?;
        let missing = (scores.dim(3) - mask.dim(last)).max(Dim::ZERO);
        mask.as_score_bias(dtype).pad_axis(last, 0, missing, f64::NEG_INFINITY)
    });
    let biases = [mask.transpose()?, allowed.map(|allowed| allowed.as_score_bias(dtype))];
    Ok(biases.into_iter().flatten().reduce(|a, b| a + b))
}

fn rotary_embedding(node: Node) -> Result<Expr> {
    let x = heads(node, 0, "num_heads")?;
    let table = |index| node.optional(3).map_or(node.input(index), |at| node.input(index)?.gather(0, at));
    let y = rotated(node, x, [table(1)?, table(2)?])?;
    if node.input(0)?.rank() == 3 { y.join_heads() } else { Ok(y) }
}

/// Rotates heads as the attributes of a RotaryEmbedding say.
pub fn rotated<'d>(node: Node<'d>, x: Expr<'d>, angles: [Expr<'d>; 2]) -> Result<Expr<'d>> {
    let count = match node.attribute_or("rotary_embedding_dim", 0)? {
        0 => x.size(3)?,
        count => count,
    };
    let pairs = angles[0].size(angles[0].axis(-1)?)?;
    ensure!(2 * pairs == count, "it rotates {count} values of each head, but has angles for {pairs} pairs");
    x.rotate_pairs([angles[0].with_rank(3)?, angles[1].with_rank(3)?], node.flag("interleaved")?)
}

pub fn linear_attention<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    node.without_effect(&["chunk_size"]);
    let rules = [
        ("gated_delta", (true, true)),
        ("gated", (true, false)),
        ("delta", (false, true)),
        ("linear", (false, false)),
    ];
    let (is_gated, is_delta) = node.choice("update_rule", &rules)?;
    let key_heads = node.required("kv_num_heads")?;
    let state_heads = match node.attribute_or("v_num_heads", 0)? {
        0 => key_heads,
        heads => heads,
    };
    // Each sequence becomes [tokens, batch, heads, depth].
    let sequence = |index, heads| {
        node.input(index)?.dims::<3>()?;
        node.input(index)?.cast(DType::F32).split_axis(2, heads)?.transpose(&[1, 0, 2, 3])
    };
    let q = sequence(0, node.required("q_num_heads")?)?;
    let output_heads = state_heads.max(q.size(2)?);
    let q = q.repeat_to(2, output_heads)?;
    let k = sequence(1, key_heads)?.repeat_to(2, state_heads)?;
    let v = sequence(2, state_heads)?;
    let decay = is_gated.then(|| sequence(4, state_heads)).transpose()?;
    let beta = is_delta.then(|| sequence(5, node.input(5)?.size(2)?)).transpose()?;
    let scale = match node.attribute_or("scale", 0.0)? {
        0.0 => (q.size(3)? as f64).sqrt().recip(),
        scale => scale,
    };

    let dtype = node.input(0)?.dtype();
    let state_type = node.optional(3).map_or(dtype, Expr::dtype);
    let initial = match node.optional(3) {
        Some(past) => past.cast(DType::F32),
        None => node.draft().full(DType::F32, &[k.dim(1), k.dim(2), k.dim(3), v.dim(3)], 0.0)?,
    };
    let results = node.draft().repeat(q.dim(0), &[initial], &|token, carried| {
        let column = |sequence: Expr<'d>| sequence.gather(0, token)?.unsqueeze(3);
        let mut state = carried[0];
        if let Some(decay) = decay {
            state = state * column(decay)?.exp();
        }
        let mut update = v.gather(0, token)?.unsqueeze(2)?;
        if let Some(beta) = beta {
            update = column(beta)? * (update - (state * column(k)?).sum(&[2])?);
        }
        state = state + column(k)? * update;
        let read = (state.repeat_to(1, output_heads)? * column(q)?).sum(&[2])? * scale;
        let mut collected = vec![read.merge_axes(1..4)?];
        collected.extend(node.wants(2).then_some(state));
        Ok(Step::new(vec![state], collected))
    })?;
    let mut outputs =
        vec![results.collected[0].move_axis(0, 1)?.cast(dtype), results.carried[0].cast(state_type)];
    if let Some(states) = results.collected.get(1) {
        outputs.push(states.move_axis(0, 1)?.cast(state_type));
    }
    Ok(outputs)
}
