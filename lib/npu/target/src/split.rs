//! Chips whose Cube and Vector units are separate cores, and what a task takes of them.

use ge_isa::{BLOCK_BYTES, CoreKind, Instr, Pipe};
use serde::{Deserialize, Serialize};

use crate::Target;

/// The Vector cores that go with each Cube core.
pub const VECTOR_CORES_A_GROUP: usize = 2;

/// A prefetch reads in moves of this size.
pub const PREFETCH_BYTES: u64 = 16 << 10;

/// What the count of a launch counts. A coupled chip has one kind of core, and ignores it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Takes {
    Cube,
    #[default]
    Vector,
    /// Of `n` groups, group `g` is the Cube core `g` and the Vector cores `n + 2g` and `n + 2g + 1`.
    Groups,
}

impl Takes {
    /// How many cores of one kind `count` of these are, on a split chip.
    pub fn cores_of(self, kind: CoreKind, count: usize) -> usize {
        match (self, kind) {
            (Self::Cube | Self::Groups, CoreKind::Cube) | (Self::Vector, CoreKind::Vector) => count,
            (Self::Groups, CoreKind::Vector) => VECTOR_CORES_A_GROUP * count,
            (Self::Cube, CoreKind::Vector) | (Self::Vector, CoreKind::Cube) => 0,
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Target {
    /// Whether Cube and Vector are separate cores. [`Self::cores`] then counts groups.
    pub fn is_split(&self) -> bool {
        self.split.is_some()
    }

    /// The cores that have a Vector unit.
    pub fn vector_cores(&self) -> usize {
        if self.is_split() { VECTOR_CORES_A_GROUP * self.cores } else { self.cores }
    }

    /// The largest count of a launch.
    pub fn available(&self, takes: Takes) -> usize {
        if takes == Takes::Vector { self.vector_cores() } else { self.cores }
    }

    /// The cores of either kind that a launch runs on. Its kernel's first argument stays below this.
    pub fn core_count(&self, takes: Takes, count: usize) -> usize {
        if self.is_split() {
            CoreKind::ALL.map(|kind| takes.cores_of(kind, count)).iter().sum()
        } else {
            count
        }
    }

    /// All the chip's cores. They are numbered like those of a launch that takes every group.
    pub fn all_cores(&self) -> usize {
        self.core_count(Takes::Groups, self.cores)
    }

    /// The kind of a launch's core. `None` on a coupled chip.
    pub fn kind_of(&self, takes: Takes, count: usize, core: usize) -> Option<CoreKind> {
        let is_cube = core < takes.cores_of(CoreKind::Cube, count);
        self.is_split().then_some(if is_cube { CoreKind::Cube } else { CoreKind::Vector })
    }

    /// What a task spends between taking its cores and its first instruction.
    pub fn startup_cycles(&self, takes: Takes, count: usize) -> u64 {
        let cores = self.core_count(takes, count) as u64;
        let nanoseconds =
            self.split.as_ref().map_or(0, |split| split.startup_ns + cores * split.startup_core_ns);
        (nanoseconds * self.clock_mhz).div_ceil(1000)
    }

    /// Describes the chip to a kernel whose cores are already running.
    pub fn skip_startup(&mut self) {
        self.split.iter_mut().for_each(|split| (split.startup_ns, split.startup_core_ns) = (0, 0));
    }

    /// What a prefetch takes, if it need not wait for DRAM.
    pub fn prefetch_cycles(&self, bytes: u64) -> u64 {
        let one_move = |bytes: u64| bytes.next_multiple_of(BLOCK_BYTES as u64).div_ceil(self.gm_read_rate);
        bytes / PREFETCH_BYTES * one_move(PREFETCH_BYTES) + one_move(bytes % PREFETCH_BYTES)
    }

    /// Whether some core of the chip has the instruction.
    pub fn runs<A, I>(&self, instr: &Instr<A, I>) -> bool {
        match self.is_split() {
            true => CoreKind::ALL.into_iter().any(|kind| instr.runs_on(Some(kind))),
            false => instr.runs_on(None),
        }
    }

    /// The pipes that some core of the chip has.
    pub fn pipes(&self) -> &'static [Pipe] {
        if self.is_split() { Pipe::ALL } else { Pipe::of(None) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_up_counts_the_cores_of_both_kinds() {
        let split = Target::built_in("ascend910b4").unwrap();
        // 1.2 µs and 0.1 µs a core, at 1650 MHz.
        assert_eq!(split.startup_cycles(Takes::Groups, 20), 1980 + 60 * 165);
        assert_eq!(split.startup_cycles(Takes::Vector, 1), 1980 + 165);
        assert_eq!(Target::default().startup_cycles(Takes::Groups, 8), 0);
        assert_eq!(
            [Takes::Cube, Takes::Vector, Takes::Groups].map(|takes| split.available(takes)),
            [20, 40, 20]
        );
    }
}
