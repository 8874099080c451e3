//! The seed of a model's random ops, which reaches them as an input that users need not give.

use ge_model::{Model, Port};
use ge_ops::SEED_INPUT;
use ge_tensor::Tensor;

use crate::Arrays;

/// Whether the port is the seed, and so none of the source model's inputs.
pub fn is_seed(port: &Port) -> bool {
    port.name == SEED_INPUT
}

/// Makes a run of `model` on these arrays draw from `seed`, and not from 0. Says whether it draws at all.
pub fn set_seed(arrays: &mut Arrays, model: &Model, seed: u64) -> bool {
    let draws = model.inputs.iter().any(is_seed);
    if draws {
        arrays.insert(SEED_INPUT.to_owned(), seed_array(seed));
    }
    draws
}

pub fn seed_array(seed: u64) -> Tensor {
    Tensor::from_vec(&[2], vec![seed as i32, (seed >> 32) as i32])
}

/// Gives each rank its own numbers. Rank 0 draws those of a single device.
pub fn seed_of_rank(seed: &Tensor, rank: usize) -> Tensor {
    // Far from the small steps that users take between seeds.
    const STEP: i32 = 0x3779_b97f;
    let mut words = seed.values::<i32>().into_owned();
    if let Some(high) = words.last_mut() {
        *high = high.wrapping_add(STEP.wrapping_mul(rank as i32));
    }
    Tensor::from_vec(seed.shape(), words).cast(seed.dtype())
}
