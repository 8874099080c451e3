//! Build-script helper that turns a dialect's TableGen file into C++ and typed Rust.
//!
//! A dialect's whole `build.rs` is:
//!
//! ```text
//! fn main() {
//!     ge_dialect_build::dialect("Toy.td");
//! }
//! ```

mod attribute;
mod native;
mod reference;
mod spec;
mod views;

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, Result};

use crate::native::Llvm;
use crate::spec::DialectSpec;

/// Builds the dialect in `file`, a path from the crate's folder, for `ge_ir::include_dialect!`.
///
/// Cargo is told to watch only that file. For one of your own that it includes, print
/// `cargo::rerun-if-changed` yourself.
pub fn dialect(file: impl AsRef<Path>) {
    exit_on_error(build_dialect(file.as_ref()));
}

/// Some ops of one of MLIR's own dialects.
pub struct Upstream {
    /// The prefix of its ops' names.
    pub dialect: &'static str,
    /// A path from MLIR's include folder.
    pub file: &'static str,
    /// Their mnemonics, separated by spaces.
    pub ops: &'static str,
}

/// Writes views and builders for upstream ops to `$OUT_DIR/DIALECT.rs`.
pub fn upstream_views(dialects: &[Upstream]) {
    exit_on_error(dialects.iter().try_for_each(write_upstream_views));
}

/// Builds the C++ bridge and links MLIR. Only `ge-ir` calls this.
pub fn bridge() {
    exit_on_error(native::build_bridge(&Llvm::installed()));
}

fn build_dialect(file: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed={}", file.display());
    let file = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
    let llvm = Llvm::installed();
    let folder = file.parent().context("a file lies in a folder")?;
    let spec = DialectSpec::read(&file, &[folder, &native::dialects_folder(), &llvm.include()], None)?;
    let rust = views::ops(&spec)? + &views::registration(&spec)?;
    fs::write(out_dir()?.join(format!("{}.rs", spec.name)), rust)?;
    fs::write(out_dir()?.join(format!("{}.md", spec.name)), reference::markdown(&spec)?)?;
    native::build_dialect(&llvm, &file, &spec)
}

fn write_upstream_views(upstream: &Upstream) -> Result<()> {
    let include = Llvm::installed().include();
    let spec = DialectSpec::read(&include.join(upstream.file), &[&include], Some(upstream))?;
    Ok(fs::write(out_dir()?.join(format!("{}.rs", spec.name)), views::ops(&spec)?)?)
}

fn out_dir() -> Result<PathBuf> {
    Ok(env::var_os("OUT_DIR").context("call this from a build script")?.into())
}

fn exit_on_error(result: Result<()>) {
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        process::exit(1);
    }
}
