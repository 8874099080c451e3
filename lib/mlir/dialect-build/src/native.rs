//! Runs CMake, and tells Cargo how to link the result.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use crate::out_dir;
use crate::spec::DialectSpec;

pub struct Llvm {
    prefix: PathBuf,
}

impl Llvm {
    pub fn installed() -> Self {
        Self { prefix: ge_toolchain::LLVM_PREFIX.into() }
    }

    pub fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

pub fn dialects_folder() -> PathBuf {
    repository().join("dialects")
}

pub fn build_dialect(llvm: &Llvm, file: &Path, spec: &DialectSpec) -> Result<()> {
    watch(&["dialects/Base.td", "dialects/Dialect.cpp.in", "cmake"]);
    // Clippy links nothing, and runs a workspace's build scripts anew in a folder of its own.
    if env::var_os("RUSTC_WORKSPACE_WRAPPER").is_some_and(|tool| Path::new(&tool).ends_with("clippy-driver"))
    {
        return Ok(());
    }
    let mut config = cmake::Config::new(repository().join("cmake"));
    config.define("GE_DIALECT_FILE", file);
    config.define("GE_DIALECT_NAME", &spec.name);
    config.define("GE_DIALECT_CLASS", spec.cpp_class.trim_start_matches("::"));
    build(config, llvm, &format!("ge_{}_dialect", spec.name))
}

pub fn build_bridge(llvm: &Llvm) -> Result<()> {
    watch(&["dialects/Bridge.cpp", "cmake"]);
    build(cmake::Config::new(repository().join("cmake")), llvm, "ge_bridge")?;
    write_c_api_script(llvm)
}

fn watch(paths: &[&str]) {
    for path in paths {
        println!("cargo::rerun-if-changed={}", repository().join(path).display());
    }
}

fn build(mut config: cmake::Config, llvm: &Llvm, library: &str) -> Result<()> {
    let profile = if env::var("PROFILE")? == "release" { "Release" } else { "Debug" };
    config.profile(profile).no_default_flags(true);
    // MLIR knows a trait by the name that the compiler prints for it. Debian builds MLIR with Clang,
    // and GCC's names differ: with it, no op of ours would count as a terminator, for instance.
    config.define("CMAKE_CXX_COMPILER", llvm.prefix.join("bin/clang++"));
    let installed = config.define("GE_LIBRARY", library).define("GE_LLVM_PREFIX", &llvm.prefix).build();
    println!("cargo::rustc-link-search=native={}", installed.join("lib").display());
    println!("cargo::rustc-link-lib=static={library}");
    ge_toolchain::add_rpath();
    Ok(())
}

/// `mlir-sys` asks for `libMLIR-C.so`, which Debian lacks. A linker script of that name stands for
/// the static archives of the C API, which in turn use the shared `libMLIR`, as plugins do.
fn write_c_api_script(llvm: &Llvm) -> Result<()> {
    let mut archives = Vec::new();
    for entry in fs::read_dir(llvm.lib())? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("libMLIRCAPI") {
            archives.push(format!("\"{}\"", entry.path().display()));
        }
    }
    archives.sort();
    Ok(fs::write(out_dir()?.join("lib/libMLIR-C.so"), format!("GROUP({})", archives.join(" ")))?)
}
