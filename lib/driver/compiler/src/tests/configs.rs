//! A kernel's settings take effect or are refused, wherever the user writes them.

use std::fs;
use std::path::Path;

use ge_model::{Launch, Model};
use ge_schedule::Config;
use ge_tensor::Tensor;
use itertools::Itertools;

use super::{agrees, compile, parse, start};
use crate::CompileOptions;

/// Four products that run side by side, each of them on a share of the cores.
fn products() -> String {
    let product = |n| format!("%y{n} = graph.matmul %x{n}, %x{n} : !t, !t -> !t loc(\"p{n}\"(\"MatMul\"))");
    format!(
        "!t = tensor<128x128xf32>
         func.func @main(%x0: !t, %x1: !t, %x2: !t, %x3: !t) -> (!t, !t, !t, !t) {{
           {}
           return %y0, %y1, %y2, %y3 : !t, !t, !t, !t
         }}",
        (0..4).map(product).join("\n")
    )
}

const DENSE: &str = r#"
    !t = tensor<128x128xf32>
    func.func @main(%x: !t) -> !t {
      %y = graph.matmul %x, %x : !t, !t -> !t loc("dense"("MatMul"))
      return %y : !t
    }"#;

fn square() -> Tensor {
    Tensor::from_vec(&[128, 128], (0..128 * 128).map(|at| (at % 7) as f32 - 3.0).collect())
}

fn fixing(settings: &str) -> CompileOptions {
    CompileOptions { kernel_config: vec![settings.into()], ..CompileOptions::default() }
}

fn launch(model: &Model, node: &str) -> Launch {
    let tasks = model.executables()[0].tasks.tasks();
    tasks.iter().find(|task| task.answers_to(node)).unwrap().launch().unwrap().clone()
}

#[track_caller]
fn assert_has(config: &Config, settings: &str) {
    let wanted: Config = settings.parse().unwrap();
    assert!(wanted.iter().all(|(key, value)| config.get(key) == Some(value)), "{config} lacks {settings}");
}

/// The IR after `pass`.
fn dump(text: &str, options: CompileOptions, pass: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    compile(parse(text), &CompileOptions { dump_ir: Some(folder.path().into()), ..options }).unwrap();
    let mut paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.to_string_lossy().ends_with(&format!("-{pass}.mlir")));
    fs::read_to_string(path.unwrap()).unwrap()
}

#[test]
fn sharing_the_cores_keeps_what_is_pinned() {
    let usual = launch(&compile(parse(&products()), &CompileOptions::default()).unwrap(), "p0");
    let alone = CompileOptions { streams: Some(1), ..CompileOptions::default() };
    assert!(usual.cores < launch(&compile(parse(&products()), &alone).unwrap(), "p0").cores);

    let model =
        compile(parse(&products()), &fixing("p0:cores=8;p1:tile_k=32,stages=3;p2:split_k=2")).unwrap();
    assert_has(&launch(&model, "p0").config, "cores=8");
    assert_has(&launch(&model, "p1").config, "tile_k=32,stages=3");
    assert_has(&launch(&model, "p2").config, "split_k=2");
    agrees(&mut start(model).unwrap(), &products(), &[square(), square(), square(), square()]);
}

#[test]
fn an_edit_is_not_lost_when_the_cores_are_shared() {
    let text = dump(&products(), CompileOptions::default(), "schedule-kernels");
    let model = compile(parse(&text.replace("acc_slots = 2", "acc_slots = 1")), &Default::default());
    assert_has(&launch(&model.unwrap(), "p0").config, "acc_slots=1,cores=8");
}

#[test]
fn an_edit_gives_the_code_and_the_estimate_of_the_same_option() {
    let settings = "tile_m=32,tile_n=64,tile_k=32,step_k=32,keep_a=0,keep_b=0";
    for pass in ["schedule-kernels", "order-tasks", "place-buffers"] {
        let text = dump(DENSE, fixing(&format!("dense:{settings},stages=2")), pass);
        let before = launch(&compile(parse(&text), &CompileOptions::default()).unwrap(), "dense");
        let edited =
            compile(parse(&text.replace("step_k = 32", "step_k = 16")), &Default::default()).unwrap();
        let asked =
            compile(parse(DENSE), &fixing(&format!("dense:{}", before.config.with("step_k", 16)))).unwrap();
        assert_eq!(edited.executables(), asked.executables(), "after {pass}");
        assert_ne!(launch(&edited, "dense").estimated_cycles, before.estimated_cycles);
    }
}

#[test]
fn an_edit_that_comes_too_late_is_refused() {
    let text = dump(DENSE, fixing("dense:stages=2"), "insert-sync").replace("stages = 2", "stages = 1");
    let error = ge_ir::Module::parse(crate::Compiler::new().registry(), text, "edited.mlir").err().unwrap();
    assert!(format!("{error:#}").contains("has an edited `config`"), "{error:#}");

    let planned = parse(&dump(DENSE, CompileOptions::default(), "place-buffers"));
    let error = compile(planned, &fixing("dense:stages=1")).unwrap_err();
    assert!(error.to_string().contains("past the point where --kernel-config applies"), "{error:#}");
}

#[test]
fn settings_reach_each_shape_of_an_open_model() {
    let open = r#"
        !rows = tensor<?x128xf32, {symbols = ["n"]}>
        func.func @main(%x: !rows, %w: tensor<128x128xf32>) -> !rows {
          %y = graph.matmul %x, %w : !rows, tensor<128x128xf32> -> !rows loc("dense"("MatMul"))
          return %y : !rows
        }"#;
    let mut session = start(compile(parse(open), &fixing("dense:tile_n=32,split_k=2")).unwrap()).unwrap();
    let run = super::run(&mut session, &[square(), square()]).unwrap();
    assert_has(&run.tasks[0].task.launch().unwrap().config, "tile_n=32,split_k=2");
    let expected = ge_graph::evaluate(parse(DENSE).main().unwrap(), &[square()]).unwrap();
    super::ensure_close(&run, &expected, 1e-4).unwrap();
}

#[test]
fn neither_a_bank_nor_the_cache_replaces_a_pinned_setting() {
    let folder = tempfile::tempdir().unwrap();
    let bank = folder.path().join("bank.json");
    write_bank(&bank, "tile_n=32,stages=1");
    let config = |kernel_config: &[&str]| {
        let options = CompileOptions {
            kernel_config: kernel_config.iter().map(|&entry| entry.into()).collect(),
            tuning: Some(bank.clone()),
            cache_dir: Some(folder.path().into()),
            ..CompileOptions::default()
        };
        launch(&compile(parse(DENSE), &options).unwrap(), "dense").config
    };
    assert_has(&config(&[]), "tile_n=32,stages=1");
    assert_has(&config(&["dense:stages=1"]), "tile_n=32,stages=1");
    assert_has(&config(&["dense:tile_n=64", "d*:stages=2"]), "tile_n=64,stages=2");
}

/// A bank with one entry, for the kernel of [`DENSE`].
fn write_bank(path: &Path, settings: &str) {
    use crate::tune::bank::{Choice, Entry, key_of, open_kernels};
    let fused = parse(&dump(DENSE, CompileOptions::default(), "form-kernels"));
    let mut bank = crate::Bank::new(&ge_target::Target::default());
    let entry = Entry { example: "dense".into(), choice: Choice::Config(settings.parse().unwrap()) };
    bank.kernels.insert(key_of(&open_kernels(&fused)[0].1), entry);
    fs::write(path, bank.to_json()).unwrap();
}
