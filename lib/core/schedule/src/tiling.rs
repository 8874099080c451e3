//! Version 1 of the formats, and of this crate, gives a kernel's settings as a list of numbers.

use ge_ops::Computation;
use ge_target::Target;
use itertools::Itertools;

use crate::kernel::Kernel;
use crate::tile::{self, DEFAULT_STAGES};
use crate::{Config, Program, Schedule, Unsupported, configure};

impl Kernel {
    /// Empty if the numbers cannot say it.
    pub(crate) fn tiling<'a>(&self, parts: impl Iterator<Item = &'a Config>) -> Vec<u32> {
        let own = self
            .stages
            .iter()
            .zip(parts)
            .map(|(stage, part)| stage.write_tiling(part).filter(|_| self.split_k == 1));
        let numbers = own.collect::<Option<Vec<_>>>().unwrap_or_default().into_iter().flatten();
        numbers.map(u32::try_from).try_collect().unwrap_or_default()
    }
}

/// The numbers for a complete `config`. A split kernel has none.
pub fn tiling_of(region: &Computation, target: &Target, config: &Config) -> Result<Vec<u32>, Unsupported> {
    let kernel = Kernel::for_config(region.into(), target, config)?;
    Ok(kernel.tiling(kernel.settings(target, config)?.parts.iter()))
}

/// The config that a `tiling` stands for. It leaves out those of the `cores` that would have no tile.
pub fn config_from_tiling(
    region: &Computation,
    target: &Target,
    schedule: Schedule,
    cores: usize,
    tiling: &[u32],
) -> Result<Config, Unsupported> {
    let kernel = Kernel::new(region)?;
    if kernel.schedule != schedule {
        return Err(Unsupported::new(format!("it needs the {} schedule", kernel.schedule)));
    }
    let numbers = tiling.iter().map(|&number| number as usize).collect_vec();
    let mut rest = numbers.as_slice();
    let parts: Option<Vec<_>> = kernel.stages.iter().map(|stage| stage.read_tiling(&mut rest)).collect();
    let parts = parts.filter(|_| rest.is_empty() && cores > 0);
    let parts = parts.ok_or_else(|| Unsupported::new("the tiling does not suit the region"))?;
    let config = kernel.config(parts, DEFAULT_STAGES, cores.min(kernel.most_cores(target)));
    let used = kernel.generate(target, &config)?.needs(target).1;
    Ok(config.with(Config::CORES, used))
}

/// The program for a plan's `schedule`, `cores` and `tiling`.
pub fn generate(
    region: &Computation,
    target: &Target,
    schedule: Schedule,
    cores: usize,
    tiling: &[u32],
) -> Result<Program, Unsupported> {
    let config = config_from_tiling(region, target, schedule, cores, tiling)?;
    let mut tiles =
        crate::generate_tiles(region, target, &configure(region, target, cores, &config)?.config)?;
    tiles.prepare(region.inputs.len() + region.outputs.len(), target)?;
    Ok(tile::lower(&tiles, target, cores)?)
}
