//! Any bytes are either refused or give arrays, as a `.npy` and as a `.npz`.
#![no_main]

use ge_tensor::npy;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = npy::read_npy(bytes.to_vec());
    let _ = npy::read_npz(bytes);
});
