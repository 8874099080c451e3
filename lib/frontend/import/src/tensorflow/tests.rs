//! Graphs that are written by hand. `python/tests` has those that TensorFlow froze.

use fastrand::Rng;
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

/// The attributes of an i32 placeholder.
fn declaring(shape: &[i64]) -> Vec<(&'static str, Value)> {
    let dims = shape.iter().map(|&size| Dimension { size }).collect();
    vec![("dtype", Value::Type(3)), ("shape", Value::Shape(Shape { dims, has_unknown_rank: false }))]
}

fn import_with(nodes: Vec<NodeDef>, producer: i32, input_shapes: &str) -> Result<Module> {
    let registry = Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES);
    let bytes = GraphDef { nodes, library: None, versions: Some(Versions { producer }) }.encode_to_vec();
    let options = ImportOptions { input_shapes: input_shapes.parse()?, ..Default::default() };
    import_tensorflow_bytes(&registry, bytes.into(), &options)
}

fn import(nodes: Vec<NodeDef>) -> Result<Module> {
    import_with(nodes, LAST_AMBIGUOUS_PRODUCER + 1, "")
}

fn ints(values: &[i32]) -> Tensor {
    Tensor::from_vec(&[values.len()], values.to_vec())
}

fn run(module: Result<Module>, inputs: &[Tensor]) -> Vec<Tensor> {
    ge_graph::evaluate(module.unwrap().main().unwrap(), inputs).unwrap()
}

#[test]
fn the_outputs_are_all_results_of_the_last_nodes_but_not_leftover_constants() {
    let module = import(vec![
        node("x", "Placeholder", &[], declaring(&[3])),
        constant("k", &[], &[2]),
        node("top", "TopKV2", &["x", "k"], vec![]),
        constant("size", &[1], &[3]),
        node("Identity", "Identity", &["size"], vec![]),
        constant("layer/axis", &[], &[0]),
    ]);
    assert_eq!(run(module, &[ints(&[5, 1, 7])]), [ints(&[7, 5]), ints(&[2, 0]), ints(&[3])]);
}

#[test]
fn a_squeeze_drops_an_open_axis_if_its_size_is_1() {
    let nodes =
        || vec![node("x", "Placeholder", &[], declaring(&[-1])), node("y", "Squeeze", &["x"], vec![])];
    assert_eq!(run(import(nodes()), &[ints(&[5])]), [ints(&[5]).reshape(&[])]);
    assert_eq!(run(import(nodes()), &[ints(&[5, 6])]), [ints(&[5, 6])]);
}

#[test]
fn a_placeholder_with_a_default_can_be_fed() {
    let nodes = || {
        let gain = node("gain", "PlaceholderWithDefault", &["default"], declaring(&[1]));
        vec![constant("default", &[1], &[2]), gain, node("y", "Neg", &["gain"], vec![])]
    };
    assert_eq!(run(import(nodes()), &[]), [ints(&[-2])]);
    assert_eq!(run(import_with(nodes(), 30, "gain:1"), &[ints(&[5])]), [ints(&[-5])]);
}

