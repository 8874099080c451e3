//! The ONNX front end.

mod graph;
mod narrow;
mod node;
mod ops;
mod proto;
mod table;
mod tensors;
#[cfg(test)]
mod tests;
mod unsupported;
mod weight;
mod wiring;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_files::did_you_mean;
use ge_ir::{Module, Registry};
use ge_tensor::Bytes;
use itertools::Itertools;
pub use table::reference;

use self::graph::{Model, Scope};
use self::proto::{DimensionProto, GraphProto, ModelProto, ValueInfoProto, canonical_domain};
use self::tensors::TensorReader;
use crate::diagnostics::blame_input_shapes;
use crate::draft::Draft;
use crate::signature::{DeclaredInput, DeclaredSize, declare_inputs};
use crate::{ImportOptions, emit, model_file};

/// Weights stay in the mapped file. An error names the file.
pub fn import_onnx(registry: &Registry, path: &Path, options: &ImportOptions) -> Result<Module> {
    import(registry, ge_files::map(path)?, Some(path), options).with_context(|| path.display().to_string())
}

/// A model in memory, which can have no external data.
pub fn import_onnx_bytes(registry: &Registry, bytes: Bytes, options: &ImportOptions) -> Result<Module> {
    import(registry, bytes, None, options)
}

fn import(registry: &Registry, bytes: Bytes, path: Option<&Path>, options: &ImportOptions) -> Result<Module> {
    let is_whole = |model: &ModelProto| model.graph.is_some() && !model.opsets.is_empty();
    let ModelProto { graph, opsets, functions } = model_file::decode(bytes, "an ONNX model", is_whole)?;
    let graph = graph.unwrap_or_default();
    let functions = functions
        .iter()
        .map(|function| ([canonical_domain(&function.domain), &function.name, &function.overload], function));
    let draft = Draft::default();
    let model = Model {
        draft: &draft,
        tensors: TensorReader::new(path),
        options,
        opsets: &opsets,
        functions: functions.collect(),
    };

    let outputs = output_names(&graph, &options.out_nodes)?;
    let nodes = wiring::order(&graph.nodes, &graph.provided().collect(), &outputs, |_| false)?;
    model.refuse_unsupported(&nodes)?;

    // An input with an initializer is a weight, which can be folded and packed, unless the user supplies it.
    let weights: HashSet<_> = graph.provided().skip(graph.inputs.len()).collect();
    let is_fed =
        |input: &&ValueInfoProto| !weights.contains(input.name.as_str()) || options.supplies(&input.name);
    let inputs = graph.inputs.iter().filter(is_fed).collect_vec();
    if let Some(name) = inputs.iter().map(|input| &input.name).duplicates().next() {
        bail!("two inputs are named {name:?}");
    }
    let declared =
        |input: &&ValueInfoProto| declared_input(input).with_context(|| format!("input {:?}", input.name));
    let declared: Vec<_> = inputs.iter().map(declared).try_collect()?;
    let mut scope = Scope::new(&model);
    for (input, value) in inputs.iter().zip(declare_inputs(&draft, &declared, options)?) {
        scope.define(&input.name, value.id());
    }
    let results =
        scope.import_graph(&graph, &nodes, &outputs).map_err(|error| blame_input_shapes(error, options))?;
    let named = outputs.iter().map(|&name| name.to_owned()).zip(results).collect_vec();
    emit::emit(registry, &draft, &named, graph.nodes.len())
}

fn declared_input(input: &ValueInfoProto) -> Result<DeclaredInput> {
    let tensor = input.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
    let tensor = tensor.context("it is not a tensor; sequences, maps and optionals are not supported")?;
    let size = |dim: &DimensionProto| match (dim.value.map(usize::try_from), dim.name.trim()) {
        (Some(Ok(size)), _) => DeclaredSize::Fixed(size),
        // Some exporters give all unknown sizes the same name.
        (_, "" | "?" | "None" | "-1") => DeclaredSize::Unknown,
        (_, name) => DeclaredSize::Named(name.to_owned()),
    };
    Ok(DeclaredInput {
        name: input.name.clone(),
        alias: None,
        dtype: tensors::dtype(tensor.element_type.into())?,
        shape: tensor.shape.as_ref().map(|shape| shape.dims.iter().map(size).collect()),
    })
}

fn output_names<'a>(graph: &'a GraphProto, out_nodes: &[String]) -> Result<Vec<&'a str>> {
    let names: Vec<_> = match out_nodes {
        [] => graph.outputs.iter().map(|output| output.name.as_str()).collect(),
        _ => out_nodes.iter().map(|wanted| find_output(graph, wanted.trim())).try_collect()?,
    };
    ensure!(!names.is_empty(), "the model has no outputs\n  help: name them with --out-nodes");
    Ok(names.into_iter().unique().collect())
}

fn find_output<'a>(graph: &'a GraphProto, wanted: &str) -> Result<&'a str> {
    let tensors =
        || graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str).chain(graph.provided());
    if let Some(tensor) = tensors().find(|&tensor| tensor == wanted && !tensor.is_empty()) {
        return Ok(tensor);
    }
    let indexed =
        wanted.rsplit_once(':').and_then(|(name, index)| Some((name.trim(), index.trim().parse().ok()?)));
    let (name, index): (_, usize) = indexed.unwrap_or((wanted, 0));
    let Some(node) = graph.nodes.iter().find(|node| node.display_name() == name) else {
        let known = graph.nodes.iter().map(|node| node.display_name()).chain(tensors());
        bail!("--out-nodes names {name:?}, which is no node and no tensor{}", did_you_mean(name, known));
    };
    let output = node.outputs.get(index).filter(|output| !output.is_empty());
    Ok(output.with_context(|| format!("--out-nodes: node {name:?} has no output {index}"))?)
}
