//! Finds the Cube's best tilings. All are ranked by a rough formula, and only the first few generated.

mod rough;
mod sides;
mod slices;

use ge_isa::FRACTAL_ROWS;
use ge_target::Target;
use itertools::{Itertools, iproduct};

use self::rough::{Candidate, Rough};
use self::sides::{COLUMNS, ROWS, Side};
use super::CubeStage;
use super::drain::most_sums_in_ub;
use super::tiling::Tiling;
use crate::stage::{Choice, TryOut};

/// The loop orders and grids that are kept for each shape of tile, so that many shapes get a turn.
const VARIANTS_KEPT: usize = 2;
/// If so many of the best tilings overflow UB, the rest will too.
const SPARE_ATTEMPTS: usize = 40;
/// The slice sizes that are tried for each tile.
const SLICES_TRIED: usize = 2;

pub fn search(stage: &CubeStage, target: &Target, cores: usize, breadth: usize, try_out: TryOut) {
    let rough = Rough::new(stage, target);
    let [rows, columns] = [ROWS, COLUMNS].map(|which| sides::all(stage, target, which));
    let mut candidates = Vec::new();
    for (rows, columns) in iproduct!(&rows, &columns) {
        if rough.sum_slots([rows, columns]) > 0 {
            let costed = variants(&rough, [rows, columns], cores)
                .filter_map(|variant| Some((rough.cycles(&variant)?, variant)));
            candidates.extend(costed.k_smallest_by(VARIANTS_KEPT, |a, b| a.0.total_cmp(&b.0)));
        }
    }
    let best = candidates.into_iter().k_smallest_by(breadth + SPARE_ATTEMPTS, |a, b| a.0.total_cmp(&b.0));
    best.filter(|(_, candidate)| offer(&rough, candidate, try_out)).take(breadth).for_each(drop);
}

/// The loop orders, grids and operands to keep in L1 that suit one shape of tile.
fn variants<'s>(rough: &Rough, sides: [&'s Side; 2], cores: usize) -> impl Iterator<Item = Candidate<'s>> {
    let mut variants = Vec::new();
    for (outer, inner) in [(ROWS, COLUMNS), (COLUMNS, ROWS)] {
        let tiles = [rough.batch * sides[outer].tiles, sides[inner].tiles];
        for grid in grids(tiles, cores) {
            let rounds = [0, 1].map(|level| tiles[level].div_ceil(grid[level]));
            // Keeping an operand pays only if it is used again.
            let mut may_keep = [false; 2];
            may_keep[outer] = rounds[1] > 1;
            may_keep[inner] = sides[inner].tiles == 1 && rounds[0] > 1;
            for (rows, columns) in iproduct!([false, true], [false, true]) {
                if (may_keep[ROWS] || !rows) && (may_keep[COLUMNS] || !columns) {
                    variants.push(Candidate { sides, outer, grid, rounds, kept: [rows, columns] });
                }
            }
        }
    }
    variants.into_iter()
}

/// The ways to share two loops among `cores`. None uses a core that shortens no loop.
fn grids(tiles: [usize; 2], cores: usize) -> impl Iterator<Item = [usize; 2]> {
    let needed = |tiles: usize, cores: usize| tiles.div_ceil(tiles.div_ceil(cores));
    let inner_cores = (1..=cores.min(tiles[0])).map(move |outer| cores / outer);
    inner_cores.map(move |inner| [needed(tiles[0], cores / inner), needed(tiles[1], inner)]).dedup()
}

/// Completes a candidate with the largest slices that fit in UB, and says whether any did.
fn offer(rough: &Rough, candidate: &Candidate, try_out: TryOut) -> bool {
    let stage = rough.stage;
    let Some(chains) =
        (0..stage.products.chains.len()).map(|chain| rough.chain_tiling(candidate, chain)).collect()
    else {
        return false;
    };
    let mut extents = stage.nest.sizes.clone();
    for axis in stage.batch.iter() {
        extents[axis.0] = 1;
    }
    for &(axis, extent) in candidate.sides.iter().flat_map(|side| &side.extents) {
        extents[axis.0] = extent;
    }
    let tile = Tiling {
        slice: extents.clone(),
        extents,
        columns_outside: candidate.outer == COLUMNS,
        grid: candidate.grid,
        sum_slots: rough.sum_slots(candidate.sides),
        prologue_slice: 0,
        chains,
    };

    let has_prologue = stage.products.operands().any(|operand| operand.prologue().is_some());
    let largest = most_sums_in_ub(rough.target);
    let budgets = std::iter::successors(Some(largest), |budget| Some(budget / 2));
    let sliced = |budget: usize| {
        let slice = slices::largest(stage, &tile.extents, budget)?;
        let prologue_slice = if has_prologue { budget / 2 } else { 0 };
        Some(Tiling { slice, prologue_slice, ..tile.clone() }.encode())
    };
    let tilings =
        budgets.take_while(|&budget| budget >= FRACTAL_ROWS * FRACTAL_ROWS).map_while(sliced).dedup();
    let (cores, refetched_bytes) = (tile.cores(), rough.refetched_bytes(candidate) as u64);
    let fits = tilings.map(|tiling| try_out(Choice { tiling, cores, refetched_bytes }));
    fits.filter(|&fits| fits).take(SLICES_TRIED).count() > 0
}
