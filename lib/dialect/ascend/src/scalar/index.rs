//! Arithmetic on the indices of tensors.

use ge_tensor::{AxisLayout, DType, Layout};

use super::Element;
use crate::emit::{Address, Emitter, Num};

/// The row-major position of `index`.
pub fn flatten<'e>(emitter: &'e Emitter<'e>, index: &[Num<'e>], shape: &[Num<'e>]) -> Num<'e> {
    index.iter().zip(shape).fold(emitter.int(0), |flat, (&at, &size)| flat * size + at)
}

/// The index at a row-major position, which must lie inside `shape`.
pub fn unflatten<'e>(mut flat: Num<'e>, shape: &[Num<'e>]) -> Vec<Num<'e>> {
    let mut index = vec![flat; shape.len()];
    for (axis, &size) in shape.iter().enumerate().rev() {
        let size = size.max(1);
        index[axis] = if axis == 0 { flat } else { flat.rem_unsigned(size) };
        flat = if axis == 0 { flat } else { flat.div_unsigned(size) };
    }
    index
}

/// `index` as an operand of this shape sees it, whose axes of size 1 broadcast.
pub fn broadcast<'e>(index: &[Num<'e>], shape: &[usize]) -> Vec<Num<'e>> {
    index.iter().zip(shape).map(|(&at, &size)| if size == 1 { at.like(0) } else { at }).collect()
}

pub fn replaced<'e>(index: &[Num<'e>], axis: usize, at: Num<'e>) -> Vec<Num<'e>> {
    let mut index = index.to_vec();
    index[axis] = at;
    index
}

/// A tensor in GM.
#[derive(Clone)]
pub struct Stored<'e> {
    base: Address<'e>,
    dtype: DType,
    axes: Vec<AxisLayout>,
}

impl<'e> Stored<'e> {
    pub fn new(base: Address<'e>, dtype: DType, shape: &[usize], layout: Layout) -> Self {
        Self { base, dtype, axes: layout.place(shape, dtype.bytes()).axes }
    }

    pub fn load(&self, index: &[Num<'e>]) -> Element<'e> {
        Element::load(self.address(index), self.dtype)
    }

    pub fn store(&self, index: &[Num<'e>], element: Element<'e>) {
        element.store(self.address(index));
    }

    fn address(&self, index: &[Num<'e>]) -> Address<'e> {
        let bytes = self.dtype.bytes();
        index.iter().zip(&self.axes).fold(self.base, |address, (&at, axis)| match *axis {
            AxisLayout::Strided { stride } => address.plus(at * (stride * bytes)),
            AxisLayout::Blocked { block, stride } => {
                address.plus(at.div_unsigned(block) * (stride * bytes) + at.rem_unsigned(block) * bytes)
            }
        })
    }
}
