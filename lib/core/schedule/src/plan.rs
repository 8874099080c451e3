//! Chooses a region's schedule and config, and generates its program.

use ge_ops::Computation;
use ge_target::Target;
use itertools::Itertools;

use crate::Plan;
use crate::kernel::Kernel;
use crate::program::sync_all_cycles;
use crate::search::Search;
use crate::tile::{self, DEFAULT_STAGES};
use crate::{Config, Region, Unsupported};

/// How many configs [`plan`] estimates, of those that a schedule ranks best.
const USUAL_BREADTH: usize = 8;
/// A split must take less than this share of the time. It needs a workspace, and all its cores at once.
const SPLIT_SHARE: f64 = 0.9;

/// The settings that [`plan`] fixes.
pub fn double_buffered() -> Config {
    Config::default().with(Config::STAGES, DEFAULT_STAGES)
}

/// The fastest way found to run `region` on up to `max_cores`, double-buffered and not split. On a split
/// chip, those are Vector cores for a region that needs no others, and else Cube cores or whole groups.
pub fn plan(region: &Computation, target: &Target, max_cores: usize) -> Result<Plan, Unsupported> {
    configure(region, target, max_cores, &double_buffered())
}

/// Whether a tiled schedule can take the region's ranged sizes at run time, whatever its tiles are.
pub fn check_ranged(region: &Computation) -> Result<(), Unsupported> {
    Kernel::new(region).map(drop)
}

/// Up to `count` such plans, the one that [`plan`] gives first.
pub fn candidates(
    region: &Computation,
    target: &Target,
    max_cores: usize,
    count: usize,
) -> Result<Vec<Plan>, Unsupported> {
    alternatives(region, target, max_cores, &double_buffered(), count)
}

/// The fastest way found that has all of the `fixed` settings. A refusal names the rule that one breaks.
/// A fixed `cores` takes the place of `max_cores`, and the kernel is split only if `split_k` says so.
pub fn configure<'a>(
    region: impl Into<Region<'a>>,
    target: &Target,
    max_cores: usize,
    fixed: &Config,
) -> Result<Plan, Unsupported> {
    let kernel = Kernel::for_config(region.into(), target, fixed)?;
    Search::new(&kernel, target).best(max_cores, fixed, USUAL_BREADTH)
}

/// Up to `count` plans for a tuner to try, the one that [`configure`] gives first.
pub fn alternatives<'a>(
    region: impl Into<Region<'a>>,
    target: &Target,
    max_cores: usize,
    fixed: &Config,
    count: usize,
) -> Result<Vec<Plan>, Unsupported> {
    let kernel = Kernel::for_config(region.into(), target, fixed)?;
    let search = Search::new(&kernel, target);
    let wider = search.ranked(max_cores, fixed, count.max(USUAL_BREADTH), count)?;
    let all = [search.best(max_cores, fixed, USUAL_BREADTH)?].into_iter().chain(wider);
    Ok(all.unique_by(|plan| plan.config.clone()).take(count).collect())
}

/// The `split_k` that makes `region` clearly faster under the `fixed` settings, if there is one.
pub fn best_split<'a>(
    region: impl Into<Region<'a>>,
    target: &Target,
    max_cores: usize,
    fixed: &Config,
) -> Option<usize> {
    let whole = Kernel::placed(region.into(), target).ok()?;
    let most = whole.most_cores(target);
    let cores = fixed.number(Config::CORES, 1..=most).ok()?.unwrap_or(max_cores.clamp(1, most));
    let seam = whole.seam().ok().filter(|seam| seam.busy_cores < cores && seam.useful_parts > 1)?;
    let time = |kernel: &Kernel| Search::new(kernel, target).best(cores, fixed, USUAL_BREADTH).ok();
    let unsplit = time(&whole)?;
    let bound = (unsplit.total_cycles(target) as f64 * SPLIT_SHARE) as u64;
    if bound <= unsplit.dram_bytes / target.dram_rate + 2 * sync_all_cycles(target) {
        return None;
    }
    let most = cores.min(seam.useful_parts);
    let counts = [most, most / 2, cores / seam.busy_cores.max(1)]
        .into_iter()
        .filter(|parts| (2..=most).contains(parts));
    let counts = counts.map(|parts| whole.cut(&seam, parts).1).filter(|&parts| parts > 1).unique();
    let timed =
        counts.filter_map(|parts| Some((time(&whole.split(parts).ok()?)?.total_cycles(target), parts)));
    timed.min().filter(|best| best.0 < bound).map(|best| best.1)
}

/// The tile program for a complete `config`. Its loops are not yet pipelined.
pub fn generate_tiles<'a>(
    region: impl Into<Region<'a>>,
    target: &Target,
    config: &Config,
) -> Result<tile::Program, Unsupported> {
    Kernel::for_config(region.into(), target, config)?.generate(target, config)
}
