//! Inputs from the user's files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ge_compiler::{CompileOptions, Compiler};
use ge_model::{Model, Port};
use ge_runtime::Arrays;
use ge_tensor::npy::{self, Npz, NpzArray};
use itertools::Itertools;

use crate::console;

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// The compiler may need the values of a short array, such as a shape. Of a longer one it needs none.
const MOST_ELEMENTS_READ_EARLY: usize = 1024;

/// A user's arrays, of which the large ones are inflated only once they are known to suit the model.
pub struct Given {
    /// With stand-ins for the large ones.
    pub arrays: Arrays,
    path: PathBuf,
    unread: Option<(Npz, Vec<NpzArray>)>,
}

impl Given {
    pub fn new(path: &Path, arrays: Arrays) -> Self {
        Self { arrays, path: path.into(), unread: None }
    }

    /// Opens an npz, or a bare npy for a model with one input. `ports` is asked only for the latter.
    pub fn open(path: &Path, ports: impl FnOnce() -> Result<Vec<Port>>) -> Result<Self> {
        let (file, named) = (ge_files::map(path)?, || path.display().to_string());
        if !file.starts_with(NPY_MAGIC) {
            return Npz::open(file).and_then(|archive| Self::of_archive(path, archive)).with_context(named);
        }
        let array = npy::read_npy(file).with_context(named)?;
        let mut ports = ports()?;
        ports.retain(|port| {
            !ge_runtime::is_seed(port) && !matches!(port.aipp, Some(ge_aipp::Role::Settings(_)))
        });
        match &ports[..] {
            [only] => Ok(Self::new(path, Arrays::from([(only.name.clone(), array)]))),
            ports => bail!(
                "{}: this holds one array, and the model has {}\n  help: use numpy.savez, with the names {}",
                named(),
                console::counted(ports.len(), "input"),
                ports.iter().map(|port| format!("\"{}\"", port.name)).join(", "),
            ),
        }
    }

    fn of_archive(path: &Path, mut archive: Npz) -> Result<Self> {
        let (mut arrays, mut unread) = (Arrays::new(), Vec::new());
        for array in archive.arrays()? {
            ensure!(!arrays.contains_key(&array.name), "two arrays are named \"{}\"", array.name);
            if array.stand_in.len() <= MOST_ELEMENTS_READ_EARLY {
                arrays.insert(array.name.clone(), archive.read(&array)?);
            } else {
                arrays.insert(array.name.clone(), array.stand_in.clone());
                unread.push(array);
            }
        }
        Ok(Self { unread: Some((archive, unread)), ..Self::new(path, arrays) })
    }

    /// The arrays themselves, unless the model, which came from `source`, would refuse them.
    pub fn read_for(mut self, source: &Path, model: &Model) -> Result<Arrays> {
        let path = self.path.display();
        ge_runtime::check_inputs(model, &self.arrays)
            .with_context(|| format!("{} on {path}", source.display()))?;
        if let Some((mut archive, unread)) = self.unread {
            for array in unread {
                self.arrays[&array.name] = archive.read(&array).with_context(|| path.to_string())?;
            }
        }
        Ok(self.arrays)
    }
}

/// Compiles a source model for the arrays in `inputs`, if that is given.
pub fn compile_for(
    inputs: Option<&Path>,
    compiler: &Compiler,
    source: &Path,
    options: &CompileOptions,
) -> Result<(Model, Option<Given>)> {
    let given = inputs.map(|path| Given::open(path, || compiler.inputs_of(source, options))).transpose()?;
    Ok((compiler.compile_for(source, options, given.as_ref().map(|given| &given.arrays))?, given))
}

/// Falls back on seeded random data, and says so.
pub fn or_random(given: Option<Given>, source: &Path, model: &Model) -> Result<Arrays> {
    given.map_or_else(|| random(model, 0), |given| given.read_for(source, model))
}

/// As [`or_random`], for a run whose random data and random ops draw from `seed`.
pub fn with_seed(given: Option<Given>, source: &Path, model: &Model, seed: u64) -> Result<Arrays> {
    let is_given = given.is_some();
    let mut arrays = given.map_or_else(|| random(model, seed), |given| given.read_for(source, model))?;
    if !ge_runtime::set_seed(&mut arrays, model, seed) && is_given {
        tracing::warn!("--seed does nothing, as the model has no random ops and --inputs is given");
    }
    Ok(arrays)
}

fn random(model: &Model, seed: u64) -> Result<Arrays> {
    let arrays = ge_runtime::random_inputs_from(model, seed)?;
    if !arrays.is_empty() {
        let shown =
            arrays.iter().take(3).map(|(name, array)| format!("\"{name}\" {}", array.ty())).join(", ");
        let rest = if arrays.len() > 3 { " and the other inputs" } else { "" };
        console::complain(&format!("note: without --inputs, seeded random data is used for {shown}{rest}"));
    }
    Ok(arrays)
}
