//! Runs a model whose kernels take their sizes at run time: binds the sizes, picks a variant, and lends it the state.

use anyhow::{Context, Result, ensure};
use ge_emulator::Allocation;
use ge_model::{Model, Ranged, Region, State};
use ge_tensor::{Bindings, Tensor, TensorType};
use itertools::{Itertools, izip};

use crate::Run;
use crate::device::Engines;
use crate::device::{Device, Loaded};
use crate::inputs::bind_shapes_after;
use crate::memory::Regions;

/// One copy of a model's state, in GM. The default is that before the first run.
#[derive(Default)]
pub struct DeviceState {
    /// Empty until a run has succeeded, as are the `allocations`.
    shapes: Vec<Vec<usize>>,
    allocations: Vec<Allocation>,
}

/// What a run's inputs and the state decide.
pub struct Choice {
    pub variant: usize,
    sizes: Bindings,
    /// Of each state, before and after the run.
    shapes: Vec<[Vec<usize>; 2]>,
}

impl DeviceState {
    /// Fails for sizes that the model cannot take, and for a state that would outgrow its length.
    pub(crate) fn choose(&self, model: &Model, ranged: &Ranged, inputs: &[Tensor]) -> Result<Choice> {
        let mut sizes = Bindings::new();
        for (index, state) in ranged.state.iter().enumerate() {
            match (
                self.shapes.get(index),
                state.growing_axis.and_then(|axis| state.input.ty.shape[axis].as_symbol()),
            ) {
                (Some(shape), _) => sizes.match_shape(&state.input.ty.shape, shape)?,
                (None, Some(length)) => sizes.insert(&length.name, 0),
                (None, None) => {}
            }
        }
        // Before any range is checked, since a full state also takes a mask beyond its own.
        let mut unchecked = sizes.clone();
        for (size, &given) in
            izip!(&model.inputs, inputs).flat_map(|(port, input)| port.ty.shape.iter().zip(input.shape()))
        {
            size.as_symbol()
                .filter(|symbol| sizes.get(&symbol.name).is_none())
                .inspect(|symbol| unchecked.insert(&symbol.name, given as i64));
        }
        ranged.state.iter().try_for_each(|state| ensure_room(state, &unchecked))?;
        let sizes = bind_shapes_after(sizes, &model.inputs, inputs)?;
        ranged.check(&sizes)?;

        let shape = |state: &State, ty: &TensorType| {
            let shape = ty.substitute(&sizes).fixed_shape();
            shape.with_context(|| format!("no input gives the sizes of state \"{}\", {ty}", state.input.name))
        };
        let shapes = ranged
            .state
            .iter()
            .map(|state| anyhow::Ok([shape(state, &state.input.ty)?, shape(state, &state.output.ty)?]));
        let shapes: Vec<_> = shapes.try_collect()?;
        let suits = |(variant, executable): (usize, &ge_model::Executable)| {
            let (list, mut sizes) = (&executable.tasks, sizes.clone());
            // An argument that is written in place already has the shape that it will end with.
            let kept = shapes
                .iter()
                .enumerate()
                .map(|(index, shapes)| &shapes[usize::from(is_in_place(model, list, index))][..]);
            let given = list.inputs.iter().zip(inputs.iter().map(Tensor::shape).chain(kept)).collect_vec();
            let fits =
                given.iter().chain(&given).all(|(ty, shape)| sizes.match_shape(&ty.shape, shape).is_ok());
            fits.then_some((variant, sizes))
        };
        let (variant, sizes) = ranged
            .variants
            .iter()
            .enumerate()
            .find_map(suits)
            .context("internal error: no variant takes these sizes")?;
        Ok(Choice { variant, sizes, shapes })
    }

    /// A failed run leaves the state's shapes as they were.
    pub(crate) fn run(
        &mut self,
        model: &Model,
        choice: Choice,
        (engines, loaded): (&mut Engines, &Loaded),
        inputs: &[Tensor],
    ) -> Result<(Vec<Tensor>, Run)> {
        let (list, is_first) = (&loaded.executable.tasks, self.shapes.is_empty());
        let types = &list.inputs[inputs.len()..];
        let mut regions = Regions::new(&loaded.executable, inputs, choice.sizes, engines.options.check)?;
        let fresh = |ty: &TensorType| Allocation::zeroed(ty.room_bytes().unwrap_or(0));
        let allocations = if is_first {
            types.iter().map(fresh).try_collect()?
        } else {
            std::mem::take(&mut self.allocations)
        };
        regions.lend(allocations);
        for (index, state) in model.state().iter().enumerate().filter(|_| is_first) {
            state
                .initial
                .iter()
                .try_for_each(|initial| regions.write_input(inputs.len() + index, initial))?;
        }

        let mut device = Device::on(model, loaded, &engines.options, regions);
        let outcome = device.steps(&mut engines.chip, &list.steps).and_then(|()| {
            let outputs = list.outputs[..model.outputs.len()]
                .iter()
                .map(|output| device.regions.tensor(output))
                .try_collect()?;
            // A new value that lies elsewhere stands for the other of two buffers, which then change roles.
            let moved = (0..types.len()).filter(|&index| !is_in_place(model, list, index));
            let values = moved.map(|index| {
                anyhow::Ok((index, device.regions.tensor(&list.outputs[model.outputs.len() + index])?))
            });
            for (index, value) in values.collect::<Result<Vec<_>>>()? {
                device.regions.write_input(inputs.len() + index, &crate::device::row_major(&value))?;
            }
            Ok(outputs)
        });
        self.allocations = device.regions.take_back(types.len());
        let (outputs, run) = (outcome?, device.timed()?);
        self.shapes = choice.shapes.into_iter().map(|[_, after]| after).collect();
        Ok((outputs, Run { variant: Some(choice.variant), ..run }))
    }
}

fn is_in_place(model: &Model, list: &ge_model::TaskList, state: usize) -> bool {
    let (output, input) = (&list.outputs[model.outputs.len() + state], model.inputs.len() + state);
    output.address.region == Region::Input(input) && output.ty == list.inputs[input]
}

fn ensure_room(state: &State, sizes: &Bindings) -> Result<()> {
    let Some(axis) = state.growing_axis else { return Ok(()) };
    let [held, needed] = [&state.input, &state.output].map(|port| port.ty.shape[axis].substitute(sizes));
    let length = state.input.ty.shape[axis].bounds().1;
    ensure!(
        needed.as_int().is_none_or(|needed| needed <= length),
        "the state is full: \"{}\" holds {held} entries, this run would make that {needed}, and it has room for {length}\n  \
         help: reset the session, or compile with a larger --state-length",
        state.input.name
    );
    Ok(())
}
