//! Matrix products and convolutions.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::{Fields, contents, crops_and_padding, padded, paddings, steps};
use crate::draft::{Expr, Label, Labelled, Sliding};
use crate::mlir::node::Node;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("stablehlo.dot", |n| {
        let [a, b] = widened(n.operands()?, n.dtype()?);
        Ok(a.matmul(b)?.cast(n.dtype()?))
    }),
    Importer::new("stablehlo.dot_general", dot_general),
    Importer::new("stablehlo.convolution", convolution),
    Importer::new("stablehlo.batch_norm_inference", |n| {
        let ([x, gain, bias, mean, variance], axis) = (n.operands()?, n.attr("feature_index")?);
        let [gain, bias, mean, variance] = [gain, bias, mean, variance].map(|part| part.along(axis, x));
        x.batch_norm([gain?, bias?, mean?, variance?], n.attr("epsilon")?)
    }),
];

/// The operands in the type of the result, unless that would lose digits.
fn widened([a, b]: [Expr<'_>; 2], result: DType) -> [Expr<'_>; 2] {
    let narrows = result.is_float()
        && a.dtype() == b.dtype()
        && a.dtype().is_float()
        && a.dtype().bytes() > result.bytes();
    if narrows { [a, b] } else { [a.cast(result), b.cast(result)] }
}

fn dot_general(n: Node<'_>) -> Result<Expr<'_>> {
    let ([a, b], fields) = (widened(n.operands()?, n.dtype()?), Fields::of(n, "dot_dimension_numbers")?);
    let axes = |side: &str, x: Expr| {
        let [batch, summed] = ["batching", "contracting"]
            .map(|kind| fields.axes(&format!("{side}_{kind}_dimensions"), x.rank()));
        anyhow::Ok((batch?, summed?))
    };
    let ((batch, summed), (right_batch, right_summed)) = (axes("lhs", a)?, axes("rhs", b)?);
    ensure!(
        batch.len() == right_batch.len() && summed.len() == right_summed.len(),
        "its axes do not pair up"
    );

    // An axis of the left operand is its own label, which the right one shares where they pair up.
    let (mut labels, mut shape) = ((a.rank()..a.rank() + b.rank()).collect_vec(), b.shape());
    for (&left, &right) in izip!(&batch, &right_batch).chain(izip!(&summed, &right_summed)) {
        (labels[right], shape[right]) = (left, a.dim(left));
    }
    let free = a.all_axes().into_iter().chain(labels.clone()).filter(|label| !summed.contains(label));
    let kept = batch.iter().copied().chain(free).unique().collect_vec();
    let (a, b) = (Labelled::new(a, a.all_axes())?, Labelled::new(n.scope.with_shape(b, &shape)?, labels)?);
    let product = if summed.is_empty() {
        a.arranged(&kept)? * b.arranged(&kept)?
    } else {
        a.contract(b, &kept)?.arranged(&kept)?
    };
    Ok(product.cast(n.dtype()?))
}

/// The place of each axis in the orders `[batch, channels, ...]` and `[outputs, inputs, ...]`, for the image,
/// the weights and the result. The attribute reads `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
fn layouts(n: Node) -> Result<[Vec<Label>; 3]> {
    let text = contents(n, "dimension_numbers")?;
    let place = |word: &str| match word.trim() {
        "b" | "o" => Some(0),
        "f" | "i" => Some(1),
        number => number.parse::<u8>().ok().map(|number| usize::from(number) + 2),
    };
    let layout = |list: &str| list.split(']').next()?.split(',').map(place).collect::<Option<Vec<_>>>();
    let layouts: Option<Vec<_>> = text.split('[').skip(1).map(layout).collect();
    let is_whole = |layouts: &[Vec<Label>; 3]| {
        let rank = layouts[0].len();
        rank >= 2 && layouts.iter().all(|layout| layout.iter().copied().sorted().eq(0..rank))
    };
    let layouts = layouts.and_then(|layouts| layouts.try_into().ok()).filter(is_whole);
    layouts.with_context(|| format!("`dimension_numbers` is {text}, which does not name each axis once"))
}

fn convolution(n: Node<'_>) -> Result<Expr<'_>> {
    let ([x, weights], [image_layout, weights_layout, result_layout]) = (n.operands()?, layouts(n)?);
    let (all, count) = ((0..image_layout.len()).collect_vec(), image_layout.len() - 2);
    let [groups, batch_groups] =
        ["feature_group_count", "batch_group_count"].map(|name| n.attr::<usize>(name));
    let (groups, batch_groups) = (groups?, batch_groups?);
    let reversed = n.optional::<Vec<bool>>("window_reversal")?.unwrap_or_default();
    let (strides, dilations) = (steps(n, "window_strides", count)?, steps(n, "rhs_dilation", count)?);
    let (gaps, amounts) = (steps(n, "lhs_dilation", count)?, paddings(n, count)?);

    let mut x = Labelled::new(x, image_layout)?.arranged(&all)?;
    let weights = Labelled::new(weights, weights_layout)?.arranged(&all)?;
    let weights = reversed
        .iter()
        .positions(|&is_reversed| is_reversed)
        .try_fold(weights, |w, axis| w.flip(axis + 2))?;
    if batch_groups != 1 {
        x = x.split_axis(0, batch_groups)?.swap_axes(0, 1)?.merge_axes(1..3)?;
    }
    let window = Window { strides: &strides, dilations: &dilations, gaps: &gaps, amounts: &amounts };
    let (groups, [x, weights]) = (groups.saturating_mul(batch_groups), widened([x, weights], n.dtype()?));
    let y = window.convolve(x, weights, groups)?;
    Labelled::new(y.cast(n.dtype()?), all)?.arranged(&result_layout)
}

struct Window<'w> {
    strides: &'w [usize],
    dilations: &'w [usize],
    /// How far apart the image's pixels are moved first.
    gaps: &'w [usize],
    amounts: &'w [(i64, i64)],
}

impl Window<'_> {
    fn convolve<'d>(&self, x: Expr<'d>, weights: Expr<'d>, groups: usize) -> Result<Expr<'d>> {
        let (crops, padding) = crops_and_padding(self.amounts);
        let sliding = |strides: &[usize]| {
            Sliding::new(weights.kernel_size()?, strides.to_vec(), self.dilations.to_vec(), padding.clone())
        };
        let is_plain = |steps: &[usize]| steps.iter().all(|&step| step == 1);
        if is_plain(self.gaps) || !is_plain(self.strides) {
            let spread = x.spread(&[&[1, 1], self.gaps].concat(), x.alike(0))?;
            let sliding = sliding(self.strides)?;
            return padded(spread, &crops, x.alike(0))?
                .multiply_narrowly(weights, |x, w| x.conv(w, &sliding, groups));
        }
        // That is a transposed convolution, which spends no product on the gaps.
        let sliding = sliding(self.gaps)?;
        let crop = |(axis, gap, &(before, after)): (usize, &usize, &(i64, i64))| {
            let overhang = Dim::from(sliding.reach(axis)) - 1;
            (&overhang - before, (x.dim(axis + 2) - 1) * gap + 1 + before + after - &overhang)
        };
        let crops = izip!(0.., self.gaps, self.amounts).map(crop).collect_vec();
        let flipped = weights.spatial_axes()?.into_iter().try_fold(weights, Expr::flip)?;
        x.conv_transpose(
            flipped.split_axis(0, groups)?.swap_axes(1, 2)?.merge_axes(0..2)?,
            &sliding,
            groups,
            &crops,
        )
    }
}
