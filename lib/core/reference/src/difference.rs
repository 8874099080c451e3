//! How far one tensor is from another.

use ge_tensor::Tensor;

/// What `ge compare` reports for one tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    /// The largest difference, over the expected tensor's largest finite magnitude (over 1 if that is 0).
    /// Infinite if the shapes differ, or if an infinity or a NaN has no match.
    pub max_error: f64,
    /// Of the elements that are finite in both.
    pub cosine: f64,
    /// How many elements are infinite or NaN, and should be finite.
    pub overflows: usize,
}

impl Difference {
    pub fn between(actual: &Tensor, expected: &Tensor) -> Self {
        if actual.shape() != expected.shape() {
            let not_finite =
                |tensor: &Tensor| tensor.to_f64().iter().filter(|value| !value.is_finite()).count();
            let overflows = not_finite(actual).saturating_sub(not_finite(expected));
            return Self { max_error: f64::INFINITY, cosine: 0.0, overflows };
        }
        let (mut worst, mut largest, mut overflows) = (0.0_f64, 0.0_f64, 0);
        let (mut dot, mut actual_square, mut expected_square) = (0.0, 0.0, 0.0);
        for (a, e) in actual.to_f64().into_iter().zip(expected.to_f64()) {
            if a.is_finite() && e.is_finite() {
                worst = worst.max((a - e).abs());
                largest = largest.max(e.abs());
                dot += a * e;
                actual_square += a * a;
                expected_square += e * e;
            } else if a != e && !(a.is_nan() && e.is_nan()) {
                worst = f64::INFINITY;
                overflows += usize::from(e.is_finite());
            }
        }
        let cosine = match actual_square.sqrt() * expected_square.sqrt() {
            0.0 => f64::from(worst == 0.0),
            norms => dot / norms,
        };
        Self { max_error: if largest > 0.0 { worst / largest } else { worst }, cosine, overflows }
    }
}
