fn main() -> std::process::ExitCode {
    let registry =
        ge_compiler::registry().with(dsp::DIALECT, &[dsp::LOWER]).with_passes(&[dsp::serialise::PASS]);
    ge_cli::opt_main(registry, std::env::args_os()).into()
}
