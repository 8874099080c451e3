//! The functions of MLIR that are safe to call with any handles and any text.
//!
//! A function belongs in a list here only if it assumes no kind, index or owner, frees nothing, and
//! copies the text that it keeps. Every other call is an `unsafe` block with its own reason.

pub use mlir_sys::{
    mlirAttributeGetContext, mlirAttributeGetNull, mlirAttributeGetType, mlirAttributeIsAAffineMap,
    mlirAttributeIsABool, mlirAttributeIsADenseElements, mlirAttributeIsADenseResourceElements,
    mlirAttributeIsADictionary, mlirAttributeIsAElements, mlirAttributeIsAFlatSymbolRef,
    mlirAttributeIsAFloat, mlirAttributeIsAInteger, mlirAttributeIsAString, mlirAttributeIsAType,
    mlirBF16TypeGet, mlirBlockAddArgument, mlirBlockGetFirstOperation, mlirBlockGetNextInRegion,
    mlirBlockGetNumArguments, mlirBlockGetParentOperation, mlirContextGetOrLoadDialect,
    mlirContextIsRegisteredOperation, mlirF16TypeGet, mlirF32TypeGet, mlirF64TypeGet,
    mlirFlatSymbolRefAttrGet, mlirIdentifierGet, mlirIndexTypeGet, mlirLocationGetContext,
    mlirLocationIsACallSite, mlirLocationIsAFileLineColRange, mlirLocationIsAFused, mlirLocationIsAName,
    mlirLocationNameGet, mlirLocationUnknownGet, mlirModuleFromOperation, mlirOperationClone,
    mlirOperationGetAttributeByName, mlirOperationGetBlock, mlirOperationGetContext,
    mlirOperationGetLocation, mlirOperationGetNumOperands, mlirOperationGetNumRegions,
    mlirOperationGetNumResults, mlirOperationGetParentOperation, mlirOperationSetAttributeByName,
    mlirOperationSetLocation, mlirOperationVerify, mlirRegionGetFirstBlock, mlirRegisterAllLLVMTranslations,
    mlirStringAttrGet, mlirTypeAttrGet, mlirTypeGetContext, mlirTypeIsAFloat, mlirTypeIsAFunction,
    mlirTypeIsAIndex, mlirTypeIsAMemRef, mlirTypeIsARankedTensor, mlirTypeIsAVector, mlirUnitAttrGet,
    mlirValueGetFirstUse, mlirValueGetLocation, mlirValueGetType, mlirValueIsAOpResult, mlirValueSetType,
};

pub use crate::bridge::{
    geAttributes, geBlobCount, geIsPure, geLastOp, gePreviousOp, geRemoveAttribute, geTakesOperands,
    geTakesRemarks,
};

/// Calls a function of the lists above. Any other function, or a raw handle, does not compile.
macro_rules! mlir {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the function needs only live arguments. A handle is never null and cannot outlive its
        // module, which frees nothing while it is borrowed.
        unsafe { crate::safe::$function($(crate::ffi::Argument::into_raw($argument)),*) }
    };
}
