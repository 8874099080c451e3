//! A model whose kernels take their sizes at run time, and which may keep state on the device.

use anyhow::{Context, Result};
use ge_ops::Requirement;
use ge_tensor::{Bindings, Tensor};
use serde::{Deserialize, Serialize};

use crate::{Executable, Port};

/// All its code was generated ahead of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranged {
    /// Each is for a part of the ranges. A run takes the first whose inputs have room for its own.
    pub variants: Vec<Executable>,
    pub checks: Vec<SizeCheck>,
    /// A variant's inputs and outputs are the model's own, and then these.
    pub state: Vec<State>,
}

/// What an op asks of the sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizeCheck {
    /// The op, as an error names it.
    pub place: String,
    pub requirement: Requirement,
}

/// An output that is the next run's input, and stays in GM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Its size before a run, on an axis that grows, is a symbol that ends at the state's length.
    pub input: Port,
    pub output: Port,
    pub growing_axis: Option<usize>,
    /// What it starts as, if that is neither empty nor zeros.
    #[serde(skip)]
    pub initial: Option<Tensor>,
}

impl Ranged {
    pub fn check(&self, sizes: &Bindings) -> Result<()> {
        let check =
            |own: &SizeCheck| own.requirement.check(sizes).map(drop).with_context(|| own.place.clone());
        self.checks.iter().try_for_each(check)
    }
}
