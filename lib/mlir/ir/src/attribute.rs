//! Attributes, and their conversion to and from Rust values.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use ge_tensor::{DType, Dim, Scalar, TensorType};
use mlir_sys::*;

use crate::ffi;
use crate::{Context, Type, diagnostic};

handle! {
    /// Any MLIR attribute.
    Attribute(MlirAttribute)
}
printed_by!(Attribute, mlirAttributePrint);

/// A Rust value that can be stored as an attribute.
pub trait ToAttribute {
    /// `context` is that of the module in which it will be stored.
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir>;

    /// How a list of such values is stored.
    fn list_to_attribute<'ir>(list: &[Self], context: Context<'ir>) -> Attribute<'ir>
    where
        Self: Sized,
    {
        let elements: Vec<_> = list.iter().map(|element| element.to_attribute(context).raw).collect();
        // SAFETY: the list goes with its length, and is copied.
        Attribute::wrap(unsafe { mlirArrayAttrGet(context.raw, elements.len() as isize, elements.as_ptr()) })
    }
}

/// The inverse of [`ToAttribute`].
pub trait FromAttribute<'ir>: Sized {
    /// Fails if the attribute is of another kind, or out of range.
    fn from_attribute(attribute: Attribute<'ir>) -> Result<Self>;
}

/// Stores a value as the string that it prints as and parses from.
pub struct Keyword<T>(pub T);

/// Stores a name as a reference to a symbol: `@name`.
pub struct Symbol<T>(pub T);

impl<'ir> Attribute<'ir> {
    /// Reads MLIR's syntax, such as `array<i64: 1, 2>`.
    pub fn parse(context: Context<'ir>, text: &str) -> Result<Self> {
        // SAFETY: `with_terminated` puts the null behind the text.
        let parse = |text| Self::nullable(unsafe { mlirAttributeParseGet(context.raw, text) });
        diagnostic::capture(context, || ffi::with_terminated(text, parse))
    }

    /// A constant of an integer or index type, wrapped to its width. Panics for any other type.
    pub fn integer(ty: Type<'ir>, value: i64) -> Self {
        assert!(ty.integer_bits().is_some() || ty.is_index(), "{ty} is not an integer");
        // SAFETY: it is an integer or index type.
        Self::wrap(unsafe { mlirIntegerAttrGet(ty.raw, value) })
    }

    /// A constant of a float type, rounded to it. Panics for any other type.
    pub fn float(ty: Type<'ir>, value: f64) -> Self {
        assert!(mlir!(mlirTypeIsAFloat(ty)), "{ty} is not a float");
        // SAFETY: it is a float type.
        Self::wrap(unsafe { mlirFloatAttrDoubleGet(ty.context().raw, ty.raw, value) })
    }

    /// Has no value: it is there or it is not. See [`Operation::set_flag`](crate::Operation::set_flag).
    pub fn unit(context: Context<'ir>) -> Self {
        Self::wrap(mlir!(mlirUnitAttrGet(context)))
    }

    /// `array<i32: ...>`, which some upstream ops use.
    pub fn i32_array(context: Context<'ir>, values: &[i32]) -> Self {
        // SAFETY: the list goes with its length, and is copied.
        Self::wrap(unsafe { mlirDenseI32ArrayGet(context.raw, values.len() as isize, values.as_ptr()) })
    }

    /// The names must be distinct and not empty. They may come in any order.
    pub fn dictionary(context: Context<'ir>, entries: &[(&str, Self)]) -> Self {
        let entries: Vec<_> = entries.iter().map(|(name, value)| value.named(name)).collect();
        // SAFETY: the list goes with its length, and is copied.
        Self::wrap(unsafe { mlirDictionaryAttrGet(context.raw, entries.len() as isize, entries.as_ptr()) })
    }

    pub(crate) fn named(self, name: &str) -> MlirNamedAttribute {
        let name = mlir!(mlirIdentifierGet(self.context(), name));
        MlirNamedAttribute { name, attribute: self.raw }
    }

