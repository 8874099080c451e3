//! Types, and their conversion to and from those of `ge-tensor`.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use ge_tensor::{DType, Dim, Layout, TensorType};
use mlir_sys::*;

use crate::{Attribute, Context, Keyword, ToAttribute, diagnostic, ffi};

/// The keys of a tensor's encoding: `tensor<?x8xf16, {layout = "NC1HWC0", symbols = ["batch"]}>`.
const LAYOUT: &str = "layout";
const SYMBOLS: &str = "symbols";

/// How MLIR stores `?`.
pub(crate) const DYNAMIC: i64 = i64::MIN;

const MOST_INTEGER_BITS: u32 = (1 << 24) - 1;

handle! {
    /// Any MLIR type.
    Type(MlirType)
}
printed_by!(Type, mlirTypePrint);

impl<'ir> Type<'ir> {
    /// Reads MLIR's syntax. This is the way to a type that has no function here, such as a `vector`.
    pub fn parse(context: Context<'ir>, text: &str) -> Result<Self> {
        // SAFETY: `with_terminated` puts the null behind the text.
        let parse = |text| Self::nullable(unsafe { mlirTypeParseGet(context.raw, text) });
        diagnostic::capture(context, || ffi::with_terminated(text, parse))
    }

    /// A signless integer, as `arith` wants.
    pub fn integer(context: Context<'ir>, bits: u32) -> Self {
        assert!(bits <= MOST_INTEGER_BITS, "MLIR has no integer of {bits} bits");
        // SAFETY: the width is one that MLIR has.
        Self::wrap(unsafe { mlirIntegerTypeGet(context.raw, bits) })
    }

    /// MLIR's `index`, an integer as wide as an address.
    pub fn index(context: Context<'ir>) -> Self {
        Self::wrap(mlir!(mlirIndexTypeGet(context)))
    }

    /// A bool is `i1`, signed integers are signless, and unsigned ones are `ui8` and so on.
    pub fn element(context: Context<'ir>, dtype: DType) -> Self {
        Self::wrap(match dtype {
            DType::Bool => return Self::integer(context, 1),
            DType::F16 => mlir!(mlirF16TypeGet(context)),
            DType::Bf16 => mlir!(mlirBF16TypeGet(context)),
            DType::F32 => mlir!(mlirF32TypeGet(context)),
            DType::F64 => mlir!(mlirF64TypeGet(context)),
            _ if dtype.is_signed() => return Self::integer(context, dtype.bits()),
            // SAFETY: an element has at most 64 bits.
            _ => unsafe { mlirIntegerTypeUnsignedGet(context.raw, dtype.bits()) },
        })
    }

    /// The encoding holds the layout, unless it is row-major, and an expression for each `?`.
    pub fn tensor(context: Context<'ir>, ty: &TensorType) -> Self {
        let size = |dim: &Dim| dim.as_fixed().and_then(|size| i64::try_from(size).ok()).unwrap_or(DYNAMIC);
        let sizes: Vec<i64> = ty.shape.iter().map(size).collect();
        let symbols: Vec<String> =
            ty.shape.iter().filter(|dim| size(dim) == DYNAMIC).map(|dim| format!("{dim:#}")).collect();
        let mut entries = Vec::new();
        if ty.layout != Layout::RowMajor {
            entries.push((LAYOUT, Keyword(ty.layout).to_attribute(context)));
        }
        if !symbols.is_empty() {
            entries.push((SYMBOLS, symbols.to_attribute(context)));
        }
        let encoding = match entries[..] {
            [] => mlir!(mlirAttributeGetNull()),
            _ => Attribute::dictionary(context, &entries).raw,
        };
        let element = Self::element(context, ty.dtype).raw;
        // SAFETY: the sizes go with their count, and none is negative but `DYNAMIC`. The encoding may be null.
        Self::wrap(unsafe {
            mlirRankedTensorTypeGet(sizes.len() as isize, sizes.as_ptr(), element, encoding)
        })
    }

    /// The inverse of [`Type::signature`].
    pub fn function(context: Context<'ir>, inputs: &[Self], results: &[Self]) -> Self {
        // SAFETY: each list goes with its length, and a handle has the layout of the raw one.
        Self::wrap(unsafe {
            mlirFunctionTypeGet(
                context.raw,
                inputs.len() as isize,
                inputs.as_ptr().cast(),
                results.len() as isize,
                results.as_ptr().cast(),
            )
        })
    }

