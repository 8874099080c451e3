//! A model whose shapes are not all known when it is compiled.
//!
//! Its fused IR is cut wherever data decides a size. Each piece is compiled on first use, for the
//! sizes known by then. Weights are arguments of the pieces, so they are packed once for all shapes.

use std::sync::Arc;

use ge_tensor::{Dim, Tensor};
use serde::{Deserialize, Serialize};

use crate::{SourceNode, Task};

/// The stages of a run, and the IR that they are compiled from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// Takes the model's inputs and gives its outputs.
    pub main: Block,
    pub segments: Vec<Segment>,
    /// The compile options that still apply to a segment, in the format of a config file.
    pub options: String,
    /// What fusion made, for reports before a run.
    pub kernels: Vec<Kernel>,
    /// The rank of each output, if a run decides that of any. Such a one loses leading axes of size 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<Dim>,
    /// The tuning bank that segments are compiled with, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bank: Option<String>,
    #[serde(skip)]
    pub weights: Vec<Tensor>,
}

/// A stretch of the model within which no new size is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// A module of fused IR whose shapes are fixed once `symbols` have values.
    pub ir: String,
    pub symbols: Vec<String>,
}

/// A fused region that has no schedule yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub on_host: bool,
    pub nodes: Vec<SourceNode>,
    pub rule: Option<String>,
    pub reason: Option<String>,
}

/// Stages that run in order: the whole model, a branch, or one round of a loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub inputs: Vec<Definition>,
    pub stages: Vec<Stage>,
    pub outputs: Vec<Source>,
}

/// Work, with where its inputs come from and where its outputs go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub work: Work,
    pub inputs: Vec<Source>,
    pub outputs: Vec<Definition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// An index into [`Script::segments`].
    Segment(usize),
    /// A host task that finds a size. Its types hold symbols, and its addresses mean nothing.
    Host(Arc<Task>),
    /// The one input is the condition.
    Branch { then: Block, otherwise: Block },
    /// The inputs are carried from round to round, for as long as the first one is true.
    While { body: Block },
}

/// Holds one value during a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot(pub usize);

/// Where a stage finds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    Slot(Slot),
    /// An index into [`Script::weights`].
    Weight(usize),
}

/// Where a new value is kept, and the sizes that it reveals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub slot: Slot,
    /// The symbols that take their values from this tensor, each with its axis.
    pub symbols: Vec<(usize, String)>,
}
