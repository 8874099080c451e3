//! Seeded test data.

use crate::{DType, Scalar, Tensor};

impl Tensor {
    /// Floats lie in `-1..1`, and 8-bit integers take any value.
    /// Wider integers are 0 or 1, which suits both indices and masks.
    pub fn random(dtype: DType, shape: &[usize], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let draw = |_| match dtype {
            DType::I8 | DType::U8 => Scalar::Int(rng.i64(0..256)),
            _ if dtype.is_float() => Scalar::Float(rng.f64() * 2.0 - 1.0),
            _ => rng.bool().into(),
        };
        Self::from_scalars(dtype, shape, (0..shape.iter().product::<usize>()).map(draw))
    }
}
