//! The `ge-translate` command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Parser};
use ge_import::{ImportOptions, InputShapes};
use ge_ir::{Registry, Weights};

use crate::commands::ensure_distinct;
use crate::{console, logging, parse_and_run};

/// Imports a model into the graph dialect
#[derive(Parser)]
#[command(
    name = "ge-translate",
    version,
    after_help = "Example:\n  ge-translate --import-onnx model.onnx -o model.mlir"
)]
struct Arguments {
    #[command(flatten)]
    action: Action,
    /// The model to import
    #[arg(required_unless_present = "dialect_reference")]
    model: Option<PathBuf>,
    /// Sizes of inputs, such as "a:1,3,224,224;b:1,-1"
    #[arg(long, value_name = "SHAPES")]
    input_shape: Option<InputShapes>,
    /// Make these the outputs, such as "node:0;name"
    #[arg(long, value_name = "NODES", value_delimiter = ';')]
    out_nodes: Vec<String>,
    /// Write bytecode, as for an output that ends in .mlirbc
    #[arg(long)]
    emit_bytecode: bool,
    /// Leave out the data of large constants. Such IR is for reading, and cannot run
    #[arg(long, conflicts_with = "emit_bytecode")]
    omit_weights: bool,
    /// Where to write, instead of standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Action {
    /// Read an ONNX model
    #[arg(long)]
    import_onnx: bool,
    /// Read a frozen TensorFlow graph
    #[arg(long)]
    import_tf: bool,
    /// Print a dialect's reference page
    #[arg(long, value_name = "DIALECT")]
    dialect_reference: Option<String>,
}

/// Runs a `ge-translate` command line, and returns the exit code.
pub fn translate_main(registry: Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run(arguments, move |arguments| run(&registry, &arguments))
}

fn run(registry: &Registry, arguments: &Arguments) -> Result<()> {
    logging::start(None)?;
    ensure_distinct(&arguments.model, [&arguments.output])?;
    let bytes = match (&arguments.action.dialect_reference, &arguments.model) {
        (Some(dialect), _) => reference(registry, dialect)?.into(),
        (None, model) => translate(registry, model.as_ref().context("no model is given")?, arguments)?,
    };
    console::write_result(&arguments.output, &bytes)
}

fn reference(registry: &Registry, name: &str) -> Result<&'static str> {
    let names: Vec<_> = registry.dialects().iter().map(|dialect| dialect.name()).collect();
    let dialect = registry.dialects().iter().find(|dialect| dialect.name() == name);
    Ok(dialect
        .with_context(|| format!("unknown dialect {name:?}\n  help: use one of {}", names.join(", ")))?
        .reference())
}

fn translate(registry: &Registry, model: &Path, arguments: &Arguments) -> Result<Vec<u8>> {
    let options = ImportOptions {
        input_shapes: arguments.input_shape.clone().unwrap_or_default(),
        out_nodes: arguments.out_nodes.clone(),
        ..ImportOptions::default()
    };
    let import =
        if arguments.action.import_tf { ge_import::import_tensorflow } else { ge_import::import_onnx };
    let module = import(registry, model, &options)?;
    let names_bytecode = ge_files::extension(&arguments.output) == "mlirbc";
    Ok(if arguments.emit_bytecode || names_bytecode {
        module.to_bytecode()
    } else {
        module.to_text(if arguments.omit_weights { Weights::Omitted } else { Weights::Included }).into()
    })
}