    pub fn context(self) -> Context<'ir> {
        Context::wrap(mlir!(mlirAttributeGetContext(self)))
    }

    /// Converts it to a Rust value: `attribute.get::<Vec<usize>>()?`.
    pub fn get<T: FromAttribute<'ir>>(self) -> Result<T> {
        T::from_attribute(self)
    }

    /// The entries of a dictionary, sorted by name.
    pub fn entries(self) -> Result<Vec<(&'ir str, Self)>> {
        ensure!(mlir!(mlirAttributeIsADictionary(self)), "{self} is not a dictionary");
        // SAFETY: it is a dictionary, each index is below its length, and the context keeps the names.
        unsafe {
            let entries = (0..mlirDictionaryAttrGetNumElements(self.raw))
                .map(|at| mlirDictionaryAttrGetElement(self.raw, at));
            Ok(entries
                .map(|entry| (ffi::text(mlirIdentifierStr(entry.name)), Self::wrap(entry.attribute)))
                .collect())
        }
    }

    /// One entry of a dictionary. `None` for any other kind of attribute.
    pub fn entry(self, name: &str) -> Option<Self> {
        self.entries().ok()?.into_iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// One element of an array, `[a, b]`. Read an `array<i64: ...>` with [`Attribute::get`].
    pub fn element(self, index: usize) -> Option<Self> {
        // SAFETY: the kind is tested before the length is read, and the length before the element.
        unsafe {
            let exists =
                mlirAttributeIsAArray(self.raw) && index < mlirArrayAttrGetNumElements(self.raw) as usize;
            exists.then(|| Self::wrap(mlirArrayAttrGetElement(self.raw, index as isize)))
        }
    }

    /// The elements of an array or of a dense array of integers or bools.
    fn elements(self) -> Result<Vec<Self>> {
        let (raw, context) = (self.raw, self.context());
        let integer = |value: i64| value.to_attribute(context);
        // SAFETY: each branch reads the kind of array that it has tested for, at indices below its length.
        unsafe {
            let dense = || 0..mlirDenseArrayGetNumElements(raw);
            Ok(if mlirAttributeIsADenseI64Array(raw) {
                dense().map(|at| integer(mlirDenseI64ArrayGetElement(raw, at))).collect()
            } else if mlirAttributeIsADenseI32Array(raw) {
                dense().map(|at| integer(mlirDenseI32ArrayGetElement(raw, at).into())).collect()
            } else if mlirAttributeIsADenseBoolArray(raw) {
                dense().map(|at| mlirDenseBoolArrayGetElement(raw, at).to_attribute(context)).collect()
            } else {
                ensure!(mlirAttributeIsAArray(raw), "{self} is not an array");
                let all = 0..mlirArrayAttrGetNumElements(raw);
                all.map(|at| Self::wrap(mlirArrayAttrGetElement(raw, at))).collect()
            })
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        mlir!(mlirAttributeIsAInteger(self))
    }

    /// Extends an unsigned type with zeros, and any other with its sign.
    fn integer_value(self) -> Result<i64> {
        ensure!(self.is_integer(), "{self} is not an integer");
        let ty = Type::wrap(mlir!(mlirAttributeGetType(self)));
        let bits = ty.integer_bits();
        ensure!(bits.is_none_or(|bits| bits <= i64::BITS), "{self} is wider than 64 bits");
        // SAFETY: it is an integer of at most 64 bits, and only an integer type is asked for its sign.
        Ok(unsafe {
            match bits.is_some() && mlirIntegerTypeIsUnsigned(ty.raw) {
                true => mlirIntegerAttrGetValueUInt(self.raw).cast_signed(),
                false => mlirIntegerAttrGetValueSInt(self.raw),
            }
        })
    }
}

/// Implements both traits for a type without a lifetime.
macro_rules! convert {
    ($ty:ty, |$value:ident, $context:ident| $to:expr, |$attribute:ident| $from:expr) => {
        impl ToAttribute for $ty {
            fn to_attribute<'ir>(&self, $context: Context<'ir>) -> Attribute<'ir> {
                let $value = self;
                $to
            }
        }

        impl FromAttribute<'_> for $ty {
            fn from_attribute($attribute: Attribute<'_>) -> Result<Self> {
                $from
            }
        }
    };
}

/// Integers that are stored as the bits of an `i64`, and lists of them as `array<i64: ...>`.
macro_rules! convert_integer {
    ($ty:ty, |$stored:ident| $from:expr) => {
        impl ToAttribute for $ty {
            fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
                Attribute::integer(Type::integer(context, 64), *self as i64)
            }

            fn list_to_attribute<'ir>(list: &[Self], context: Context<'ir>) -> Attribute<'ir> {
                let list: Vec<i64> = list.iter().map(|&value| value as i64).collect();
                // SAFETY: the list goes with its length, and is copied.
                Attribute::wrap(unsafe {
                    mlirDenseI64ArrayGet(context.raw, list.len() as isize, list.as_ptr())
                })
            }
        }

        impl FromAttribute<'_> for $ty {
            fn from_attribute(attribute: Attribute<'_>) -> Result<Self> {
                let $stored = attribute.integer_value()?;
                $from.ok_or_else(|| anyhow!("{} is out of range", $stored))
            }
        }
    };
}

convert_integer!(i64, |stored| Some(stored));
convert_integer!(u64, |stored| Some(stored.cast_unsigned()));
convert_integer!(usize, |stored| usize::try_from(stored).ok());
convert_integer!(u32, |stored| u32::try_from(stored).ok());

