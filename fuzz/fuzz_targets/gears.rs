//! Any `--dynamic-dims` and `--dynamic-batch-size` is either refused or compiles.
#![no_main]

use ge_compiler::{CompileOptions, Compiler};

const MODEL: &str = r#"!t = tensor<?x8xf16, {symbols = ["batch"]}>
    func.func @main(%x: !t {ge.name = "x"}) -> !t {
      %y = graph.relu %x : !t -> !t
      return %y : !t
    }"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let compiler = Compiler::new();
    for options in [
        CompileOptions { dynamic_dims: Some(text.into()), ..Default::default() },
        CompileOptions { dynamic_batch_size: Some(text.into()), ..Default::default() },
    ] {
        let module = ge_ir::Module::parse(compiler.registry(), MODEL, "fuzz.mlir").unwrap();
        let _ = compiler.compile_module(module, &options);
    }
});
