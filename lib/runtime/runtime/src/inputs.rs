//! Holds a user's arrays against the model's inputs.

use anyhow::{Context, Result, anyhow, bail};
use ge_aipp::Role;
use ge_model::{Body, Executable, Model, Port};
use ge_tensor::{Bindings, DType, Layout, Tensor, TensorType, format_shape};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::Arrays;
use crate::parallel::whole_batch_type;
use crate::seed::{is_seed, seed_array};

/// The size that an open dimension gets in random inputs, if its range allows.
const RANDOM_SIZE: i64 = 1;
/// Random inputs are for trying a model out, not for filling the host's memory.
const MOST_RANDOM_BYTES: usize = 8 << 30;

/// Puts the arrays in the order of `ports`, with their element types. Shapes are left to check.
pub fn conform_inputs<'a>(ports: &[Port], arrays: &'a Arrays) -> Result<Vec<Tensor>> {
    let names = || ports.iter().map(|port| port.name.as_str());
    // TensorFlow calls a node's first tensor `name:0`.
    let port_name = |key: &'a String| match key.strip_suffix(":0") {
        Some(node) if !names().contains(&key.as_str()) && !arrays.contains_key(node) => node,
        _ => key.as_str(),
    };
    let default_seed = seed_array(0);
    let mut arrays: IndexMap<_, _> = arrays.iter().map(|(key, array)| (port_name(key), array)).collect();
    if let Some(port) = ports.iter().find(|port| is_seed(port)) {
        arrays.entry(&port.name).or_insert(&default_seed);
    }
    let listed = || {
        let own = ports.iter().filter(|port| !is_seed(port));
        own.map(|port| format!("\n    \"{}\": {}", port.name, port.ty)).take(20).join("")
    };
    let missing: Vec<_> = names().filter(|name| !arrays.contains_key(*name)).collect();
    let extra: Vec<_> = arrays.keys().copied().filter(|key| !names().contains(key)).collect();
    let quoted = |names: &[&str]| names.iter().map(|name| format!("\"{name}\"")).join(", ");
    let mut faults = Vec::new();
    if !missing.is_empty() {
        faults.push(format!("there is no array for input {}", quoted(&missing)));
    }
    if !extra.is_empty() {
        faults.push(format!("the model has no input {}", quoted(&extra)));
    }
    if !faults.is_empty() {
        let defaults = match missing.is_empty() {
            true => {
                "\n  help: an input with a default value is compiled as a constant, unless --input-shape names it"
            }
            false => "",
        };
        bail!(
            "{}\n  help: give one array for each of the model's inputs:{}{defaults}",
            faults.join(", and "),
            listed()
        );
    }
    ports.iter().map(|port| convert(port, arrays[port.name.as_str()])).collect()
}

fn convert(port: &Port, array: &Tensor) -> Result<Tensor> {
    let (given, wanted) = (array.dtype(), port.ty.dtype);
    // float64 is NumPy's default, and it has no bfloat16.
    let converts = (given == DType::F64 && wanted.is_float()) || (given, wanted) == (DType::F32, DType::Bf16);
    if given != wanted && !converts {
        bail!(
            "input \"{}\" is {}, but its array holds {given}\n  help: convert the array to {wanted} first",
            port.name,
            port.ty
        );
    }
    crate::aipp::reshape_images(port, array.cast(wanted))
}

/// Checks each shape, and learns the symbols' values.
pub fn bind_shapes(ports: &[Port], inputs: &[Tensor]) -> Result<Bindings> {
    bind_shapes_after(Bindings::new(), ports, inputs)
}

/// The same, where some symbols have their values already.
pub fn bind_shapes_after(mut bindings: Bindings, ports: &[Port], inputs: &[Tensor]) -> Result<Bindings> {
    // A size such as `past + 1` can be checked only once a later input has given `past`.
    for (port, input) in ports.iter().zip(inputs).chain(ports.iter().zip(inputs)) {
        bindings.match_shape(&port.ty.shape, input.shape()).map_err(|fault| {
            anyhow!(
                "input \"{}\" is {}, but its array has the shape {}: {fault:#}\n  help: reshape the array, or \
                 compile the model for this shape with --input-shape",
                port.name,
                port.ty,
                format_shape(input.shape()),
            )
        })?;
    }
    Ok(bindings)
}

/// The index of the gear whose shapes the inputs have.
pub fn pick_gear(ports: &[Port], gears: &[Executable], inputs: &[Tensor]) -> Result<usize> {
    let given: Vec<_> = inputs.iter().map(Tensor::ty).collect();
    let describe = |types: &[TensorType]| {
        let shown = ports.iter().zip(types).filter(|(port, ty)| !port.ty.is_fixed() || port.ty != **ty);
        shown.map(|(port, ty)| format!("\"{}\" {}", port.name, format_shape(&ty.shape))).join(", ")
    };
    gears.iter().position(|gear| gear.tasks.inputs == given).with_context(|| {
        let allowed = gears.iter().map(|gear| format!("\n    {}", describe(&gear.tasks.inputs))).join("");
        format!(
            "no gear has the shapes {}\n  help: nothing is padded, so use one of:{allowed}",
            describe(&given)
        )
    })
}

/// Seeded data for each input. Takes the first gear, and small sizes for open dimensions.
pub fn random_inputs(model: &Model) -> Result<Arrays> {
    random_inputs_from(model, 0)
}

/// As [`random_inputs`], with other data for each seed.
pub fn random_inputs_from(model: &Model, seed: u64) -> Result<Arrays> {
    let types: Vec<_> = match &model.body {
        Body::Gears(gears) => gears.iter().take(1).flat_map(|gear| gear.tasks.inputs.clone()).collect(),
        _ => {
            let symbols = model.inputs.iter().flat_map(|port| port.ty.symbols());
            let sizes =
                symbols.map(|symbol| (symbol.name.to_string(), RANDOM_SIZE.max(symbol.min).min(symbol.max)));
            let empty = model
                .state()
                .iter()
                .filter_map(|state| state.input.ty.shape[state.growing_axis?].as_symbol());
            let bindings: Bindings = sizes.chain(empty.map(|length| (length.name.to_string(), 0))).collect();
            model.inputs.iter().map(|port| port.ty.substitute(&bindings)).collect()
        }
    };
    let random = |(index, (port, ty)): (usize, (&Port, TensorType))| {
        let mut ty = ty.with_layout(Layout::RowMajor);
        if let Some(parallel) = model.parallel() {
            ty = whole_batch_type(parallel, index, ty);
        }
        let shape =
            ty.fixed_shape().filter(|_| ty.bytes() <= Some(MOST_RANDOM_BYTES)).with_context(|| {
                format!("cannot make random data for input \"{}\", {ty}\n  help: give --inputs", port.name)
            })?;
        let array = match (port.aipp, &shape[..]) {
            (Some(Role::Settings(picture)), &[images, _]) => crate::aipp::plain_settings(picture, images)?,
            _ => Tensor::random(ty.dtype, &shape, seed.rotate_left(16) ^ index as u64),
        };
        Ok((port.name.clone(), array))
    };
    model.inputs.iter().zip(types).enumerate().filter(|(_, (port, _))| !is_seed(port)).map(random).collect()
}
