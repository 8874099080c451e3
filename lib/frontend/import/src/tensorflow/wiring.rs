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
    pub index: usize,
}

impl<'a> Port<'a> {
    /// `node`, `node:1` or, inside a function, `node:output_name:1`.
    pub fn parse(text: &'a str) -> Self {
        let Some((node, index)) =
            text.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)))
        else {
            return Self { node: text, index: 0 };
        };
        let (node, output) = node.split_once(':').unwrap_or((node, ""));
        // The only outputs of supported ops that are not their op's first.
        let later_outputs = [
            "indices",
            "batch_mean",
            "batch_variance",
            "reserve_space_1",
            "reserve_space_2",
            "reserve_space_3",
        ];
        Self { node, index: usize::saturating_add(index, later_outputs.contains(&output).into()) }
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
            "node {:?} is in a loop of Switch and Merge nodes, which is not supported\n  \
             help: freeze the graph with convert_variables_to_constants_v2(function, lower_control_flow=False)",
            nodes[cycle[0]].name
        ),
        Err(cycle) => Err(cycle_error(cycle.iter().map(|&number| nodes[number].name.as_str()))),
    }
}

/// The nodes that nothing reads or waits for, and that give a result.
pub fn find_outputs(nodes: &[NodeDef]) -> Vec<String> {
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
        is_last && !(is_constant && is_leftover(node))
    };
    nodes.iter().filter(is_output).map(|node| node.name.clone()).collect()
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
