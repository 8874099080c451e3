mod matching;
mod rule_files;
mod selection;

use ge_ops::{BinaryOp, Computation, Op, UnaryOp};
use ge_tensor::{DType, TensorType};

use crate::{CostModel, Fusion, Graph, Node, NodeId, Placement, Source, Step, ValueId};

const RELU: Op = Op::Unary(UnaryOp::Relu);
const SIGMOID: Op = Op::Unary(UnaryOp::Sigmoid);
const ADD: Op = Op::Binary(BinaryOp::Add);
const MUL: Op = Op::Binary(BinaryOp::Mul);
const MATMUL: Op = Op::MatMul { transpose_b: false, result: DType::F32 };

/// A graph of square matrices, so that any op fits anywhere.
#[derive(Default)]
struct Net {
    graph: Graph,
}

impl Net {
    fn input(&mut self) -> ValueId {
        self.graph.add_input(TensorType::new(DType::F32, [8, 8]), false)
    }

    fn weights(&mut self) -> ValueId {
        self.graph.add_input(TensorType::new(DType::F32, [8, 8]), true)
    }

    /// `sources` is a list such as `conv:Conv bn:BatchNormalization`. A type may be left out.
    fn op(&mut self, sources: &str, op: Op, inputs: &[ValueId]) -> ValueId {
        self.placed(sources, Some(op), inputs, Placement::Npu)
    }

    fn placed(&mut self, sources: &str, op: Option<Op>, inputs: &[ValueId], placement: Placement) -> ValueId {
        let source = |text: &str| {
            let (name, op_type) = text.split_once(':').unwrap_or((text, ""));
            Source { name: name.to_owned(), op_type: op_type.to_owned() }
        };
        let sources = sources.split_whitespace().map(source).collect();
        let node = Node { op, inputs: inputs.to_vec(), after: Vec::new(), sources, placement };
        let id = self.graph.add_node(node, vec![TensorType::new(DType::F32, [8, 8])]);
        self.graph.output(id)
    }

    fn project(&mut self, name: &str, x: ValueId) -> ValueId {
        let weights = self.weights();
        self.op(name, MATMUL, &[x, weights])
    }

    fn finish(mut self, outputs: &[ValueId]) -> Graph {
        self.placed("", None, outputs, Placement::Npu);
        self.graph
    }
}

fn names(graph: &Graph, nodes: &[NodeId]) -> String {
    nodes.iter().map(|&node| graph.name(node).unwrap_or("_")).collect::<Vec<_>>().join(" ")
}

/// Each kernel as `Rule: first second`, in order.
fn kernels(graph: &Graph, fusion: &Fusion) -> Vec<String> {
    let describe = |step: &Step| match step {
        Step::Kernel(kernel) => {
            Some(format!("{}: {}", kernel.rule.as_deref().unwrap_or("-"), names(graph, &kernel.members)))
        }
        Step::Other(_) => None,
    };
    fusion.steps.iter().filter_map(describe).collect()
}

/// A launch, a price for each operand, and whatever the test adds or refuses.
struct Prices<F>(F);

impl<F: Fn(&Computation) -> Result<f64, String> + Sync> CostModel for Prices<F> {
    fn microseconds(&self, region: &Computation) -> Result<f64, String> {
        Ok(2.0 + (region.inputs.len() + region.outputs.len()) as f64 + (self.0)(region)?)
    }
}

fn flat_prices() -> impl CostModel {
    Prices(|_: &Computation| Ok(0.0))
}
