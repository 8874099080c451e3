//! Recovers the fused graph from the addresses that tasks read and write.

use std::collections::HashMap;

use ge_model::{Operand, Region};
use ge_runtime::Run;
use itertools::Itertools;
use rangemap::RangeMap;

/// For each task, those that last wrote the bytes that it reads.
pub fn producers(run: &Run) -> Vec<Vec<usize>> {
    let bytes = |operand: &Operand| operand.address.offset..operand.address.offset + operand.bytes();
    let mut writers: HashMap<Region, RangeMap<u64, usize>> = HashMap::new();
    let mut producers = Vec::new();
    for (index, ran) in run.tasks.iter().enumerate() {
        let inputs = ran
            .task
            .inputs
            .iter()
            .filter_map(|input| Some((writers.get(&input.address.region)?, bytes(input))));
        let read = inputs.flat_map(|(writers, bytes)| writers.overlapping(bytes).map(|(_, &writer)| writer));
        producers.push(read.sorted().dedup().collect());
        for output in ran.task.outputs.iter().filter(|output| output.bytes() > 0) {
            writers.entry(output.address.region).or_default().insert(bytes(output), index);
        }
    }
    producers
}
