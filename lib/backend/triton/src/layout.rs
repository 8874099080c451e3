//! Where an export keeps the elements of a tensor that GE would store in blocks.
//!
//! Triton's compilers make the Cube's blocks themselves, from plain rows, and an address with a division
//! in it costs them their block moves. So each blocked layout becomes a plain transpose. That has no
//! padding, and so fits in the bytes that the memory plan gives it.

use std::cmp::Reverse;

use ge_schedule::nest::Index;
use ge_tensor::{AxisLayout, Layout, TensorType, row_major_strides};
use itertools::Itertools;

pub fn shape(ty: &TensorType) -> Vec<usize> {
    ty.fixed_shape().expect("a planned tensor has a fixed shape")
}

pub fn elements(ty: &TensorType) -> usize {
    shape(ty).iter().product()
}

/// The axes from the outermost in: channels last, and a convolution's weights as `[..., I, O]`.
pub fn order(ty: &TensorType) -> Vec<usize> {
    let rank = ty.rank();
    match ty.layout {
        Layout::RowMajor | Layout::FractalZn => (0..rank).collect(),
        Layout::Nc1hwc0 => [0].into_iter().chain(2..rank).chain([1]).collect(),
        Layout::FractalZ => (2..rank).chain([1, 0]).collect(),
    }
}

/// For each axis of the type, in elements.
pub fn strides(ty: &TensorType) -> Vec<i64> {
    let (shape, order) = (shape(ty), order(ty));
    let stored = row_major_strides(&order.iter().map(|&axis| shape[axis]).collect_vec());
    order.into_iter().zip(stored).sorted().map(|(_, stride)| stride as i64).collect()
}

/// Turns an affine offset in GE's layout into the one here. The origin and one step along each loop axis
/// settle it, and those are all elements of the tensor.
pub fn translate(ty: &TensorType, offset: &Index) -> Index {
    if ty.layout == Layout::RowMajor {
        return offset.clone();
    }
    let origin = translate_point(ty, offset.constant);
    let step = |(axis, step)| (axis, translate_point(ty, offset.constant + step) - origin);
    Index::new(origin, offset.terms().map(step))
}

pub fn translate_point(ty: &TensorType, mut offset: i64) -> i64 {
    let (shape, strides) = (shape(ty), strides(ty));
    // Each digit of an offset, as its stride in GE's layout and its stride here.
    let mut digits = Vec::new();
    for (axis, layout) in ty.layout.place(&shape, ty.dtype.bytes()).axes.into_iter().enumerate() {
        match layout {
            AxisLayout::Strided { stride } if shape[axis] > 1 => digits.push((stride, strides[axis])),
            AxisLayout::Strided { .. } => {}
            AxisLayout::Blocked { block, stride } => {
                digits.push((1, strides[axis]));
                digits.extend((shape[axis] > block).then_some((stride, strides[axis] * block as i64)));
            }
        }
    }
    let mut translated = 0;
    for (from, to) in digits.into_iter().sorted_by_key(|digit| Reverse(digit.0)) {
        translated += offset / from as i64 * to;
        offset %= from as i64;
    }
    translated
}

#[cfg(test)]
mod tests {
    use ge_tensor::DType;
    use itertools::iproduct;

    use super::*;

    #[test]
    fn each_element_is_found_again() {
        let layouts = [Layout::Nc1hwc0, Layout::FractalZ];
        for (layout, first, second, third) in iproduct!(layouts, [1, 3], [1, 8, 19], [1, 2]) {
            let ty = TensorType::new(DType::F32, [first, second, third]).with_layout(layout);
            let (blocked, plain) = (ty.placement().unwrap().axes, strides(&ty));
            for point in shape(&ty).into_iter().map(|size| 0..size).multi_cartesian_product() {
                let from: usize = point.iter().zip(&blocked).map(|(&index, axis)| axis.offset(index)).sum();
                let to: i64 = point.iter().zip(&plain).map(|(&index, stride)| index as i64 * stride).sum();
                assert_eq!(translate_point(&ty, from as i64), to, "{point:?} of {ty}");
            }
        }
    }
}
