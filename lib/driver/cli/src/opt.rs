//! The `ge-opt` command.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ge_files::Inputs;
use ge_ir::Registry;
use ge_ir::tool::OptCommand;
use ge_tensor::Bytes;

use crate::commands::ensure_distinct;
use crate::console::{self, is_standard_stream};
use crate::logging;
use crate::process::{self, AlreadyShown};

const STANDARD_INPUT: &str = "<stdin>";

/// The flags whose files MLIR opens by itself.
const READ_BY_MLIR: &[&str] = &["irdl-file", "load-dialect-plugin", "load-pass-plugin"];
const WRITTEN_BY_MLIR: &[&str] = &[
    "log-actions-to",
    "mlir-generate-reproducer",
    "mlir-pass-pipeline-crash-reproducer",
    "profile-actions-to",
    "remarks-output-file",
];

/// Runs the command line of a `ge-opt` that knows `registry`, and returns the exit code.
pub fn opt_main(registry: Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    process::supervise(move || run(&OptCommand::parse(&registry, arguments.clone()), &arguments))
}

fn run(command: &OptCommand, arguments: &[OsString]) -> Result<()> {
    logging::start(None)?;
    let (name, source) = command.input.as_deref().map(read).transpose()?.unwrap_or_default();
    ensure_distinct(files_of(READ_BY_MLIR, arguments), files_of(WRITTEN_BY_MLIR, arguments))?;
    let trees = files_of(&["mlir-print-ir-tree-dir"], arguments);
    let dump = command.input.iter().filter(|input| trees.iter().any(|tree| is_dump_in(input, tree)));
    ensure_distinct(dump.clone(), dump)?;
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

/// Whether MLIR's printing of each pass's IR into `tree` could reach the file.
fn is_dump_in(file: &Path, tree: &Path) -> bool {
    let (Ok(file), Ok(tree)) = (file.canonicalize(), tree.canonicalize()) else { return false };
    file.strip_prefix(tree).is_ok_and(|rest| rest.to_string_lossy().starts_with("builtin_module_"))
}

/// The values of these flags, each written as `--flag=FILE` or `--flag FILE`.
fn files_of(flags: &[&str], arguments: &[OsString]) -> Vec<PathBuf> {
    let value = |(index, argument): (usize, &OsString)| {
        let mut parts = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-').splitn(2, '=');
        parts.next().filter(|flag| flags.contains(flag))?;
        parts.next().map(PathBuf::from).or_else(|| arguments.get(index + 1).map(PathBuf::from))
    };
    arguments.iter().enumerate().filter_map(value).collect()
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
    Inputs::current().add("/dev/stdin".as_ref());
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes.into())
}
