//! Any bytes are either refused or give servers that hold all ranks.
#![no_main]

use ge_collective::Topology;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(topology) = Topology::from_rank_table(ge_fuzz::file_of(bytes).path()) {
        assert_eq!(topology.server_sizes().iter().sum::<usize>(), topology.ranks());
    }
});
