//! Graphs that are written by hand. `python/tests` has those that TensorFlow froze.

use ge_tensor::Tensor;
use prost::Message;

use super::proto::*;
use super::*;

fn node(name: &str, op: &str, inputs: &[&str], attributes: Vec<(&str, Value)>) -> NodeDef {
    let attribute =
        |(name, value): (&str, _)| Attribute { name: name.into(), holder: AttrValue { value: Some(value) } };
    let inputs = inputs.iter().map(|&input| input.into()).collect();
    NodeDef {
        name: name.into(),
        op: op.into(),
        inputs,
        attributes: attributes.into_iter().map(attribute).collect(),
    }
}

/// An i32 tensor that lists only these values.
fn constant(name: &str, shape: &[i64], ints: &[i32]) -> NodeDef {
    let shape =
        Shape { dims: shape.iter().map(|&size| Dimension { size }).collect(), has_unknown_rank: false };
    let tensor = TensorProto { dtype: 3, shape, ints: ints.to_vec(), ..Default::default() };
    node(name, "Const", &[], vec![("value", Value::Tensor(Box::new(tensor)))])
}

fn import(nodes: Vec<NodeDef>) -> Result<Module> {
    let registry = Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES);
    let bytes = GraphDef { nodes, library: None }.encode_to_vec();
    import_tensorflow_bytes(&registry, bytes.into(), &ImportOptions::default())
}

#[test]
fn a_strided_slice_follows_its_masks() {
    // x[None, ..., ::-1, -1], of a constant whose last value repeats.
    let masks = [
        ("new_axis_mask", 1),
        ("ellipsis_mask", 2),
        ("begin_mask", 4),
        ("end_mask", 4),
        ("shrink_axis_mask", 8),
    ];
    let module = import(vec![
        node(
            "y",
            "StridedSlice",
            &["x:0", "begin", "end", "steps", "^wait"],
            masks.map(|(name, bits)| (name, Value::Int(bits))).into(),
        ),
        node("wait", "NoOp", &[], vec![]),
        node("x", "Neg", &["table"], vec![]),
        constant("table", &[3, 2], &[0, 1, 2, 3, 4]),
        constant("begin", &[4], &[0, 0, 0, -1]),
        constant("end", &[4], &[]),
        constant("steps", &[4], &[1, 1, -1, 1]),
    ])
    .unwrap();
    let main = module.main().unwrap();
    assert_eq!(main.result_name(0), Some("y"));
    assert_eq!(ge_graph::evaluate(main, &[]).unwrap(), [Tensor::from_vec(&[1, 3], vec![-4, -3, -1])]);
}

#[test]
fn messages() {
    let error = |nodes| format!("{:#}", import(nodes).err().unwrap());
    let messages = [
        error(vec![
            node("kernel", "VarHandleOp", &[], vec![]),
            node("read", "ReadVariableOp", &["kernel"], vec![]),
        ]),
        error(vec![
            constant("x", &[], &[]),
            node("a", "Frob", &["x"], vec![]),
            node("b", "Twiddle", &["a"], vec![]),
        ]),
        error(vec![node("y", "Relu", &["ghost:1"], vec![])]),
    ];
    insta::assert_snapshot!(messages.join("\n\n"));
}
