//! The places in the IR that an op's fields are stored in.
//!
//! A plain string is the attribute of that name.

use std::str::FromStr;

use anyhow::{Context, Result};
use ge_tensor::{DType, Dim, Layout, Scalar, TensorType, fixed_dims};

use crate::{BinaryOp, Predicate, ReduceOp, UnaryOp, Window};

/// The value of one of an op's attributes.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// It is there or it is not.
    Flag,
    Keyword(&'static str),
    Scalar(Scalar),
    Integers(Vec<i64>),
    Dim(Dim),
    Dims(Vec<Dim>),
}

/// An op as the IR holds it. Reading an attribute fails if it is missing, or of another kind.
pub trait Stored {
    /// Without the dialect's prefix.
    fn name(&self) -> &str;
    fn operand(&self, index: usize) -> Option<TensorType>;
    fn result(&self) -> &TensorType;
    fn has(&self, attribute: &str) -> bool;
    fn keyword<T: FromStr>(&self, attribute: &str) -> Result<T>;
    fn scalar(&self, attribute: &str) -> Result<Scalar>;
    fn integers(&self, attribute: &str) -> Result<Vec<i64>>;
    fn dim(&self, attribute: &str) -> Result<Dim>;
    fn dims(&self, attribute: &str) -> Result<Vec<Dim>>;
}

type Attributes = Vec<(&'static str, Attribute)>;

pub(crate) trait Place<T> {
    fn read(&self, stored: &impl Stored) -> Result<T>;

    /// Adds nothing if the op's name or types hold the field.
    fn write(&self, _: &T, _: &mut Attributes) {}

    fn round(&self, _: &mut T, _: DType) {}

    fn found_size<'a>(&self, _: &'a T) -> Option<&'a Dim> {
        None
    }
}

/// The type of a field. Its symbolic sizes, if it has any, change when symbols get their values.
pub(crate) trait Field {
    fn dims(&self) -> &[Dim] {
        &[]
    }

    fn dims_mut(&mut self) -> &mut [Dim] {
        &mut []
    }
}

impl Field for Dim {
    fn dims(&self) -> &[Dim] {
        std::slice::from_ref(self)
    }

    fn dims_mut(&mut self) -> &mut [Dim] {
        std::slice::from_mut(self)
    }
}

impl Field for Vec<Dim> {
    fn dims(&self) -> &[Dim] {
        self
    }

    fn dims_mut(&mut self) -> &mut [Dim] {
        self
    }
}

macro_rules! fields_without_dims {
    ($($type:ty),*) => { $(impl Field for $type {})* };
}
fields_without_dims!(bool, usize, Option<usize>, Vec<usize>, Vec<i64>, Scalar, DType, Layout, Window);
fields_without_dims!(UnaryOp, BinaryOp, Predicate, ReduceOp, Option<ReduceOp>);

/// A field that is one attribute.
pub(crate) trait Plain: Sized {
    fn read(stored: &impl Stored, name: &str) -> Result<Self>;
    fn attribute(&self) -> Option<Attribute>;
}

impl<T: Plain> Place<T> for &'static str {
    fn read(&self, stored: &impl Stored) -> Result<T> {
        T::read(stored, self)
    }

    fn write(&self, value: &T, attributes: &mut Attributes) {
        attributes.extend(value.attribute().map(|attribute| (*self, attribute)));
    }
}

macro_rules! plain {
    ($($type:ty: |$stored:ident, $name:ident| $read:expr, |$value:ident| $attribute:expr;)*) => {$(
        impl Plain for $type {
            fn read($stored: &impl Stored, $name: &str) -> Result<Self> {
                $read
            }

            fn attribute(&self) -> Option<Attribute> {
                let $value = self;
                $attribute
            }
        }
    )*};
}

plain! {
    bool: |stored, name| Ok(stored.has(name)), |is_set| is_set.then_some(Attribute::Flag);
    usize: |stored, name| size(stored.scalar(name)?.as_i64(), name),
        |size| Some(Attribute::Scalar(Scalar::Int(*size as i64)));
    Vec<usize>: |stored, name| stored.integers(name)?.into_iter().map(|number| size(number, name)).collect(),
        |sizes| Some(Attribute::Integers(sizes.iter().map(|&size| size as i64).collect()));
    Vec<i64>: |stored, name| stored.integers(name), |numbers| Some(Attribute::Integers(numbers.clone()));
    Dim: |stored, name| stored.dim(name), |dim| Some(Attribute::Dim(dim.clone()));
    Vec<Dim>: |stored, name| stored.dims(name), |dims| Some(Attribute::Dims(dims.clone()));
    Predicate: |stored, name| stored.keyword(name), |predicate| Some(Attribute::Keyword(predicate.into()));
    ReduceOp: |stored, name| stored.keyword(name), |op| Some(Attribute::Keyword(op.into()));
}

impl<T: Plain> Plain for Option<T> {
    fn read(stored: &impl Stored, name: &str) -> Result<Self> {
        stored.has(name).then(|| T::read(stored, name)).transpose()
    }

    fn attribute(&self) -> Option<Attribute> {
        self.as_ref()?.attribute()
    }
}

