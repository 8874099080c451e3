//! Matrix products and convolutions. Both give their result in the type that they accumulate in.

use ge_ops::{BinaryOp, Window};
use ge_tensor::{Scalar, Tensor};

use crate::movement::broadcast_positions;
use crate::number::{Number, with_number};
use crate::window::taps;

/// The right operand is walked in blocks of this many rows and columns, which fit in the cache.
const BLOCK: usize = 256;
/// A convolution unfolds about this many elements of its input at a time.
const PATCH_ELEMENTS: usize = 1 << 20;

pub fn matmul(left: &Tensor, right: &Tensor, transpose_b: bool, shape: &[usize]) -> Tensor {
    let right = if transpose_b {
        let mut perm: Vec<_> = (0..right.rank()).collect();
        perm.swap(right.rank() - 2, right.rank() - 1);
        right.transpose(&perm)
    } else {
        right.clone()
    };
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    let (rows, depth, columns) = (matrix[0], left.shape()[left.rank() - 1], matrix[1]);
    let (lefts, rights) = (matrix_numbers(left, batch), matrix_numbers(&right, batch));
    with_number!(left.dtype(), T => {
        let (a, b) = (left.values::<T>(), right.values::<T>());
        let mut product = vec![T::default(); shape.iter().product()];
        for (index, c) in product.chunks_mut(rows * columns).enumerate() {
            let a = &a[lefts[index] * rows * depth..];
            multiply_add(a, &b[rights[index] * depth * columns..], c, depth, columns);
        }
        Tensor::from_vec(shape, product)
    })
}

/// Which of the operand's matrices each matrix of the result reads.
fn matrix_numbers(operand: &Tensor, batch: &[usize]) -> Vec<usize> {
    match &operand.shape()[..operand.rank() - 2] {
        [] => vec![0; batch.iter().product()],
        own => broadcast_positions(own, batch),
    }
}

pub fn conv(
    x: &Tensor,
    weights: &Tensor,
    window: &Window,
    group_width: usize,
    pad_value: Scalar,
    shape: &[usize],
) -> Tensor {
    if weights.is_empty() {
        return Tensor::splat(x.dtype(), shape, 0);
    }
    let (plane_size, places): (usize, usize) = (x.shape()[2..].iter().product(), shape[2..].iter().product());
    let (channels, group_depth) = (x.shape()[1], weights.shape()[1]);
    let depth = weights.len() / shape[1];
    let run = (PATCH_ELEMENTS / depth).max(1);
    with_number!(x.dtype(), T => {
        let (input, filters) = (x.values::<T>(), weights.values::<T>());
        let padding = Tensor::scalar(x.dtype(), pad_value).values::<T>()[0];
        let mut output = vec![T::default(); shape.iter().product()];
        let (mut patches, mut sums) = (Vec::new(), Vec::new());
        for first in (0..places).step_by(run) {
            let count = run.min(places - first);
            let taps = taps(window, &x.shape()[2..], &shape[2..], first..first + count);
            for (image, maps) in output.chunks_mut(shape[1] * places).enumerate() {
                for (group, maps) in maps.chunks_mut(group_width.min(shape[1]) * places).enumerate() {
                    patches.clear();
                    for channel in group * group_depth..channels.min((group + 1) * group_depth) {
                        let plane = &input[(image * channels + channel) * plane_size..];
                        patches.extend(taps.iter().map(|read| read.map_or(padding, |index| plane[index])));
                    }
                    patches.resize(depth * count, T::default());
                    sums.clear();
                    sums.resize(maps.len() / places * count, T::default());
                    multiply_add(&filters[group * group_width * depth..], &patches, &mut sums, depth, count);
                    for (map, sums) in maps.chunks_mut(places).zip(sums.chunks(count)) {
                        map[first..][..count].copy_from_slice(sums);
                    }
                }
            }
        }
        Tensor::from_vec(shape, output)
    })
}

/// `c += a * b`, for row-major matrices.
fn multiply_add<T: Number>(a: &[T], b: &[T], c: &mut [T], depth: usize, columns: usize) {
    for first_column in (0..columns).step_by(BLOCK) {
        let width = BLOCK.min(columns - first_column);
        for first_k in (0..depth).step_by(BLOCK) {
            for (row, sums) in c.chunks_mut(columns).enumerate() {
                let sums = &mut sums[first_column..][..width];
                let factors = &a[row * depth..][first_k..depth.min(first_k + BLOCK)];
                let b_row = |k: usize| &b[(first_k + k) * columns + first_column..][..width];
                // Four rows at a time save loads and stores of the sums.
                let (quads, rest) = factors.as_chunks::<4>();
                for (index, &quad) in quads.iter().enumerate() {
                    add_rows(sums, quad, [0, 1, 2, 3].map(|k| b_row(index * 4 + k)));
                }
                for (k, &factor) in rest.iter().enumerate() {
                    add_rows(sums, [factor], [b_row(quads.len() * 4 + k)]);
                }
            }
        }
    }
}

#[inline]
fn add_rows<T: Number, const N: usize>(sums: &mut [T], factors: [T; N], rows: [&[T]; N]) {
    let rows = rows.map(|row| &row[..sums.len()]);
    for (column, sum) in sums.iter_mut().enumerate() {
        let products = (0..N).map(|k| T::binary(BinaryOp::Mul, factors[k], rows[k][column]));
        *sum = products.fold(*sum, |sum, product| T::binary(BinaryOp::Add, sum, product));
    }
}
