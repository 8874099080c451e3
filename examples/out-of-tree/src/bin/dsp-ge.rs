fn main() -> std::process::ExitCode {
    let compiler = ge_compiler::Compiler::new()
        .with_dialect(dsp::DIALECT, &[dsp::LOWER])
        .with_pass_before("plan-tasks", dsp::running_sum::PASS)
        .with_pass_after("insert-sync", dsp::serialise::PASS);
    ge_cli::main(compiler, std::env::args_os()).into()
}