fn size(number: i64, name: &str) -> Result<usize> {
    usize::try_from(number).ok().with_context(|| format!("attribute `{name}`: {number} is out of range"))
}

/// An attribute that stands beside the elements of the first operand, or of a source, and has their type.
pub(crate) struct Element(pub &'static str);
/// An [`Element`] that is left out if it is zero.
pub(crate) struct ElementOrZero(pub &'static str);
/// An attribute that is an f64, whatever the elements are.
pub(crate) struct Float(pub &'static str);

fn beside_elements(stored: &impl Stored, value: Scalar) -> Scalar {
    value.cast(stored.operand(0).map_or(stored.result().dtype, |first| first.dtype))
}

impl Place<Scalar> for Element {
    fn read(&self, stored: &impl Stored) -> Result<Scalar> {
        Ok(beside_elements(stored, stored.scalar(self.0)?))
    }

    fn write(&self, value: &Scalar, attributes: &mut Attributes) {
        attributes.push((self.0, Attribute::Scalar(*value)));
    }

    fn round(&self, value: &mut Scalar, dtype: DType) {
        *value = value.cast(dtype);
    }
}

impl Place<Scalar> for ElementOrZero {
    fn read(&self, stored: &impl Stored) -> Result<Scalar> {
        Ok(beside_elements(stored, if stored.has(self.0) { stored.scalar(self.0)? } else { Scalar::ZERO }))
    }

    fn write(&self, value: &Scalar, attributes: &mut Attributes) {
        attributes.extend((value.as_f64() != 0.0).then_some((self.0, Attribute::Scalar(*value))));
    }

    fn round(&self, value: &mut Scalar, dtype: DType) {
        Element(self.0).round(value, dtype);
    }
}

impl Place<Scalar> for Float {
    fn read(&self, stored: &impl Stored) -> Result<Scalar> {
        stored.scalar(self.0)
    }

    fn write(&self, value: &Scalar, attributes: &mut Attributes) {
        attributes.push((self.0, Attribute::Scalar(value.as_f64().into())));
    }
}

/// The op's name, which is its operator's.
pub(crate) struct OpName;

impl<T: FromStr<Err = strum::ParseError>> Place<T> for OpName {
    fn read(&self, stored: &impl Stored) -> Result<T> {
        Ok(stored.name().parse()?)
    }
}

/// The row of the table that covers an op of this name.
pub(crate) fn row_name(name: &str) -> &str {
    let unary = name.parse::<UnaryOp>().map(|_| "unary");
    unary.or_else(|_| name.parse::<BinaryOp>().map(|_| "binary")).unwrap_or(name)
}

pub(crate) struct ResultDType;
pub(crate) struct ResultLayout;
pub(crate) struct ResultShape;
/// The size of this axis of the result, which depends on data. The op defines its symbol.
pub(crate) struct FoundSize(pub usize);

impl Place<DType> for ResultDType {
    fn read(&self, stored: &impl Stored) -> Result<DType> {
        Ok(stored.result().dtype)
    }
}

impl Place<Layout> for ResultLayout {
    fn read(&self, stored: &impl Stored) -> Result<Layout> {
        Ok(stored.result().layout)
    }
}

impl Place<Vec<Dim>> for ResultShape {
    fn read(&self, stored: &impl Stored) -> Result<Vec<Dim>> {
        Ok(stored.result().shape.clone())
    }
}

impl Place<Dim> for FoundSize {
    fn read(&self, stored: &impl Stored) -> Result<Dim> {
        stored.result().shape.get(self.0).cloned().context("the result has too few axes")
    }

    fn found_size<'a>(&self, size: &'a Dim) -> Option<&'a Dim> {
        Some(size)
    }
}

/// A window's attributes, with its size among them.
pub(crate) struct WindowOfSize;
/// A window's attributes, with the size of the second operand's last axes.
pub(crate) struct WindowOfWeights;

const WINDOW_LISTS: [&str; 4] = ["strides", "dilations", "before", "after"];

fn read_window(stored: &impl Stored, size: Vec<usize>) -> Result<Window> {
    let [strides, dilations, before, after] = WINDOW_LISTS.map(|name| name.read(stored));
    Ok(Window { size, strides: strides?, dilations: dilations?, before: before?, after: after? })
}

impl Place<Window> for WindowOfWeights {
    fn read(&self, stored: &impl Stored) -> Result<Window> {
        let size = stored.operand(1).and_then(|weights| fixed_dims(weights.shape.get(2..)?));
        read_window(stored, size.context("the weights need a fixed window")?)
    }

    fn write(&self, window: &Window, attributes: &mut Attributes) {
        let lists = [&window.strides, &window.dilations, &window.before, &window.after];
        WINDOW_LISTS.iter().zip(lists).for_each(|(name, list)| name.write(list, attributes));
    }
}

impl Place<Window> for WindowOfSize {
    fn read(&self, stored: &impl Stored) -> Result<Window> {
        read_window(stored, "size".read(stored)?)
    }

    fn write(&self, window: &Window, attributes: &mut Attributes) {
        "size".write(&window.size, attributes);
        WindowOfWeights.write(window, attributes);
    }
}
