//! The front end for frozen TensorFlow graphs.

mod dataflow;
mod graph;
mod node;
mod ops;
mod proto;
mod table;
mod tensors;
#[cfg(test)]
mod tests;
mod wiring;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Module, Registry};
use ge_tensor::Bytes;
use itertools::Itertools;
pub use table::reference;

use self::dataflow::Dataflow;
use self::graph::{HOW_TO_FREEZE, Model, Scope};
use self::proto::{GraphDef, NodeDef, Value};
use self::wiring::Port;
use crate::diagnostics::blame_input_shapes;
use crate::draft::Draft;
use crate::signature::{DeclaredInput, DeclaredSize, declare_inputs};
use crate::{ImportOptions, emit, model_file};

/// Up to this version of a graph's producer, a placeholder's empty shape could mean any shape.
const LAST_AMBIGUOUS_PRODUCER: i32 = 21;

/// Weights stay in the mapped file. An error names the file.
pub fn import_tensorflow(registry: &Registry, path: &Path, options: &ImportOptions) -> Result<Module> {
    ensure!(!path.join("saved_model.pb").exists(), "{}: it is a SavedModel{HOW_TO_FREEZE}", path.display());
    import_tensorflow_bytes(registry, ge_files::map(path)?, options)
        .with_context(|| path.display().to_string())
}

/// A frozen graph in memory.
pub fn import_tensorflow_bytes(registry: &Registry, bytes: Bytes, options: &ImportOptions) -> Result<Module> {
    // A SavedModel starts with its schema version, 1, and then its first graph.
    ensure!(!bytes.starts_with(&[0x08, 0x01, 0x12]), "it is a SavedModel{HOW_TO_FREEZE}");
    let is_text = bytes.trim_ascii_start().starts_with(b"node {");
    ensure!(!is_text, "it is a graph in text form\n  help: write it with as_text=False");
    let is_whole =
        |graph: &GraphDef| !graph.nodes.is_empty() && graph.nodes.iter().all(|node| !node.op.is_empty());
    let mut graph = model_file::decode(bytes, "a frozen TensorFlow graph", is_whole)?;
    // These come first, as nothing reads the default of an input that the user supplies.
    let last_nodes = {
        let dataflow = Dataflow::of(&graph.nodes)?;
        wiring::find_outputs(&graph.nodes, |name| dataflow.always_runs(name))
    };
    settle_inputs(&mut graph, options);

    let outputs = match &options.out_nodes[..] {
        [] => last_nodes.iter().map(|node| Port::new(node, 0)).collect_vec(),
        names => names.iter().map(|name| Port::parse(name.trim())).unique().collect(),
    };
    ensure!(!outputs.is_empty(), "no node looks like an output\n  help: name the outputs with --out-nodes");
    let source_nodes = graph.nodes.len();
    dataflow::raise(&mut graph, &outputs)?;
    let nodes = wiring::order(&graph.nodes, &HashSet::new(), &outputs)?;
    let functions = graph.library.iter().flat_map(|library| &library.functions);
    let functions = functions.map(|function| (function.signature.name.as_str(), function)).collect();
    let draft = Draft::default();
    let model = Model { draft: &draft, options, functions };
    model.refuse_unsupported(&nodes)?;

    // An input that nothing reads is kept for callers who feed it, unless its type cannot be, or freezing
    // made it up.
    let needed: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
    let is_kept = |node: &&NodeDef| {
        let is_leftover = node.name.starts_with("unused_control_flow_input") && !options.supplies(&node.name);
        needed.contains(&node.name)
            || (!is_leftover && declared_input(node).is_ok_and(|input| input.shape.is_some()))
    };
    let inputs = graph.nodes.iter().filter(|node| node.is_input()).filter(is_kept).collect_vec();
    let declared = |node: &&NodeDef| declared_input(node).with_context(|| format!("input {:?}", node.name));
    let declared: Vec<_> = inputs.iter().map(declared).try_collect()?;
    let mut scope = Scope::new(&model);
    for (input, value) in inputs.iter().zip(declare_inputs(&draft, &declared, options)?) {
        scope.define(&input.name, value.id());
    }
    // How many results a node has is known only once it is imported.
    let names = RefCell::new(Vec::new());
    let results = scope.import(&nodes, true, &|scope| {
        let all = outputs
            .iter()
            .flat_map(|port| (0..scope.results_of(port.node).len()).map(|index| Port::new(port.node, index)));
        let all = all.collect_vec();
        let ports = if options.out_nodes.is_empty() { &all } else { &outputs };
        names.replace(ports.iter().map(|port| port.name()).collect());
        scope.values_at(ports)
    });
    let results = results.map_err(|error| blame_input_shapes(error, options))?;
    let named = names.take().into_iter().zip(results.into_iter().map(|value| value.id())).collect_vec();
    emit::emit(registry, &draft, &named, source_nodes)
}

/// Makes plain placeholders of the inputs that the user supplies, where the graph leaves that open.
fn settle_inputs(graph: &mut GraphDef, options: &ImportOptions) {
    let is_old = graph.versions.as_ref().is_none_or(|versions| versions.producer <= LAST_AMBIGUOUS_PRODUCER);
    for node in &mut graph.nodes {
        let is_supplied =
            |node: &NodeDef| options.supplies(&node.name) || options.supplies(&format!("{}:0", node.name));
        if node.op == "PlaceholderWithDefault" && is_supplied(node) {
            (node.op, node.inputs) = ("Placeholder".to_owned(), Vec::new());
        } else if is_old && node.is_input() && declares_scalar(node) {
            if is_supplied(node) {
                node.attributes.retain(|attribute| attribute.name != "shape");
            } else {
                let name = &node.name;
                tracing::warn!(
                    "input {name:?} declares no shape, and is taken for a scalar; --input-shape sets another"
                );
            }
        }
    }
}

fn declares_scalar(node: &NodeDef) -> bool {
    declared_input(node).is_ok_and(|input| input.shape.is_some_and(|shape| shape.is_empty()))
}

fn declared_input(node: &NodeDef) -> Result<DeclaredInput> {
    let Some(Value::Type(code)) = node.attribute("dtype") else { bail!("it has no element type") };
    let size =
        |dim: &proto::Dimension| usize::try_from(dim.size).map_or(DeclaredSize::Unknown, DeclaredSize::Fixed);
    let shape = match node.attribute("shape") {
        Some(Value::Shape(shape)) if !shape.has_unknown_rank => Some(shape.dims.iter().map(size).collect()),
        _ => None,
    };
    let alias = Some(format!("{}:0", node.name));
    Ok(DeclaredInput { name: node.name.clone(), alias, dtype: tensors::dtype(*code)?, shape })
}
