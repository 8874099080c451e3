//! Plants one fault in a trained model, and asks `compare` where it is.

use std::path::Path;

use ge_graph::{GraphBuilder, Relu};
use ge_ir::{Builder, Pass};

use super::*;
use crate::{Cause, Comparison, Fault};

const STEM_RELU: &str = "/stem/stem.2/Relu";
const STEM_CONV: &str = "/stem/stem.0/Conv";

const SPOIL: Pass = Pass::new("spoil", "Doubles the operand of the first ReLU", |module, _| {
    let relu = module.operation().descendants::<Relu>()[0];
    relu.set_operand(0, Builder::before(relu).add(relu.operand(0), relu.operand(0))?);
    Ok(())
});

fn compare(compiler: &Compiler) -> Comparison {
    let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../examples/digits/digits.onnx"));
    let options = CompileOptions::default();
    let model = compiler.compile(path, &options).unwrap();
    let inputs = ge_runtime::random_inputs(&model).unwrap();
    compiler.compare(path, &options, model.into(), inputs, None).unwrap()
}

fn culprit(comparison: &Comparison) -> Option<(&str, Fault)> {
    comparison.culprit.as_ref().map(|culprit| (culprit.node.as_str(), culprit.fault))
}

#[test]
fn a_sound_model_has_no_culprit() {
    let comparison = compare(&Compiler::new());
    assert!(comparison.passed() && comparison.report.first_mismatch.is_none());
    assert!(
        comparison.report.layers.len() >= 3 && comparison.report.layers.iter().all(|row| row.cosine > 0.999)
    );
}

#[test]
fn a_pass_that_changes_a_value_is_traced_to_its_node() {
    let comparison = compare(&Compiler::new().with_pass_after("simplify-graph", SPOIL));
    assert_eq!(culprit(&comparison), Some((STEM_RELU, Fault::Rewriting)));
    assert!(comparison.report.layers[0].max_error > 0.5);
}

#[test]
fn a_kernel_that_computes_something_else_is_blamed_and_not_those_after_it() {
    let comparison = compare(&Compiler::new().with_pass_before("plan-tasks", SPOIL));
    assert_eq!(culprit(&comparison), Some((STEM_CONV, Fault::Kernel)));
    assert_eq!(comparison.cause().unwrap(), Cause::Neither);
}
