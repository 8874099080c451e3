//! Checks the teams of a task against each other, where they meet.

use ge_isa::Space;

use super::global::address_of;
use super::touched::{Bits, PAGE_WORDS, Page, Touched, Use};
use crate::fault::{Outcome, hazard};
use crate::intervals::Intervals;
use crate::memory::split;
use crate::task::Task;

/// A page's address, a team that touched it, and how.
type User<'a> = (u64, usize, &'a Page);

/// Takes what each team touched since they last met, and marks what they wrote. Returns all that
/// they read, and all that they changed.
pub(crate) fn join_teams(teams: &[Touched], task: &Task) -> Outcome<(Intervals, Intervals)> {
    let memory = task.memory;
    let mut pages: Vec<User> = Vec::new();
    for (team, touched) in teams.iter().enumerate() {
        pages.extend(touched.pages.iter().map(|(&start, page)| (start, team, &**page)));
    }
    pages.sort_unstable_by_key(|&(start, team, _)| (start, team));

    let (mut reads, mut writes) = (Intervals::default(), Intervals::default());
    for users in pages.chunk_by(|a, b| a.0 == b.0) {
        let start = users[0].0;
        let mut all = Page::default();
        for (position, &(_, _, page)) in users.iter().enumerate() {
            for word in 0..PAGE_WORDS {
                let races = page.written[word] & (all.read[word] | all.written[word])
                    | page.read[word] & (all.written[word] | all.added[word])
                    | page.added[word] & all.read[word];
                if races != 0 {
                    let (uses, byte) = describe(teams, task, &users[..=position], word, races);
                    hazard!("{uses} {byte}, and no sync_all orders the two cores");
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
                let (uses, byte) = describe(teams, task, users, word, unwritten);
                hazard!("an atomic add reads bytes which nothing wrote: {uses} {byte}");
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

/// What the last of `users`, and the first that it conflicts with, do to the first byte of `bits`.
/// Then that byte.
#[cold]
fn describe(teams: &[Touched], task: &Task, users: &[User], word: usize, bits: u64) -> (String, String) {
    let (address, bit) = (address_of(users[0].0, word, bits), bits & bits.wrapping_neg());
    let mut uses = Vec::new();
    for &(_, team, page) in users {
        let kinds = [(Use::Write, &page.written), (Use::Read, &page.read), (Use::Add, &page.added)];
        uses.extend(kinds.iter().filter(|(_, bits)| bits[word] & bit != 0).map(|&(kind, _)| (team, kind)));
    }
    let mut pairs = uses.iter().flat_map(|&first| uses.iter().map(move |&second| [first, second]));
    let race = pairs.find(|[first, second]| first.0 < second.0 && first.1.races_with(second.1));
    let named = race.as_ref().map_or(&uses[..1], |pair| pair);
    let Task { names, roster, .. } = task;
    let found = |(team, kind): (usize, Use)| teams[team].instruction_at(address, kind);
    let words = named.iter().map(|&(team, kind)| {
        let who = match found((team, kind)) {
            Some((member, pc)) => {
                format!("{} (at {})", roster.name(roster.core(team, member)), names.instruction(pc))
            }
            None if roster.has_groups() => format!("a core of group {team}"),
            None => roster.name(team),
        };
        format!("{who} {}", kind.verb())
    });
    let pc = found(named[0]).map_or(0, |(_, pc)| pc);
    (words.collect::<Vec<_>>().join(" and "), names.byte(pc, Space::Gm, address))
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
