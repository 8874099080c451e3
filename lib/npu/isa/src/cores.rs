//! Which pipes, buffers and instructions each kind of core has.

use serde::{Deserialize, Serialize};

use crate::operand::Pipe::{self, Fix, M, Mte1, Mte2, Mte3, S, V};
use crate::operand::Space::{self, Bias, Gm, L0a, L0b, L0c, L1, Ub};
use crate::table::Instr;

/// The counters from a Cube core to its Vector cores, and again from each of those to it.
pub const COUNTERS: usize = 11;
/// The most that a counter holds.
pub const MAX_COUNT: usize = 15;

/// A core of a split chip. Where one is optional, `None` is a coupled core, with both units.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CoreKind {
    Cube,
    Vector,
}

impl CoreKind {
    pub const ALL: [Self; 2] = [Self::Cube, Self::Vector];

    pub fn pipes(self) -> &'static [Pipe] {
        match self {
            Self::Cube => &[S, M, Mte1, Mte2, Fix],
            Self::Vector => &[S, V, Mte2, Mte3],
        }
    }

    /// The memories that its instructions reach.
    pub fn spaces(self) -> &'static [Space] {
        match self {
            Self::Cube => &[Gm, L1, L0a, L0b, L0c, Bias],
            Self::Vector => &[Gm, Ub],
        }
    }
}

impl Pipe {
    /// Those of one core.
    pub fn of(core: Option<CoreKind>) -> &'static [Self] {
        core.map_or(&[S, V, M, Mte1, Mte2, Mte3], CoreKind::pipes)
    }
}

impl Space {
    /// Those that one core reaches.
    pub fn of(core: Option<CoreKind>) -> &'static [Self] {
        core.map_or(&[Gm, Ub, L1, L0a, L0b, L0c], CoreKind::spaces)
    }
}

impl<A, I> Instr<A, I> {
    /// Whether a core has all that the instruction needs.
    pub fn runs_on(&self, core: Option<CoreKind>) -> bool {
        let has_pipe = |pipe| Pipe::of(core).contains(&pipe);
        let mut runs = match *self {
            Self::SetFlag { from, to, .. } | Self::WaitFlag { from, to, .. } => {
                has_pipe(from) && has_pipe(to)
            }
            Self::CrossSet { .. } | Self::CrossWait { .. } | Self::MmadI4 { .. } => core.is_some(),
            _ => true,
        };
        self.map(|_, space, _| runs &= Space::of(core).contains(&space), |_| ());
        runs && has_pipe(self.pipe())
    }
}
