//! Tensors as attributes. Small ones are inline, and large ones are resource blobs that share the
//! tensor's bytes in both directions.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result, bail, ensure};
use ge_tensor::{DType, Layout, Scalar, Tensor, TensorType};
use mlir_sys::*;

use crate::ffi::{self, string_ref};
use crate::{Attribute, Context, FromAttribute, ToAttribute, Type, bridge};

/// Inline attributes are easy to read and compare equal, but are never freed.
const INLINE_ELEMENTS: usize = 64;

/// The tensor behind each blob, by its attribute's address. MLIR's blob has no room for an owner
/// that could be read back. An entry lives exactly as long as its blob.
static BLOB_OWNERS: Mutex<BTreeMap<usize, Tensor>> = Mutex::new(BTreeMap::new());

thread_local! {
    static BLOBS_CHANGED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a blob was made since the last call, which may have left an older one unused.
pub(crate) fn take_blobs_changed() -> bool {
    BLOBS_CHANGED.take()
}

fn blob_owners() -> MutexGuard<'static, BTreeMap<usize, Tensor>> {
    BLOB_OWNERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ToAttribute for Tensor {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        let ty = Type::tensor(context, &self.ty());
        let is_small = self.len() <= INLINE_ELEMENTS && self.layout() == Layout::RowMajor;
        // One element in a packed layout comes with padding, so it is not stored as a splat.
        let is_splat = self.stored_bytes().len() == self.dtype().bytes();
        if is_small || self.is_empty() || is_splat {
            return inline(self, ty);
        }
        let name = format!("weights{}", mlir!(geBlobCount(context)));
        let nothing = std::ptr::null_mut();
        // SAFETY: the type is a tensor, and a blob of no bytes needs no data and no deleter.
        let attribute = Attribute::wrap(unsafe {
            mlirUnmanagedDenseResourceElementsAttrGet(
                ty.raw,
                string_ref(&name),
                nothing,
                0,
                1,
                false,
                None,
                nothing,
            )
        });
        share_bytes(attribute, self.clone());
        attribute
    }
}

fn inline<'ir>(tensor: &Tensor, ty: Type<'ir>) -> Attribute<'ir> {
    let stored: &[u8] = if tensor.is_empty() { &[] } else { tensor.stored_bytes() };
    Attribute::wrap(if tensor.dtype() == DType::Bool {
        // MLIR packs bools into bits.
        let flags: Vec<i32> = stored.iter().map(|&flag| flag.into()).collect();
        // SAFETY: there is a flag for each element of `ty`, or one for all. They are copied.
        unsafe { mlirDenseElementsAttrBoolGet(ty.raw, flags.len() as isize, flags.as_ptr()) }
    } else {
        // SAFETY: the bytes go with their length, which MLIR checks against `ty`. They are copied.
        unsafe { mlirDenseElementsAttrRawBufferGet(ty.raw, stored.len(), stored.as_ptr().cast()) }
    })
}

fn share_bytes(attribute: Attribute<'_>, tensor: Tensor) {
    unsafe extern "C" fn release(key: *mut c_void) {
        blob_owners().remove(&key.addr());
    }
    let key = attribute.raw.ptr.cast_mut();
    let bytes = string_ref(&tensor.stored_bytes()[..]);
    // SAFETY: it is a resource, and `BLOB_OWNERS` keeps the bytes in place until MLIR calls `release`.
    unsafe { bridge::geSetBlob(attribute.raw, bytes, tensor.dtype().bytes(), release, key) };
    blob_owners().insert(key.addr(), tensor);
    BLOBS_CHANGED.set(true);
}

impl FromAttribute<'_> for Tensor {
    fn from_attribute(attribute: Attribute<'_>) -> Result<Self> {
        let ty = attribute.tensor_type()?;
        let shape = ty.fixed_shape().context("a constant must have a fixed shape")?;
        if mlir!(mlirAttributeIsADenseResourceElements(attribute)) {
            from_blob(attribute, &ty, &shape)
        } else if mlir!(mlirAttributeIsADenseElements(attribute)) {
            Ok(from_inline(attribute, ty.dtype, &shape)?.to_layout(ty.layout))
        } else {
            bail!("a constant must be `dense` or `dense_resource`")
        }
    }
}

impl Attribute<'_> {
    /// A `dense` tensor of `index`, as one of i64. `None` for any other attribute.
    pub fn indices(self) -> Option<Tensor> {
        let ty =
            mlir!(mlirAttributeIsADenseElements(self)).then(|| Type::wrap(mlir!(mlirAttributeGetType(self))));
        let (sizes, _) = ty?.shape_and_element().filter(|(_, element)| element.is_index())?;
        from_inline(self, DType::I64, &sizes.into_iter().collect::<Option<Vec<_>>>()?).ok()
    }

    /// The type of a tensor attribute. Unlike its data, this is always present.
    pub fn tensor_type(self) -> Result<TensorType> {
        ensure!(mlir!(mlirAttributeIsAElements(self)), "{self} is not a tensor");
        Type::wrap(mlir!(mlirAttributeGetType(self))).to_tensor_type()
    }
}

/// `attribute` must be `dense`, of this type and shape.
fn from_inline(attribute: Attribute<'_>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    // SAFETY: both callers have found it to be `dense`.
    let is_splat = unsafe { mlirDenseElementsAttrIsSplat(attribute.raw) };
    let count = if is_splat { 1 } else { shape.iter().product() };
    let bytes: Vec<u8> = if dtype == DType::Bool {
        // SAFETY: it holds `count` bools.
        let flag = |at| unsafe { mlirDenseElementsAttrGetBoolValue(attribute.raw, at as isize) };
        (0..count).map(|at| flag(at).into()).collect()
    } else {
        let length = count * dtype.bytes();
        // SAFETY: it stores `count` elements of `dtype`, which are copied at once.
        unsafe {
            ffi::bytes(MlirStringRef { data: mlirDenseElementsAttrGetRawData(attribute.raw).cast(), length })
        }
        .to_vec()
    };
    if is_splat {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        return Ok(Tensor::splat(dtype, shape, Scalar::from_bits(dtype, bits)));
    }
    Tensor::from_bytes(dtype, shape, bytes)
}

fn from_blob(attribute: Attribute<'_>, ty: &TensorType, shape: &[usize]) -> Result<Tensor> {
    if let Some(tensor) = blob_owners().get(&attribute.raw.ptr.addr()) {
        return Ok(tensor.clone());
    }
    let mut data = string_ref("");
    // SAFETY: the one caller has found it to be a resource.
    let has_blob = unsafe { bridge::geBlobData(attribute.raw, &mut data) };
    ensure!(
        has_blob && data.length > 0,
        "the IR was written without its weights\n  \
         help: start from the source model, or from the output of ge-translate or ge-opt"
    );
    // The parser owns these bytes. They are copied once, and the copy then takes their place.
    // SAFETY: the blob lives until `share_bytes` replaces it.
    let tensor = Tensor::from_packed(ty.dtype, shape, ty.layout, unsafe { ffi::bytes(data) }.to_vec())?;
    share_bytes(attribute, tensor.clone());
    Ok(tensor)
}
