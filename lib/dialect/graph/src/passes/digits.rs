//! Tells whether arithmetic that is moved onto constants would lose digits that the model keeps.

use ge_tensor::{DType, Element, Tensor, bf16, f16};

/// The distance from 1 to the next number of a float type.
pub fn epsilon(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::EPSILON.to_f64(),
        DType::Bf16 => bf16::EPSILON.to_f64(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// Below this, a float type has fewer digits.
fn least_normal(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MIN_POSITIVE.to_f64(),
        DType::Bf16 | DType::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    }
}

/// Whether a bias is so large that it is there to cancel, as the mean of raw data is. Rounding it
/// once more would leave a result near 1 less than half its digits.
pub fn is_large_offset(bias: &Tensor) -> bool {
    bias.dtype().is_float() && bias.finite_magnitude() > epsilon(bias.dtype()).sqrt().recip()
}

/// Whether scaling pushed over a quarter of the weights of a row, a column or any other slice deep
/// into the subnormals. A few are near zero in any model, and do no harm there.
///
/// `scales` has one entry, or one for each index of `axis`.
pub fn underflows(weights: &Tensor, scaled: &Tensor, scales: &[f64], axis: usize) -> bool {
    if let (Some(weight), Some(product)) = (weights.as_splat(), scaled.as_splat()) {
        let is_zero = weight.as_f64() == 0.0 || scales[0] == 0.0;
        return !is_zero && product.as_f64().abs() < deep_subnormal(scaled.dtype());
    }
    let lost = match scaled.dtype() {
        DType::F64 => lost_in_each_slice::<f64>(weights, scaled, scales, axis),
        _ => lost_in_each_slice::<f32>(weights, scaled, scales, axis),
    };
    lost.iter().any(|counts| counts.iter().any(|&count| 4 * count > scaled.len() / counts.len()))
}

/// Below this, a number has lost over two bits.
fn deep_subnormal(dtype: DType) -> f64 {
    least_normal(dtype) / 4.0
}

/// For each axis and each index along it, how many weights were lost.
fn lost_in_each_slice<T: Element>(
    weights: &Tensor,
    scaled: &Tensor,
    scales: &[f64],
    axis: usize,
) -> Vec<Vec<usize>> {
    let (shape, dtype) = (scaled.shape(), scaled.dtype());
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let index = |position: usize, axis: usize| position / stride(axis) % shape[axis];
    // Training leaves dead channels, whose weights have decayed to next to nothing.
    let (floor, dead) = (deep_subnormal(dtype), weights.finite_magnitude() * epsilon(dtype).powi(2));

    let mut lost: Vec<_> = shape.iter().map(|&size| vec![0; size]).collect();
    let (before, after) = (weights.values::<T>(), scaled.values::<T>());
    for position in (0..after.len()).filter(|&position| after[position].to_f64().abs() < floor) {
        if before[position].to_f64().abs() > dead && scales[index(position, axis) % scales.len()] != 0.0 {
            lost.iter_mut().enumerate().for_each(|(axis, counts)| counts[index(position, axis)] += 1);
        }
    }
    lost
}
