//! Estimates a program's time by playing its first core through the pipes, without data.
//!
//! `unroll` lists what the core does, with a sample of each long loop, and `play` times that list. On a
//! split chip the first core of each kind is played, side by side.
//!
//! The other cores are taken to keep step. So when this one first touches a part of an operand that is
//! not in L2, it waits for DRAM to serve that share of the whole operand.

mod dram;
mod play;
mod unroll;

use ge_isa::Pipe;
use ge_target::Target;
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub use self::play::sync_all_cycles;
use self::play::{Miss, Misses};
use self::unroll::{Script, unroll};
use super::{Program, Statement};
use crate::tile::Tile;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// Until the slowest core has ended, and DRAM has served all lines.
    pub cycles: u64,
    /// The work of the busiest pipe.
    pub busy_cycles: u64,
    /// The work of the pipe that loads from GM.
    pub load_cycles: u64,
    /// What all cores move to and from GM.
    pub gm_bytes: u64,
    /// What misses in L2.
    pub dram_bytes: u64,
}

/// The time of a program from its first instruction, with its waits for DRAM.
pub fn cycles(program: &Program, target: &Target) -> u64 {
    estimate(program, target, 0).cycles
}

/// Its time if all operands are in L2, and for how much of that it loads nothing.
pub fn cycles_in_l2(mut program: Program, target: &Target) -> [u64; 2] {
    program.arguments =
        program.arguments.iter().map(|tile| Tile { is_uncached: false, ..tile.clone() }).collect();
    let Estimate { cycles, load_cycles, .. } = estimate(&program, target, 0);
    [cycles, cycles.saturating_sub(load_cycles)]
}

/// `refetched_bytes` is what L2 will have lost by the time that it is read again.
/// With sizes at run time, each figure is the geometric mean over some of their values.
pub fn estimate(program: &Program, target: &Target, refetched_bytes: u64) -> Estimate {
    let samples = program.sizes.samples();
    let all = samples.iter().map(|sizes| estimate_at(program, sizes, target, refetched_bytes)).collect_vec();
    let mean = |of: fn(&Estimate) -> u64| match &all[..] {
        [only] => of(only),
        _ => all.iter().map(|one| of(one) as f64).product::<f64>().powf((all.len() as f64).recip()) as u64,
    };
    Estimate {
        cycles: mean(|one| one.cycles),
        busy_cycles: mean(|one| one.busy_cycles),
        load_cycles: mean(|one| one.load_cycles),
        gm_bytes: mean(|one| one.gm_bytes),
        dram_bytes: mean(|one| one.dram_bytes),
    }
}

fn estimate_at(program: &Program, sizes: &[i64], target: &Target, refetched_bytes: u64) -> Estimate {
    let sides = program.body.iter().filter_map(|statement| match statement {
        Statement::Cores { count, body, .. } => Some(unroll(program, sizes, body, *count, target)),
        _ => None,
    });
    let mut scripts = sides.collect_vec();
    if scripts.is_empty() {
        scripts.push(unroll(program, sizes, &program.body, program.cores, target));
    }

    let own = |of: &dyn Fn(&Script) -> f64| scripts.iter().map(of).sum::<f64>();
    let all = |of: &dyn Fn(&Script) -> f64| own(&|script| of(script) * script.cores as f64);
    let miss = |bytes: f64, moved: &dyn Fn(&Script) -> f64| match own(moved) {
        0.0 => Miss::default(),
        by_one => Miss { bytes: bytes / by_one, share: bytes / all(moved) },
    };
    let repeated = miss(refetched_bytes as f64, &|script| script.repeated_bytes);
    let (mut misses, mut dram_bytes) = (Misses { fresh: FxHashMap::default(), repeated }, refetched_bytes);
    for &argument in scripts.iter().flat_map(|script| script.fresh_bytes.keys()).unique() {
        let moved = |script: &Script| script.fresh_bytes.get(&argument).copied().unwrap_or(0.0);
        let bytes = all(&moved).min(program.arguments[argument].bytes() as f64);
        misses.fresh.insert(argument, miss(bytes, &moved));
        dram_bytes += bytes as u64;
    }
    Estimate {
        cycles: play::play(&scripts, &misses, target).max(dram_bytes / target.dram_rate),
        busy_cycles: scripts.iter().flat_map(|script| script.busy_cycles).fold(0.0, f64::max) as u64,
        load_cycles: scripts.iter().map(|script| script.busy_cycles[Pipe::Mte2 as usize]).fold(0.0, f64::max)
            as u64,
        gm_bytes: all(&|script| script.gm_bytes) as u64,
        dram_bytes,
    }
}
