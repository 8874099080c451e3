//! Which of a model's executables some inputs run.

use anyhow::Result;
use ge_model::{Body, Model};
use ge_tensor::Tensor;

use crate::inputs::{bind_shapes, conform_inputs, pick_gear};
use crate::parallel::shard;
use crate::{Arrays, DeviceState};

/// Refuses arrays whose names, types or shapes a run would refuse. A splat stays one meanwhile.
pub fn check_inputs(model: &Model, arrays: &Arrays) -> Result<()> {
    let mut inputs = conform_inputs(&model.inputs, arrays)?;
    if let Some(parallel) = model.parallel() {
        inputs = shard(parallel, &model.inputs, &inputs, 0)?;
    }
    executable_for(model, &inputs).map(drop)
}

/// The index of the executable that takes one device's `inputs`.
pub(crate) fn executable_for(model: &Model, inputs: &[Tensor]) -> Result<usize> {
    match &model.body {
        Body::Gears(gears) => pick_gear(&model.inputs, gears, inputs),
        Body::Ranged(ranged) => {
            DeviceState::default().choose(model, ranged, inputs).map(|choice| choice.variant)
        }
        _ => bind_shapes(&model.inputs, inputs).map(|_| 0),
    }
}
