//! Branches and loops.

use anyhow::{Context, Result, ensure};
use ge_tensor::DType;
use itertools::izip;

use crate::draft::{Expr, Step};
use crate::onnx::node::Node;
use crate::onnx::proto::GraphProto;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("If", 1, branch),
    Importer::many("Loop", 1, repeat)
        .note("Carried values keep their ranks, unless the trip count is constant"),
    Importer::many("Scan", 8, scan).note("No sequence_lens"),
];

fn branch(node: Node) -> Result<Vec<Expr>> {
    // Only one branch is imported if the condition is constant.
    node.without_effect(&["then_branch", "else_branch"]);
    let side = |taken| node.subgraph(if taken { "then_branch" } else { "else_branch" }, &[]);
    node.draft().branch(node.input(0)?.reshape(&[])?, &side)
}

fn repeat(node: Node) -> Result<Vec<Expr>> {
    let scalar = |index| node.optional(index).map(|value| value.reshape(&[])).transpose();
    let (limit, condition) = (scalar(0)?, scalar(1)?);
    let initial = node.inputs_from(2)?;
    let body: &GraphProto = node.required("body")?;
    // The trip's number and its condition are scalars, or vectors of one if the body declares them so.
    let rank = |index: usize| {
        let shape =
            body.inputs.get(index).and_then(|input| input.ty.as_ref()?.tensor.as_ref()?.shape.as_ref());
        shape.map_or(0, |shape| shape.dims.len().min(1))
    };
    let results = node.draft().repeat_while(limit, condition, &initial, &|index, carried| {
        let goes_on = node.draft().scalar(DType::Bool, 1).with_rank(rank(1))?;
        let arguments = [&[index.with_rank(rank(0))?, goes_on], carried].concat();
        let outputs = node.subgraph("body", &arguments)?;
        ensure!(outputs.len() > initial.len(), "the body has too few outputs");
        let step = Step::new(outputs[1..=initial.len()].to_vec(), outputs[1 + initial.len()..].to_vec());
        // As in ONNX Runtime, the body can end the loop even if that was given no condition.
        let continues = outputs[0].reshape(&[])?;
        let may_end = continues.constant_value()?.is_none_or(|holds| holds.as_i64() == 0);
        ensure!(
            limit.is_some() || condition.is_some() || may_end,
            "it has no trip count and no condition, so it never ends"
        );
        Ok(step.continuing_if(continues))
    })?;
    Ok([results.carried, results.collected].concat())
}

fn scan(node: Node) -> Result<Vec<Expr>> {
    if node.opset() >= 9 {
        return scan_one(node, &node.inputs()?);
    }
    // Opset 8 scans each entry of a leading batch axis.
    let inputs = node.inputs_from(1)?;
    let first = node.input(1)?;
    let results = node.draft().repeat(first.dim(first.axis(0)?), &[], &|entry, _| {
        let entries: Vec<_> = inputs.iter().map(|input| input.gather(0, entry)).collect::<Result<_>>()?;
        Ok(Step::new(Vec::new(), scan_one(node, &entries)?))
    })?;
    Ok(results.collected)
}

fn scan_one<'d>(node: Node<'d>, inputs: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let scanned: usize = node.required("num_scan_inputs")?;
    ensure!(
        (1..=inputs.len()).contains(&scanned),
        "num_scan_inputs is {scanned}, of {} inputs",
        inputs.len()
    );
    let (initial, scanned) = inputs.split_at(inputs.len() - scanned);
    let settings = |name, count| {
        let values = node.attribute_or(name, vec![0_i64; count])?;
        ensure!(values.len() == count, "{name} must have {count} values");
        Ok(values)
    };
    let oriented = |x: Expr<'d>, backwards| if backwards != 0 { x.flip(0) } else { Ok(x) };

    let directions = if node.opset() < 9 { "directions" } else { "scan_input_directions" };
    let sequences =
        izip!(scanned, settings("scan_input_axes", scanned.len())?, settings(directions, scanned.len())?)
            .map(|(x, axis, backwards)| oriented(x.move_axis(x.axis(axis)?, 0)?, backwards))
            .collect::<Result<Vec<_>>>()?;
    let results = node.draft().repeat(sequences[0].dim(0), initial, &|index, carried| {
        let slices = sequences.iter().map(|sequence| sequence.gather(0, index));
        let arguments: Vec<_> = carried.iter().copied().map(Ok).chain(slices).collect::<Result<_>>()?;
        let outputs = node.subgraph("body", &arguments)?;
        let (carried, collected) =
            outputs.split_at_checked(initial.len()).context("the body has too few outputs")?;
        Ok(Step::new(carried.to_vec(), collected.to_vec()))
    })?;

    let count = results.collected.len();
    let collected = izip!(
        results.collected,
        settings("scan_output_axes", count)?,
        settings("scan_output_directions", count)?
    )
    .map(|(x, axis, backwards)| oriented(x, backwards)?.move_axis(0, x.axis(axis)?));
    results.carried.into_iter().map(Ok).chain(collected).collect()
}
