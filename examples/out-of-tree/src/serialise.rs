//! A pass at the `ascend` level, which shows what the overlap of loads is worth.

use anyhow::Result;
use ge_ascend::{Barrier, CopyIn};
use ge_ir::{Builder, Module, Options, Pass, Statistic};

pub const PASS: Pass = Pass::new("serialise-loads", "Lets each load end before the next starts", serialise);

const BARRIERS: Statistic = Statistic::new("barriers", "Barriers added");

fn serialise(module: &mut Module, _: &Options) -> Result<()> {
    for load in module.operation().descendants::<CopyIn>() {
        if !load.next().is_some_and(|next| next.is::<Barrier>()) {
            Barrier::build(&Builder::after(load), "mte2");
            BARRIERS.add(1);
        }
    }
    Ok(())
}
