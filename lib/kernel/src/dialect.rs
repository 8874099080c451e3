//! The dialect's ops and their verifier.

use anyhow::{Context, Result, ensure};
use ge_ir::{Type, Value};
use ge_ops::Computation;

ge_ir::include_dialect!("kernel", verify = verify);

/// Where a kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Engine {
    Npu,
    Host,
}

/// What generates an NPU kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ScheduleKind {
    Vector,
    Cube,
    Attention,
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
}

fn verify(op: AnyOp) -> Result<()> {
    match op {
        AnyOp::Fused(kernel) => verify_kernel(kernel),
        AnyOp::Yield(_) => Ok(()),
    }
}

fn verify_kernel(kernel: Fused) -> Result<()> {
    let body = kernel.body().block();
    let terminator: Yield = body.last_op().and_then(|op| op.view()).context("must end in kernel.yield")?;
    let (inputs, arguments) = (types(kernel.inputs()), types(body.arguments()));
    ensure!(inputs == arguments, "has inputs {inputs:?}, but its region takes {arguments:?}");
    let (outputs, yielded) = (types(kernel.outputs()), types(terminator.values()));
    ensure!(outputs == yielded, "has outputs {outputs:?}, but its region yields {yielded:?}");
    if kernel.schedule().is_some() {
        ensure!(kernel.engine() == Engine::Npu, "is on the host, so it cannot have a schedule");
        ensure!(
            kernel.cores().is_some_and(|cores| cores > 0),
            "has a schedule, so it needs `cores` of 1 or more"
        );
    }
    Ok(())
}

fn types(values: Vec<Value<'_>>) -> Vec<Type<'_>> {
    values.into_iter().map(Value::ty).collect()
}
