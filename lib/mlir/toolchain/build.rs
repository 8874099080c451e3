use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// `mlir-sys` reads these two as well, so both find the same installation.
const PREFIX_VARIABLE: &str = "MLIR_SYS_220_PREFIX";
const SHARED_VARIABLE: &str = "MLIR_SYS_LINK_SHARED";
const NEEDED: &[&str] =
    &["bin/clang++", "bin/llvm-config", "bin/mlir-tblgen", "include/mlir-c/IR.h", "lib/libMLIR.so"];
const PACKAGES: &str = include_str!("../../../third_party/packages-build.txt");
const ENVIRONMENT: &str = "PATH=/usr/lib/llvm-22/bin:$PATH MLIR_SYS_LINK_SHARED=1";

fn main() -> ExitCode {
    println!("cargo::rerun-if-env-changed={PREFIX_VARIABLE}");
    println!("cargo::rerun-if-env-changed={SHARED_VARIABLE}");
    let Some(prefix) = installation() else {
        let packages: Vec<_> = PACKAGES.lines().filter(|line| !line.starts_with('#')).collect();
        eprintln!("error: LLVM and MLIR 22 were not found");
        eprintln!("  help: on Debian, run: apt-get install {}", packages.join(" "));
        eprintln!("  help: outside a checkout, also put this before the command: {ENVIRONMENT}");
        return ExitCode::FAILURE;
    };
    if !env::var(SHARED_VARIABLE).is_ok_and(|value| value == "1") {
        eprintln!("error: GE links the shared libMLIR, and {SHARED_VARIABLE} is not 1");
        eprintln!("  help: put this before the command: {ENVIRONMENT}");
        return ExitCode::FAILURE;
    }
    println!("cargo::rustc-env=GE_LLVM_PREFIX={}", prefix.display());
    ExitCode::SUCCESS
}

fn installation() -> Option<PathBuf> {
    let from_path = || {
        let output = Command::new("llvm-config").arg("--prefix").output().ok()?;
        Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
    };
    let prefix = env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(from_path)?;
    NEEDED.iter().all(|file| prefix.join(file).exists()).then_some(prefix)
}
