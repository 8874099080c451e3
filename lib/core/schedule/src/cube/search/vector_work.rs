//! The rough time of a prologue or an epilogue.

use ge_isa::REPEAT_BYTES;

use crate::vector::steps::{Action, Step, Steps};

/// A typical vector instruction's cycles for each repeat, and its latency with the barrier after it.
const REPEAT_CYCLES: f64 = 1.6;
const VECTOR_LATENCY: f64 = 26.0;

pub struct VectorWork {
    /// The cycles for each element of the largest tile.
    pub per_element: f64,
    pub latency: f64,
}

impl VectorWork {
    pub fn of(steps: &Steps) -> Self {
        let rank = |step: &Step| step.axes.iter().count();
        let widest = steps.iter().map(|(_, step)| rank(step)).max();
        let mut work = Self { per_element: 0.0, latency: 0.0 };
        for (_, step) in
            steps.iter().filter(|(_, step)| !matches!(step.action, Action::Load(_) | Action::Store(_)))
        {
            let instructions = step.instructions();
            work.latency += VECTOR_LATENCY * instructions.len() as f64;
            if Some(rank(step)) == widest {
                work.per_element += REPEAT_CYCLES
                    * instructions.iter().map(|dtype| dtype.bytes()).sum::<usize>() as f64
                    / REPEAT_BYTES as f64;
            }
        }
        work
    }
}