    pub fn context(self) -> Context<'ir> {
        Context::wrap(mlir!(mlirTypeGetContext(self)))
    }

    /// True only for a ranked tensor.
    pub fn is_tensor(self) -> bool {
        mlir!(mlirTypeIsARankedTensor(self))
    }

    /// True only for a ranked memref. [`MemRef`](crate::memref::MemRef) has its parts.
    pub fn is_memref(self) -> bool {
        mlir!(mlirTypeIsAMemRef(self))
    }

    pub fn is_index(self) -> bool {
        mlir!(mlirTypeIsAIndex(self))
    }

    /// `None` for any type but an integer, and so for `index`.
    pub fn integer_bits(self) -> Option<u32> {
        // SAFETY: the width is read only of an integer type.
        unsafe { mlirTypeIsAInteger(self.raw).then(|| mlirIntegerTypeGetWidth(self.raw)) }
    }

    /// The sizes and the element type of a ranked tensor or a vector, whatever its encoding. `?` is `None`.
    pub fn shape_and_element(self) -> Option<(Vec<Option<usize>>, Self)> {
        let (sizes, element) = self.shaped().filter(|_| !self.is_memref())?;
        Some((sizes.into_iter().map(|size| size.try_into().ok()).collect(), element))
    }

    /// The sizes, which may be [`DYNAMIC`], and the element type of a ranked tensor or memref, or a vector.
    pub(crate) fn shaped(self) -> Option<(Vec<i64>, Self)> {
        let is_ranked = self.is_tensor() || self.is_memref() || mlir!(mlirTypeIsAVector(self));
        // SAFETY: each of these is a shaped type with a rank, and each axis is below that.
        is_ranked.then(|| unsafe {
            let axes = 0..mlirShapedTypeGetRank(self.raw) as isize;
            let sizes = axes.map(|axis| mlirShapedTypeGetDimSize(self.raw, axis)).collect();
            (sizes, Self::wrap(mlirShapedTypeGetElementType(self.raw)))
        })
    }

    /// The inverse of [`Type::element`].
    pub fn to_dtype(self) -> Result<DType> {
        let context = self.context();
        let found = DType::ALL.iter().rev().find(|&&dtype| Self::element(context, dtype) == self);
        found.copied().ok_or_else(|| anyhow!("{self} is not a supported element type"))
    }

    /// The inverse of [`Type::tensor`].
    pub fn to_tensor_type(self) -> Result<TensorType> {
        let parts = self.shaped().filter(|_| self.is_tensor());
        let (sizes, element) = parts.with_context(|| format!("{self} is not a ranked tensor"))?;
        let (layout, symbols) = self.encoding().with_context(|| format!("the encoding of {self}"))?;
        let mut symbols = symbols.into_iter();
        let mut shape = Vec::new();
        for size in sizes {
            shape.push(match usize::try_from(size) {
                Ok(size) => Dim::from(size),
                Err(_) => symbols.next().with_context(|| {
                    format!("{self} has a `?` without a name\n  help: write tensor<?x4xf32, {{symbols = [\"n\"]}}>")
                })?,
            });
        }
        ensure!(symbols.next().is_none(), "{self} has more symbols than `?`s");
        ensure!(layout.allows_rank(shape.len()), "{self} has the wrong rank for its layout");
        Ok(TensorType { dtype: element.to_dtype()?, shape, layout })
    }

    fn encoding(self) -> Result<(Layout, Vec<Dim>)> {
        let (mut layout, mut symbols) = (Layout::RowMajor, Vec::new());
        // SAFETY: the one caller has found it to be a ranked tensor.
        if let Some(encoding) = Attribute::nullable(unsafe { mlirRankedTensorTypeGetEncoding(self.raw) }) {
            for (key, value) in encoding.entries()? {
                match key {
                    LAYOUT => layout = value.get::<Keyword<Layout>>()?.0,
                    SYMBOLS => symbols = value.get()?,
                    _ => bail!("`{key}` is neither `{LAYOUT}` nor `{SYMBOLS}`"),
                }
            }
        }
        Ok((layout, symbols))
    }

    /// The inputs and results of a function type.
    pub fn signature(self) -> Option<(Vec<Self>, Vec<Self>)> {
        let is_function = mlir!(mlirTypeIsAFunction(self));
        // SAFETY: it is a function type, and each index is below its count.
        is_function.then(|| unsafe {
            let inputs = 0..mlirFunctionTypeGetNumInputs(self.raw);
            let results = 0..mlirFunctionTypeGetNumResults(self.raw);
            (
                inputs.map(|at| Self::wrap(mlirFunctionTypeGetInput(self.raw, at))).collect(),
                results.map(|at| Self::wrap(mlirFunctionTypeGetResult(self.raw, at))).collect(),
            )
        })
    }
}