convert!(
    i32,
    |value, context| Attribute::integer(Type::integer(context, 32), (*value).into()),
    |attribute| Ok(attribute.get::<i64>()?.try_into()?)
);
convert!(
    bool,
    |value, context| {
        // SAFETY: any number is taken for a truth value.
        Attribute::wrap(unsafe { mlirBoolAttrGet(context.raw, (*value).into()) })
    },
    |attribute| {
        ensure!(mlir!(mlirAttributeIsABool(attribute)), "{attribute} is neither true nor false");
        // SAFETY: it is a bool.
        Ok(unsafe { mlirBoolAttrGetValue(attribute.raw) })
    }
);
convert!(f64, |value, context| Attribute::float(Type::element(context, DType::F64), *value), |attribute| {
    ensure!(mlir!(mlirAttributeIsAFloat(attribute)), "{attribute} is not a float");
    // SAFETY: it is a float.
    Ok(unsafe { mlirFloatAttrGetValueDouble(attribute.raw) })
});
convert!(
    f32,
    |value, context| Attribute::float(Type::element(context, DType::F32), (*value).into()),
    |attribute| Ok(attribute.get::<f64>()? as f32)
);
convert!(String, |value, context| value.as_str().to_attribute(context), |attribute| {
    Ok(attribute.get::<&str>()?.to_owned())
});
convert!(DType, |value, context| Type::element(context, *value).to_attribute(context), |attribute| {
    attribute.get::<Type>()?.to_dtype()
});
convert!(TensorType, |value, context| Type::tensor(context, value).to_attribute(context), |attribute| {
    attribute.get::<Type>()?.to_tensor_type()
});
convert!(
    Scalar,
    |value, context| match value {
        Scalar::Int(value) => value.to_attribute(context),
        Scalar::Float(value) => value.to_attribute(context),
    },
    |attribute| if mlir!(mlirAttributeIsABool(attribute)) {
        Ok(Scalar::Int(attribute.get::<bool>()?.into()))
    } else if attribute.is_integer() {
        attribute.get().map(Scalar::Int)
    } else {
        attribute.get().map(Scalar::Float)
    }
);
convert!(
    Dim,
    |value, context| match value.as_int() {
        Some(size) => size.to_attribute(context),
        None => format!("{value:#}").to_attribute(context),
    },
    |attribute| match attribute.is_integer() {
        true => attribute.get().map(Dim::int),
        false => attribute.get::<&str>()?.parse(),
    }
);

impl ToAttribute for str {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        Attribute::wrap(mlir!(mlirStringAttrGet(context, self)))
    }
}

impl<'ir> FromAttribute<'ir> for &'ir str {
    fn from_attribute(attribute: Attribute<'ir>) -> Result<Self> {
        ensure!(mlir!(mlirAttributeIsAString(attribute)), "{attribute} is not a string");
        // SAFETY: it is a string, which the context keeps for `'ir`.
        Ok(unsafe { ffi::text(mlirStringAttrGetValue(attribute.raw)) })
    }
}

impl ToAttribute for Attribute<'_> {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        assert!(self.context() == context, "{self} belongs to another module");
        Attribute::wrap(self.raw)
    }
}

impl<'ir> FromAttribute<'ir> for Attribute<'ir> {
    fn from_attribute(attribute: Self) -> Result<Self> {
        Ok(attribute)
    }
}

impl ToAttribute for Type<'_> {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        assert!(self.context() == context, "{self} belongs to another module");
        Attribute::wrap(mlir!(mlirTypeAttrGet(*self)))
    }
}

impl<'ir> FromAttribute<'ir> for Type<'ir> {
    fn from_attribute(attribute: Attribute<'ir>) -> Result<Self> {
        ensure!(mlir!(mlirAttributeIsAType(attribute)), "{attribute} is not a type");
        // SAFETY: it holds a type.
        Ok(Self::wrap(unsafe { mlirTypeAttrGetValue(attribute.raw) }))
    }
}

impl<T: Display> ToAttribute for Keyword<T> {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        self.0.to_string().to_attribute(context)
    }
}

impl<T: FromStr> FromAttribute<'_> for Keyword<T> {
    fn from_attribute(attribute: Attribute<'_>) -> Result<Self> {
        let kind = || std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        let parsed = attribute.get::<&str>()?.parse();
        parsed.map(Self).map_err(|_| anyhow!("{attribute} is not a known {}", kind()))
    }
}

impl ToAttribute for Symbol<&str> {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        Attribute::wrap(mlir!(mlirFlatSymbolRefAttrGet(context, self.0)))
    }
}

impl<'ir> FromAttribute<'ir> for Symbol<&'ir str> {
    fn from_attribute(attribute: Attribute<'ir>) -> Result<Self> {
        ensure!(mlir!(mlirAttributeIsAFlatSymbolRef(attribute)), "{attribute} is not a symbol");
        // SAFETY: it is a symbol, whose name the context keeps for `'ir`.
        Ok(Self(unsafe { ffi::text(mlirFlatSymbolRefAttrGetValue(attribute.raw)) }))
    }
}

impl<T: ToAttribute + ?Sized> ToAttribute for &T {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        T::to_attribute(self, context)
    }
}

impl<T: ToAttribute> ToAttribute for [T] {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        T::list_to_attribute(self, context)
    }
}

impl<T: ToAttribute> ToAttribute for Vec<T> {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        T::list_to_attribute(self, context)
    }
}

impl<'ir, T: FromAttribute<'ir>> FromAttribute<'ir> for Vec<T> {
    fn from_attribute(attribute: Attribute<'ir>) -> Result<Self> {
        attribute.elements()?.into_iter().map(T::from_attribute).collect()
    }
}
