//! Compiles neural networks for an Ascend-style NPU, and runs them on its emulator.

fn main() -> std::process::ExitCode {
    ge_cli::main(ge_compiler::Compiler::new(), std::env::args_os()).into()
}
