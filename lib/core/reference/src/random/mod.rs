//! Seeded random graphs with their inputs, for testing the compiler against this evaluator.

mod generate;
mod sketch;

use anyhow::Result;
use ge_ops::{Computation, ComputationBuilder, Node, ValueId};
use ge_tensor::Tensor;
pub use sketch::Sketch;

use crate::evaluate;

/// One value for an input of the computation.
#[derive(Clone, Debug)]
pub struct Operand {
    pub tensor: Tensor,
    /// Whether it belongs to the model, as weights do.
    pub is_constant: bool,
}

/// A computation, with a value for each of its inputs.
#[derive(Clone, Debug)]
pub struct RandomGraph {
    pub computation: Computation,
    pub operands: Vec<Operand>,
}

impl RandomGraph {
    /// The operands that are not constants.
    pub fn inputs(&self) -> Vec<Tensor> {
        self.operands
            .iter()
            .filter(|operand| !operand.is_constant)
            .map(|operand| operand.tensor.clone())
            .collect()
    }

    /// The value of the computation's input with this index, if it is a constant.
    pub fn constant(&self, index: usize) -> Option<Tensor> {
        self.operands[index].is_constant.then(|| self.operands[index].tensor.clone())
    }

    /// The outputs, as the reference evaluator computes them.
    pub fn expected(&self) -> Result<Vec<Tensor>> {
        self.values_of(&self.computation.outputs)
    }

    fn values_of(&self, outputs: &[ValueId]) -> Result<Vec<Tensor>> {
        let tensors: Vec<_> = self.operands.iter().map(|operand| operand.tensor.clone()).collect();
        evaluate(&Computation { outputs: outputs.to_vec(), ..self.computation.clone() }, &tensors)
    }

    /// A graph for which `fails` still holds, and from which no output or node can be cut.
    pub fn shrink(self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let size = |graph: &Self| graph.computation.nodes.len() + graph.computation.outputs.len();
        let mut smallest = self;
        loop {
            let nodes: Vec<_> = smallest.computation.iter().map(|(id, _)| id).collect();
            let outputs = &smallest.computation.outputs;
            let ends = nodes.iter().map(|&id| smallest.part(&[id], None));
            let fewer = (0..outputs.len())
                .map(|at| smallest.part(&[&outputs[..at], &outputs[at + 1..]].concat(), None));
            let starts = nodes
                .iter()
                .rev()
                .filter(|id| !outputs.contains(id))
                .map(|&id| smallest.part(outputs, Some(id)));
            let is_smaller =
                |graph: &Self| !graph.computation.outputs.is_empty() && size(graph) < size(&smallest);
            match ends.chain(fewer).chain(starts).filter(is_smaller).find(&mut fails) {
                Some(smaller) => smallest = smaller,
                None => return smallest,
            }
        }
    }

    /// What `outputs` need, with the node `cut` turned into an input.
    fn part(&self, outputs: &[ValueId], cut: Option<ValueId>) -> Self {
        let graph = &self.computation;
        let mut needed = vec![false; graph.value_count()];
        outputs.iter().for_each(|output| needed[output.0] = true);
        for (id, node) in graph.iter().rev().filter(|&(id, _)| Some(id) != cut) {
            if needed[id.0] {
                node.inputs.iter().for_each(|input| needed[input.0] = true);
            }
        }
        let (mut builder, mut operands) = (ComputationBuilder::new(), Vec::new());
        let mut renamed = vec![ValueId(0); needed.len()];
        for id in (0..needed.len()).filter(|&id| needed[id]).map(ValueId) {
            renamed[id.0] = match graph.node(id).filter(|_| Some(id) != cut) {
                Some(node) => builder.append(Node {
                    inputs: node.inputs.iter().map(|input| renamed[input.0]).collect(),
                    ..node.clone()
                }),
                None => {
                    let computed = || self.values_of(&[id]).expect("a generated graph runs").remove(0);
                    let given = self.operands.get(id.0).cloned();
                    operands
                        .push(given.unwrap_or_else(|| Operand { tensor: computed(), is_constant: false }));
                    builder.input(graph.ty(id).clone())
                }
            };
        }
        Self {
            computation: builder.finish(&outputs.iter().map(|id| renamed[id.0]).collect::<Vec<_>>()),
            operands,
        }
    }
}
