//! The `memref` type, and the ops of its dialect that make views.

use anyhow::{Context as _, Result, ensure};
use ge_tensor::DType;
use mlir_sys::*;

use crate::{Attribute, Context, ToAttribute, Type};

include_views!("memref");

/// A `?` in a type. In an op's list of numbers, it stands for the next of the op's operands.
pub const DYNAMIC: i64 = crate::types::DYNAMIC;

/// A ranked `memref` type. Any of its numbers may be [`DYNAMIC`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemRef<'a> {
    pub dtype: DType,
    pub shape: Vec<i64>,
    /// `None` is row-major.
    pub layout: Option<Strided>,
    pub space: Option<&'a str>,
}

/// Counts elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl<'ir> MemRef<'ir> {
    /// Fails for any other type, and for a layout that has no strides or a space that is no string.
    pub fn of(ty: Type<'ir>) -> Result<Self> {
        let parts = ty.shaped().filter(|_| ty.is_memref());
        let (shape, element) = parts.with_context(|| format!("{ty} is not a ranked memref"))?;
        // SAFETY: it is a ranked memref.
        let (is_row_major, space) = unsafe {
            let is_strided = mlirAttributeIsAStridedLayout(mlirMemRefTypeGetLayout(ty.raw));
            let is_row_major = !is_strided && mlirAffineMapIsIdentity(mlirMemRefTypeGetAffineMap(ty.raw));
            (is_row_major, mlirMemRefTypeGetMemorySpace(ty.raw))
        };
        let mut layout = None;
        if !is_row_major {
            let Strided { offset, strides } =
                layout.insert(Strided { offset: 0, strides: vec![0; shape.len()] });
            // SAFETY: there is room for a stride for each axis.
            let found = unsafe { mlirMemRefTypeGetStridesAndOffset(ty.raw, strides.as_mut_ptr(), offset) };
            ensure!(found.value != 0, "the layout of {ty} has no strides");
        }
        let space = Attribute::nullable(space).map(Attribute::get);
        let space = space.transpose().with_context(|| format!("the memory space of {ty}"))?;
        Ok(Self { dtype: element.to_dtype()?, shape, layout, space })
    }
}

impl MemRef<'_> {
    /// Panics unless its sizes are [`DYNAMIC`] or at least 0, and it has a stride for each.
    pub fn to_type<'ir>(&self, context: Context<'ir>) -> Type<'ir> {
        assert!(self.shape.iter().all(|&size| size >= 0 || size == DYNAMIC), "a size is negative");
        let layout =
            self.layout.as_ref().map_or(mlir!(mlirAttributeGetNull()), |Strided { offset, strides }| {
                assert_eq!(strides.len(), self.shape.len(), "a memref has a stride for each size");
                // SAFETY: the list goes with its length, and is copied.
                unsafe {
                    mlirStridedLayoutAttrGet(context.raw, *offset, strides.len() as isize, strides.as_ptr())
                }
            });
        let space = self.space.map_or(mlir!(mlirAttributeGetNull()), |space| space.to_attribute(context).raw);
        let (element, rank) = (Type::element(context, self.dtype).raw, self.shape.len() as isize);
        // SAFETY: the sizes go with their count, and were checked above. The layout and the space may be null.
        Type::wrap(unsafe { mlirMemRefTypeGet(element, rank, self.shape.as_ptr(), layout, space) })
    }
}
