//! GroupQueryAttention, the attention of language models from ONNX Runtime's builder.
//!
//! Each sequence of a batch has its own length, and the cache may be a buffer that is longer than all.
//! So the new keys and values are not joined to the cache, but placed in it.

use anyhow::{Result, bail, ensure};
use ge_ops::{Op, Predicate};
use ge_tensor::{DType, Dim};

use super::attention::scale;
use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[Importer::many("GroupQueryAttention", 1, grouped_attention)
    .note("No quantised cache, and no sliding_window_cache")];

/// Where each sequence stands, in i32 of the shape `[batch or 1, 1]`.
#[derive(Clone, Copy)]
struct Progress<'d> {
    /// The position of the first query.
    start: Expr<'d>,
    /// How many keys count after this step.
    length: Expr<'d>,
    /// How many of the new keys enter the cache.
    added: Expr<'d>,
}

impl<'d> Progress<'d> {
    fn of(node: Node<'d>, queries: Dim) -> Result<Self> {
        let per_sequence = |value: Expr<'d>| value.cast(DType::I32).flatten()?.unsqueeze(1);
        let length = per_sequence(node.input(5)?)? + 1;
        let added = per_sequence(node.optional(16).unwrap_or_else(|| node.draft().dim(queries)))?;
        // A prompt that is padded on the right is longer than its sequence.
        let start = match node.filled(3) {
            Some(_) => (length - added).max(0),
            None => per_sequence(length.alike(0))?,
        };
        Ok(Self { start, length, added })
    }

    fn query_positions(self, count: Dim) -> Result<Expr<'d>> {
        Ok(self.start + self.start.draft().iota(count)?.cast(DType::I32))
    }

    /// A cache of `capacity` tokens with the past ones, then the new ones, and then zeros.
    fn place(self, past: Option<Expr<'d>>, new: Expr<'d>, capacity: &Dim) -> Result<Expr<'d>> {
        let padded = |x: Expr<'d>| x.pad_axis(2, 0, capacity - x.dim(2), 0.0);
        let Some(past) = past else { return padded(new) };
        let [batch, _, count, _] = new.dims()?;
        let offset = past.draft().iota(capacity)?.cast(DType::I32) - self.start;
        let moved = if count.is_one() {
            new
        } else {
            let first = past.draft().iota(batch)?.cast(DType::I32).unsqueeze(1)? * count.clone();
            let rows = new.swap_axes(1, 2)?.merge_axes(0..2)?;
            rows.gather(0, first + offset.clamp(0, count - 1))?.swap_axes(1, 2)?
        };
        let per_token = |condition: Expr<'d>| condition.unsqueeze_all(&[1, 3]);
        Ok(per_token(offset.lt(0))?
            .select(padded(past)?, per_token(offset.lt(self.added))?.select(moved, 0.0)))
    }

    /// The same for a cache that only the device sees, where what lies beyond a sequence's length is of no account.
    fn append(self, past: Expr<'d>, new: Expr<'d>, capacity: &Dim) -> Result<Expr<'d>> {
        let table = past.pad_axis(2, 0, capacity - past.dim(2), 0.0)?;
        past.draft()
            .op(Op::Put { axis: 2 }, &[table, self.query_positions(new.dim(2))?.unsqueeze_all(&[1, 3])?, new])
    }

    /// Which keys each query sees, as `[batch, 1, queries, keys]`.
    fn visible(self, node: Node<'d>, queries: Dim, keys: Dim) -> Result<Expr<'d>> {
        let key = node.draft().iota(keys.clone())?.cast(DType::I32);
        let (is_causal, window) =
            (node.attribute_or("causal", true)?, node.attribute_or::<i64>("local_window_size", -1)?);
        if !is_causal {
            ensure!(window < 0, "local_window_size needs causal attention");
            return key.lt(self.length).unsqueeze_all(&[1, 2]);
        }
        let mut last = self.query_positions(queries.clone())?.min(self.length - 1);
        if node.optional(16).is_none() && !queries.is_one() {
            // This changes nothing, but shows without the data which keys no query sees.
            last = last.min(node.draft().iota(queries.clone())?.cast(DType::I32) + (keys - queries).max(0));
        }
        let last = last.unsqueeze_all(&[1, 3])?;
        Ok(if window > 0 { key.le(last) & key.gt(last - window.min(i32::MAX.into())) } else { key.le(last) })
    }
}

/// The heads of the queries, keys and values, which may all lie in the first input.
fn heads(node: Node) -> Result<[Expr; 3]> {
    let (count, shared): (usize, usize) = (node.required("num_heads")?, node.required("kv_num_heads")?);
    let query = node.input(0)?;
    let parts = match (node.optional(1), node.optional(2)) {
        (Some(key), Some(value)) => vec![query, key, value],
        (None, None) => {
            let depth = query.split_axis(2, count + 2 * shared)?.dim(3);
            query.split(2, &[&depth * count, &depth * shared, &depth * shared])?
        }
        _ => bail!("key and value must come together"),
    };
    Ok([parts[0].split_heads(count)?, parts[1].split_heads(shared)?, parts[2].split_heads(shared)?])
}

