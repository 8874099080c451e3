//! Small models must not take time or memory out of all proportion.

use super::*;

/// `v0` through `count` nodes, each of which is `call` with the value before it in place of `$`.
fn chain(call: &str, count: usize) -> Net {
    let line = |index: usize| format!("v{} = {}", index + 1, call.replace('$', &format!("v{index}")));
    let lines: Vec<_> = (0..count).map(line).collect();
    Net::new(&lines.iter().map(String::as_str).collect::<Vec<_>>(), &format!("v{count}"))
}

#[test]
fn slices_of_an_open_axis_can_be_chained() {
    let net = chain("Slice $ one end", 40).input("v0", DType::F32, "n");
    let module = net.constant("one", ints(&[1])).constant("end", ints(&[i64::MAX])).import();
    assert_eq!(run(&module, &[counting(&[42])])[0].to_f32(), [40.0, 41.0]);
    assert_eq!(run(&module, &[counting(&[7])])[0].shape(), [0]);
}

#[test]
fn same_padding_of_an_open_axis_can_be_chained() {
    for size in [1, 2, 3] {
        let net = chain(&format!("MaxPool $ kernel_shape=[{size}] strides=[2] auto_pad=SAME_UPPER"), 24);
        let results = net.input("v0", DType::F32, "1,1,n").run(&[counting(&[1, 1, 11])]);
        assert_eq!(results[0].to_f32(), [if size == 1 { 0.0 } else { 10.0 }]);
    }
}

#[test]
fn pads_and_crops_of_an_open_axis_can_be_chained() {
    for (pads, length) in [([1, 0], 130), ([-1, -1], 10)] {
        let net = chain("Pad $ pads", 40).input("v0", DType::F32, "n").constant("pads", ints(&pads));
        assert_eq!(net.run(&[counting(&[90])])[0].shape(), [length]);
    }
}

#[test]
fn a_formula_that_triples_at_each_node_is_refused() {
    let net = chain("MaxPool $ kernel_shape=[2] strides=[3] auto_pad=SAME_UPPER", 60).input(
        "v0",
        DType::F32,
        "1,1,n",
    );
    assert!(net.error().contains("too long a formula over \"n\""));
}

#[test]
fn a_vast_window_over_constants_is_not_evaluated() {
    let pool = "fill = MaxPool one kernel_shape=[2000000001] pads=[1000000000,1000000000]";
    let net = Net::new(&[pool, "y = Pad x pads fill"], "y").constant("one", floats(&[1, 1, 1], &[7.0]));
    let net = net.constant("x", counting(&[2])).constant("pads", ints(&[1, 0]));
    assert_eq!(net.run(&[]), [floats(&[3], &[7.0, 0.0, 1.0])]);
}

#[test]
fn what_a_function_holds_counts_at_each_call() {
    let function = |level: usize| {
        let calls = [format!("half = F{} in", level + 1), format!("out = F{} half", level + 1)];
        let mut nodes: Vec<_> = calls.iter().map(|line| node(line)).collect();
        if level == 30 {
            nodes = vec![node("out = Constant")];
            let (kind, ints) = (AttributeKind::Ints.into(), vec![1; 100_000]);
            nodes[0].attributes.push(AttributeProto {
                name: "value_ints".into(),
                kind,
                ints,
                ..Default::default()
            });
        }
        let (inputs, outputs) = (vec!["in".into()], vec!["out".into()]);
        FunctionProto { name: format!("F{level}"), inputs, outputs, nodes, ..Default::default() }
    };
    let mut net = Net::new(&["y = F0 x"], "y").input("x", DType::I64, "1");
    net.functions = (0..=30).map(function).collect();
    assert!(net.error().contains("the model expands to more than"));
}
