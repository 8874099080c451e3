//! Rule files and switch files, and the matcher with whatever rules parse.

#![no_main]

use ge_fusion::{CostModel, Graph, Node, Rule, RuleSet, Source, Switches};
use ge_ops::{BinaryOp, Computation, Op, UnaryOp};
use ge_tensor::{DType, TensorType};

struct Launches;

impl CostModel for Launches {
    fn microseconds(&self, _: &Computation) -> Result<f64, String> {
        Ok(1.0)
    }
}

/// Each op reads the two values before it, so the graph branches and rejoins.
fn graph() -> Graph {
    let ty = TensorType::new(DType::F32, [4, 4]);
    let mut graph = Graph::default();
    let mut values = vec![graph.add_input(ty.clone(), true), graph.add_input(ty.clone(), false)];
    for (op_type, op, operands) in [
        ("Gemm", Some(Op::MatMul { transpose_b: false, result: DType::F32 }), 2),
        ("Swish", Some(Op::Unary(UnaryOp::Sigmoid)), 1),
        ("Swish", Some(Op::Binary(BinaryOp::Mul)), 2),
        ("Reshape", Some(Op::Reshape { shape: ty.shape.clone() }), 1),
        ("Softmax", Some(Op::Softmax { axes: vec![1] }), 1),
        ("Add", Some(Op::Binary(BinaryOp::Add)), 2),
        ("If", None, 1),
    ] {
        let inputs = values.iter().rev().take(operands).copied().collect();
        let sources = vec![Source { name: op_type.to_lowercase(), op_type: op_type.to_owned() }];
        let node = graph.add_node(Node { op, inputs, sources, ..Node::default() }, vec![ty.clone()]);
        values.push(graph.output(node));
    }
    graph
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut rules = RuleSet::none();
    if let Ok(switches) = Switches::parse(text) {
        rules.apply(&switches);
    }
    if let Ok(parsed) = Rule::parse(text)
        && parsed.into_iter().all(|rule| rules.add(rule).is_ok())
    {
        ge_fusion::fuse(&graph(), &rules, &Launches);
    }
});
