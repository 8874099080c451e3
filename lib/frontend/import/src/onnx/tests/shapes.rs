//! Open sizes, and sizes that are values.

use ge_ir::Weights;

use super::*;

fn result_type(module: &Module) -> String {
    module.main().unwrap().returned()[0].tensor_type().unwrap().to_string()
}

#[test]
fn shape_arithmetic_leaves_no_ops() {
    let lines = [
        "shape = Shape x",
        "batch = Gather shape zero",
        "target = Concat batch rest axis=0",
        "open = Equal target minus",
        "sizes = Where open minus target",
        "y = Reshape x sizes",
    ];
    let net = Net::new(&lines, "y").input("x", DType::F32, "batch,length,6").constant("zero", ints(&[0]));
    let module = net.constant("rest", ints(&[-1, 3])).constant("minus", ints(&[-1])).import();
    assert_eq!(result_type(&module), "f32[batch, 2*length, 3]");
    assert_eq!(module.to_text(Weights::Omitted).matches(" = graph.").count(), 1);
}

#[test]
fn inputs_share_named_sizes_and_formulas_over_them() {
    let net = || {
        Net::new(&["y = Concat past mask axis=0"], "y").input("past", DType::F32, "n").input(
            "mask",
            DType::F32,
            "n + 1",
        )
    };
    assert_eq!(result_type(&net().import()), "f32[2*n + 1]");
    let options = ImportOptions { input_shapes: "past:4".parse().unwrap(), ..Default::default() };
    assert_eq!(result_type(&net().import_with(&options).unwrap()), "f32[9]");
}

#[test]
fn a_slice_of_an_open_axis_clamps_as_python_does() {
    let net = Net::new(&["y = Slice x start end _ step"], "y").input("x", DType::F32, "n");
    let module = net
        .constant("start", ints(&[3]))
        .constant("end", ints(&[i64::MIN]))
        .constant("step", ints(&[-2]))
        .import();
    assert_eq!(run(&module, &[counting(&[9])])[0].to_f32(), [3.0, 1.0]);
    assert_eq!(run(&module, &[counting(&[3])])[0].to_f32(), [2.0, 0.0]);
}

#[test]
fn a_shape_may_be_an_input() {
    let module = Net::new(&["y = Reshape x shape"], "y")
        .input("x", DType::F32, "2,6")
        .input("shape", DType::I64, "3")
        .import();
    assert_eq!(run(&module, &[counting(&[2, 6]), ints(&[0, -1, 2])])[0].shape(), [2, 3, 2]);
    assert_eq!(run(&module, &[counting(&[2, 6]), ints(&[4, 3, 1])])[0].shape(), [4, 3, 1]);
}

#[test]
fn axes_come_from_the_given_inputs() {
    let net = || {
        Net::new(&["y = ReduceSum x axes"], "y").input("x", DType::F32, "2,3").input("axes", DType::I64, "1")
    };
    let given = [("x".to_owned(), counting(&[2, 3])), ("axes".to_owned(), ints(&[-1]))].into();
    let imported =
        import_onnx_bytes(&registry(), net().encode().into(), &ImportOptions { given, ..Default::default() })
            .unwrap();
    assert_eq!(result_type(&imported), "f32[2, 1]");
    assert!(net().error().contains("axes must be known when compiling"));
}

#[test]
fn work_behind_a_given_length_is_not_folded() {
    let net = Net::new(&["steps = Range zero n one", "y = Mul steps steps"], "y").input("n", DType::I64, "1");
    let net = net.constant("zero", ints(&[0])).constant("one", ints(&[1]));
    let given = [("n".to_owned(), ints(&[4]))].into();
    let mut module = net.import_with(&ImportOptions { given, ..Default::default() }).unwrap();
    module.run(&ge_graph::SIMPLIFY, &ge_ir::Options::new()).unwrap();
    assert_eq!(result_type(&module), "i64[4]");
    assert!(module.to_text(Weights::Omitted).contains("graph.mul"));
    assert_eq!(run(&module, &[ints(&[4])]), [ints(&[0, 1, 4, 9])]);
}

#[test]
fn out_nodes_drop_what_follows_them() {
    let mut net = Net::new(&["a b = Split x num_outputs=2", "y = Frob a"], "y").constant("x", ints(&[1, 2]));
    net.graph.nodes[0].name = "halves".into();
    let module = net
        .import_with(&ImportOptions { out_nodes: vec!["halves:1".into(), "a".into()], ..Default::default() })
        .unwrap();
    assert_eq!(run(&module, &[]), [ints(&[2]), ints(&[1])]);
}

#[test]
fn an_open_axis_needs_an_element_to_have_a_largest() {
    let module = Net::new(&["y = ArgMax x"], "y").input("x", DType::F32, "n").import();
    assert_eq!(run(&module, &[counting(&[3])])[0].to_i64(), [2]);
    let error = ge_graph::evaluate(module.main().unwrap(), &[counting(&[0])]).unwrap_err();
    assert!(format!("{error:#}").contains("axis 0 is empty, when n is 0"), "{error:#}");
}
