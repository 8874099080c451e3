//! What the packers are given, and what they give back.

use super::conflicts::Conflicts;
use crate::buffer::Buffer;

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub buffers: &'a [Buffer],
    /// What each buffer's offset must be a multiple of.
    pub alignments: &'a [u64],
    pub conflicts: &'a Conflicts,
}

/// An offset for each buffer, and the size of the memory that holds them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing {
    pub offsets: Vec<u64>,
    pub bytes: u64,
}

impl Packing {
    pub(super) fn new(offsets: Vec<u64>, buffers: &[Buffer]) -> Self {
        let ends = offsets.iter().zip(buffers).map(|(offset, buffer)| offset + buffer.bytes);
        Self { bytes: ends.max().unwrap_or(0), offsets }
    }
}
