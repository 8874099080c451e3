//! Checks how the nodes of a graph are connected, and orders them.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use ge_files::did_you_mean;

use super::proto::{GraphProto, NodeProto};
use crate::order::{cycle_error, dependencies_first};

impl GraphProto {
    /// The names that have a value before any node runs.
    pub fn provided(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().filter_map(|sparse| sparse.values.as_ref());
        let tensors = self.initializers.iter().chain(sparse).map(|tensor| tensor.name.as_str());
        self.inputs.iter().map(|input| input.name.as_str()).chain(tensors)
    }

    /// The names that a subgraph takes from the graphs around it.
    fn captured(&self) -> Vec<&str> {
        let produced = self.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
        let own: HashSet<_> = self.provided().chain(produced).collect();
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        self.nodes
            .iter()
            .flat_map(NodeProto::reads)
            .chain(outputs)
            .filter(|name| !own.contains(name))
            .collect()
    }
}

impl NodeProto {
    pub fn reads(&self) -> Vec<&str> {
        let inputs = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        inputs.chain(self.subgraphs().flat_map(GraphProto::captured)).collect()
    }
}

/// The nodes that `outputs` need, in an order in which they can run.
///
/// `provided` are the graph's own inputs and initializers, and `is_outer` knows the names around it.
pub fn order<'a>(
    nodes: &'a [NodeProto],
    provided: &HashSet<&'a str>,
    outputs: &[&str],
    is_outer: impl Fn(&str) -> bool,
) -> Result<Vec<&'a NodeProto>> {
    let mut producers: HashMap<&str, usize> = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let this = node.display_name();
            if let Some(first) = producers.insert(name, index) {
                bail!("nodes {:?} and {this:?} both produce {name:?}", nodes[first].display_name());
            }
            if provided.contains(name.as_str()) {
                bail!("node {this:?} produces {name:?}, which is already an input or an initializer");
            }
        }
    }
    let producers_of =
        |names: &[&str]| names.iter().filter_map(|name| producers.get(name).copied()).collect::<Vec<_>>();
    let reads: Vec<_> = nodes.iter().map(NodeProto::reads).collect();
    let reads_from: Vec<_> = reads.iter().map(|names| producers_of(names)).collect();
    let order = dependencies_first(&reads_from, producers_of(outputs))
        .map_err(|cycle| cycle_error(cycle.iter().map(|&index| nodes[index].display_name())))?;

    let is_undefined =
        |name: &&&str| !producers.contains_key(**name) && !provided.contains(**name) && !is_outer(name);
    let help = |name| {
        let mut known: Vec<_> = producers.keys().chain(provided).collect();
        known.sort_unstable();
        did_you_mean(name, known)
    };
    for &index in &order {
        if let Some(name) = reads[index].iter().find(is_undefined) {
            let node = &nodes[index];
            bail!(
                "node {:?} ({}) reads {name:?}, which nothing defines{}",
                node.display_name(),
                node.op_type,
                help(name)
            );
        }
    }
    if let Some(name) = outputs.iter().find(is_undefined) {
        bail!("nothing defines the output {name:?}{}", help(name));
    }
    Ok(order.into_iter().map(|index| &nodes[index]).collect())
}
