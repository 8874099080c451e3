//! The build script of each crate that links `ge-ir` into a program or a test, and has no dialect.
//! It records where `libMLIR` is, since that folder is not on the loader's path.

fn main() {
    println!("cargo::rerun-if-env-changed=DEP_GE_BRIDGE_LLVM_LIB");
    let folder = std::env::var("DEP_GE_BRIDGE_LLVM_LIB").expect("the crate depends on ge-ir directly");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
}
