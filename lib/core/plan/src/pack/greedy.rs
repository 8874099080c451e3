//! Packings that take one pass.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::problem::{Packing, Problem};
use crate::buffer::Buffer;

/// Puts each buffer, from the largest down, at the lowest offset where it fits.
pub fn largest_first(Problem { buffers, alignments, conflicts }: Problem) -> Packing {
    let mut order: Vec<usize> = (0..buffers.len()).collect();
    order.sort_by_key(|&index| (Reverse(buffers[index].bytes), buffers[index].first));
    let mut offsets: Vec<Option<u64>> = vec![None; buffers.len()];
    let mut taken = Vec::new();
    for index in order {
        taken.clear();
        taken.extend(conflicts.of(index).filter_map(|other| Some((offsets[other]?, buffers[other].bytes))));
        taken.sort_unstable();
        let mut offset = 0;
        for &(start, bytes) in &taken {
            if offset + buffers[index].bytes <= start {
                break;
            }
            if start + bytes > offset {
                offset = (start + bytes).next_multiple_of(alignments[index]);
            }
        }
        offsets[index] = Some(offset);
    }
    Packing::new(offsets.into_iter().flatten().collect(), buffers)
}

/// Allocates and frees as a best-fit heap would. It is the quickest way when thousands of buffers
/// are live at once, as it never looks at pairs of them.
pub fn in_time_order(buffers: &[Buffer], alignments: &[u64]) -> Packing {
    // With this much room, a buffer can be aligned wherever the room starts.
    let room = |index: usize| buffers[index].bytes + alignments[index] - 1;
    let mut order: Vec<usize> = (0..buffers.len()).filter(|&index| buffers[index].bytes > 0).collect();
    order.sort_by_key(|&index| (buffers[index].first, Reverse(buffers[index].last)));
    let mut offsets = vec![0; buffers.len()];
    let mut live: BinaryHeap<Reverse<(usize, usize)>> = BinaryHeap::new();
    let mut gaps = Gaps::default();
    gaps.insert(0, u64::MAX);
    for index in order {
        while let Some(&Reverse((last, dead))) = live.peek()
            && last < buffers[index].first
        {
            live.pop();
            gaps.free(offsets[dead], room(dead));
        }
        offsets[index] = gaps.allocate(room(index));
        live.push(Reverse((buffers[index].last, index)));
    }
    let aligned =
        offsets.iter().zip(alignments).map(|(offset, &alignment)| offset.next_multiple_of(alignment));
    Packing::new(aligned.collect(), buffers)
}

#[derive(Default)]
struct Gaps {
    by_offset: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Gaps {
    fn allocate(&mut self, bytes: u64) -> u64 {
        let &(size, offset) = self.by_size.range((bytes, 0)..).next().expect("the last gap is endless");
        self.remove(offset, size);
        if size > bytes {
            self.insert(offset + bytes, size - bytes);
        }
        offset
    }

    fn free(&mut self, mut offset: u64, mut bytes: u64) {
        if let Some(&size) = self.by_offset.get(&(offset + bytes)) {
            self.remove(offset + bytes, size);
            bytes += size;
        }
        if let Some((&start, &size)) = self.by_offset.range(..offset).next_back()
            && start + size == offset
        {
            self.remove(start, size);
            (offset, bytes) = (start, bytes + size);
        }
        self.insert(offset, bytes);
    }

    fn insert(&mut self, offset: u64, bytes: u64) {
        self.by_offset.insert(offset, bytes);
        self.by_size.insert((bytes, offset));
    }

    fn remove(&mut self, offset: u64, bytes: u64) {
        self.by_offset.remove(&offset);
        self.by_size.remove(&(bytes, offset));
    }
}
