//! Small models, written one node a line, that are imported and then run by the reference evaluator.

mod control;
mod errors;
mod limits;
mod magnitudes;
mod microsoft;
mod narrow;
mod nonsense;
mod random;
mod resizing;
mod semantics;
mod shapes;

use anyhow::Result;
use ge_ir::{Module, Registry};
use ge_tensor::{DType, Tensor};
use prost::Message;

use super::proto::*;
use crate::{ImportOptions, import_onnx_bytes};

fn registry() -> Registry {
    Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES)
}

fn type_code(dtype: DType) -> i32 {
    (1..).find(|&code| super::tensors::dtype(code.into()).is_ok_and(|known| known == dtype)).unwrap()
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec())
}

/// 0, 1, 2 and so on, as f32.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|value: usize| value as f32).collect())
}

fn ints(values: &[i64]) -> Tensor {
    Tensor::from_vec(&[values.len()], values.to_vec())
}

/// `name=3`, `name=0.5`, `name=[1,2]`, `name=word` or `name=@passed`.
fn attribute(text: &str) -> AttributeProto {
    let (name, value) = text.split_once('=').unwrap();
    let mut attribute = AttributeProto { name: name.into(), ..Default::default() };
    if let Some(reference) = value.strip_prefix('@') {
        attribute.reference = reference.into();
    } else if let Ok(int) = value.parse() {
        (attribute.kind, attribute.int) = (AttributeKind::Int.into(), int);
    } else if let Ok(float) = value.parse() {
        (attribute.kind, attribute.float) = (AttributeKind::Float.into(), float);
    } else if let Ok(ints) = serde_json::from_str(value) {
        (attribute.kind, attribute.ints) = (AttributeKind::Ints.into(), ints);
    } else {
        (attribute.kind, attribute.string) = (AttributeKind::String.into(), value.to_owned().into());
    }
    attribute
}

/// `y z = Op a _ b axis=1`, where `_` is an input that is left out. `ms.Op` is one of ONNX Runtime.
fn node(line: &str) -> NodeProto {
    let (outputs, call) = line.split_once(" = ").unwrap();
    let mut words = call.split_whitespace();
    let op_type = words.next().unwrap();
    let (domain, op_type) =
        op_type.strip_prefix("ms.").map_or(("", op_type), |own| (super::ops::MICROSOFT, own));
    let (attributes, inputs): (Vec<_>, Vec<_>) = words.partition(|word| word.contains('='));
    NodeProto {
        op_type: op_type.into(),
        domain: domain.into(),
        inputs: inputs.into_iter().map(|name| name.trim_matches('_').into()).collect(),
        outputs: outputs.split_whitespace().map(Into::into).collect(),
        attributes: attributes.into_iter().map(attribute).collect(),
        ..Default::default()
    }
}

fn untyped(names: &str) -> Vec<ValueInfoProto> {
    names.split_whitespace().map(|name| ValueInfoProto { name: name.into(), ty: None }).collect()
}

fn graph(inputs: &str, lines: &[&str], outputs: &str) -> GraphProto {
    let nodes = lines.iter().copied().map(node).collect();
    GraphProto { nodes, inputs: untyped(inputs), outputs: untyped(outputs), ..Default::default() }
}

struct Net {
    graph: GraphProto,
    functions: Vec<FunctionProto>,
    opset: i64,
}

impl Net {
    fn new(lines: &[&str], outputs: &str) -> Self {
        Self { graph: graph("", lines, outputs), functions: Vec::new(), opset: 18 }
    }

    fn opset(self, opset: i64) -> Self {
        Self { opset, ..self }
    }

    /// The shape is a list of numbers and names, such as `batch,4`.
    fn input(mut self, name: &str, dtype: DType, shape: &str) -> Self {
        let dim = |size: &str| DimensionProto { value: size.parse().ok(), name: size.into() };
        let shape = Some(ShapeProto { dims: shape.split_terminator(',').map(dim).collect() });
        let tensor = Some(TensorTypeProto { element_type: type_code(dtype), shape });
        self.graph.inputs.push(ValueInfoProto { name: name.into(), ty: Some(TypeProto { tensor }) });
        self
    }

    fn constant(mut self, name: &str, tensor: Tensor) -> Self {
        self.graph.initializers.push(TensorProto {
            name: name.into(),
            dims: tensor.shape().iter().map(|&size| size as i64).collect(),
            data_type: type_code(tensor.dtype()),
            raw_data: tensor.bytes(),
            ..Default::default()
        });
        self
    }

    /// Gives the first node a subgraph.
    fn subgraph(mut self, name: &str, graph: GraphProto) -> Self {
        let (kind, graph) = (AttributeKind::Graph.into(), Some(Box::new(graph)));
        self.graph.nodes[0].attributes.push(AttributeProto {
            name: name.into(),
            kind,
            graph,
            ..Default::default()
        });
        self
    }

    fn encode(self) -> Vec<u8> {
        let opsets = vec![OpsetProto { domain: String::new(), version: self.opset }];
        ModelProto { graph: Some(self.graph), opsets, functions: self.functions }.encode_to_vec()
    }

    fn import_with(self, options: &ImportOptions) -> Result<Module> {
        let module = import_onnx_bytes(&registry(), self.encode().into(), options)?;
        module.verify().map(|()| module)
    }

    fn import(self) -> Module {
        self.import_with(&ImportOptions::default()).unwrap()
    }

    fn error(self) -> String {
        format!("{:#}", self.import_with(&ImportOptions::default()).err().unwrap())
    }

    fn run(self, inputs: &[Tensor]) -> Vec<Tensor> {
        run(&self.import(), inputs)
    }
}

fn run(module: &Module, inputs: &[Tensor]) -> Vec<Tensor> {
    ge_graph::evaluate(module.main().unwrap(), inputs).unwrap()
}

#[test]
fn the_list_in_the_docs_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/supported-ops.md");
    ge_files::assert_generated(path, &crate::supported_ops());
}
