//! Any `--kernel-config` is either refused or compiles, for a Cube and a Vector kernel on both kinds of chip.
#![no_main]

use ge_compiler::{CompileOptions, Compiler};
use ge_ir::Module;

const MODEL: &str = r#"!t = tensor<64x64xf16>
    func.func @main(%x: !t, %w: !t, %v: !t) -> (!t, !t) {
      %y = graph.matmul %x, %w : !t, !t -> !t loc("m")
      %z = graph.relu %v : !t -> !t loc("v")
      return %y, %z : !t, !t
    }"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if text.parse::<ge_kernel::KernelConfigs>().is_err() {
        return;
    }
    let compiler = Compiler::new();
    for target in ["ascend310", "ascend910b4"] {
        let options = CompileOptions {
            target: Some(target.into()),
            kernel_config: vec![text.into()],
            ..Default::default()
        };
        let module = Module::parse(compiler.registry(), MODEL, "fuzz.mlir").unwrap();
        let _ = compiler.compile_module(module, &options);
    }
});
