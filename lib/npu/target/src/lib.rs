//! Chip descriptions and costs. The compiler's cost model and the emulator both read them here.

mod allowed;
mod cost;
mod file;
mod keys;
mod split;
pub mod system;

use ge_isa::Space;
use serde::{Deserialize, Serialize};

pub use cost::Cost;
pub use ge_isa::CoreKind;
pub use keys::{Costs, GM_LATENCY, QUEUE_DEPTH, SCALAR_GM_CYCLES, SCALAR_ON_CHIP_CYCLES};
pub use split::{PREFETCH_BYTES, Takes, VECTOR_CORES_A_GROUP};

/// The size of a line of L2, which is also what one miss moves over DRAM.
pub const L2_LINE_BYTES: u64 = 512;

/// A chip. Rates are in bytes a cycle, for one core unless stated.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// What reports and messages call it.
    pub name: String,
    /// On a split chip, the groups, and so the Cube cores.
    pub cores: usize,
    pub clock_mhz: u64,
    /// The flags of each ordered pair of pipes.
    pub flags: usize,
    l0a_kib: usize,
    l0b_kib: usize,
    l0c_kib: usize,
    l1_kib: usize,
    ub_kib: usize,
    l2_mib: usize,
    gm_mib: usize,
    /// For the whole chip.
    pub dram_rate: u64,
    pub gm_read_rate: u64,
    /// On a split chip, a Vector core's.
    pub gm_write_rate: u64,
    pub l1_to_l0a_rate: u64,
    pub l1_to_l0b_rate: u64,
    /// This and the next two are 0 on a split chip, which has no such paths.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub l0c_to_ub_rate: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub l1_to_ub_rate: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub ub_to_l1_rate: u64,
    #[serde(flatten)]
    split: Option<Split>,
    #[serde(flatten)]
    pub costs: Costs,
}

/// What only a split chip has. Rates are in bytes a cycle.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Split {
    /// Always true: it is the key by which a file says what it describes.
    split: bool,
    bias_kib: usize,
    cube_gm_write_rate: u64,
    l1_to_bias_rate: u64,
    fix_read_rate: u64,
    fix_to_l1_rate: u64,
    /// From a `cross_set` until its counter has changed.
    cross_latency: u64,
    /// What a task spends before its first instruction, and what each of its cores adds to that.
    startup_ns: u64,
    startup_core_ns: u64,
}

fn is_zero(rate: &u64) -> bool {
    *rate == 0
}

impl Target {
    /// The size of a memory, in bytes. Each core has its own, except for global memory.
    pub fn capacity(&self, space: Space) -> usize {
        match space {
            Space::Gm => self.gm_mib << 20,
            Space::Ub => self.ub_kib << 10,
            Space::L1 => self.l1_kib << 10,
            Space::L0a => self.l0a_kib << 10,
            Space::L0b => self.l0b_kib << 10,
            Space::L0c => self.l0c_kib << 10,
            Space::Bias => self.split.as_ref().map_or(0, |split| split.bias_kib << 10),
        }
    }

    /// The size of the L2 cache, which all cores share.
    pub fn l2_bytes(&self) -> usize {
        self.l2_mib << 20
    }

    /// The modelled time of so many cycles.
    pub fn microseconds(&self, cycles: u64) -> f64 {
        cycles as f64 / self.clock_mhz as f64
    }

    /// The whole cycles that cover a time.
    pub fn cycles(&self, microseconds: f64) -> u64 {
        (microseconds * self.clock_mhz as f64).ceil() as u64
    }
}
