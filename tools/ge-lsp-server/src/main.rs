//! MLIR's language server, with GE's dialects.

fn main() -> std::process::ExitCode {
    ge_cli::lsp_server_main(&ge_compiler::registry(), std::env::args_os()).into()
}
