use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use ge_tensor::Scalar;

use super::*;
use crate::{Rule, RuleSet, fuse};

fn fused(graph: &Graph, model: &impl CostModel) -> Vec<String> {
    kernels(graph, &fuse(graph, &RuleSet::built_in(), model))
}

fn reasons(fusion: &Fusion) -> Vec<String> {
    fusion
        .not_fused
        .iter()
        .map(|pair| format!("{} {}: {}", pair.producer, pair.consumer, pair.reason))
        .collect()
}

fn has(region: &Computation, op: &Op) -> bool {
    region.nodes.iter().any(|node| node.op == *op)
}

#[test]
fn an_op_between_two_products_goes_to_the_cheaper_side() {
    let mut net = Net::default();
    let x = net.input();
    let first = net.project("first", x);
    let relu = net.op("relu", RELU, &[first]);
    let second = net.project("second", relu);
    let graph = net.finish(&[second]);
    let penalty_if_first = |op: Op| {
        Prices(move |region: &Computation| Ok(f64::from(region.nodes.len() > 1 && region.nodes[0].op == op)))
    };
    assert_eq!(fused(&graph, &penalty_if_first(RELU)), ["MatMulEpilogue: first relu", "-: second"]);
    assert_eq!(fused(&graph, &penalty_if_first(MATMUL)), ["-: first", "MatMulEpilogue: relu second"]);
}

/// Once both ops are the second product's prologue, moving either alone gains nothing.
#[test]
fn ops_between_two_products_change_sides_together() {
    let mut net = Net::default();
    let x = net.input();
    let first = net.project("first", x);
    let relu = net.op("relu", RELU, &[first]);
    let sigmoid = net.op("sigmoid", SIGMOID, &[relu]);
    let second = net.project("second", sigmoid);
    let graph = net.finish(&[second]);
    let prices = Prices(|region: &Computation| {
        let ops: Vec<_> = region.nodes.iter().map(|node| node.op.clone()).collect();
        Ok(match ops[..] {
            [SIGMOID] | [RELU, SIGMOID] | [MATMUL, RELU] => 9.0,
            [SIGMOID, MATMUL] | [RELU, SIGMOID, MATMUL] => 1.0,
            [MATMUL, RELU, SIGMOID] => 0.5,
            [_] => 0.0,
            _ => 50.0,
        })
    });
    assert_eq!(fused(&graph, &prices), ["MatMulEpilogue: first relu sigmoid", "-: second"]);
}

#[test]
fn attention_is_found_though_no_part_of_it_fuses() {
    let mut net = Net::default();
    let (q, k, v, mask) = (net.input(), net.input(), net.input(), net.input());
    let softmax = Op::Softmax { axes: vec![1] };
    let scores = net.op("scores", MATMUL, &[q, k]);
    let masked = net.op("mask", ADD, &[scores, mask]);
    let weights = net.op("softmax", softmax.clone(), &[masked]);
    let is_nan = net.op("is_nan", Op::Compare(ge_ops::Predicate::Ne), &[weights, weights]);
    let zero = net.op("", Op::Splat(Scalar::ZERO), &[]);
    let cleaned = net.op("where", Op::Select, &[is_nan, zero, weights]);
    let mixed = net.op("mix", MATMUL, &[cleaned, v]);
    let graph = net.finish(&[mixed]);
    let all_or_nothing = Prices(|region: &Computation| match region.nodes.len() {
        3..=6 if has(region, &softmax) || has(region, &MATMUL) => Err("a part".to_owned()),
        _ => Ok(0.0),
    });
    assert_eq!(fused(&graph, &all_or_nothing), ["FlashAttention: scores mask softmax is_nan where mix"]);
}

