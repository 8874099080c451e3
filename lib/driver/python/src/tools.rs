//! The command-line tools, for the wheel's console scripts.

use std::ffi::OsString;

use ge_compiler::{Compiler, registry};
use pyo3::prelude::*;

use crate::guard::Error;

/// Returns the exit code. A tool takes over the process's signals, and may end it.
#[pyfunction]
pub fn run_tool(py: Python, name: &str, arguments: Vec<OsString>) -> PyResult<u8> {
    let arguments = std::iter::once(name.into()).chain(arguments);
    py.detach(|| match name {
        "ge" => Ok(ge_cli::main(Compiler::new(), arguments)),
        "ge-opt" => Ok(ge_cli::opt_main(registry(), arguments)),
        "ge-translate" => Ok(ge_cli::translate_main(registry(), arguments)),
        "ge-lsp-server" => Ok(ge_cli::lsp_server_main(&registry(), arguments)),
        _ => Err(Error::new_err(format!("there is no tool {name}"))),
    })
}
