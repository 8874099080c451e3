//! MLIR's optimiser driver, with GE's dialects and passes.

fn main() -> std::process::ExitCode {
    ge_cli::opt_main(ge_compiler::registry(), std::env::args_os()).into()
}