#[test]
fn each_pair_that_stays_apart_has_its_reason() {
    let mut net = Net::default();
    let x = net.input();
    let a = net.op("a", RELU, &[x]);
    let host = net.placed("host", Some(RELU), &[a], Placement::Host("it was asked for".to_owned()));
    let b = net.op("b", ADD, &[a, host]);
    let slow = net.op("slow", SIGMOID, &[b]);
    let odd = net.op("odd", MUL, &[slow, slow]);
    let kept = net.placed("kept", Some(RELU), &[odd], Placement::Alone("the user said so".to_owned()));
    let first = net.project("first", kept);
    let second = net.project("second", first);
    let graph = net.finish(&[second]);
    let prices = Prices(|region: &Computation| match region.nodes.len() {
        2.. if has(region, &MUL) => Err("it is odd".to_owned()),
        2.. if has(region, &SIGMOID) => Ok(10.0),
        _ => Ok(0.0),
    });
    insta::assert_snapshot!(reasons(&fuse(&graph, &RuleSet::built_in(), &prices)).join("\n"));
}

#[test]
fn a_users_rule_comes_first_and_may_have_a_check_in_rust() {
    let mut net = Net::default();
    let x = net.input();
    let product = net.project("product", x);
    let gate = net.op("gate", SIGMOID, &[product]);
    let relu = net.op("relu", RELU, &[gate]);
    let graph = net.finish(&[relu]);
    let text =
        "{fusion_pattern: Mine, match_rules: [{op_type: MatMul, outputs: p}, {op_type: Sigmoid, inputs: p}]}";
    let rule = Rule::parse(text).unwrap().remove(0);
    let with = |rule: Rule, model: &dyn CostModel| {
        let mut rules = RuleSet::built_in();
        rules.add(rule).unwrap();
        fuse(&graph, &rules, model)
    };
    assert_eq!(kernels(&graph, &with(rule.clone(), &flat_prices())), ["Mine: product gate relu"]);
    let checked = rule.clone().with_check(|_, _| Err("never".to_owned()));
    let checked = with(checked, &flat_prices());
    assert_eq!(kernels(&graph, &checked), ["MatMulEpilogue: product gate relu"]);
    assert!(checked.notices[0].ends_with("but formed no kernel: never"), "{:?}", checked.notices);

    let lone_ops = Prices(
        |region: &Computation| if region.nodes.len() > 1 { Err("too big".to_owned()) } else { Ok(0.0) },
    );
    insta::assert_snapshot!(with(rule, &lone_ops).notices.join("\n"));
}

#[test]
fn a_long_chain_costs_few_estimates() {
    const LENGTH: usize = 2000;
    let (mut net, mut random) = (Net::default(), fastrand::Rng::with_seed(1));
    let x = net.input();
    let last =
        (0..LENGTH).fold(x, |value, _| net.op("op", if random.bool() { RELU } else { SIGMOID }, &[value]));
    let priced_ops = AtomicUsize::new(0);
    let prices = Prices(|region: &Computation| {
        priced_ops.fetch_add(region.nodes.len(), Ordering::Relaxed);
        Ok(0.0)
    });
    assert!(fused(&net.finish(&[last]), &prices).len() <= LENGTH / 64 + 1);
    assert!(priced_ops.into_inner() < 20 * LENGTH);
}

#[test]
fn a_wide_concatenation_stays_alone() {
    let mut net = Net::default();
    let x = net.input();
    let parts: Vec<_> = (0..500).map(|_| net.project("part", x)).collect();
    let joined = net.op("joined", Op::Concat { axis: 0 }, &parts);
    let graph = net.finish(&[joined]);
    assert!(graph.is_too_wide(graph.producer(joined).unwrap()));
    let fusion = fuse(&graph, &RuleSet::built_in(), &flat_prices());
    assert_eq!(kernels(&graph, &fusion).last().unwrap(), "-: joined");
    assert_eq!(reasons(&fusion), ["part joined: a kernel holds at most 128 ops and 64 operands"; 500]);
}

