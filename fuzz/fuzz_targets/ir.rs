//! GE's own IR of any level, tile kernels included, is either refused or compiles.
//! `test/stored/Inputs` has files to start from.
#![no_main]

use ge_compiler::{CompileOptions, Compiler};
use ge_ir::Module;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let compiler = Compiler::new();
    if let Ok(module) = Module::parse(compiler.registry(), bytes, "fuzz.mlir") {
        let _ = compiler.compile_module(module, &CompileOptions::default());
    }
});
