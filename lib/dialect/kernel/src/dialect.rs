//! The dialect's ops and their verifier.

use anyhow::{Context, Error, Result, ensure};
use ge_ir::func::Func;
use ge_ir::{Operation, Type, Value};
use ge_ops::Computation;

/// Like the config, it is not declared in TableGen.
pub(crate) const UNCACHED: &str = "uncached";

ge_ir::include_dialect!("kernel", verify = verify);

/// Where a kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Engine {
    Npu,
    /// Evaluated by the reference, or by a function of the user.
    Host,
}

/// What generates an NPU kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ScheduleKind {
    Vector,
    Cube,
    Attention,
    /// Plain loops, which run any region slowly.
    Scalar,
    /// The user wrote the kernel.
    Custom,
}

impl<'ir> Fused<'ir> {
    /// A custom op is alone in its kernel.
    pub fn custom_op(self) -> Option<ge_graph::Custom<'ir>> {
        self.body().block().first_op()?.view()
    }

    /// The region as plain data. It fails for a region that holds a custom op.
    pub fn computation(self) -> Result<Computation> {
        ge_graph::block_computation(self.body().block())
    }

    /// Whether it has a schedule with tiles, and so settings beyond `cores`.
    pub fn is_tiled(self) -> bool {
        self.schedule().and_then(ScheduleKind::tiled).is_some()
    }

    /// Makes `error` the kernel's. A conversion of our own has no source node, so it goes by its name.
    pub(crate) fn blame(self, error: Error) -> Error {
        match self.location().describe() {
            Some(_) => error.context(self.place()),
            None => error.context(format!("kernel {:?}", self.kernel_name())),
        }
    }

    /// Whether it stands in a function of its own, which tasks launch.
    pub(crate) fn is_planned(self) -> bool {
        self.parent().and_then(Operation::view::<Func>).is_some_and(|function| !function.is_public())
    }
}

fn verify(op: AnyOp) -> Result<()> {
    match op {
        AnyOp::Fused(kernel) => verify_kernel(kernel),
        AnyOp::Yield(end) => {
            ensure!(end.parent().is_some_and(|parent| parent.is::<Fused>()), "must be inside a kernel.fused");
            Ok(())
        }
    }
}

fn verify_kernel(kernel: Fused) -> Result<()> {
    let body = kernel.body().block();
    let terminator: Yield = body.last_op().and_then(|op| op.view()).context("must end in kernel.yield")?;
    let (inputs, arguments) = (types(kernel.inputs()), types(body.arguments()));
    ensure!(inputs == arguments, "has inputs {inputs:?}, but its region takes {arguments:?}");
    let (outputs, yielded) = (types(kernel.outputs()), types(terminator.values()));
    ensure!(outputs == yielded, "has outputs {outputs:?}, but its region yields {yielded:?}");
    if let Some(custom) = body.ops_of::<ge_graph::Custom>().first() {
        let is_alone = body.ops().len() == 2
            && custom.inputs() == body.arguments()
            && custom.outputs() == terminator.values();
        ensure!(
            is_alone,
            "holds a custom op, which must be alone in it, with the kernel's own inputs and outputs"
        );
    }
    if kernel.schedule().is_some() {
        ensure!(kernel.engine() == Engine::Npu, "is on the host, so it cannot have a schedule");
        ensure!(
            kernel.cores().is_some_and(|cores| cores > 0),
            "has a schedule, so it needs `cores` of 1 or more"
        );
    }
    crate::read_takes(*kernel)?;
    kernel.attribute::<Vec<usize>>(UNCACHED)?;
    kernel.verify_config()
}

fn types(values: Vec<Value<'_>>) -> Vec<Type<'_>> {
    values.into_iter().map(Value::ty).collect()
}
