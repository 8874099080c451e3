//! Where LLVM and MLIR are installed, for build scripts.
//!
//! The bindings' build scripts fail without saying what is missing, so this crate's must run first.
//! Cargo starts with what most others wait for: keep it free of dependencies, and keep every build
//! script that links MLIR depending on it.

/// The folder that holds their `bin`, `include` and `lib`.
pub const LLVM_PREFIX: &str = env!("GE_LLVM_PREFIX");

/// Lets the crate's programs and tests find `libMLIR`, whose folder is not on the loader's path.
pub fn add_rpath() {
    println!("cargo::rerun-if-changed=Cargo.toml");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{LLVM_PREFIX}/lib");
}
