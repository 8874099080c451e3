//! Imports a model into the `graph` dialect.

fn main() -> std::process::ExitCode {
    ge_cli::translate_main(ge_compiler::registry(), std::env::args_os()).into()
}
