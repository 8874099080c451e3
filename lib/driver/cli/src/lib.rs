//! The tools' command lines. They are a library so that a tool with more dialects needs only a `main`:
//!
//! ```text
//! ge_cli::main(Compiler::new().with_dialect(DIALECT, &[LOWER_TO_GRAPH]), std::env::args_os())
//! ```

mod arrays;
mod commands;
mod console;
mod logging;
mod opt;
mod picture;
mod process;
mod summary;
mod translate;

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use ge_compiler::Compiler;
pub use ge_ir::tool::lsp_server_main;

use crate::commands::{atc, check, compare, compile, export, inspect, pack, run, tune};
pub use crate::logging::start as start_logging;
pub use crate::opt::opt_main;
pub use crate::process::on_large_stack;
pub use crate::translate::translate_main;

/// GE compiles neural networks for an Ascend-style NPU, and runs them on its emulator.
#[derive(Parser)]
#[command(name = "ge", version, max_term_width = 110, after_help = ABOUT_THE_REST)]
enum Command {
    Compile(compile::Arguments),
    Run(run::Arguments),
    Compare(compare::Arguments),
    Tune(tune::Arguments),
    Inspect(inspect::Arguments),
    Check(check::Arguments),
    Export(export::Arguments),
    Pack(pack::Arguments),
    Atc(atc::Arguments),
    /// Print a script that completes ge's commands and options in a shell
    #[command(after_help = "Example:\n  source <(ge completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

const ABOUT_THE_REST: &str = "\
Example:
  ge run resnet50.onnx --precision fp16 --inputs photo.npz --outputs logits.npz

Environment:
  GE_LOG               What to log, by level and by pass: `debug`, or `warn,form-kernels=debug`
  GE_DISABLE_FUSION    1 acts as --no-fuse
  GE_PROFILING_OUTPUT  A folder acts as --profile";

/// Runs a command line, whose first word is the program's name, and returns the exit code.
pub fn main(compiler: Compiler, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run(arguments, move |command: Command| {
        command.execute(compiler.with_progress(console::progress))
    })
}

fn parse_and_run<C: Parser + Send + 'static>(
    arguments: impl IntoIterator<Item = OsString>,
    run: impl FnOnce(C) -> Result<()> + Send + 'static,
) -> u8 {
    match C::try_parse_from(arguments) {
        Ok(command) => process::supervise(move || run(command)),
        Err(usage) => {
            usage.print().ok();
            usage.exit_code() as u8
        }
    }
}

impl Command {
    fn execute(self, compiler: Compiler) -> Result<()> {
        logging::start(match &self {
            Self::Atc(arguments) => arguments.log_level(),
            _ => None,
        })?;
        match self {
            Self::Compile(arguments) => arguments.execute(&compiler),
            Self::Run(arguments) => arguments.execute(&compiler),
            Self::Compare(arguments) => arguments.execute(&compiler),
            Self::Inspect(arguments) => arguments.execute(),
            Self::Tune(arguments) => arguments.execute(&compiler),
            Self::Check(arguments) => arguments.execute(&compiler),
            Self::Export(arguments) => arguments.execute(&compiler),
            Self::Pack(arguments) => arguments.execute(),
            Self::Atc(arguments) => arguments.execute(&compiler),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "ge", &mut script);
                console::print(&String::from_utf8_lossy(&script))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_an_example() {
        Command::command().debug_assert();
        for command in Command::command().get_subcommands_mut() {
            assert!(command.render_long_help().to_string().contains("Example"), "{}", command.get_name());
        }
    }
}
