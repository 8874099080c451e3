//! Branches and loops whose shapes change, sequences of an open length, and ranks that a run decides.

use ge_ir::Weights;

use super::*;

fn flag(value: bool) -> Tensor {
    Tensor::scalar(DType::Bool, value)
}

fn number(value: i64) -> Tensor {
    Tensor::scalar(DType::I64, value)
}

fn failure(module: &Module, inputs: &[Tensor]) -> String {
    format!("{:#}", ge_graph::evaluate(module.main().unwrap(), inputs).unwrap_err())
}

fn count(module: &Module, op: &str) -> usize {
    module.to_text(Weights::Omitted).matches(&format!("graph.{op} ")).count()
}

/// `lines` starts with a Loop of `n` trips. Its body takes `i`, `on` and `c`, and hands on `on` first.
fn looping(lines: &[&str], outputs: &str, body: &[&str], handed_on: &str) -> Net {
    let net = Net::new(lines, outputs).subgraph("body", graph("i on c", body, &format!("on {handed_on}")));
    net.input("n", DType::I64, "").constant("zero", ints(&[0])).constant("last", number(-1))
}

#[test]
fn branches_that_differ_in_size_need_no_host() {
    let net = Net::new(&["a b = If flag"], "a b").input("flag", DType::Bool, "").input("x", DType::I64, "n");
    let net = net.subgraph("then_branch", graph("", &["t = Concat x x axis=0", "u = Neg t"], "t u"));
    let module = net.subgraph("else_branch", graph("", &["v = Neg x"], "x v")).import();
    assert_eq!((count(&module, "if"), count(&module, "arange")), (1, 0));
    assert_eq!(run(&module, &[flag(true), ints(&[3])]), [ints(&[3, 3]), ints(&[-3, -3])]);
}

#[test]
fn a_branch_that_does_not_fit_fails_only_when_it_is_taken() {
    let net = |then: &str| {
        let net = Net::new(&["y = If flag"], "y").input("flag", DType::Bool, "").constant("x", ints(&[1, 2]));
        let net = net.constant("three", ints(&[3])).subgraph("then_branch", graph("", &[then], "t"));
        net.subgraph("else_branch", graph("", &["u = Neg x"], "u"))
    };
    let module = net("t = Reshape x three").import();
    assert_eq!(run(&module, &[flag(false)]), [ints(&[-1, -2])]);
    assert!(failure(&module, &[flag(true)]).contains("2 elements cannot take the shape [3]"));
    assert!(net("t = Relu x alpha=0.5").error().contains("alpha"), "only shapes are excused");
}

#[test]
fn a_squeeze_of_open_axes_gives_the_rank_of_each_run() {
    let module = Net::new(&["s = Squeeze x", "y = Neg s"], "y").input("x", DType::F32, "n,m,4").import();
    let shapes = [[1, 1, 4], [3, 1, 4], [1, 2, 4], [3, 2, 4]];
    let squeezed = shapes.map(|shape| run(&module, &[counting(&shape)])[0].shape().to_vec());
    assert_eq!(squeezed, [vec![4], vec![3, 4], vec![2, 4], vec![3, 2, 4]]);
}

#[test]
fn a_rank_that_the_model_cannot_go_on_with_becomes_a_check() {
    let net = Net::new(&["s = Squeeze x", "y = Transpose s perm=[1,0]"], "y");
    let module = net.input("x", DType::F32, "2,m,4").import();
    assert_eq!(count(&module, "if"), 0);
    assert_eq!(run(&module, &[counting(&[2, 1, 4])])[0].shape(), [4, 2]);
    assert!(!failure(&module, &[counting(&[2, 3, 4])]).contains("internal"));
}

#[test]
fn a_tensor_that_trips_only_append_to_is_collected() {
    let body = ["row = Unsqueeze i zero", "next = Concat c row row axis=0"];
    let module = looping(&["y = Loop n _ zero"], "y", &body, "next").import();
    assert_eq!(count(&module, "scatter"), 1);
    assert_eq!(run(&module, &[number(3)]), [ints(&[0, 0, 0, 1, 1, 2, 2])]);
    assert_eq!(run(&module, &[number(0)]), [ints(&[0])]);
}

#[test]
fn a_trip_may_read_the_tensor_that_grows_or_its_length() {
    for (read, expected) in [("new = ReduceSum c", [1, 1, 2, 4]), ("new = Shape c", [1, 1, 2, 3])] {
        let net = looping(&["y z = Loop n _ one"], "y z", &[read, "next = Concat c new axis=0"], "next new");
        let results = net.constant("one", ints(&[1])).run(&[number(3)]);
        assert_eq!(results, [ints(&expected), ints(&expected[1..]).reshape(&[3, 1])]);
    }
}

#[test]
fn a_loop_may_append_items_of_different_lengths_to_a_list() {
    let lines = [
        "list = Loop n _ empty",
        "empty = SequenceEmpty",
        "all = ConcatFromSequence list axis=0",
        "item = SequenceAt list last",
        "length = SequenceLength list",
        "fewer = SequenceErase list",
        "rest = ConcatFromSequence fewer axis=0",
    ];
    let body = ["steps = Range last i one", "next = SequenceInsert c steps"];
    let results =
        looping(&lines, "all item length rest", &body, "next").constant("one", number(1)).run(&[number(3)]);
    assert_eq!(results, [ints(&[-1, -1, 0, -1, 0, 1]), ints(&[-1, 0, 1]), number(3), ints(&[-1, -1, 0])]);
}

#[test]
fn a_trip_may_read_its_list() {
    let lines = [
        "list = Loop n _ start",
        "start = SequenceConstruct zero",
        "y = ConcatFromSequence list axis=0 new_axis=1",
    ];
    let body = ["item = SequenceAt c last", "sum = Add item i", "next = SequenceInsert c sum"];
    assert_eq!(
        looping(&lines, "y", &body, "next").run(&[number(4)]),
        [ints(&[0, 0, 1, 3, 6]).reshape(&[5, 1])]
    );
}

#[test]
fn the_trip_number_has_the_rank_that_the_body_declares() {
    let mut body = Net::new(&["y = Concat i i axis=0"], "on y").input("i", DType::I64, "1").graph;
    body.inputs.extend(untyped("on"));
    let net = Net::new(&["y = Loop n _"], "y").subgraph("body", body).input("n", DType::I64, "");
    assert_eq!(net.run(&[number(2)]), [ints(&[0, 0, 1, 1]).reshape(&[2, 2])]);
}

#[test]
fn the_body_may_end_a_loop_that_was_given_no_condition() {
    let body = graph("i on", &["again = Less i two"], "again i");
    let net = Net::new(&["y = Loop n _"], "y").subgraph("body", body).input("n", DType::I64, "");
    assert_eq!(net.constant("two", number(2)).run(&[number(9)]), [ints(&[0, 1, 2])]);
}

#[test]
fn an_open_axis_splits_into_pieces() {
    let lines = ["list = SplitToSequence x two", "a = SequenceAt list second", "b = SequenceAt list at"];
    let net = Net::new(&lines, "a b").input("x", DType::I64, "n").input("at", DType::I64, "");
    let module = net.constant("two", number(2)).constant("second", number(1)).import();
    assert_eq!(run(&module, &[ints(&[1, 2, 3, 4, 5]), number(-1)]), [ints(&[3, 4]), ints(&[5])]);
    assert_eq!(run(&module, &[ints(&[1, 2, 3]), number(0)]), [ints(&[3]), ints(&[1, 2])]);
    assert!(failure(&module, &[ints(&[1, 2]), number(0)]).contains("has no position 1"));
}
