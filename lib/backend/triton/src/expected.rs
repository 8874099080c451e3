//! `expected.npz`: what GE's emulator gave, for `verify.py` to compare with.

use anyhow::Result;
use ge_tensor::{Tensor, npy};
use serde_json::json;

/// One run of one gear on the emulator.
pub struct Expected {
    pub inputs: Vec<(String, Tensor)>,
    pub outputs: Vec<(String, Tensor)>,
    /// Each launch's task and its modelled time, in the order in which they ran.
    pub launches: Vec<(String, f64)>,
    pub time_us: f64,
}

/// Arrays go by number, as `gear0.input1`, since a name may be any text. The names and the times are in
/// `index`, which holds the bytes of a JSON text.
pub fn to_npz(runs: &[Expected], target: &str, tolerance: f64) -> Result<Vec<u8>> {
    let mut arrays = Vec::new();
    let mut gears = Vec::new();
    for (gear, run) in runs.iter().enumerate() {
        let [inputs, outputs] = [("input", &run.inputs), ("output", &run.outputs)].map(|(side, tensors)| {
            let mut keys = serde_json::Map::new();
            for (number, (name, tensor)) in tensors.iter().enumerate() {
                let key = format!("gear{gear}.{side}{number}");
                keys.insert(name.clone(), json!(key));
                arrays.push((key, tensor.clone()));
            }
            keys
        });
        gears.push(
            json!({"inputs": inputs, "outputs": outputs, "launches": run.launches, "time_us": run.time_us}),
        );
    }
    let index = json!({"target": target, "tolerance": tolerance, "gears": gears}).to_string().into_bytes();
    arrays.push(("index".into(), Tensor::from_vec(&[index.len()], index)));
    npy::write_npz(arrays.iter().map(|(key, tensor)| (key.as_str(), tensor)))
}
