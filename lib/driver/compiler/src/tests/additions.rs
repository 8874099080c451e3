//! Passes that a caller adds to the pipeline.

use ge_graph::{GraphBuilder, Relu};
use ge_ir::{Builder, Pass};
use ge_tensor::DType;

use super::*;

const NOTHING: Pass = Pass::new("nothing", "Does nothing", |_, _| Ok(()));

const DOUBLE: Pass = Pass::new("double", "Adds each ReLU's operand to itself", |module, _| {
    for relu in module.operation().descendants::<Relu>() {
        relu.set_operand(0, Builder::before(relu).add(relu.operand(0), relu.operand(0))?);
    }
    Ok(())
});

fn relu(ty: &str) -> Module {
    parse(&format!(
        "func.func @main(%x: {ty}) -> {ty} {{ %y = graph.relu %x : {ty} -> {ty}  return %y : {ty} }}"
    ))
}

fn neighbours(compiler: Compiler) -> [String; 2] {
    let names = crate::pipeline::Pipeline::new(&compiler, &CompileOptions::default()).unwrap().names();
    let at = names.iter().position(|name| name == "nothing").unwrap();
    [at - 1, at + 1].map(|index| names.get(index).cloned().unwrap_or_default())
}

#[test]
fn a_pass_stands_beside_a_step_or_a_whole_pipeline() {
    let before = |step| neighbours(Compiler::new().with_pass_before(step, NOTHING));
    let after = |step| neighbours(Compiler::new().with_pass_after(step, NOTHING));
    assert_eq!(before("place-buffers")[1], "place-buffers");
    assert_eq!(after("simplify-ops.2")[0], "simplify-ops");
    assert_ne!(after("simplify-ops.2"), after("simplify-ops"));
    assert_eq!(after("simplify-graph"), before("convert-graph-to-kernels"));
    assert_eq!(after("fuse")[0], "form-kernels");
    assert_eq!(after("plan-memory"), before("tile"));
    assert_eq!(after("lower")[1], "");
}

#[test]
fn a_pass_changes_the_result_and_the_caches_key() {
    let folder = tempfile::tempdir().unwrap();
    let options = CompileOptions { cache_dir: Some(folder.path().into()), ..CompileOptions::default() };
    let doubling = Compiler::new().with_pass_after("simplify-graph", DOUBLE);
    for (compiler, expected) in [(Compiler::new(), 3), (doubling, 6)] {
        let mut session = start(compiler.compile_module(relu("tensor<4xf32>"), &options).unwrap()).unwrap();
        let run = run(&mut session, &[Tensor::splat(DType::F32, &[4], 3)]).unwrap();
        ensure_close(&run, &[Tensor::splat(DType::F32, &[4], expected)], 0.0).unwrap();
    }
}

#[test]
fn open_shapes_need_the_late_passes_when_they_run() {
    let compiler = Compiler::new().with_pass_after("insert-sync", NOTHING);
    let open = relu(r#"tensor<?xf32, {symbols = ["n"]}>"#);
    let model = compiler.compile_module(open, &CompileOptions::default()).unwrap();
    let inputs = [Tensor::splat(DType::F32, &[4], 3)];
    let mut own = compiler.session(model.clone().into(), RunOptions::default(), None).unwrap();
    ensure_close(&run(&mut own, &inputs).unwrap(), &inputs, 0.0).unwrap();
    let error = run(&mut start(model).unwrap(), &inputs).map(drop).unwrap_err();
    assert!(format!("{error:#}").contains("there is no pass \"nothing\""), "{error:#}");
}

#[test]
fn a_wrong_step_or_a_taken_name_is_refused() {
    let error = |compiler: Compiler| {
        format!(
            "{:#}",
            compiler.compile_module(relu("tensor<4xf32>"), &CompileOptions::default()).unwrap_err()
        )
    };
    assert!(error(Compiler::new().with_pass_after("tiling", NOTHING)).contains("tiling is not a step"));
    let twin = Pass::new("insert-sync", "Does nothing", |_, _| Ok(()));
    assert!(
        error(Compiler::new().with_pass_after("tile", twin)).contains("another pass is called insert-sync")
    );
}
