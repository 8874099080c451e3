//! A team's record of its accesses to global memory.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::clock::Stamp;
use crate::PIPES;
use crate::gm_move::Move;
use crate::roster::GROUP;

pub(super) const PAGE_BYTES: u64 = 2048;
pub(super) const PAGE_WORDS: usize = PAGE_BYTES as usize / 64;

/// A bit for each byte of a page.
pub(super) type Bits = [u64; PAGE_WORDS];

#[derive(Default)]
pub(super) struct Page {
    pub read: Bits,
    pub written: Bits,
    pub added: Bits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Write,
    /// An atomic add, which takes effect after all plain writes.
    Add,
}

impl Use {
    pub fn races_with(self, other: Self) -> bool {
        !matches!(
            (self, other),
            (Self::Read, Self::Read) | (Self::Add | Self::Write, Self::Add) | (Self::Add, Self::Write)
        )
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Add => "adds to",
        }
    }
}

pub(super) struct Entry {
    pub moved: Move,
    pub kind: Use,
    pub stamp: Stamp,
    pub pc: u64,
}

/// The bytes that a team has touched since the cores last met.
#[derive(Default)]
pub(crate) struct Touched {
    /// By their addresses.
    pub(super) pages: FxHashMap<u64, Box<Page>>,
    /// By member and pipe.
    pub(super) recent: [[VecDeque<Entry>; PIPES]; GROUP],
}

impl Touched {
    /// A member that used a byte in this way, and its instruction, if one is remembered.
    pub(super) fn instruction_at(&self, address: u64, kind: Use) -> Option<(usize, u64)> {
        let is_it = |entry: &&Entry| entry.kind == kind && entry.moved.overlaps(&(address..address + 1));
        (0..GROUP).find_map(|member| Some((member, self.recent[member].iter().flatten().find(is_it)?.pc)))
    }
}
