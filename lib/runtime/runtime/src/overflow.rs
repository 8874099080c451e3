//! Traces an infinite or NaN output of a mixed-precision model back to where it began.

use ge_model::Task;
use ge_tensor::Tensor;

use crate::engine::culprits;
use crate::{Arrays, Run, Session};

const HELP: &str = "help: `ge compare MODEL --inputs FILE --write-keep-dtype KEEP`, with the same --precision, \
                    finds the nodes that need more bits. Then compile with --keep-dtype KEEP";

impl Session {
    /// What to tell the user if narrowing may be why `run`, on `inputs`, has an output that is not finite.
    ///
    /// Only then is the model run again, to look at each task's results.
    pub fn overflow_warning(&mut self, inputs: &Arrays, run: &Run) -> Option<String> {
        if !self.model().narrowed || run.outputs.values().all(is_finite) {
            return None;
        }
        // Another run would be another step.
        if !self.model().state().is_empty() {
            let (output, _) = run.outputs.iter().find(|(_, array)| !is_finite(array))?;
            return Some(format!(
                "output \"{output}\" has infinite or NaN values, perhaps since 16 bits overflow.\n  {HELP}"
            ));
        }
        // What the inputs brought along is not narrowing's fault.
        let finite_inputs =
            inputs.iter().map(|(name, array)| (name.clone(), with_zero_for_non_finite(array)));
        // Other inputs may not suit the model, which takes nothing from the run that has succeeded.
        let again = self.run_keeping_results(&finite_inputs.collect()).ok()?;
        let (output, _) = again.outputs.iter().find(|(_, array)| !is_finite(array))?;
        Some(format!("output \"{output}\" has infinite or NaN values. {}\n  {HELP}", origin(&again)?))
    }
}

/// A wide task may give infinities on purpose, as a mask does, so a narrow one is the first suspect.
fn origin(run: &Run) -> Option<String> {
    let from_narrow_on = run.tasks.iter().skip_while(|ran| !may_be_narrow(&ran.task));
    let with_nodes = from_narrow_on.filter(|ran| !ran.task.nodes.is_empty());
    let spoilt = with_nodes.filter(|ran| !ran.results.iter().all(is_finite)).map(|ran| &*ran.task);
    if let Some(task) = spoilt.clone().find(|task| may_be_narrow(task)) {
        return Some(format!("The likely cause is an overflow of 16 bits in {}", culprits(task)));
    }
    if let Some(task) = spoilt.clone().next() {
        let task = culprits(task);
        return Some(format!("They begin in {task}, perhaps since 16 bits overflow or underflow before it"));
    }
    // Only rank 0's tasks are kept.
    (!run.other_ranks.is_empty()).then(|| "The likely cause is an overflow of 16 bits on another rank".into())
}

/// A product may narrow its operands as it loads them.
fn may_be_narrow(task: &Task) -> bool {
    let has_product = task.launch().is_some_and(|launch| matches!(&*launch.schedule, "cube" | "attention"));
    has_product || task.inputs.iter().chain(&task.outputs).any(|operand| operand.ty.dtype.is_half())
}

fn is_finite(array: &Tensor) -> bool {
    !array.dtype().is_float() || array.magnitude().is_finite()
}

fn with_zero_for_non_finite(array: &Tensor) -> Tensor {
    if is_finite(array) {
        return array.clone();
    }
    let values = array.to_f64().into_iter().map(|value| if value.is_finite() { value } else { 0.0 });
    Tensor::from_vec(array.shape(), values.collect()).cast(array.dtype())
}
