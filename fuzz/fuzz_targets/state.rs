//! Any `--state` is either refused or compiles.
#![no_main]

use ge_compiler::{CompileOptions, Compiler};

const MODEL: &str = r#"!h = tensor<8xf16>
    func.func @main(%x: !h {ge.name = "x"}, %a: !h {ge.name = "past.0"}, %b: !h {ge.name = "past.1"})
        -> (!h {ge.name = "y"}, !h {ge.name = "present.0"}, !h {ge.name = "present.1"}) {
      %c = graph.add %x, %a : !h, !h -> !h
      %d = graph.mul %x, %b : !h, !h -> !h
      %y = graph.sub %c, %d : !h, !h -> !h
      return %y, %c, %d : !h, !h, !h
    }"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let compiler = Compiler::new();
    let module = ge_ir::Module::parse(compiler.registry(), MODEL, "fuzz.mlir").unwrap();
    let _ = compiler.compile_module(module, &CompileOptions { state: Some(text.into()), ..Default::default() });
});
