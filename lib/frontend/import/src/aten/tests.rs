//! Graphs that are written by hand. `python/tests` has those that PyTorch traced.

use ge_tensor::DType;
use serde_json::Value;

use super::*;

const COUNT: usize = 10000;

/// The first result of one op, whose tensor "x" is a row of 0.25, 0.25, 0.5 and 0.
fn drawn(target: &str, arguments: &str, dtype: DType, shape: &[usize]) -> Vec<f64> {
    let ty = json!({"dtype": dtype, "shape": ge_tensor::dims(shape)});
    let arguments: Value = serde_json::from_str(&arguments.replace('X', r#"{"tensor": ["x", 0]}"#)).unwrap();
    let node =
        json!({"name": "y", "target": format!("aten.{target}"), "arguments": arguments, "results": [ty]});
    let graph = json!({"inputs": [], "nodes": [node], "outputs": [["y", ["y", 0]]]}).to_string();
    let constants =
        BTreeMap::from([("x".to_owned(), Tensor::from_vec(&[4], vec![0.25_f32, 0.25, 0.5, 0.0]))]);
    let registry = Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES);
    let module = import_aten(&registry, &graph, &constants, &ImportOptions::default()).unwrap();
    ge_graph::evaluate(module.main().unwrap(), &[Tensor::from_vec(&[2], vec![7, 0])]).unwrap()[0].to_f64()
}

#[test]
fn random_ops_have_their_means() {
    for (target, arguments, dtype, mean) in [
        ("rand.default", r#"{"size": {"list": [{"int": "10000"}]}}"#, DType::F32, 0.5),
        (
            "normal.float_float",
            r#"{"mean": {"float": "3.0"}, "std": {"float": "0.5"}, "generator": "none"}"#,
            DType::F16,
            3.0,
        ),
        ("uniform.default", r#"{"self": X, "from": {"float": "1.0"}, "to": {"int": "2"}}"#, DType::F32, 1.5),
        ("exponential.default", r#"{"self": X, "lambd": {"float": "4.0"}}"#, DType::F32, 0.25),
        ("bernoulli.p", r#"{"self": X, "p": {"float": "0.2"}}"#, DType::F32, 0.2),
        ("randint.low", r#"{"low": {"int": "-1"}, "high": {"int": "2"}}"#, DType::I64, 0.0),
        ("randperm.default", r#"{"n": {"int": "10000"}}"#, DType::I64, 4999.5),
        (
            "multinomial.default",
            r#"{"self": X, "num_samples": {"int": "10000"}, "replacement": {"bool": true}}"#,
            DType::I64,
            1.25,
        ),
    ] {
        let total: f64 = drawn(target, arguments, dtype, &[COUNT]).iter().sum();
        assert!((total / COUNT as f64 - mean).abs() < 0.03, "{target}: {total}");
    }
}

#[test]
fn drawing_without_replacement_repeats_nothing() {
    let arguments = r#"{"self": X, "num_samples": {"int": "3"}, "replacement": {"bool": false}}"#;
    let classes = drawn("multinomial.default", arguments, DType::I64, &[3]);
    assert_eq!(classes.into_iter().sorted_by(f64::total_cmp).collect_vec(), [0.0, 1.0, 2.0]);
}

#[test]
fn dropout_zeroes_or_scales() {
    let arguments = r#"{"input": X, "p": {"float": "0.5"}, "train": {"bool": true}}"#;
    let kept = drawn("native_dropout.default", arguments, DType::F32, &[4]);
    assert!(izip!(kept, [0.5, 0.5, 1.0, 0.0]).all(|(got, scaled)| got == 0.0 || got == scaled));
}
