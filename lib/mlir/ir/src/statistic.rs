//! Numbers that passes count.
//!
//! Release builds of MLIR leave out their own statistics, so these are kept and printed here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// `ge-opt --mlir-pass-statistics` shows it, and so does `GE_LOG=PASS=debug`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Statistic {
    name: &'static str,
    summary: &'static str,
}

impl Statistic {
    pub const fn new(name: &'static str, summary: &'static str) -> Self {
        Self { name, summary }
    }

    /// Counts for the innermost pass that is running on this thread.
    pub fn add(self, count: usize) {
        RUNNING.with_borrow_mut(|running| {
            if let Some(pass) = running.last_mut() {
                *pass.counts.entry(self).or_default() += count;
            }
        });
    }

    /// For a count that takes time to find. It is found only if it will be shown.
    pub fn add_with(self, count: impl FnOnce() -> usize) {
        if collected().is_some() || tracing::enabled!(tracing::Level::DEBUG) {
            self.add(count());
        }
    }
}

/// One execution of a pass.
#[derive(Default)]
struct Tally {
    pass: &'static str,
    /// How many passes it runs inside.
    depth: usize,
    counts: BTreeMap<Statistic, usize>,
}

thread_local! {
    static RUNNING: RefCell<Vec<Tally>> = const { RefCell::new(Vec::new()) };
}

/// In the order of their starts, while someone [collects](collect) them. MLIR may run passes on
/// another thread than its caller's.
static COLLECTED: Mutex<Option<Vec<Tally>>> = Mutex::new(None);

fn collected() -> MutexGuard<'static, Option<Vec<Tally>>> {
    COLLECTED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn running_pass() -> Option<&'static str> {
    RUNNING.with_borrow(|running| Some(running.last()?.pass))
}

/// Takes the counts of a pass until it is dropped.
pub(crate) struct Counting {
    place: Option<usize>,
}

impl Counting {
    pub(crate) fn start(pass: &'static str) -> Self {
        RUNNING.with_borrow_mut(|running| {
            running.push(Tally { pass, depth: running.len(), ..Tally::default() })
        });
        let reserve = |all: &mut Vec<Tally>| {
            all.push(Tally::default());
            all.len() - 1
        };
        Self { place: collected().as_mut().map(reserve) }
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        let tally = RUNNING.with_borrow_mut(Vec::pop).unwrap_or_default();
        tally.counts.iter().for_each(|(statistic, count)| tracing::debug!("{} = {count}", statistic.name));
        if let Some(slot) = collected().as_mut().and_then(|all| all.get_mut(self.place?)) {
            *slot = tally;
        }
    }
}

/// The value of `--mlir-pass-statistics-display`, or `Nothing` without `--mlir-pass-statistics`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[allow(dead_code, reason = "the bridge makes them")]
pub(crate) enum Display {
    Nothing,
    Pipeline,
    List,
}

/// Also returns the report on the passes that `work` runs, in MLIR's format.
pub(crate) fn collect<T>(display: Display, work: impl FnOnce() -> T) -> (T, String) {
    if display == Display::Nothing {
        return (work(), String::new());
    }
    *collected() = Some(Vec::new());
    let result = work();
    let tallies = collected().take().unwrap_or_default();
    (result, report(&if display == Display::List { merged(tallies) } else { tallies }))
}

/// One for each name, sorted.
fn merged(tallies: Vec<Tally>) -> Vec<Tally> {
    let mut passes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for Tally { pass, counts, .. } in tallies {
        for (statistic, count) in counts {
            *passes.entry(pass).or_default().entry(statistic).or_default() += count;
        }
    }
    passes.into_iter().map(|(pass, counts)| Tally { pass, depth: 0, counts }).collect()
}

fn report(tallies: &[Tally]) -> String {
    let rule = format!("==={}===\n", "-".repeat(73));
    let mut text = format!("{rule}{:25}... Pass statistics report ...\n{rule}", "");
    for Tally { pass, depth, counts } in tallies {
        let indent = "  ".repeat(*depth);
        let digits = counts.values().map(|count| count.to_string().len()).max().unwrap_or(0);
        let letters = counts.keys().map(|statistic| statistic.name.len()).max().unwrap_or(0);
        writeln!(text, "{indent}{pass}").ok();
        for (Statistic { name, summary }, count) in counts {
            writeln!(text, "{indent}  (S) {count:digits$} {name:letters$} - {summary}").ok();
        }
    }
    text
}
