//! Which tasks must wait for which, from the bytes that they touch.

use std::collections::HashMap;
use std::ops::Range;

use crate::range_map::RangeMap;

/// A task's read or write of part of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Any number that tells buffers apart.
    pub buffer: usize,
    pub bytes: Range<u64>,
    pub writes: bool,
}

#[derive(Clone, Default)]
struct History {
    writer: Option<usize>,
    readers: Vec<usize>,
}

/// For each task, the earlier tasks that it depends on, in ascending order: the last writer of
/// all that it touches, and the readers of all that it overwrites.
pub fn dependences(tasks: &[Vec<Access>]) -> Vec<Vec<usize>> {
    let mut buffers: HashMap<usize, RangeMap<History>> = HashMap::new();
    let mut result = Vec::with_capacity(tasks.len());
    for (task, accesses) in tasks.iter().enumerate() {
        let mut earlier = Vec::new();
        for access in accesses {
            let buffer = buffers.entry(access.buffer).or_default();
            if access.writes {
                let written = History { writer: Some(task), readers: Vec::new() };
                for history in buffer.replace(access.bytes.clone(), written) {
                    earlier.extend(history.writer);
                    earlier.extend(history.readers);
                }
            } else {
                for history in buffer.runs(access.bytes.clone()) {
                    earlier.extend(history.writer);
                    history.readers.push(task);
                }
            }
        }
        earlier.retain(|&other| other != task);
        earlier.sort_unstable();
        earlier.dedup();
        result.push(earlier);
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
