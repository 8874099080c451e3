//! Matrix products and convolutions. Both accumulate in a wide type, and then round once.

use anyhow::{Result, bail, ensure};
use ge_tensor::{DType, Dim, Scalar, Tensor, TensorType};

use super::movement::broadcast_positions;
use super::number::{Number, with_number};
use super::window::{slide, taps};
use crate::definition::Definition;
use crate::evaluate::fixed_shape;
use crate::op::{Conv, MatMul};
use crate::requirement::Checks;
use crate::shape::{common_dtype, common_shape};
use crate::{BinaryOp, Predicate, Window};

/// The right operand is walked in blocks of this many rows and columns, which fit in the cache.
const BLOCK: usize = 256;
/// A convolution unfolds about this many elements of its input at a time.
const PATCH_ELEMENTS: usize = 1 << 20;

impl Definition for MatMul<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (dtype, left, right) = (product_dtype(inputs, *self.result)?, inputs[0], inputs[1]);
        let ([left_batch @ .., rows, depth], [right_batch @ .., first, second]) =
            (&left.shape[..], &right.shape[..])
        else {
            bail!("both operands need at least 2 axes");
        };
        let (right_depth, columns) = if *self.transpose_b { (second, first) } else { (first, second) };
        c.equal(depth, right_depth, || format!("inner dimensions {depth} and {right_depth} differ"))?;
        let mut shape = match right_batch {
            [] => left_batch.to_vec(),
            _ => common_shape(c, &[left_batch, right_batch])?,
        };
        shape.extend([rows.clone(), columns.clone()]);
        Ok(TensorType::new(dtype, shape))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(matmul(&inputs[0], &inputs[1], *self.transpose_b, &fixed_shape(result)?).cast(result.dtype))
    }
}

fn matmul(left: &Tensor, right: &Tensor, transpose_b: bool, shape: &[usize]) -> Tensor {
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

impl Definition for Conv<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (dtype, x, weights) = (product_dtype(inputs, *self.result)?, inputs[0], inputs[1]);
        let (window, group_width) = (self.window, *self.group_width);
        let mut shape = slide(c, x, window)?;
        ensure!(weights.rank() == x.rank(), "ranks {} and {} differ", x.rank(), weights.rank());
        let complaint = || format!("the weights do not have the window's size, {:?}", window.size);
        c.same_shape(&weights.shape[2..], &ge_tensor::dims(&window.size), complaint)?;
        ensure!(group_width != Some(0), "a group has no channels");
        let (channels, outputs, depth) = (&x.shape[1], &weights.shape[0], &weights.shape[1]);
        let read = depth * group_width.map_or(Dim::ONE, |width| outputs.div_ceil(width));
        let complaint = || format!("the input has {channels} channels, but the weights read {read}");
        if group_width.is_some() {
            c.at_most(channels, &read, complaint)?;
            c.any(Predicate::Lt, &[(&(&read - depth), channels)], complaint)?;
        } else {
            c.equal(channels, &read, complaint)?;
        }
        shape[1] = outputs.clone();
        Ok(TensorType::new(dtype, shape))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let shape = &fixed_shape(result)?;
        let group_width = self.group_width.unwrap_or(shape[1]);
        Ok(conv(&inputs[0], &inputs[1], self.window, group_width, *self.pad_value, shape).cast(result.dtype))
    }
}

fn conv(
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

fn product_dtype(inputs: &[&TensorType], result: DType) -> Result<DType> {
    let dtype = common_dtype(inputs)?;
    let allowed = dtype != DType::Bool && (result == dtype || result == dtype.accumulator());
    ensure!(allowed, "a product of {dtype} cannot give {result}");
    Ok(result)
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
