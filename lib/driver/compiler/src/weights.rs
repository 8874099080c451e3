//! Stores equal weights once, where gears or the sides of a branch have each packed their own.

use std::collections::HashMap;

use ge_tensor::{Tensor, TensorType};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Default)]
pub struct SharedWeights(HashMap<(TensorType, u64), Tensor>);

impl SharedWeights {
    /// Makes `weight` share the bytes of an equal one that came before it.
    pub fn share(&mut self, weight: &mut Tensor) {
        let first =
            self.0.entry((weight.ty(), xxh3_64(weight.stored_bytes()))).or_insert_with(|| weight.clone());
        if first.stored_bytes() == weight.stored_bytes() {
            *weight = first.clone();
        }
    }
}
