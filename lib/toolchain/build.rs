use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// The variable that `mlir-sys` reads too, so that both find the same installation.
const PREFIX_VARIABLE: &str = "MLIR_SYS_220_PREFIX";
const NEEDED: &[&str] = &["bin/clang++", "bin/llvm-config", "bin/mlir-tblgen", "include/mlir-c/IR.h"];
const PACKAGES: &str = include_str!("../../third_party/packages-build.txt");

fn main() -> ExitCode {
    println!("cargo::rerun-if-env-changed={PREFIX_VARIABLE}");
    let from_path = || {
        let output = Command::new("llvm-config").arg("--prefix").output().ok()?;
        Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
    };
    let prefix = std::env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(from_path);
    if let Some(prefix) = prefix.filter(|prefix| NEEDED.iter().all(|file| prefix.join(file).exists())) {
        println!("cargo::rustc-env=GE_LLVM_PREFIX={}", prefix.display());
        return ExitCode::SUCCESS;
    }
    let packages: Vec<_> = PACKAGES.lines().filter(|line| !line.starts_with('#')).collect();
    eprintln!("error: LLVM and MLIR 22 were not found");
    eprintln!("  help: on Debian, run: apt-get install {}", packages.join(" "));
    eprintln!("  help: if they are installed, put their bin, such as /usr/lib/llvm-22/bin, first on PATH");
    ExitCode::FAILURE
}
