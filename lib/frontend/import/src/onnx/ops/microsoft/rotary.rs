//! Rotary position embeddings.

use anyhow::{Result, bail, ensure};

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::ops::attention::rotated;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] =
    &[Importer::new("MRotaryEmbedding", 1, multimodal), Importer::new("RotaryEmbedding", 1, plain)];

/// Rotates input 0 by what `angles` looks up in a table, given the heads.
fn rotate<'d>(node: Node<'d>, angles: impl Fn(Expr<'d>, Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr<'d>> {
    // This only lifts a check of the sequence's length.
    node.without_effect(&["is_packed_batching"]);
    let (x, [cos, sin]) = (node.input(0)?, [node.input(2)?, node.input(3)?]);
    cos.dims::<2>()?;
    let heads = match (x.rank(), node.attribute_or::<usize>("num_heads", 0)?) {
        (4, _) => x,
        (_, 0) => x.split_heads(x.size(2)? / (2 * cos.size(1)?).max(1))?,
        (_, count) => x.split_heads(count)?,
    };
    let y = rotated(node, heads, [angles(cos, heads)?, angles(sin, heads)?])?;
    if x.rank() == 4 { Ok(y) } else { y.join_heads() }
}

fn plain(node: Node) -> Result<Expr> {
    ensure!(
        node.attribute_or("scale", 1.0)? == 1.0,
        "a scale is not supported, as ONNX Runtime gives it no meaning\n  help: multiply the tables by it"
    );
    let given = node.input(1)?;
    rotate(node, |table, heads| {
        // A single position is that of the first token.
        let positions =
            if given.rank() < 2 { given.reshape(&[])? + node.draft().iota(heads.dim(2))? } else { given };
        table.gather(0, positions)
    })
}

/// Each pair takes its position from one of three streams: time, height and width.
fn multimodal(node: Node) -> Result<Expr> {
    let (positions, scale) = (node.input(1)?, node.attribute_or("scale", 1.0)?);
    let Ok([time, height, width]) = <[i64; 3]>::try_from(node.required::<Vec<i64>>("mrope_section")?) else {
        bail!("mrope_section must have three values");
    };
    let layout: i64 = node.attribute_or("mrope_layout", 0)?;
    rotate(node, |table, _| {
        let pair = node.draft().iota(table.dim(1))?;
        let (is_height, is_width) = match layout {
            0 => (pair.ge(time), (pair - time).ge(height)),
            1 => ((pair % 3).eq(1) & (pair / 3).lt(height), (pair % 3).eq(2) & (pair / 3).lt(width)),
            _ => bail!("mrope_layout must be 0 or 1, not {layout}"),
        };
        let stream = |index: usize| table.gather(0, positions.at(0, index)?);
        Ok(is_width.select(stream(2)?, is_height.select(stream(1)?, stream(0)?)).scale(scale))
    })
}
