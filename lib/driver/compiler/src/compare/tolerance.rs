//! How far a result may be from the reference's.

use ge_model::Model;
use ge_tensor::DType;

use crate::Precision;

/// A NaN is within no tolerance.
pub fn is_within(error: f64, tolerance: f64) -> bool {
    error <= tolerance
}

pub fn default_tolerance(model: &Model, precision: Option<Precision>) -> f64 {
    let has = |dtype| model.inputs.iter().chain(&model.outputs).any(|port| port.ty.dtype == dtype);
    if precision == Some(Precision::Bf16) || has(DType::Bf16) {
        0.12
    } else if precision == Some(Precision::Fp16) || has(DType::F16) {
        2e-2
    } else {
        1e-4
    }
}