#[test]
fn an_empty_shape_is_unknown_in_an_old_graph() {
    let nodes = || vec![node("x", "Placeholder", &[], declaring(&[])), node("y", "Neg", &["x"], vec![])];
    assert_eq!(run(import_with(nodes(), 21, "x:2"), &[ints(&[1, 2])]), [ints(&[-1, -2])]);
    assert!(import_with(nodes(), 22, "x:2").is_err());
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
fn switch_and_merge_become_a_branch_within_a_loop() {
    // Writes |x - i| into element i of an array of three.
    let plain = |line: &str| {
        let words = line.split(' ').collect_vec();
        let frame = (words[1] == "Enter").then(|| ("frame_name", Value::Text("frame".into())));
        node(words[0], words[1], &words[2..], frame.into_iter().collect())
    };
    let lines = "array TensorArrayV3 three, enter_i Enter zero, enter_flow Enter array:1, handle Enter array, \
        limit Enter three, given Enter x, i Merge enter_i next_i, flow Merge enter_flow next_flow, \
        less Less i limit, going LoopCond less, own_i Switch i going, own_flow Switch flow going, \
        unit OnesLike own_i:1, sum Add own_i:1 unit, next_i NextIteration sum, \
        item Sub given own_i:1, is_low Less item unit, chosen Switch item is_low, negated Neg chosen:1, \
        size Merge chosen negated, written TensorArrayWriteV3 handle own_i:1 size own_flow:1, \
        next_flow NextIteration written, spare Exit own_i, last Exit own_flow, y TensorArrayGatherV3 array all last";
    let nodes = || {
        let x = node("x", "Placeholder", &[], declaring(&[]));
        let constants =
            [constant("zero", &[], &[0]), constant("three", &[], &[3]), constant("all", &[3], &[0, 1, 2])];
        [x].into_iter().chain(constants).chain(lines.split(", ").map(plain)).collect()
    };
    for (x, expected) in [(1, [1, 0, 1]), (-4, [4, 5, 6])] {
        assert_eq!(run(import(nodes()), &[ints(&[x]).reshape(&[])]), [ints(&expected)]);
    }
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

/// A node of this type, with operands and attributes that mostly make no sense.
fn nonsense(rng: &mut Rng, op_type: &str) -> Vec<NodeDef> {
    const SHAPES: &[&[i64]] =
        &[&[], &[], &[0], &[1], &[2], &[4], &[2, 2], &[4, 2], &[1, 2, 2], &[1, 2, 2, 2], &[2, 2, 2, 1]];
    const NUMBERS: &[i32] = &[0, 1, 1, 2, 2, -1, 3, i32::MAX, i32::MIN];
    const INTS: &str = "axis num num_split block_size batch_dims seq_dim begin_mask ellipsis_mask new_axis_mask shrink_axis_mask";
    const LISTS: &str = "strides ksize dilations explicit_paddings squeeze_dims";
    const TEXTS: &[(&str, &str)] = &[
        ("padding", "SAME"),
        ("padding", "EXPLICIT"),
        ("data_format", "NCHW"),
        ("mode", "REFLECT"),
        ("equation", "ii,...j->i"),
    ];
    let number = |rng: &mut Rng| NUMBERS[rng.usize(..NUMBERS.len())];
    let names = &["a", "b", "c", "d", "e"][..rng.usize(1..=5)];
    let mut nodes = Vec::new();
    for name in names {
        let values: Vec<_> = (0..16).map(|_| number(rng)).collect();
        let shape = SHAPES[rng.usize(..SHAPES.len())];
        nodes.push(constant(name, shape, &values[..shape.iter().product::<i64>() as usize]));
    }
    let mut attributes = Vec::new();
    for name in INTS.split(' ') {
        attributes.push((name, Value::Int(number(rng).into())));
    }
    for name in LISTS.split(' ') {
        let ints = vec![1, number(rng).into(), number(rng).into(), 1];
        attributes.push((name, Value::List(List { ints, floats: Vec::new() })));
    }
    attributes.extend(TEXTS.iter().map(|&(name, text)| (name, Value::Text(text.into()))));
    let is_bare = rng.bool();
    attributes.retain(|_| !is_bare && rng.bool());
    nodes.extend([node("y", op_type, names, attributes), node("output", "Identity", &["y"], Vec::new())]);
    nodes
}

#[test]
fn no_importer_panics_or_gives_invalid_ir() {
    let mut rng = Rng::with_seed(0);
    for op_type in table::op_types() {
        for _ in 0..40 {
            if let Ok(module) = import(nonsense(&mut rng, op_type)) {
                assert!(module.verify().is_ok(), "{op_type} gives {module}");
            }
        }
    }
}