/// Applies the norms of the queries and the keys, and then the rotary embedding.
fn prepare<'d>(
    node: Node<'d>,
    [q, k]: [Expr<'d>; 2],
    progress: Progress<'d>,
    total: &Dim,
) -> Result<[Expr<'d>; 2]> {
    let epsilon = node.attribute_or("qk_norm_epsilon", 1e-6)?;
    let normalised = |x: Expr<'d>, gain: usize, own_epsilon| {
        let epsilon = node.attribute_or(own_epsilon, epsilon)?;
        node.optional(gain).map_or(Ok(x), |gain| anyhow::Ok(x.rms_norm(&[3], epsilon)? * gain))
    };
    let (q, k) = (normalised(q, 14, "q_norm_epsilon")?, normalised(k, 15, "k_norm_epsilon")?);
    let (is_interleaved, tables, given) =
        (node.flag("rotary_interleaved")?, [7, 8].map(|at| node.optional(at)), node.optional(9));
    if !node.flag("do_rotary")? {
        return Ok([q, k]);
    }
    let [Some(cos), Some(sin)] = tables else { bail!("do_rotary needs cos_cache and sin_cache") };
    let positions = match given {
        None => progress.query_positions(q.dim(2))?,
        Some(given) if node.optional(16).is_some() => given,
        Some(given) => {
            // In a first prompt, ONNX Runtime counts on from the first position that it is given.
            let counted = given.flatten()?.at(0, 0)? + node.draft().iota(q.dim(2))?;
            node.draft().dim(q.dim(2)).eq(total.clone()).select(counted, given)
        }
    };
    let angles = [cos.gather(0, positions)?, sin.gather(0, positions)?];
    let k = if k.dim(2).is_zero() { k } else { k.rotate_pairs(angles, is_interleaved)? };
    Ok([q.rotate_pairs(angles, is_interleaved)?, k])
}

/// The score of one more key, whose value is zero, for each head.
fn sink(node: Node) -> Result<Option<Expr>> {
    let is_smooth = node.attribute_or::<i64>("smooth_softmax", 0)? == 1;
    match node.optional(11) {
        Some(scores) => scores.flatten()?.unsqueeze_all(&[1, 2]).map(Some),
        None => Ok(is_smooth.then_some(node.input(0)?.alike(0.0))),
    }
}

fn grouped_attention<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    let [q, k, v] = heads(node)?;
    let (queries, total) = (q.dim(2), node.input(6)?.to_size("total_sequence_length")?);
    let progress = Progress::of(node, queries.clone())?;
    let [q, k] = prepare(node, [q, k], progress, &total)?;
    let capacity = node.optional(3).map_or(total.clone(), |past| past.dim(2).max(&total));
    let complaint =
        format!("total_sequence_length is {total}, which leaves no room for {queries} new tokens");
    node.draft().require(k.dim(2), Predicate::Le, capacity.clone(), complaint)?;
    // A layer without new keys reads the cache of another.
    let cached = |input, new: Expr<'d>| match node.filled(input) {
        Some(past) if new.dim(2).is_zero() => Ok(past),
        Some(past) if node.is_state(input) && node.optional(16).is_none() => {
            progress.append(past, new, &capacity)
        }
        past => progress.place(past, new, &capacity),
    };
    let (k, v) = (cached(3, k)?, cached(4, v)?);

    // With a sink as one more key, the whole is still a plain attention for the schedule.
    let sink = sink(node)?;
    let with_sink = |x: Expr<'d>| x.pad_axis(2, 0, usize::from(sink.is_some()), 0.0);
    let product = q.attention_scores(with_sink(k)?, scale(node)?)?;
    let softcap = node.attribute_or("softcap", 0.0)?;
    let capped = if softcap > 0.0 { product.scale(softcap.recip()).tanh() * softcap } else { product };
    let keys = capped.dim(3);
    let bias = node
        .optional(10)
        .map(|bias| bias.pad_axis(3, 0, (&keys - bias.dim(3)).max(0), 0.0)?.narrow(3, 0, &keys));
    let visible = progress.visible(node, queries, keys)?;
    let mut added = visible.select(bias.transpose()?.unwrap_or_else(|| capped.alike(0.0)), f64::NEG_INFINITY);
    if let Some(sink) = sink {
        added = capped.positions(3)?.eq(k.dim(2)).select(sink, added);
    }
    let weights = (capped + added).softmax(&[3])?;
    let mut results = vec![weights.weigh_values(with_sink(v)?)?, k, v];
    match node.attribute_or::<i64>("qk_output", 0)? {
        0 => {}
        1 => results.push(visible.select(capped + added, 0.0).narrow(3, 0, total)?),
        2 => results.push(weights.narrow(3, 0, total)?),
        other => bail!("qk_output must be from 0 to 2, not {other}"),
    }
    Ok(results)
}
