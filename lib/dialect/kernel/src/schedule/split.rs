//! `split-reductions`: decides which kernels share a long reduction or a deep K among the cores.

use anyhow::Result;
use ge_ir::{Module, Options, Pass, Remark, Statistic};
use ge_schedule::{Config, Region, Setting};
use ge_target::Target;

use super::questions::{Question, answer_each_once, fixed_region, unscheduled};
use crate::target::target_to_plan_for;
use crate::{Fused, SUPER_KERNEL};

/// Without it, `split_k` is 1 unless the user says otherwise.
pub const SPLIT_REDUCTIONS: Pass = Pass::new(
    "split-reductions",
    "Spreads a long reduction or a deep K over the cores, where that pays",
    run,
)
.with_options(&[SUPER_KERNEL]);

const SPLIT: Statistic = Statistic::new("split", "Kernels whose reduction is shared among cores");

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let target = target_to_plan_for(module, options.flag("super-kernel"))?;
    let mut requests = Vec::new();
    for (kernel, uncached) in
        unscheduled(module, &target).into_iter().filter(|own| own.0.custom_op().is_none())
    {
        requests.extend(fixed_region(kernel)?.map(|region| (kernel, (region, uncached, kernel.pinned()))));
    }
    let answer = |(computation, uncached, pinned): &Question| {
        choose(Region { computation, uncached }, &target, target.vector_cores(), pinned)
    };
    for (kernels, config) in answer_each_once(requests, answer) {
        let Some(config) = config else { continue };
        SPLIT.add(kernels.len());
        for kernel in kernels {
            kernel.set_config(&config, &kernel.pinned());
            kernel.remark(Remark::Passed, "Split", || format!("its reduction is split: {config}"));
        }
    }
    Ok(())
}

/// `pinned` with a `split_k`, if it has none and one pays.
pub fn choose(region: Region, target: &Target, max_cores: usize, pinned: &Config) -> Option<Config> {
    if pinned.get(Config::SPLIT_K).is_some() {
        return None;
    }
    let split = ge_schedule::best_split(region, target, max_cores, pinned)?;
    Some(pinned.clone().with(Config::SPLIT_K, split))
}

impl Fused<'_> {
    /// Whether several cores each reduce a part, and then wait for each other.
    pub fn is_split(self) -> bool {
        matches!(self.config().get(Config::SPLIT_K), Some(Setting::Number(2..)))
    }
}
