fn main() -> std::process::ExitCode {
    let passes = [dsp::serialise::PASS, dsp::running_sum::PASS];
    let registry = ge_compiler::registry().with(dsp::DIALECT, &[dsp::LOWER]).with_passes(&passes);
    ge_cli::opt_main(registry, std::env::args_os()).into()
}
