//! Any bytes are either refused or give options. Nothing is compiled, as they may name files to write.
#![no_main]

use ge_compiler::CompileOptions;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = CompileOptions::from_file(ge_fuzz::file_of(bytes).path());
});
