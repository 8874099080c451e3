//! What ops and their wiring mean.

use super::*;

fn assert_near(got: &Tensor, want: &[f64]) {
    let got = got.to_f64();
    let is_near =
        got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs());
    assert!(is_near, "{got:?} is not {want:?}");
}

#[test]
fn softmax_follows_the_opset() {
    let softmax = |opset| {
        Net::new(&["y = Softmax x axis=1"], "y")
            .opset(opset)
            .constant("x", floats(&[1, 2, 2], &[3.0; 4]))
            .run(&[])
    };
    assert_near(&softmax(11)[0], &[0.25; 4]);
    assert_near(&softmax(13)[0], &[0.5; 4]);
}

#[test]
fn integer_division_and_remainders_keep_their_signs() {
    let net = Net::new(&["q = Div a b", "m = Mod a b", "r = Mod a b fmod=1"], "q m r");
    let results = net.constant("a", ints(&[11, -11, 11, -8])).constant("b", ints(&[4, 4, -4, 4])).run(&[]);
    assert_eq!(results, [ints(&[2, -2, -2, -2]), ints(&[3, 1, -1, 0]), ints(&[3, -3, 3, 0])]);
}

#[test]
fn functions_near_zero_and_far_from_it_keep_their_digits() {
    let net = Net::new(&["a = Log1p x", "b = Softplus x", "c = Asinh x"], "a b c").opset(29);
    let results = net.constant("x", floats(&[2], &[1e-10, 1e30])).run(&[]);
    assert_near(&results[0], &[1e-10, 1e30_f64.ln()]);
    assert_near(&results[1], &[2_f64.ln(), 1e30]);
    assert_near(&results[2], &[1e-10, 2e30_f64.ln()]);
}

#[test]
fn a_transposed_convolution_overlaps_its_windows() {
    let net = Net::new(&["y = ConvTranspose x w strides=[2] pads=[1,0] output_padding=[1]"], "y");
    let net = net
        .constant("x", floats(&[1, 1, 2], &[1.0, 10.0]))
        .constant("w", floats(&[1, 1, 3], &[1.0, 2.0, 3.0]));
    assert_eq!(net.run(&[]), [floats(&[1, 1, 5], &[2.0, 13.0, 20.0, 30.0, 0.0])]);
}

#[test]
fn an_average_counts_padding_but_not_what_hangs_over_it() {
    let net = Net::new(
        &["y = AveragePool x kernel_shape=[3] strides=[2] pads=[1,0] ceil_mode=1 count_include_pad=1"],
        "y",
    );
    assert_near(&net.constant("x", floats(&[1, 1, 5], &[3.0; 5])).run(&[])[0], &[2.0, 3.0, 3.0]);
}

#[test]
fn one_coordinate_out_of_range_is_an_error_even_if_the_flat_index_is_not() {
    let net =
        Net::new(&["y = GatherND x at"], "y").constant("x", counting(&[3, 2])).input("at", DType::I64, "2");
    let module = net.import();
    assert_eq!(run(&module, &[ints(&[-1, 1])])[0].to_f32(), [5.0]);
    assert!(ge_graph::evaluate(module.main().unwrap(), &[ints(&[0, 2])]).is_err());
}

#[test]
fn a_gather_needs_the_same_batch_in_its_data_and_its_indices() {
    let net = Net::new(&["y = GatherND x at batch_dims=1"], "y").constant("x", counting(&[3, 2]));
    let refusal = net.input("at", DType::I64, "2,1").error();
    assert!(refusal.contains("the data has a batch axis of 3, and the indices one of 2"), "{refusal}");
}

#[test]
fn einsum_takes_diagonals_and_sums() {
    let net = Net::new(&["y = Einsum a b equation=...ii,ij->j..."], "y");
    let results = net.constant("a", counting(&[2, 2, 2])).constant("b", counting(&[2, 3])).run(&[]);
    assert_eq!(results, [floats(&[3, 2], &[9.0, 21.0, 12.0, 32.0, 15.0, 43.0])]);
}

#[test]
fn an_amct_layer_computes_without_the_offset() {
    let lines =
        ["q = AscendQuant x scale=2.0 offset=-5.0", "s = Conv q w pads=[1,0]", "y = AscendDequant s scale"];
    let net = Net::new(&lines, "y").constant("x", floats(&[1, 1, 2], &[1.25, 3.0]));
    let net = net.constant("w", Tensor::from_vec(&[2, 1, 2], vec![1_i8, 10, 0, 1]));
    let scales = Tensor::from_vec(&[2], [0.5_f32, 4.0].map(|scale| u64::from(scale.to_bits())).to_vec());
    assert_eq!(net.constant("scale", scales).run(&[]), [floats(&[1, 2, 2], &[10.0, 31.0, 8.0, 24.0])]);
}

#[test]
fn nodes_may_be_in_any_order() {
    let net = Net::new(&["y = Neg a", "a = Add x x"], "y").constant("x", ints(&[2]));
    assert_eq!(net.run(&[]), [ints(&[-4])]);
}

