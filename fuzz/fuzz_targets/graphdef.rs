//! Any bytes are either refused or give valid IR.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let registry = ge_ir::Registry::new().with(ge_graph::DIALECT, &[]);
    if let Ok(module) = ge_import::import_tensorflow_bytes(&registry, bytes.to_vec().into(), &Default::default()) {
        module.verify().unwrap();
    }
});
