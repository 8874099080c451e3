//! Suppression of overlapping boxes.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim};

use crate::draft::{Expr, Suppression};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

const ON_THE_HOST: &str = "on the host";

pub const IMPORTERS: &[Importer] = &[
    Importer::many("CombinedNonMaxSuppression", combined).note(ON_THE_HOST),
    Importer::new("NonMaxSuppression", kept).note(ON_THE_HOST),
    Importer::new("NonMaxSuppressionV2", kept).note(ON_THE_HOST),
    Importer::new("NonMaxSuppressionV3", kept).note(ON_THE_HOST),
    Importer::many("NonMaxSuppressionV4", |n| padded_and_counted(n, &[kept(n)?])).note(ON_THE_HOST),
    Importer::many("NonMaxSuppressionV5", with_scores).note("on the host, unless soft"),
];

/// The first version has the overlap as an attribute, and the first two have no threshold.
fn settings(node: Node) -> Result<Suppression> {
    let input_or = |index, default: f64| {
        node.inputs()
            .get(index)
            .map_or(Ok(node.draft().scalar(DType::F32, default)), |&input: &Expr| input.reshape(&[]))
    };
    Ok(Suppression {
        limit: node.input(2)?.reshape(&[])?,
        overlap: input_or(3, node.attribute_or("iou_threshold", 0.5)?)?,
        threshold: input_or(4, f64::NEG_INFINITY)?,
    })
}

fn kept(node: Node) -> Result<Expr> {
    let rows = settings(node)?.apply(node.input(0)?.unsqueeze(0)?, node.input(1)?.with_rank(3)?, false)?;
    Ok(rows.at(1, 2)?.cast(DType::I32))
}

fn padded_and_counted<'d>(node: Node<'d>, lists: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let count = lists[0].dim(0);
    let missing = match node.flag("pad_to_max_output_size")? {
        true => node.input(2)?.to_size("max_output_size")? - &count,
        false => Dim::ZERO,
    };
    let lists = lists.iter().map(|list| list.pad_axis(0, 0, &missing, 0));
    lists.chain([Ok(node.draft().dim(count).cast(DType::I32))]).collect()
}

fn with_scores(node: Node) -> Result<Vec<Expr>> {
    let (scores, sigma) = (node.input(1)?, node.input(5)?.reshape(&[])?);
    if sigma.constant_value()?.is_some_and(|sigma| sigma.as_f64() == 0.0) {
        let indices = kept(node)?;
        return padded_and_counted(node, &[indices, scores.gather(0, indices)?]);
    }
    let [indices, lowered] = settings(node)?.apply_softly(node.input(0)?, scores, sigma)?;
    let is_valid = lowered.gt(f64::NEG_INFINITY);
    let count = is_valid.cast(DType::I32).sum(&[0])?.reshape(&[])?;
    let length =
        if node.flag("pad_to_max_output_size")? { indices.dim(0) } else { count.to_size("the count")? };
    let cut = |list, dtype| is_valid.select(Expr::cast(list, dtype), 0).narrow(0, 0, &length);
    Ok(vec![cut(indices, DType::I32)?, cut(lowered, scores.dtype())?, count])
}

/// Suppresses within each class, and then takes the best boxes of each image.
fn combined(node: Node) -> Result<Vec<Expr>> {
    let (draft, boxes, scores) = (node.draft(), node.input(0)?, node.input(1)?.swap_axes(1, 2)?);
    let ([batch, classes, count], [_, _, versions, _]) = (scores.dims()?, boxes.dims()?);
    ensure!(
        versions.is_one() || versions == classes,
        "there must be one box for all classes, or one for each"
    );
    let [limit, overlap, threshold] = [2, 4, 5].map(|index| node.input(index)?.reshape(&[]));
    let suppression = Suppression { limit: limit?, overlap: overlap?, threshold: threshold? };
    // Classes that have their own boxes count as images.
    let (boxes, sharing) = (boxes.swap_axes(1, 2)?.merge_axes(0..2)?, classes.div_floor(&versions));
    let rows =
        suppression.apply(boxes, scores.reshape(&[boxes.dim(0), sharing.clone(), count.clone()])?, false)?;
    let places = (rows.at(1, 0)? * sharing + rows.at(1, 1)?) * count.clone() + rows.at(1, 2)?;
    let nothing = draft.full(scores.dtype(), &[scores.element_count()], f64::NEG_INFINITY)?;
    let left = nothing.scatter(places, scores.flatten()?.gather(0, places)?, None)?;

    let mut size = node.input(3)?.to_size("max_total_size")?;
    if node.flag("pad_per_class")? {
        size = size.min(node.input(2)?.to_size("max_output_size_per_class")? * &classes);
    }
    let candidates = &classes * &count;
    let left = left.reshape(&[batch, candidates.clone()])?;
    let [best, places] = left.top_k(1, size.min(&candidates), true)?;
    let is_valid = best.gt(f64::NEG_INFINITY);
    let class = places / count.clone();
    let own_row = if versions.is_one() { places % count.clone() } else { places };
    let corners = boxes.merge_axes(0..2)?.gather(0, places.positions(0)? * (versions * count) + own_row)?;
    let corners = if node.attribute_or("clip_boxes", true)? { corners.clamp(0.0, 1.0) } else { corners };
    let lists = [
        is_valid.unsqueeze(2)?.select(corners, 0.0),
        is_valid.select(best, 0.0),
        is_valid.select(class.cast(DType::F32), 0.0),
    ];
    let padded = lists.into_iter().map(|list| list.pad_axis(1, 0, &size - list.dim(1), 0.0));
    padded.chain([is_valid.cast(DType::I32).sum(&[1])?.flatten()]).collect()
}
