//! Turns the control flow of TensorFlow 1 into If and While nodes with their functions.
//!
//! A Switch sends a value to one of its two outputs, and only what reads that one runs. A Merge takes
//! whichever of its inputs has run. A loop is a frame, which values enter by Enter and leave by Exit, and in
//! which each variable has a Merge of its Enter and its NextIteration.

mod guards;
mod regions;

use std::collections::HashMap;

use anyhow::Result;

pub use self::guards::Dataflow;
use self::regions::Raising;
pub use self::regions::is_raised;
use super::proto::GraphDef;
use super::wiring::Port;

/// Rewrites the nodes that `outputs` need. The others stay, with nothing that is needed reading them.
pub fn raise(graph: &mut GraphDef, outputs: &[Port]) -> Result<()> {
    let dataflow = Dataflow::of(&graph.nodes)?;
    if dataflow.is_plain() {
        return Ok(());
    }
    let (nodes, functions) = Raising::run(&dataflow, outputs)?;
    let places: HashMap<_, _> =
        graph.nodes.iter().enumerate().map(|(place, node)| (node.name.clone(), place)).collect();
    for node in nodes {
        match places.get(&node.name) {
            Some(&place) => graph.nodes[place] = node,
            None => graph.nodes.push(node),
        }
    }
    graph.library.get_or_insert_default().functions.extend(functions);
    Ok(())
}
