//! `insert-sync`: adds the flags and barriers that order a kernel's pipes.
//!
//! `outline` reduces a function to loops, branches and accesses. The rest works on that plain data:
//!
//! 1. `dependences` finds which statements of a block conflict, within one execution of the block or
//!    between two.
//! 2. `select` keeps the flags that no others imply, and later the barriers that are still needed.
//! 3. `numbering` gives each flag its ids, and gives up overlap where they run out.

mod dependences;
mod insert;
mod numbering;
mod outline;
mod plan;
mod planner;
mod select;
mod span;
#[cfg(test)]
mod tests;

use anyhow::Result;
use ge_ir::{Module, Options, Pass, PassOption, Statistic};

use self::outline::Reader;
use crate::kernel::{SYNCHRONIZED, kernels};
use crate::{Barrier, SetFlag, WaitFlag};

const EVERYWHERE: &str = "sync-everywhere";

const FLAGS: Statistic = Statistic::new("flags", "Ops that set a flag");
const BARRIERS: Statistic = Statistic::new("barriers", "Barriers on one pipe");

pub const PASS: Pass =
    Pass::new("insert-sync", "Orders each kernel's pipes with flags and barriers", run).with_options(&[
        PassOption::flag(EVERYWHERE, "Make each instruction wait for all before it, to isolate a race"),
    ]);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module)?.into_iter().filter(|kernel| !kernel.has_attribute(SYNCHRONIZED)) {
        let is_flag = |op: &ge_ir::Operation| op.is::<SetFlag>() || op.is::<WaitFlag>();
        if let Some(flag) = kernel.descendants().into_iter().find(is_flag) {
            return Err(flag.error(format!(
                "this flag could clash with those that insert-sync adds\n  \
                 help: remove the kernel's flags, or write them all and mark it `{SYNCHRONIZED}`"
            )));
        }
        if options.flag(EVERYWHERE) {
            insert::everywhere(kernel)?;
        } else {
            let reader = Reader::read(kernel, target.all_cores())?;
            insert::planned(&reader, &planner::plan(&reader.outline, target.flags));
        }
        kernel.set_flag(SYNCHRONIZED, true);
        FLAGS.add_with(|| kernel.descendants::<SetFlag>().len());
        BARRIERS.add_with(|| kernel.descendants::<Barrier>().len());
    }
    Ok(())
}
