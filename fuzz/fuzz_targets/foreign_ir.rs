//! linalg, TOSA and StableHLO, as text or bytecode, are either refused or give valid IR.
#![no_main]

use ge_ir::{Module, Registry};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let registry =
        Registry::new().with(ge_graph::DIALECT, &[]).with_opaque_dialects(&ge_import::OPAQUE_DIALECTS);
    if let Ok(mut module) = Module::parse(&registry, bytes, "fuzz.mlir")
        && ge_import::is_foreign(&registry, &module)
        && ge_import::import_mlir(&mut module, &Default::default()).is_ok()
    {
        module.verify().unwrap();
    }
});
