fn main() -> std::process::ExitCode {
    let compiler = ge_compiler::Compiler::new().with_dialect(dsp::DIALECT, &[dsp::LOWER]);
    ge_cli::main(compiler, std::env::args_os()).into()
}
