//! Seeded random problems, judged both by the checkers and by brute force.

mod minimalloc;
mod packing;
mod tasks;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
