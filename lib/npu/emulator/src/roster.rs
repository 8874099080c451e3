//! The cores of one task, in *teams*: those that counters join, or else each core alone.

use ge_target::{CoreKind, Takes, Target, VECTOR_CORES_A_GROUP};

/// The members of a group. Its Cube core is member 0.
pub(crate) const GROUP: usize = 1 + VECTOR_CORES_A_GROUP;

/// The members of a group whose counters `member` sets, and who set its own.
pub(crate) fn partners(member: usize) -> std::ops::Range<usize> {
    if member == 0 { 1..GROUP } else { 0..1 }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Roster {
    /// `None` on a coupled chip.
    pub takes: Option<Takes>,
    pub teams: usize,
}

impl Roster {
    pub fn new(target: &Target, takes: Takes, count: usize) -> Self {
        Self { takes: target.is_split().then_some(takes), teams: count }
    }

    #[inline]
    pub fn has_groups(self) -> bool {
        self.takes == Some(Takes::Groups)
    }

    pub fn team_size(self) -> usize {
        if self.has_groups() { GROUP } else { 1 }
    }

    /// The number that a team's member is called with.
    #[inline]
    pub fn core(self, team: usize, member: usize) -> usize {
        if member == 0 { team } else { self.teams + VECTOR_CORES_A_GROUP * team + member - 1 }
    }

    /// The team of a core, and its place in that.
    #[inline]
    pub fn seat(self, core: usize) -> (usize, usize) {
        match core.checked_sub(self.teams) {
            Some(vector) => (vector / VECTOR_CORES_A_GROUP, 1 + vector % VECTOR_CORES_A_GROUP),
            None => (core, 0),
        }
    }

    pub fn kind(self, core: usize) -> Option<CoreKind> {
        let is_cube = core < self.takes?.cores_of(CoreKind::Cube, self.teams);
        Some(if is_cube { CoreKind::Cube } else { CoreKind::Vector })
    }

    /// Such as `core 3` or `vector core 21`, by the number that it is called with.
    pub fn name(self, core: usize) -> String {
        match self.kind(core) {
            Some(kind) => format!("{kind} core {core}"),
            None => format!("core {core}"),
        }
    }
}
