//! Which tasks must wait for which, from the bytes that they touch.

use std::collections::HashMap;
use std::ops::Range;

use rangemap::RangeMap;

/// A task's read or write of part of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Any number that tells buffers apart.
    pub buffer: usize,
    pub bytes: Range<u64>,
    pub writes: bool,
}

/// Walks over accesses, each with its task, and `meets` each with the writers of its bytes that were passed last.
pub(crate) fn with_nearest_writers<'a>(
    accesses: impl Iterator<Item = (usize, &'a Access)>,
    mut meets: impl FnMut(usize, &Access, usize),
) {
    let mut buffers: HashMap<usize, RangeMap<u64, usize>> = HashMap::new();
    for (task, access) in accesses.filter(|(_, access)| !access.bytes.is_empty()) {
        let writers = buffers.entry(access.buffer).or_default();
        for (_, &writer) in writers.overlapping(&access.bytes).filter(|&(_, &writer)| writer != task) {
            meets(task, access, writer);
        }
        if access.writes {
            writers.insert(access.bytes.clone(), task);
        }
    }
}

/// Every access with its task, in issue order.
pub(crate) fn in_order(tasks: &[Vec<Access>]) -> impl DoubleEndedIterator<Item = (usize, &Access)> {
    tasks.iter().enumerate().flat_map(|(task, accesses)| accesses.iter().map(move |access| (task, access)))
}

/// For each task, the earlier tasks that it depends on, in ascending order: the last writer of
/// all that it touches, and the readers of all that it overwrites.
pub fn dependences(tasks: &[Vec<Access>]) -> Vec<Vec<usize>> {
    let mut result = vec![Vec::new(); tasks.len()];
    with_nearest_writers(in_order(tasks), |task, _, last_writer| result[task].push(last_writer));
    with_nearest_writers(in_order(tasks).rev(), |task, _, next_writer| result[next_writer].push(task));
    for earlier in &mut result {
        earlier.sort_unstable();
        earlier.dedup();
    }
    result
}

/// For each task, the tasks that depend on it, in ascending order.
pub(crate) fn successors(dependences: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut successors = vec![Vec::new(); dependences.len()];
    for (task, earlier) in dependences.iter().enumerate() {
        for &other in earlier {
            successors[other].push(task);
        }
    }
    successors
}
