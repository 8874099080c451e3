//! Inputs from the user's files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_compiler::{CompileOptions, Compiler};
use ge_model::{Model, Port};
use ge_runtime::Arrays;
use ge_tensor::npy;
use itertools::Itertools;

use crate::console;

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// Reads an npz, or a bare npy for a model with one input. `ports` is asked only for the latter.
pub fn read(path: &Path, ports: impl FnOnce() -> Result<Vec<Port>>) -> Result<Arrays> {
    let (file, named) = (ge_files::map(path)?, || path.display().to_string());
    if !file.starts_with(NPY_MAGIC) {
        let mut arrays = Arrays::new();
        for (name, array) in npy::read_npz(&file).with_context(named)? {
            ensure!(!arrays.contains_key(&name), "{}: two arrays are named \"{name}\"", named());
            arrays.insert(name, array);
        }
        return Ok(arrays);
    }
    let array = npy::read_npy(file).with_context(named)?;
    let mut ports = ports()?;
    ports.retain(|port| !matches!(port.aipp, Some(ge_aipp::Role::Settings(_))));
    match &ports[..] {
        [only] => Ok(Arrays::from([(only.name.clone(), array)])),
        ports => bail!(
            "{}: this holds one array, and the model has {}\n  help: use numpy.savez, with the names {}",
            named(),
            console::counted(ports.len(), "input"),
            ports.iter().map(|port| format!("\"{}\"", port.name)).join(", "),
        ),
    }
}

/// The arrays for a model that is yet to be compiled, if a file is given.
pub fn read_for_source(
    path: Option<&Path>,
    compiler: &Compiler,
    source: &Path,
    options: &CompileOptions,
) -> Result<Option<Arrays>> {
    path.map(|path| read(path, || compiler.inputs_of(source, options))).transpose()
}

/// Falls back on seeded random data, and says so.
pub fn or_random(given: Option<Arrays>, model: &Model) -> Result<Arrays> {
    if let Some(arrays) = given {
        return Ok(arrays);
    }
    let arrays = ge_runtime::random_inputs(model)?;
    if !arrays.is_empty() {
        let shown =
            arrays.iter().take(3).map(|(name, array)| format!("\"{name}\" {}", array.ty())).join(", ");
        let rest = if arrays.len() > 3 { " and the other inputs" } else { "" };
        console::complain(&format!("note: without --inputs, seeded random data is used for {shown}{rest}"));
    }
    Ok(arrays)
}