#[test]
fn an_op_joins_its_only_reader_however_far_that_is() {
    let mut net = Net::default();
    let x = net.input();
    let early = net.op("early", RELU, &[x]);
    let far = (0..2000).fold(x, |value, _| net.placed("", None, &[value], Placement::Npu));
    let late = net.op("late", ADD, &[early, far]);
    assert_eq!(fused(&net.finish(&[late]), &flat_prices()), ["ElementwiseWeb: early late"]);
}

fn random_graph(seed: u64) -> Graph {
    let (mut net, mut random) = (Net::default(), fastrand::Rng::with_seed(seed));
    let mut values = vec![net.input(), net.op("", Op::Splat(Scalar::ZERO), &[])];
    for _ in 0..random.usize(5..40) {
        let mut pick =
            || values[values.len() - 1 - random.usize(..values.len()).min(random.usize(..values.len()))];
        let (a, b) = (pick(), pick());
        values.push(match random.u8(..9) {
            0 => net.op("n", MATMUL, &[a, b]),
            1 => net.op("n", Op::Softmax { axes: vec![1] }, &[a]),
            2 => net.op("n", Op::Reshape { shape: vec![8.into(), 8.into()] }, &[a]),
            3 => net.placed("n", None, &[a, b], Placement::Npu),
            4 => net.placed("n", Some(ADD), &[a, b], Placement::Host(String::new())),
            _ => net.op("n", MUL, &[a, b]),
        });
    }
    net.finish(&values[values.len() - 2..])
}

#[test]
fn random_graphs_run_in_order_and_never_get_slower() {
    // Prices that jump about make the selection undo and redo its choices.
    let prices = Prices(|region: &Computation| Ok((region.to_string().len() % 7) as f64));
    for seed in 0..100 {
        let graph = random_graph(seed);
        let time = |rules: &RuleSet| {
            let (mut done, mut time) = (HashSet::new(), 0.0);
            for step in fuse(&graph, rules, &prices).steps {
                let (inputs, outputs) = match &step {
                    Step::Kernel(kernel) => (&kernel.region.inputs[..], &kernel.region.outputs[..]),
                    Step::Other(node) => (&graph.node(*node).inputs[..], graph.outputs(*node)),
                };
                let is_ready = |root| graph.producer(root).is_none() || done.contains(&root);
                assert!(inputs.iter().all(|&input| is_ready(graph.root(input))), "seed {seed}");
                done.extend(outputs.iter().copied());
                if let Step::Kernel(kernel) = &step
                    && graph.node(kernel.members[0]).placement == Placement::Npu
                {
                    time += prices.microseconds(&kernel.region.computation(&graph)).unwrap();
                }
            }
            time
        };
        assert!(time(&RuleSet::built_in()) <= time(&RuleSet::none()), "seed {seed}");
    }
}

#[test]
fn without_fusion_a_source_node_is_as_few_kernels_as_schedules_allow() {
    let mut net = Net::default();
    let x = net.input();
    let mut alone =
        |source, op, inputs: &[ValueId]| net.placed(source, Some(op), inputs, Placement::Alone("off".into()));
    let gate = alone("swish", SIGMOID, &[x]);
    let added = alone("", RELU, &[gate]);
    let swish = alone("swish", MUL, &[x, added]);
    let mut y = swish;
    for op in [MATMUL, ADD, MATMUL] {
        y = alone("cell", op, &[y, x]);
    }
    let y = alone("act", RELU, &[y]);
    let graph = net.finish(&[y]);

    let one_product = Prices(|region: &Computation| {
        let products = region.nodes.iter().filter(|node| node.op.is_contraction()).count();
        if products > 1 { Err("two products".into()) } else { Ok(0.0) }
    });
    let found = kernels(&graph, &fuse(&graph, &RuleSet::none(), &one_product));
    assert_eq!(found, ["-: swish _ swish", "-: cell cell", "-: cell", "-: act"]);
}
