//! Tensor names, and the order of a graph's nodes.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use ge_files::did_you_mean;

use super::proto::{NodeDef, Value};
use super::{table, tensors};
use crate::order::{cycle_error, dependencies_first};

/// One output of a node, or an argument of a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Port<'a> {
    pub node: &'a str,
    /// Within a function, the name of the output that `index` counts from.
    output: &'a str,
    pub index: usize,
}

/// The outputs of supported ops that are not their op's first, by the start of the op's name.
const LATER_OUTPUTS: &[(&str, &[&str])] = &[
    ("CombinedNonMaxSuppression", &["nmsed_scores", "nmsed_classes", "valid_detections"]),
    (
        "FusedBatchNorm",
        &["batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"],
    ),
    ("NonMaxSuppressionV4", &["valid_outputs"]),
    ("NonMaxSuppressionV5", &["selected_scores", "valid_outputs"]),
    ("StatelessRandomGetKeyCounter", &["counter", "alg"]),
    ("TensorArrayConcatV3", &["lengths"]),
    ("TensorArrayV3", &["flow"]),
    ("TensorListConcatV2", &["lengths"]),
    ("TensorListPopBack", &["tensor"]),
    ("TopKV2", &["indices"]),
];

impl<'a> Port<'a> {
    pub fn new(node: &'a str, index: usize) -> Self {
        Self { node, output: "", index }
    }

    /// `node`, `node:1` or, inside a function, `node:output_name:1`.
    pub fn parse(text: &'a str) -> Self {
        let Some((node, index)) =
            text.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)))
        else {
            return Self::new(text, 0);
        };
        let (node, output) = node.split_once(':').unwrap_or((node, ""));
        Self { node, output, index }
    }

    pub fn index_among_outputs(self, op: &str) -> usize {
        let later = LATER_OUTPUTS.iter().find(|(stem, _)| op.starts_with(stem));
        let first = later.and_then(|(_, names)| names.iter().position(|&name| name == self.output));
        self.index.saturating_add(first.map_or(0, |position| position + 1))
    }

    /// The first output goes by the node's own name.
    pub fn name(self) -> String {
        if self.index == 0 { self.node.to_owned() } else { format!("{}:{}", self.node, self.index) }
    }
}

/// The nodes that `outputs` need, in an order in which they can run.
pub fn order<'a>(
    nodes: &'a [NodeDef],
    arguments: &HashSet<&str>,
    outputs: &[Port],
) -> Result<Vec<&'a NodeDef>> {
    let mut numbers = HashMap::new();
    for (number, node) in nodes.iter().enumerate() {
        if numbers.insert(node.name.as_str(), number).is_some() {
            bail!("two nodes are named {:?}", node.name);
        }
    }
    let find = |name: &str| {
        let help = || did_you_mean(name, nodes.iter().map(|node| &node.name));
        numbers.get(name).copied().with_context(|| format!("there is no node {name:?}{}", help()))
    };
    let producers = |ports: &mut dyn Iterator<Item = Port>| -> Result<Vec<_>> {
        ports.filter(|port| !arguments.contains(port.node)).map(|port| find(port.node)).collect()
    };
    let reads_from = |node: &NodeDef| {
        producers(&mut node.data_inputs().map(Port::parse))
            .with_context(|| format!("node {:?} ({})", node.name, node.op))
    };
    let reads_from: Vec<_> = nodes.iter().map(reads_from).collect::<Result<_>>()?;
    let order =
        dependencies_first(&reads_from, producers(&mut outputs.iter().copied()).context("the outputs")?);
    match order {
        Ok(order) => Ok(order.into_iter().map(|number| &nodes[number]).collect()),
        Err(cycle) if cycle.iter().any(|&number| nodes[number].op == "NextIteration") => bail!(
            "node {:?} is in a loop of Switch and Merge nodes that is within a function, or has no Exit\n  \
             help: freeze the graph with convert_variables_to_constants_v2(function, lower_control_flow=False)",
            nodes[cycle[0]].name
        ),
        Err(cycle) => Err(cycle_error(cycle.iter().map(|&number| nodes[number].name.as_str()))),
    }
}

/// The nodes that nothing reads or waits for, and that give a result.
pub fn find_outputs(nodes: &[NodeDef], always_runs: impl Fn(&str) -> bool) -> Vec<String> {
    const NOT_RESULTS: &[&str] = &[
        "Assert",
        "Assign",
        "AssignVariableOp",
        "NoOp",
        "PlaceholderWithDefault",
        "SaveV2",
        "VarIsInitializedOp",
    ];
    let inputs = nodes.iter().flat_map(|node| &node.inputs);
    let used: HashSet<_> = inputs.map(|input| Port::parse(input.trim_start_matches('^')).node).collect();
    let constants: HashSet<_> =
        nodes.iter().filter(|node| node.op == "Const").map(|node| node.name.as_str()).collect();
    let is_output = |node: &&NodeDef| {
        let is_constant = node.data_inputs().all(|input| constants.contains(Port::parse(input).node));
        let is_last = !used.contains(node.name.as_str()) && !NOT_RESULTS.contains(&node.op.as_str());
        is_last && always_runs(&node.name) && !(is_constant && is_leftover(node))
    };
    let loops: HashSet<_> =
        nodes.iter().filter(|node| node.op.ends_with("While")).map(|node| node.name.as_str()).collect();
    // TensorFlow gives every variable of a loop a result, whether or not anyone wants it.
    let is_spare = |node: &NodeDef| {
        let (scope, own_name) = node.name.rsplit_once('/').unwrap_or_default();
        node.op == "Exit" || (node.op == "Identity" && (loops.contains(scope) || own_name == "pred_id"))
    };
    let (spare, wanted): (Vec<_>, Vec<_>) = nodes.iter().filter(is_output).partition(|node| is_spare(node));
    (if wanted.is_empty() { spare } else { wanted }).into_iter().map(|node| node.name.clone()).collect()
}

/// Whether an unread constant is one that building or freezing a graph leaves behind. TensorFlow names those itself.
fn is_leftover(node: &NodeDef) -> bool {
    let has_foreign_type = ["T", "dtype"].into_iter().any(
        |name| matches!(node.attribute(name), Some(&Value::Type(code)) if tensors::dtype(code).is_err()),
    );
    let (scope, own_name) = node.name.rsplit_once('/').unwrap_or(("", &node.name));
    let is_called =
        |stems: &[&str]| stems.contains(&own_name.trim_end_matches(|c: char| c == '_' || c.is_ascii_digit()));
    has_foreign_type
        || match node.op.as_str() {
            "Const" => !scope.is_empty() || is_called(&["Const", "unknown", "unused_control_flow_input"]),
            "Identity" => is_called(&["read", "ReadVariableOp"]),
            op => table::find(op).is_none(),
        }
}
