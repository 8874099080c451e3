//! Matrix products, convolutions and pools. Upstream's named ops read integers as signed, and cover only some
//! numbers of axes. Other cases are generics with the same maps.

use ge_ir::{Attribute, ToAttribute};
use ge_ops::{BinaryOp, ReduceOp, Window};
use ge_tensor::{Scalar, Tensor};

use super::scalar::{Element, Scalars};
use super::structured::{Access, Operand, Structured, loops};

/// An op's name, and its attributes.
type Named<'ir> = Option<(&'static str, Vec<(&'static str, Attribute<'ir>)>)>;

const CONVOLUTIONS: &[&str] =
    &["linalg.conv_1d_ncw_fcw", "linalg.conv_2d_nchw_fchw", "linalg.conv_3d_ncdhw_fcdhw"];
const DEPTHWISE_CONVOLUTIONS: &[&str] = &[
    "linalg.depthwise_conv_1d_ncw_cw",
    "linalg.depthwise_conv_2d_nchw_chw",
    "linalg.depthwise_conv_3d_ncdhw_cdhw",
];
const MAX_POOLS: &[&str] = &["linalg.pooling_ncw_max", "linalg.pooling_nchw_max"];
const SUM_POOLS: &[&str] = &["linalg.pooling_ncw_sum", "linalg.pooling_nchw_sum"];

impl<'ir> Structured<'ir> {
    fn named_or_generic(
        &self,
        named: Named<'ir>,
        inputs: &[Access<'_, 'ir>; 2],
        start: Operand<'ir>,
        reduced: usize,
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        let operands = [inputs[0].0, inputs[1].0];
        let Some((name, attributes)) = named.filter(|_| operands[0].dtype.is_signed()) else {
            return self.generic(inputs, start, reduced, body);
        };
        let op = self.start(name, &operands, &start);
        self.finish(
            attributes.into_iter().fold(op, |op, (key, value)| op.attribute(key, value)),
            &operands,
            start,
            body,
        )
    }

