//! Concrete tensors in host memory.

use std::borrow::Cow;
use std::fmt::{self, Debug, Formatter};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use bytes::Bytes;
use half::slice::HalfFloatSliceExt;

use crate::{DType, Element, Layout, Scalar, TensorType, f16, with_element};

/// Cheap to clone: the little-endian bytes are shared, and may be mapped from a file.
/// A splat stores one element, whatever its shape.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    layout: Layout,
    data: Bytes,
    splat: bool,
}

/// Lets `Bytes` own a vector of any element type, which keeps its alignment.
struct Owned<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// Row-major bytes, at any alignment. `Bytes::from_owner` wraps a mapped file without a copy.
    pub fn from_bytes(dtype: DType, shape: &[usize], data: impl Into<Bytes>) -> Result<Self> {
        Self::from_packed(dtype, shape, Layout::RowMajor, data)
    }

    /// Bytes that already lie in `layout`.
    pub fn from_packed(
        dtype: DType,
        shape: &[usize],
        layout: Layout,
        data: impl Into<Bytes>,
    ) -> Result<Self> {
        let tensor = Self { dtype, shape: shape.to_vec(), layout, data: data.into(), splat: false };
        let (ty, length) = (tensor.ty(), tensor.data.len());
        ensure!(layout.allows_rank(shape.len()), "{ty} has the wrong rank for its layout");
        let expected = tensor.byte_len();
        ensure!(length == expected, "{ty} needs {expected} bytes, but there are {length}");
        Ok(tensor)
    }

    /// Panics unless there is one value for each element.
    pub fn from_vec<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::from_storage(T::DTYPE, shape, Layout::RowMajor, values)
    }

    /// Panics unless there is one value for each element.
    pub fn from_bools(shape: &[usize], values: impl IntoIterator<Item = bool>) -> Self {
        Self::from_storage(DType::Bool, shape, Layout::RowMajor, values.into_iter().map(u8::from).collect())
    }

    /// Converts each value to `dtype`. Panics unless there is one for each element.
    pub fn from_scalars(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = Scalar>) -> Self {
        let bytes = |value: Scalar| value.to_bits(dtype).to_le_bytes().into_iter().take(dtype.bytes());
        Self::from_storage(dtype, shape, Layout::RowMajor, values.into_iter().flat_map(bytes).collect())
    }

    pub(crate) fn from_storage<T: Pod + Send>(
        dtype: DType,
        shape: &[usize],
        layout: Layout,
        values: Vec<T>,
    ) -> Self {
        let data = Bytes::from_owner(Owned(values));
        Self::from_packed(dtype, shape, layout, data).expect("there is one value for each element")
    }

    /// One value everywhere, converted to `dtype`. It takes no memory at any size.
    pub fn splat(dtype: DType, shape: &[usize], value: impl Into<Scalar>) -> Self {
        let element = Self::from_scalars(dtype, &[], [value.into()]);
        Self { shape: shape.to_vec(), splat: true, ..element }
    }

    /// A tensor of rank 0.
    pub fn scalar(dtype: DType, value: impl Into<Scalar>) -> Self {
        Self::splat(dtype, &[], value)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, &self.shape).with_layout(self.layout)
    }

    /// The number of elements, without padding. Saturates.
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of [`Self::bytes`].
    pub fn byte_len(&self) -> usize {
        self.layout.place(&self.shape, self.dtype.bytes()).elements.saturating_mul(self.dtype.bytes())
    }

    /// The bytes that the tensor really holds: one element's for a splat.
    pub fn stored_bytes(&self) -> &Bytes {
        &self.data
    }

    /// All elements in the tensor's layout. Only a splat allocates.
    pub fn bytes(&self) -> Bytes {
        if self.splat { self.data.repeat(self.len()).into() } else { self.data.clone() }
    }

    /// The value of a tensor that is stored as a splat or has one element.
    pub fn as_splat(&self) -> Option<Scalar> {
        (self.splat || self.len() == 1).then(|| self.stored(0))
    }

    /// The value that all elements share, if they do. Reads them until two differ.
    pub fn uniform_value(&self) -> Option<Scalar> {
        let width = self.dtype.bytes();
        let uniform = self.layout == Layout::RowMajor
            && !self.data.is_empty()
            && self.data[width..] == self.data[..self.data.len() - width];
        uniform.then(|| self.stored(0))
    }

    /// The largest absolute value. It is not finite if an element is not.
    pub fn magnitude(&self) -> f64 {
        self.largest_magnitude(false)
    }

    /// The largest absolute value among the finite elements.
    pub fn finite_magnitude(&self) -> f64 {
        self.largest_magnitude(true)
    }

    /// Without their signs, floats sort as their bits do, with infinity and NaN last.
    fn largest_magnitude(&self, only_finite: bool) -> f64 {
        if self.dtype == DType::F32 {
            let limit = if only_finite { f32::MAX.to_bits() as i32 } else { i32::MAX };
            let size = |bits: &i32| Some(bits & i32::MAX).filter(|&size| size <= limit).unwrap_or(0);
            return f32::from_bits(self.storage().iter().map(size).fold(0, i32::max) as u32).into();
        }
        with_element!(self.dtype, T => {
            let stored = self.storage::<T>();
            let sizes = stored.iter().map(|value| value.to_f64().abs()).filter(|size| !only_finite || size.is_finite());
            f64::from_bits(sizes.map(f64::to_bits).fold(0, u64::max))
        })
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        if self.splat || self.layout == Layout::RowMajor {
            return self.stored(if self.splat { 0 } else { position });
        }
        let placement = self.layout.place(&self.shape, self.dtype.bytes());
        let (mut rest, mut offset) = (position, 0);
        for (axis, size) in placement.axes.iter().zip(&self.shape).rev() {
            offset += axis.offset(rest % size);
            rest /= size;
        }
        self.stored(offset)
    }

    fn stored(&self, offset: usize) -> Scalar {
        let width = self.dtype.bytes();
        let mut bits = [0; 8];
        bits[..width].copy_from_slice(&self.data[offset * width..][..width]);
        Scalar::from_bits(self.dtype, u64::from_le_bytes(bits))
    }

    /// The elements in row-major order.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The stored elements as any type of their width. Copies them only if they are misaligned.
    pub(crate) fn storage<T: Pod>(&self) -> Cow<'_, [T]> {
        match bytemuck::try_cast_slice(&self.data) {
            Ok(values) => Cow::Borrowed(values),
            Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(&self.data)),
        }
    }

    /// The elements in row-major order, converted to `T`. Borrows them where it can.
    pub fn values<T: Element>(&self) -> Cow<'_, [T]> {
        if self.layout != Layout::RowMajor {
            return Cow::Owned(self.to_layout(Layout::RowMajor).values().into_owned());
        }
        let stored = if self.dtype == T::DTYPE {
            self.storage()
        } else {
            Cow::Owned(
                with_element!(self.dtype, S => self.storage::<S>().iter().map(|v| v.convert()).collect()),
            )
        };
        if self.splat { Cow::Owned(vec![stored[0]; self.len()]) } else { stored }
    }

    pub fn to_f32(&self) -> Vec<f32> {
        self.cast(DType::F32).values().into_owned()
    }

    pub fn to_f64(&self) -> Vec<f64> {
        self.cast(DType::F64).values().into_owned()
    }

    pub fn to_i64(&self) -> Vec<i64> {
        self.cast(DType::I64).values().into_owned()
    }

    /// Integers wrap, and a float truncates and saturates into an integer. The result is row-major.
    pub fn cast(&self, dtype: DType) -> Self {
        let shape = &self.shape;
        match (self.dtype, dtype) {
            (from, to) if from == to => self.to_layout(Layout::RowMajor),
            _ if self.splat => {
                let element = Self { shape: Vec::new(), splat: false, ..self.clone() }.cast(dtype);
                Self { shape: shape.clone(), splat: true, ..element }
            }
            (_, DType::Bool) => Self::from_bools(shape, self.values::<f64>().iter().map(|&v| v != 0.0)),
            (DType::F32, DType::F16) => {
                let mut narrow = vec![f16::ZERO; self.len()];
                narrow.convert_from_f32_slice(&self.values());
                Self::from_vec(shape, narrow)
            }
            (DType::F16, DType::F32) => Self::from_vec(shape, self.values::<f16>().to_f32_vec()),
            _ => with_element!(dtype, T => Self::from_vec(shape, self.values::<T>().into_owned())),
        }
    }

    /// The same bits as another type of the same width.
    pub fn bitcast(&self, dtype: DType) -> Self {
        assert_eq!(dtype.bytes(), self.dtype.bytes(), "a bitcast keeps the width");
        Self { dtype, ..self.clone() }
    }

    /// Panics unless the number of elements stays the same.
    pub fn reshape(&self, shape: &[usize]) -> Self {
        let reshaped = Self { shape: shape.to_vec(), ..self.to_layout(Layout::RowMajor) };
        assert_eq!(reshaped.len(), self.len(), "a reshape keeps the number of elements");
        reshaped
    }
}

/// Equal in type, layout and bits.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let same_bytes = || match self.splat == other.splat {
            true => self.is_empty() || self.data == other.data,
            false => self.bytes() == other.bytes(),
        };
        (self.dtype, &self.shape, self.layout) == (other.dtype, &other.shape, other.layout) && same_bytes()
    }
}

impl Debug for Tensor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        const SHOWN: usize = 32;
        let first: Vec<_> = self.scalars().take(SHOWN).map(|value| value.to_string()).collect();
        let more = if self.len() > SHOWN { ", ..." } else { "" };
        write!(f, "{} {{{}{more}}}", self.ty(), first.join(", "))
    }
}
