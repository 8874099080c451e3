//! Buffers with their lifetimes, and the memory that they need.

/// A buffer that is live from step `first` to step `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

/// A buffer, and the tasks that touch it in ascending order. It lives from the first to the last.
#[derive(Clone, Debug)]
pub struct Usage {
    pub bytes: u64,
    pub tasks: Vec<usize>,
}

/// The most bytes that are live at once, which no packing can beat, and the first step with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peak {
    pub bytes: u64,
    pub step: usize,
}

/// The lower bound for packing `buffers`.
pub fn peak(buffers: &[Buffer]) -> Peak {
    let mut changes: Vec<(usize, bool, u64)> = buffers
        .iter()
        .flat_map(|buffer| [(buffer.first, false, buffer.bytes), (buffer.last, true, buffer.bytes)])
        .collect();
    changes.sort_unstable();
    let (mut live, mut peak) = (0, Peak::default());
    for (step, ends, bytes) in changes {
        live = if ends { live - bytes } else { live + bytes };
        if live > peak.bytes {
            peak = Peak { bytes: live, step };
        }
    }
    peak
}