    fn sum_products(
        &self,
        named: Named<'ir>,
        inputs: &[Access<'_, 'ir>; 2],
        shape: &[usize],
        reduced: usize,
    ) -> Operand<'ir> {
        let dtype = inputs[0].0.dtype.accumulator();
        self.named_or_generic(named, inputs, self.fill(Scalar::ZERO, dtype, shape), reduced, |s, elements| {
            let product = s.binary(BinaryOp::Mul, s.cast(elements[0], dtype), s.cast(elements[1], dtype));
            s.binary(BinaryOp::Add, elements[2], product)
        })
    }

    /// The batch becomes one axis, or more rows if all of it shares the right operand.
    pub fn matmul(&self, inputs: &[Operand<'ir>], transpose_b: bool, shape: &[usize]) -> Operand<'ir> {
        let matrix = |x: &Operand| x.shape[x.shape.len() - 2..].to_vec();
        let (batch, [left, right]) = (&shape[..shape.len() - 2], [&inputs[0], &inputs[1]]);
        let (count, rows, columns) = (batch.iter().product(), shape[batch.len()], shape[batch.len() + 1]);
        let stacked = |x: &Operand<'ir>| {
            self.reshape(
                &self.broadcast(x, &[batch, &matrix(x)].concat()),
                &[vec![count], matrix(x)].concat(),
            )
        };
        let (name, left, right, result) =
            if right.shape[..right.shape.len() - 2].iter().all(|&size| size == 1) {
                let left = self.reshape(left, &[count * rows, matrix(left)[1]]);
                ("linalg.matmul", left, self.reshape(right, &matrix(right)), vec![count * rows, columns])
            } else {
                ("linalg.batch_matmul", stacked(left), stacked(right), vec![count, rows, columns])
            };
        let (row, column, depth) = (result.len() - 2, result.len() - 1, result.len());
        let access = |matrix: [usize; 2]| loops((0..row).chain(matrix));
        let right_matrix = if transpose_b { [column, depth] } else { [depth, column] };
        let accesses = [(&left, access([row, depth])), (&right, access(right_matrix))];
        let maps = self.maps(&accesses, result.len(), 1).to_attribute(self.b.context());
        self.reshape(
            &self.sum_products(Some((name, vec![("indexing_maps", maps)])), &accesses, &result, 1),
            shape,
        )
    }

    fn sliding(&self, name: Option<&&'static str>, window: &Window) -> Named<'ir> {
        let steps = |steps: &[usize]| {
            Tensor::from_vec(&[steps.len()], steps.iter().map(|&step| step as i64).collect())
                .to_attribute(self.b.context())
        };
        Some((name?, vec![("strides", steps(&window.strides)), ("dilations", steps(&window.dilations))]))
    }

    fn pad_for(&self, x: &Operand<'ir>, window: &Window, value: Scalar) -> Operand<'ir> {
        self.pad(x, &[&[0, 0], &window.before[..]].concat(), &[&[0, 0], &window.after[..]].concat(), value)
    }

    pub fn conv(
        &self,
        inputs: &[Operand<'ir>],
        window: &Window,
        group_width: Option<usize>,
        padding: Scalar,
        shape: &[usize],
    ) -> Operand<'ir> {
        let (rank, x, weights) = (shape.len(), self.pad_for(&inputs[0], window, padding), &inputs[1]);
        let named = |names: &'static [&'static str]| self.sliding(names.get(window.rank() - 1), window);
        match group_width.filter(|&width| width < shape[1] || x.shape[1] != weights.shape[1]) {
            None => {
                let read = [loops([0, rank]), under_window(window, 2, rank + 1)].concat();
                let accesses = [(&x, read), (weights, loops([1].into_iter().chain(rank..2 * rank - 1)))];
                self.sum_products(named(CONVOLUTIONS), &accesses, shape, rank - 1)
            }
            Some(1) if weights.shape[1] == 1 => {
                let weights = self.reshape(weights, &[&shape[1..2], &window.size].concat());
                let read = [loops(0..2), under_window(window, 2, rank)].concat();
                let accesses = [(&x, read), (&weights, loops([1].into_iter().chain(rank..2 * rank - 2)))];
                self.sum_products(named(DEPTHWISE_CONVOLUTIONS), &accesses, shape, rank - 2)
            }
            Some(width) => self.grouped_conv(&x, weights, window, width, shape),
        }
    }

    /// The groups get an axis of their own. Zeros fill up the last one.
    fn grouped_conv(
        &self,
        x: &Operand<'ir>,
        weights: &Operand<'ir>,
        window: &Window,
        width: usize,
        shape: &[usize],
    ) -> Operand<'ir> {
        let (rank, groups) = (shape.len(), shape[1].div_ceil(width));
        let with_groups = |shape: &[usize], axis: usize, size| {
            [&shape[..axis], &[groups, size], &shape[axis + 1..]].concat()
        };
        let split = |x: &Operand<'ir>, axis: usize, size: usize| {
            let mut missing = vec![0; rank];
            missing[axis] = groups * size - x.shape[axis];
            self.reshape(
                &self.pad(x, &vec![0; rank], &missing, Scalar::ZERO),
                &with_groups(&x.shape, axis, size),
            )
        };
        let (x, weights) = (split(x, 1, weights.shape[1]), split(weights, 0, width));
        let read = [loops([0, 1, rank + 1]), under_window(window, 3, rank + 2)].concat();
        let accesses = [(&x, read), (&weights, loops([1, 2].into_iter().chain(rank + 1..2 * rank)))];
        let named = self.sliding((window.rank() == 2).then_some(&"linalg.conv_2d_ngchw_gfchw"), window);
        let sums = self.sum_products(named, &accesses, &with_groups(shape, 1, width), rank - 1);
        let merged = self.reshape(&sums, &[&[shape[0], groups * width], &shape[2..]].concat());
        if merged.shape == shape {
            merged
        } else {
            self.slice(&merged, &vec![0; rank], &vec![1; rank], shape)
        }
    }

    pub fn pool(&self, op: ReduceOp, x: &Operand<'ir>, window: &Window, shape: &[usize]) -> Operand<'ir> {
        let (rank, padded) = (shape.len(), self.pad_for(x, window, op.identity(x.dtype)));
        // Only its shape counts: it gives the reduced loops their lengths.
        let taps = self.empty(x.dtype, &window.size);
        let read = [loops(0..2), under_window(window, 2, rank)].concat();
        let accesses = [(&padded, read), (&taps, loops(rank..2 * rank - 2))];
        let (names, dtype) =
            if op == ReduceOp::Max { (MAX_POOLS, x.dtype) } else { (SUM_POOLS, x.dtype.accumulator()) };
        let (named, start) = (
            self.sliding(names.get(window.rank() - 1), window),
            self.fill(op.identity(x.dtype), dtype, shape),
        );
        let totals = self.named_or_generic(named, &accesses, start, window.rank(), |s, elements| {
            s.accumulate(op, elements)
        });
        self.cast(&totals, x.dtype)
    }
}

/// The padded input's spatial indices. The loops from `first_place` on run over the result, and those from
/// `first_tap` on over the window.
fn under_window(window: &Window, first_place: usize, first_tap: usize) -> Vec<String> {
    let index = |axis: usize| {
        let (place, tap) = (first_place + axis, first_tap + axis);
        format!("d{place} * {} + d{tap} * {}", window.strides[axis], window.dilations[axis])
    };
    (0..window.rank()).map(index).collect()
}
