//! Checks accesses to global memory, byte for byte: within a core as they come, and between
//! cores when the task ends.

use std::collections::VecDeque;
use std::ops::Range;

use ge_isa::{Access, Pipe};
use rustc_hash::FxHashMap;

use super::bitmap::words;
use super::{Checker, Intervals, Stamp, verb};
use crate::PIPES;
use crate::fault::{Outcome, hazard};
use crate::memory::{Memory, split};
use crate::run::Move;

const PAGE_BYTES: u64 = 2048;
const PAGE_WORDS: usize = PAGE_BYTES as usize / 64;
/// How many of each pipe's latest accesses are kept to be held against those of its own core.
const REMEMBERED: usize = 1 << 16;

/// A bit for each byte of a page.
type Bits = [u64; PAGE_WORDS];

#[derive(Default)]
struct Page {
    read: Bits,
    written: Bits,
    added: Bits,
}

/// The bytes that a core touched, by the address of their page.
#[derive(Default)]
pub(crate) struct Touched(FxHashMap<u64, Box<Page>>);

struct Entry {
    moved: Move,
    access: Access,
    stamp: Stamp,
}

#[derive(Default)]
pub(super) struct Log {
    pub touched: Touched,
    recent: [VecDeque<Entry>; PIPES],
}

impl Checker<'_> {
    /// Checks and records an access of the current instruction, which lies in bounds.
    pub fn global(&mut self, moved: Move, access: Access) -> Outcome {
        // Constants never race, and are all written.
        let Some(written_before) = self.task.memory.written(moved.address) else { return Ok(()) };
        for burst in moved.bursts() {
            let mut meets_own_access = false;
            for start in (burst.start / PAGE_BYTES * PAGE_BYTES..burst.end).step_by(PAGE_BYTES as usize) {
                let page = self.global.touched.0.entry(start).or_default();
                let within =
                    burst.start.saturating_sub(start) as usize..(burst.end - start).min(PAGE_BYTES) as usize;
                for (word, mask) in words(within) {
                    if self.accumulates {
                        page.added[word] |= mask;
                    } else if access == Access::Write {
                        meets_own_access |= (page.read[word] | page.written[word]) & mask != 0;
                        page.written[word] |= mask;
                    } else {
                        let unwritten =
                            mask & !page.written[word] & !written_before.word(split(start).1 / 64 + word);
                        if unwritten != 0 {
                            let address = address_of(start, word, unwritten);
                            hazard!("pipe {} reads gm:{address:#x}, which nothing wrote", self.pipe);
                        }
                        meets_own_access |= page.written[word] & mask != 0;
                        page.read[word] |= mask;
                    }
                }
            }
            if meets_own_access {
                self.check_order(&burst, access)?;
            }
        }
        if !self.accumulates {
            let recent = &mut self.global.recent[self.pipe as usize];
            if recent.len() == REMEMBERED {
                recent.pop_front();
            }
            recent.push_back(Entry { moved, access, stamp: self.shadows.now });
        }
        Ok(())
    }

    fn check_order(&self, burst: &Range<u64>, access: Access) -> Outcome {
        for (&pipe, recent) in Pipe::ALL.iter().zip(&self.global.recent) {
            let known = self.clocks[self.pipe as usize][pipe as usize];
            for earlier in recent.iter().rev().take_while(|earlier| earlier.stamp > known) {
                if (access == Access::Write || earlier.access == Access::Write)
                    && earlier.moved.overlaps(burst)
                {
                    let other = self.unordered(pipe, earlier.stamp, earlier.access);
                    hazard!("pipe {} {} gm:{:#x}, {other}", self.pipe, verb(access), burst.start);
                }
            }
        }
        Ok(())
    }
}

fn address_of(page: u64, word: usize, bits: u64) -> u64 {
    page + word as u64 * 64 + u64::from(bits.trailing_zeros())
}

/// Checks the cores of a task against each other, and marks what they wrote. Returns all that they
/// read, and all that they changed.
pub(crate) fn join_cores(cores: &[Touched], memory: &mut Memory) -> Outcome<(Intervals, Intervals)> {
    let mut pages = Vec::new();
    for (core, touched) in cores.iter().enumerate() {
        pages.extend(touched.0.iter().map(|(&start, page)| (start, core, &**page)));
    }
    pages.sort_unstable_by_key(|&(start, core, _)| (start, core));

    let (mut reads, mut writes) = (Intervals::default(), Intervals::default());
    for users in pages.chunk_by(|a, b| a.0 == b.0) {
        let start = users[0].0;
        let mut all = Page::default();
        for &(_, core, page) in users {
            for word in 0..PAGE_WORDS {
                let races = page.written[word] & (all.read[word] | all.written[word])
                    | page.read[word] & all.written[word];
                if races != 0 {
                    return report_race(users, core, word, races & races.wrapping_neg());
                }
                all.read[word] |= page.read[word];
                all.written[word] |= page.written[word];
                all.added[word] |= page.added[word];
            }
        }
        for word in (0..PAGE_WORDS).filter(|&word| all.added[word] != 0) {
            let before = memory.written(start).map_or(0, |written| written.word(split(start).1 / 64 + word));
            let unwritten = all.added[word] & !all.written[word] & !before;
            if unwritten != 0 {
                hazard!(
                    "an atomic add reads gm:{:#x}, which nothing wrote",
                    address_of(start, word, unwritten)
                );
            }
            all.written[word] |= all.added[word];
        }
        append_bits(&mut reads, start, &all.read);
        append_bits(&mut writes, start, &all.written);
    }
    for range in writes.ranges() {
        memory.mark(range.clone(), true);
    }
    Ok((reads, writes))
}

#[cold]
fn report_race<T>(users: &[(u64, usize, &Page)], last_core: usize, word: usize, bit: u64) -> Outcome<T> {
    let uses = users
        .iter()
        .filter(|(_, core, page)| *core <= last_core && (page.read[word] | page.written[word]) & bit != 0);
    let uses: Vec<_> = uses
        .map(|(_, core, page)| {
            format!("core {core} {}", if page.written[word] & bit != 0 { "writes" } else { "reads" })
        })
        .collect();
    let address = address_of(users[0].0, word, bit);
    hazard!("{} gm:{address:#x}, and nothing orders two cores", uses.join(" and "))
}

fn append_bits(set: &mut Intervals, page: u64, bits: &Bits) {
    for (word, mut rest) in bits.iter().copied().enumerate() {
        while rest != 0 {
            let start = address_of(page, word, rest);
            set.append(start..start + u64::from((rest >> rest.trailing_zeros()).trailing_ones()));
            // Adding the lowest bit carries through its run of ones.
            rest &= rest.wrapping_add(rest & rest.wrapping_neg());
        }
    }
}
