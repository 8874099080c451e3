//! What launches say of their kernels once those are code. A pass that changes the code amends it.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::Module;
use ge_schedule::Config;
use ge_target::Takes;
use serde::{Deserialize, Serialize};

use crate::dialect::Launch;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// With `cores`.
    pub config: Config,
    /// The cost model's estimate.
    pub cycles: Option<u64>,
    #[serde(default)]
    pub takes: Takes,
}

impl Record {
    fn on(launch: Launch) -> Result<Self> {
        Ok(Self {
            config: ge_kernel::read_config(*launch)?,
            cycles: launch.cycles(),
            takes: ge_kernel::read_takes(*launch)?,
        })
    }
}

/// By the kernel's symbol.
pub fn records(module: &Module) -> Result<HashMap<String, Record>> {
    launches(module).into_iter().map(|launch| Ok((launch.kernel().to_owned(), Record::on(launch)?))).collect()
}

/// Lets `amend` change the record of each launch, given its kernel's symbol.
pub fn amend_records(module: &Module, mut amend: impl FnMut(&str, &mut Record)) -> Result<()> {
    for launch in launches(module) {
        let old = Record::on(launch)?;
        let mut new = old.clone();
        amend(launch.kernel(), &mut new);
        if new.config != old.config {
            ge_kernel::write_config(*launch, &new.config);
        }
        ge_kernel::write_takes(*launch, new.takes);
        if let Some(cycles) = new.cycles {
            launch.set_cycles(cycles);
        }
    }
    Ok(())
}

fn launches(module: &Module) -> Vec<Launch<'_>> {
    crate::find::program_of(module).map(|program| program.descendants()).unwrap_or_default()
}
