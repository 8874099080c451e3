//! The graph of buffers that may not share bytes.

use crate::buffer::Buffer;

/// With more pairs than this, the graph would take more time and memory than it saves.
const MOST_PAIRS: usize = 10_000_000;

pub struct Conflicts(Vec<Vec<u32>>);

impl Conflicts {
    /// Joins the buffers whose lifetimes overlap and for which `conflict(earlier, later)` holds.
    /// Empty buffers conflict with nothing. Returns `None` if too many lifetimes overlap.
    pub fn among(buffers: &[Buffer], conflict: impl Fn(usize, usize) -> bool) -> Option<Self> {
        let mut by_start: Vec<usize> = (0..buffers.len()).filter(|&index| buffers[index].bytes > 0).collect();
        by_start.sort_by_key(|&index| buffers[index].first);
        let started_during = |position: usize| {
            let (later, last) = (&by_start[position + 1..], buffers[by_start[position]].last);
            &later[..later.partition_point(|&other| buffers[other].first <= last)]
        };
        if (0..by_start.len()).map(|position| started_during(position).len()).sum::<usize>() > MOST_PAIRS {
            return None;
        }

        let mut neighbours = vec![Vec::new(); buffers.len()];
        for (position, &earlier) in by_start.iter().enumerate() {
            for &later in started_during(position).iter().filter(|&&later| conflict(earlier, later)) {
                neighbours[earlier].push(later as u32);
                neighbours[later].push(earlier as u32);
            }
        }
        Some(Self(neighbours))
    }

    pub fn of(&self, buffer: usize) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.0[buffer].iter().map(|&other| other as usize)
    }
}
