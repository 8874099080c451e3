//! The `dsp` dialect: its verifier, and its lowering to `graph`.

pub mod running_sum;
pub mod serialise;

use anyhow::{Context, Result, ensure};
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::{Builder, Pass, Rewrite};

ge_ir::include_dialect!("dsp", verify = verify);

fn verify(op: AnyOp) -> Result<()> {
    let AnyOp::MovingAverage(op) = op;
    let (mut expected, window) = (op.signal().tensor_type()?, op.window());
    ensure!(expected.dtype.is_float(), "needs floats, not {}", expected.dtype);
    let length = expected.shape.last_mut().context("needs an axis of samples")?;
    ensure!(window > 0 && !length.always_lt(window), "needs a window of 1 to {length} samples");
    *length = &*length - (window - 1);
    ensure!(op.mean().tensor_type()? == expected, "must give {expected}");
    Ok(())
}

pub const LOWER: Pass =
    Pass::new("convert-dsp-to-graph", "Lowers dsp ops to graph ops", |module, _| module.rewrite(lower));

/// Adds up shifted copies of the signal. Fusion turns the slices into offsets of one kernel's loads.
fn lower<'ir>(op: MovingAverage<'ir>, b: &Builder<'ir>) -> Result<Rewrite<'ir>> {
    let shape = op.mean().shape();
    let axis = shape.len() - 1;
    let shifted = |start: usize| b.slice(op.signal(), axis, start, &shape[axis]);
    let mut sum = shifted(0)?;
    for start in 1..op.window() {
        sum = b.add(sum, shifted(start)?)?;
    }
    Ok(Rewrite::Replace(b.mul(sum, b.number(1.0 / op.window() as f64, sum))?))
}
