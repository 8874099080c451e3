//! The `ge-opt` command.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use ge_ir::Registry;
use ge_ir::tool::OptCommand;
use ge_tensor::Bytes;

use crate::console::{self, is_standard_stream};
use crate::logging;
use crate::process::{self, AlreadyShown};

const STANDARD_INPUT: &str = "<stdin>";

/// Runs the command line of a `ge-opt` that knows `registry`, and returns the exit code.
pub fn opt_main(registry: Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    process::supervise(move || run(&OptCommand::parse(&registry, arguments)))
}

fn run(command: &OptCommand) -> Result<()> {
    logging::start(None)?;
    let (name, source) = command.input.as_deref().map(read).transpose()?.unwrap_or_default();
    match command.run(&source, &name, ge_files::extension(&command.output) == "mlirbc") {
        Ok(output) => console::write_result(&command.output, &output),
        Err(partial) => {
            if is_standard_stream(&command.output) {
                console::write_result(&command.output, &partial)?;
            }
            bail!(AlreadyShown)
        }
    }
}

/// The input's name for messages, and its contents.
fn read(path: &Path) -> Result<(String, Bytes)> {
    let (name, bytes) = if is_standard_stream(path) {
        (STANDARD_INPUT.to_owned(), read_standard_input()?)
    } else {
        (path.display().to_string(), ge_files::map(path)?)
    };
    let source = ge_compiler::decode_ir(bytes).context(name.clone())?;
    Ok((name, source))
}

fn read_standard_input() -> Result<Bytes> {
    if io::stdin().is_terminal() {
        console::complain("note: no file is given, so type the IR, and end it with Ctrl-D");
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes.into())
}
