//! What the caller asks of a session, and lends it.

use std::sync::Arc;

use anyhow::Result;
use ge_model::{CustomOp, Task};
use ge_tensor::Tensor;

/// What a session records and checks. None of it changes a result or a modelled time.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// Look for hazards: what a real chip would get wrong in silence.
    pub check: bool,
    /// Host threads for the emulated cores. The default is all that the host has.
    pub threads: Option<usize>,
    /// Record when each pipe is busy.
    pub pipe_spans: bool,
    /// Record each instruction of the tasks that answer to this name.
    pub trace: Option<String>,
    /// Keep every task's outputs.
    pub keep_results: bool,
    /// Called after each task.
    pub on_task: Option<Arc<OnTask>>,
    /// Needed if the model has custom ops that run on the host.
    pub host_ops: Option<Arc<dyn HostOps>>,
}

/// The caller's implementations of custom ops, on row-major tensors.
pub trait HostOps: Send + Sync {
    fn call(&self, op: &CustomOp, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}

type OnTask = dyn Fn(&Task) + Send + Sync;
