use ge_tensor::Scalar;

use super::*;
use crate::Rule;
use crate::matcher::Matcher;

fn matches(graph: &Graph, steps: &str) -> Vec<String> {
    matches_of_rule(graph, &format!("match_rules: [{steps}]"))
}

fn matches_of_rule(graph: &Graph, keys: &str) -> Vec<String> {
    let rule = Rule::parse(&format!("{{fusion_pattern: Test, {keys}}}")).unwrap().remove(0);
    Matcher::new(graph).find(&rule).matches.iter().map(|nodes| names(graph, nodes)).collect()
}

#[test]
fn a_pattern_branches_and_rejoins() {
    let mut net = Net::default();
    let (x, other) = (net.input(), net.input());
    let product = net.project("product", x);
    let gate = net.op("gate", SIGMOID, &[product]);
    let swish = net.op("swish", MUL, &[gate, product]);
    let unrelated = net.op("unrelated", MUL, &[gate, other]);
    let graph = net.finish(&[swish, unrelated]);
    let steps = "{op_type: mul, inputs: [p, s]}, {op_type: BatchMatMulV2, outputs: [p]},
                 {op_type: Sigmoid, inputs: [p], outputs: [s]}";
    assert_eq!(matches(&graph, steps), ["product gate swish"]);
}

#[test]
fn operands_keep_their_order_unless_the_op_commutes() {
    let mut net = Net::default();
    let x = net.input();
    let relu = net.op("relu", RELU, &[x]);
    let product = net.op("product", MATMUL, &[x, relu]);
    let graph = net.finish(&[product]);
    let with_inputs =
        |inputs| format!("{{op_type: Relu, outputs: [r]}}, {{op_type: MatMul, inputs: {inputs}}}");
    assert_eq!(matches(&graph, &with_inputs("[a, r]")), ["relu product"]);
    assert!(matches(&graph, &with_inputs("[r, a]")).is_empty());
}

#[test]
fn one_name_is_one_value() {
    let mut net = Net::default();
    let (x, y) = (net.input(), net.input());
    let outputs = [net.project("a", x), net.project("b", y), net.project("c", x)];
    let graph = net.finish(&outputs);
    assert_eq!(matches(&graph, "{op_type: MatMul, inputs: [x]}, {op_type: MatMul, inputs: [x]}"), ["a c"]);
}

#[test]
fn a_chain_has_the_lengths_that_it_may() {
    let mut net = Net::default();
    let x = net.input();
    let product = net.project("m", x);
    let last = ["a", "b", "c", "d"].iter().fold(product, |value, name| net.op(name, RELU, &[value]));
    let graph = net.finish(&[last]);
    let steps = "{op_type: MatMul, outputs: [p]}, {op_type: Activation, inputs: [p], repeat: [2, 3]}";
    assert_eq!(matches(&graph, steps), ["m a b c", "m a b"]);
}

#[test]
fn a_source_type_takes_all_its_ops_even_folded_ones() {
    let mut net = Net::default();
    let (x, weights, bias) = (net.input(), net.weights(), net.weights());
    let product = net.op("fc:Gemm bn:BatchNormalization", MATMUL, &[x, weights]);
    let shifted = net.op("bn:BatchNormalization", ADD, &[product, bias]);
    let gate = net.op("act:HardSwish", SIGMOID, &[shifted]);
    let swish = net.op("act:HardSwish", MUL, &[gate, shifted]);
    let graph = net.finish(&[swish]);
    let steps = "{op_type: MatMul, outputs: [p]}, {op_type: BatchNorm, inputs: [p], outputs: [n]},
                 {op_type: HardSwish, inputs: [n]}";
    assert_eq!(matches(&graph, steps), ["fc bn act act"]);
}

#[test]
fn a_norm_takes_its_gain_and_casts_are_passed_over() {
    let mut net = Net::default();
    let (x, gain) = (net.input(), net.weights());
    let norm = net.op("norm", Op::RmsNorm { axes: vec![1], epsilon: Scalar::Float(1e-6_f32.into()) }, &[x]);
    let scaled = net.op("gain", MUL, &[norm, gain]);
    let cast = net.op("", Op::Cast(DType::F32), &[scaled]);
    let product = net.project("product", cast);
    let graph = net.finish(&[product]);
    let with_attributes = |attrs| {
        format!("{{op_type: RMSNorm, outputs: [n], attrs: {attrs}}}, {{op_type: MatMul, inputs: [n]}}")
    };
    assert_eq!(matches(&graph, &with_attributes("{axes: [-1], eps: 1e-6}")), ["norm gain _ product"]);
    assert!(matches(&graph, &with_attributes("{eps: 1e-5}")).is_empty());
    assert!(matches(&graph, &with_attributes("{axes: [0]}")).is_empty());
}

#[test]
fn shapes_and_types_constrain_a_match() {
    let mut net = Net::default();
    let x = net.input();
    let relu = net.op("relu", RELU, &[x]);
    let graph = net.finish(&[relu]);
    for (keys, is_found) in [
        ("match_rules: {op_type: Relu, shape: [-1, 4~8]}", true),
        ("match_rules: {op_type: Relu, shape: [-1, 9]}", false),
        ("match_rules: {op_type: Relu, shape: [8]}", false),
        ("match_rules: {op_type: Relu}, constraints: {max_hidden_dim: 8, supported_dtypes: [FP32]}", true),
        ("match_rules: {op_type: Relu}, constraints: {max_hidden_dim: 7}", false),
        ("match_rules: {op_type: Relu}, constraints: {supported_dtypes: [float16]}", false),
    ] {
        assert_eq!(matches_of_rule(&graph, keys).len(), usize::from(is_found), "{keys}");
    }
}

#[test]
fn what_mixed_precision_narrows_counts_as_narrow() {
    let rule = "match_rules: [{op_type: Relu, outputs: r}, {op_type: Sigmoid, inputs: r}],
                constraints: {supported_dtypes: float16, max_hidden_dim: '8'}";
    for (cast_name, count) in [("", 1), ("the_models_own", 0)] {
        let mut net = Net::default();
        let x = net.input();
        let relu = net.op("relu", RELU, &[x]);
        let cast = net.op(cast_name, Op::Cast(DType::F16), &[relu]);
        let gate = net.op("gate", SIGMOID, &[cast]);
        assert_eq!(matches_of_rule(&net.finish(&[gate]), rule).len(), count);
    }
}