#[test]
fn a_function_takes_its_callers_attributes_or_its_defaults() {
    let mut net =
        Net::new(&["a = Leak x slope=0.5", "b = Leak x"], "a b").constant("x", floats(&[1], &[-8.0]));
    net.functions.push(FunctionProto {
        name: "Leak".into(),
        inputs: vec!["in".into()],
        outputs: vec!["out".into()],
        nodes: vec![node("out = LeakyRelu in alpha=@slope")],
        attribute_defaults: vec![attribute("slope=0.25")],
        ..Default::default()
    });
    assert_eq!(net.run(&[]), [floats(&[1], &[-4.0]), floats(&[1], &[-2.0])]);
}

#[test]
fn a_loop_that_ends_early_collects_only_its_trips() {
    let body =
        graph("i go value", &["twice = Add value value", "again = Less twice limit"], "again twice value");
    let net = Net::new(&["last all = Loop _ start x"], "last all").subgraph("body", body);
    let net = net.input("x", DType::I64, "1").constant("limit", ints(&[20]));
    let results = net.constant("start", Tensor::scalar(DType::Bool, true)).run(&[ints(&[3])]);
    assert_eq!(results, [ints(&[24]), ints(&[3, 6, 12]).reshape(&[3, 1])]);
}

#[test]
fn a_loop_that_grows_a_sequence_is_unrolled() {
    let body = graph("i go list", &["longer = SequenceInsert list i"], "go longer");
    let lines =
        ["list = Loop trips _ none", "none = SequenceEmpty", "y = ConcatFromSequence list axis=0 new_axis=1"];
    let net = Net::new(&lines, "y").subgraph("body", body).constant("trips", Tensor::scalar(DType::I64, 6));
    assert_eq!(net.run(&[]), [ints(&[0, 1, 2, 3, 4, 5])]);
}

#[test]
fn branches_may_give_different_sizes() {
    let net = Net::new(&["y = If flag"], "y").input("flag", DType::Bool, "").constant("x", ints(&[1, 2]));
    let net = net.subgraph("then_branch", graph("", &["t = Concat x x axis=0"], "t"));
    let module = net.subgraph("else_branch", graph("", &[], "x")).import();
    assert_eq!(run(&module, &[Tensor::scalar(DType::Bool, true)]), [ints(&[1, 2, 1, 2])]);
    assert_eq!(run(&module, &[Tensor::scalar(DType::Bool, false)]), [ints(&[1, 2])]);
}

#[test]
fn a_branch_may_give_a_size_that_it_reads_from_data() {
    let net = Net::new(&["y = If flag"], "y").input("flag", DType::Bool, "").input("x", DType::I64, "1,3");
    let net = net.subgraph("then_branch", graph("", &["t = NonZero x"], "t"));
    let module = net.subgraph("else_branch", graph("", &[], "x")).import();
    let x = ints(&[5, 0, 7]).reshape(&[1, 3]);
    assert_eq!(
        run(&module, &[Tensor::scalar(DType::Bool, true), x.clone()]),
        [ints(&[0, 0, 0, 2]).reshape(&[2, 2])]
    );
    assert_eq!(run(&module, &[Tensor::scalar(DType::Bool, false), x.clone()]), [x]);
}

#[test]
fn a_backward_slice_clamps_its_start_to_the_first_entry() {
    for size in ["2", "n"] {
        let net = Net::new(&["y = Slice x start end _ step"], "y").input("x", DType::I64, size);
        let net =
            net.constant("start", ints(&[-4])).constant("end", ints(&[-99])).constant("step", ints(&[-1]));
        assert_eq!(net.run(&[ints(&[7, 8])]), [ints(&[7])]);
    }
}

#[test]
fn an_integer_product_of_a_vector_is_a_vector() {
    let bytes = |values: &[i64]| ints(values).cast(DType::U8);
    let net = Net::new(&["y = MatMulInteger a b one one"], "y").constant("one", bytes(&[1]));
    let net = net.constant("a", bytes(&[2, 3])).constant("b", bytes(&[1, 2, 3, 4]).reshape(&[2, 2]));
    assert_eq!(net.run(&[]), [ints(&[4, 7]).cast(DType::I32)]);
}

#[test]
fn a_recurrent_layer_honours_and_checks_its_lengths() {
    let net = || {
        let net = Net::new(&["all last = RNN x one one _ lengths start"], "last");
        let net =
            net.constant("x", floats(&[2, 2, 1], &[0.0; 4])).constant("one", floats(&[1, 1, 1], &[1.0]));
        net.constant("start", floats(&[1, 2, 1], &[0.5; 2]))
    };
    let module = net().input("lengths", DType::I64, "2").import();
    assert_near(&run(&module, &[ints(&[0, 1])])[0], &[0.0, 0.5_f64.tanh()]);
    for length in [3, -1] {
        assert!(ge_graph::evaluate(module.main().unwrap(), &[ints(&[2, length])]).is_err());
        assert!(net().constant("lengths", ints(&[2, length])).error().contains("must have from 0 to 2"));
    }
}

#[test]
fn an_initializer_that_is_also_an_input_is_a_default() {
    let net = || Net::new(&["y = Neg gain"], "y").input("gain", DType::I64, "1").constant("gain", ints(&[2]));
    assert_eq!(net().run(&[]), [ints(&[-2])]);
    let given = ImportOptions { given: [("gain".to_owned(), ints(&[5]))].into(), ..Default::default() };
    let named = ImportOptions { input_shapes: "gain:1".parse().unwrap(), ..Default::default() };
    for options in [given, named] {
        assert_eq!(run(&net().import_with(&options).unwrap(), &[ints(&[5])]), [ints(&[-5])]);
    }
}
