//! Copies that put a tensor's elements in another order.

use bytemuck::Pod;

use crate::{Layout, Tensor};

/// The side of the square in which a transposing copy stays inside the cache.
const TILE: usize = 32;

/// For each axis, what each of its indices adds to an element's offset.
type Offsets = Vec<Vec<usize>>;

/// How far one step along each axis of a row-major tensor moves, in elements.
pub fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1_usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

impl Tensor {
    /// The same elements, packed or unpacked in one pass. Padding holds zeros.
    pub fn to_layout(&self, layout: Layout) -> Self {
        if layout == self.layout() {
            return self.clone();
        }
        self.copy_to(self.shape(), layout, || self.offsets())
    }

    /// Axis `i` of the result is axis `perm[i]` of this tensor.
    pub fn transpose(&self, perm: &[usize]) -> Self {
        let shape: Vec<_> = perm.iter().map(|&axis| self.shape()[axis]).collect();
        self.copy_to(&shape, Layout::RowMajor, || {
            let offsets = self.offsets();
            perm.iter().map(|&axis| offsets[axis].clone()).collect()
        })
    }

    /// Repeats the axes of size 1 to reach a shape of the same rank.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        if shape == self.shape() {
            return self.to_layout(Layout::RowMajor);
        }
        self.select(shape, |axis, index| if self.shape()[axis] == 1 { 0 } else { index })
    }

    /// A row-major tensor of the same rank, whose index `i` on an axis reads `source(axis, i)`.
    pub fn select(&self, shape: &[usize], source: impl Fn(usize, usize) -> usize) -> Self {
        self.copy_to(shape, Layout::RowMajor, || {
            let placement = self.layout().place(self.shape(), self.dtype().bytes());
            let along = |axis: usize| {
                (0..shape[axis]).map(|i| placement.axes[axis].offset(source(axis, i))).collect()
            };
            (0..shape.len()).map(along).collect()
        })
    }

    fn offsets(&self) -> Offsets {
        layout_offsets(self.layout(), self.shape(), self.dtype().bytes())
    }

    fn copy_to(&self, shape: &[usize], layout: Layout, from: impl FnOnce() -> Offsets) -> Self {
        let dtype = self.dtype();
        let from = match self.as_splat() {
            _ if shape.contains(&0) => return Self::from_storage::<u8>(dtype, shape, layout, Vec::new()),
            Some(value) if layout == Layout::RowMajor => return Self::splat(dtype, shape, value),
            Some(_) => shape.iter().map(|&size| vec![0; size]).collect(),
            None => from(),
        };
        match dtype.bytes() {
            1 => self.copy_elements::<u8>(shape, layout, &from),
            2 => self.copy_elements::<u16>(shape, layout, &from),
            4 => self.copy_elements::<u32>(shape, layout, &from),
            _ => self.copy_elements::<u64>(shape, layout, &from),
        }
    }

    fn copy_elements<T: Pod + Send>(&self, shape: &[usize], layout: Layout, from: &Offsets) -> Self {
        let to = layout_offsets(layout, shape, size_of::<T>());
        let mut axes: Vec<_> = from.iter().zip(&to).map(|(from, to)| Axis { from, to }).collect();
        let start = axes.iter().filter(|axis| axis.to.len() == 1).map(|axis| axis.from[0]).sum();
        axes.retain(|axis| axis.to.len() > 1);
        order_for_cache(&mut axes);
        let mut output = vec![T::zeroed(); layout.place(shape, size_of::<T>()).elements];
        copy(&self.storage()[start..], &mut output, &axes);
        Self::from_storage(self.dtype(), shape, layout, output)
    }
}

fn layout_offsets(layout: Layout, shape: &[usize], element_bytes: usize) -> Offsets {
    let axes = layout.place(shape, element_bytes).axes;
    axes.iter().zip(shape).map(|(axis, &size)| (0..size).map(|index| axis.offset(index)).collect()).collect()
}

struct Axis<'a> {
    from: &'a [usize],
    to: &'a [usize],
}

/// Puts the output's densest axis last, and the input's densest just before it.
fn order_for_cache(axes: &mut [Axis]) {
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.to[1]));
    let step = |position: &usize| axes[*position].from[1].abs_diff(axes[*position].from[0]);
    let last = axes.len().saturating_sub(1);
    if let Some(densest) = (0..last).min_by_key(step) {
        axes[densest..last].rotate_left(1);
    }
}

fn copy<T: Copy>(input: &[T], output: &mut [T], axes: &[Axis]) {
    match axes {
        [] => output[0] = input[0],
        [line] => copy_line(input, output, line.from, line.to),
        [rows, columns] => {
            for (rows_from, rows_to) in rows.from.chunks(TILE).zip(rows.to.chunks(TILE)) {
                for (from, to) in columns.from.chunks(TILE).zip(columns.to.chunks(TILE)) {
                    for (&row_from, &row_to) in rows_from.iter().zip(rows_to) {
                        copy_line(&input[row_from..], &mut output[row_to..], from, to);
                    }
                }
            }
        }
        [outer, inner @ ..] => {
            for (&from, &to) in outer.from.iter().zip(outer.to) {
                copy(&input[from..], &mut output[to..], inner);
            }
        }
    }
}

#[inline]
fn copy_line<T: Copy>(input: &[T], output: &mut [T], from: &[usize], to: &[usize]) {
    for (&from, &to) in from.iter().zip(to) {
        output[to] = input[from];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    fn counting(shape: &[usize]) -> Tensor {
        Tensor::from_vec(shape, (1..=shape.iter().product::<usize>() as i32).collect())
    }

    #[test]
    fn packing_pads_with_zeros_and_unpacks_again() {
        let tensor = counting(&[3, 10, 2, 5]);
        for layout in [Layout::Nc1hwc0, Layout::FractalZ] {
            let packed = tensor.to_layout(layout);
            assert_eq!(packed.storage::<i32>().iter().filter(|&&value| value != 0).count(), tensor.len());
            assert!(packed.scalars().eq(tensor.scalars()));
            assert_eq!(packed.to_layout(Layout::RowMajor), tensor);
        }
        let ones = Tensor::splat(DType::I32, &[1, 3], 1).to_layout(Layout::Nc1hwc0);
        assert_eq!(*ones.storage::<i32>(), [1, 1, 1, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn transposes_broadcasts_and_selects() {
        assert_eq!(counting(&[2, 1, 3]).transpose(&[2, 1, 0]).to_i64(), [1, 4, 2, 5, 3, 6]);
        assert_eq!(counting(&[2, 1]).broadcast(&[2, 2]).to_i64(), [1, 1, 2, 2]);
        assert_eq!(counting(&[2, 3]).select(&[1, 2], |axis, i| axis + 1 - i).to_i64(), [6, 5]);
    }
}
