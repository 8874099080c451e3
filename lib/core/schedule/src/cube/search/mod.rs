//! Finds the Cube's best tilings. All are ranked by a rough formula, and only the first few generated.

mod rough;
mod sides;
mod slices;
mod vector_work;

use ge_isa::{FRACTAL_ROWS, block_lanes};
use ge_target::Target;
use itertools::{Itertools, iproduct};

use self::rough::{Candidate, Rough};
use self::sides::Side;
use super::CubeStage;
use super::drain::most_sums_in_ub;
use super::operand::Operand;
use super::tiling::{COLUMNS, ChainTiling, ROWS, Residence, Tiling, Wishes};
use crate::stage::{Terms, TryOut};
use crate::tile::DEFAULT_STAGES;
use crate::{Config, Unsupported};

/// The loop orders and grids that are kept for each shape of tile, so that many shapes get a turn.
const VARIANTS_KEPT: usize = 2;
/// If so many of the best tilings overflow UB, the rest will too.
const SPARE_ATTEMPTS: usize = 40;
/// A tiling within this factor of the best rough cost may still be the best.
const NEARLY_BEST: f64 = 1.25;
/// One in so many of the tilings that fit, the fastest, is also tried with smaller slices.
const REFINED_SHARE: usize = 3;

pub fn search(stage: &CubeStage, terms: Terms, try_out: TryOut) -> Result<(), Unsupported> {
    let wishes = Wishes::new(stage, terms.fixed)?;
    let rough = Rough::new(stage, terms.target, &wishes, terms.stages);
    let [rows, columns] = [ROWS, COLUMNS].map(|which| match &wishes.tile[which] {
        Some(extents) => vec![Side::new(stage, terms.target, which, extents)],
        None => sides::all(stage, terms.target, which),
    });
    let mut candidates = Vec::new();
    for (rows, columns) in iproduct!(&rows, &columns) {
        if rough.sum_slots([rows, columns]) > 0 {
            let costed = variants(&rough, [rows, columns], terms)
                .filter_map(|variant| Some((rough.cycles(&variant, terms.dram_cycles)?, variant)));
            candidates.extend(costed.k_smallest_by(VARIANTS_KEPT, |a, b| a.0.total_cmp(&b.0)));
        }
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    // The rough cost misses that waits for DRAM add to the loads. So what loads least also gets a turn.
    let near = candidates.iter().take_while(|other| other.0 <= NEARLY_BEST * candidates[0].0);
    let leanest = near.position_min_by_key(|(_, candidate)| candidate.loaded_bytes() as u64);
    if let Some(rank) = leanest.filter(|&rank| rank >= terms.breadth) {
        candidates[terms.breadth - 1..=rank].rotate_right(1);
    }
    let tilings = candidates.into_iter().take(terms.breadth + SPARE_ATTEMPTS).filter_map(|(_, candidate)| {
        let chains = (0..wishes.chains.len())
            .map(|chain| rough.chain_tiling(&candidate, chain))
            .collect::<Option<_>>()?;
        Some(tiling(stage, &candidate, rough.sum_slots(candidate.sides), chains))
    });
    let fitting = tilings.filter_map(|tiling| {
        let mut configs = sliced(stage, terms.target, tiling);
        Some((configs.find_map(&mut *try_out)?, configs))
    });
    let fitting = fitting.take(terms.breadth).sorted_by_key(|found| found.0);
    let offered = fitting.len();
    for (_, mut smaller) in fitting.take(terms.breadth.div_ceil(REFINED_SHARE)) {
        smaller.find_map(&mut *try_out);
    }

    // With all else as small as it can be, a refusal is the fault of the fixed settings.
    let shortest = [&rows, &columns].map(|sides| sides.iter().min_by_key(|side| side.length));
    let is_steered = !terms.fixed.is_empty() || terms.needs_all_cores || terms.stages != DEFAULT_STAGES;
    if let ([Some(rows), Some(columns)], 0, true) = (shortest, offered, is_steered) {
        let sides = [rows, columns];
        let with_any_cores = || variants(&rough, sides, Terms { needs_all_cores: false, ..terms }).last();
        let alone =
            Candidate { sides, outer: ROWS, is_flat: false, grid: [1; 2], rounds: [1; 2], kept: [false; 2] };
        let candidate = variants(&rough, sides, terms).next().or_else(with_any_cores).unwrap_or(alone);
        let least = tiling(stage, &candidate, 1, least_chains(stage, &wishes));
        let mut configs = sliced(stage, terms.target, least.clone()).peekable();
        let unsliced = configs.peek().is_none().then(|| least.to_config(stage));
        configs.chain(unsliced).find_map(try_out);
    }
    Ok(())
}

/// The loop orders, grids and operands to keep in L1 that suit one shape of tile.
fn variants<'s>(
    rough: &Rough,
    sides: [&'s Side; 2],
    terms: Terms,
) -> impl Iterator<Item = Candidate<'s>> + use<'s> {
    let (mut variants, wishes) = (Vec::new(), rough.wishes);
    for (outer, inner) in [(ROWS, COLUMNS), (COLUMNS, ROWS)] {
        if wishes.outer == Some(inner) || wishes.is_flat {
            continue;
        }
        let tiles = [rough.batch * sides[outer].tiles, sides[inner].tiles];
        for grid in grids(tiles, [wishes.grid[outer], wishes.grid[inner]], terms) {
            let rounds = [0, 1].map(|level| tiles[level].div_ceil(grid[level]));
            // Keeping an operand pays only if it is used again.
            let mut may_keep = [false; 2];
            may_keep[outer] = rounds[1] > 1;
            may_keep[inner] = sides[inner].tiles == 1 && rounds[0] > 1;
            let allows = |side: usize, kept: bool| match wishes.chains[0].residence[side] {
                Some(residence) => kept == (may_keep[side] && residence != Residence::Streamed),
                None => may_keep[side] || !kept,
            };
            for (rows, columns) in iproduct!([false, true], [false, true]) {
                if allows(ROWS, rows) && allows(COLUMNS, columns) {
                    variants.push(Candidate {
                        sides,
                        outer,
                        is_flat: false,
                        grid,
                        rounds,
                        kept: [rows, columns],
                    });
                }
            }
        }
    }
    if wishes.outer.is_none() || wishes.is_flat {
        let tiles = [rough.batch * sides[ROWS].tiles * sides[COLUMNS].tiles, 1];
        let fewest = variants.iter().map(|variant| variant.rounds[0] * variant.rounds[1]).min();
        for grid in grids(tiles, wishes.grid, terms) {
            let rounds = [tiles[0].div_ceil(grid[0]), 1];
            if fewest.is_none_or(|fewest| rounds[0] < fewest) {
                variants.push(Candidate {
                    sides,
                    outer: ROWS,
                    is_flat: true,
                    grid,
                    rounds,
                    kept: [false; 2],
                });
            }
        }
    }
    variants.into_iter()
}

/// The ways to share two loops among the cores. Unless it is `wished` for, none uses a core that
/// shortens no loop.
fn grids(tiles: [usize; 2], wished: [Option<usize>; 2], terms: Terms) -> Vec<[usize; 2]> {
    let cores = terms.cores;
    if terms.needs_all_cores || wished != [None; 2] {
        let counts = |level: usize| {
            (1..=cores.min(tiles[level])).filter(move |&count| wished[level].is_none_or(|wish| wish == count))
        };
        let least = if terms.needs_all_cores { cores } else { 1 };
        let all = iproduct!(counts(0), counts(1))
            .filter(|(outer, inner)| (least..=cores).contains(&(outer * inner)));
        return all.map(Into::into).collect();
    }
    let needed = |tiles: usize, cores: usize| tiles.div_ceil(tiles.div_ceil(cores));
    let inner_cores = (1..=cores.min(tiles[0])).map(|outer| cores / outer);
    inner_cores.map(|inner| [needed(tiles[0], cores / inner), needed(tiles[1], inner)]).dedup().collect()
}

/// The walks of the depth that take the least room.
fn least_chains(stage: &CubeStage, wishes: &Wishes) -> Vec<ChainTiling> {
    let chains = stage.products.chains.iter().zip(&wishes.chains);
    let least = chains.map(|(chain, wishes)| {
        let step = wishes.step.unwrap_or(block_lanes(chain.lhs.dtype));
        let chunk = step.next_multiple_of(chain.chunk_granule()).min(stage.nest.size(chain.lhs.depth));
        let residence = [ROWS, COLUMNS].map(|side| match chain.side(side).any(Operand::needs_whole_depth) {
            true => Residence::Whole { slots: 1 },
            false => Residence::Streamed,
        });
        ChainTiling { chunk, step, residence }
    });
    least.collect()
}

/// With the whole tile as its slice.
fn tiling(stage: &CubeStage, candidate: &Candidate, sum_slots: usize, chains: Vec<ChainTiling>) -> Tiling {
    let mut extents = stage.largest_tile();
    for &(axis, extent) in candidate.sides.iter().flat_map(|side| &side.extents) {
        extents[axis.0] = extent;
    }
    let Candidate { outer, is_flat, grid, .. } = *candidate;
    Tiling { slice: extents.clone(), extents, outer, is_flat, grid, sum_slots, prologue_slice: 0, chains }
}

/// A tiling with each size of slice that may fit in UB, the largest first.
fn sliced<'s>(stage: &'s CubeStage, target: &Target, tile: Tiling) -> impl Iterator<Item = Config> + use<'s> {
    let budgets = std::iter::successors(Some(most_sums_in_ub(target)), |budget| Some(budget / 2));
    let (mut previous, has_prologue) = (Vec::new(), stage.has_prologue());
    let with_budget = move |budget: usize| {
        let slice = slices::largest(stage, &tile.extents, budget)?;
        let is_new = std::mem::replace(&mut previous, slice.clone()) != slice || has_prologue;
        Some(is_new.then(|| Tiling { slice, prologue_slice: budget / 2, ..tile.clone() }.to_config(stage)))
    };
    budgets.take_while(|&budget| budget >= FRACTAL_ROWS * FRACTAL_ROWS).map_while(with_budget).flatten()
}

/// What the loops of `tiling` read again after L2 has lost it.
pub fn refetched_bytes(stage: &CubeStage, target: &Target, tiling: &Tiling) -> u64 {
    let sides = [ROWS, COLUMNS].map(|side| {
        Side::new(
            stage,
            target,
            side,
            &stage.axes(side).iter().map(|axis| tiling.extents[axis.0]).collect_vec(),
        )
    });
    let (outer, tiles) = (tiling.outer, stage.tile_counts(&tiling.extents, tiling.outer, tiling.is_flat));
    let is_whole =
        |side: usize| tiling.chains.iter().all(|chain| chain.residence[side] != Residence::Streamed);
    let candidate = Candidate {
        sides: sides.each_ref(),
        outer,
        is_flat: tiling.is_flat,
        grid: tiling.grid,
        rounds: [0, 1].map(|level| tiles[level].div_ceil(tiling.grid[level])),
        kept: [ROWS, COLUMNS]
            .map(|side| is_whole(side) && !tiling.is_flat && (side == outer || tiles[1] == 1)),
    };
    Rough::new(stage, target, &Wishes::default(), DEFAULT_STAGES).refetched_bytes(&candidate) as u64
}
