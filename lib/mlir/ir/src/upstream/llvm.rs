//! The `llvm` dialect, and its translation to LLVM IR.

use std::ffi::c_void;
use std::ptr::NonNull;

use anyhow::Result;
use mlir_sys::{mlirModuleCreateEmpty, mlirModuleGetOperation, mlirTranslateModuleToLLVMIR};
use mlir_sys::{mlirOperationClone, mlirOperationDestroy, mlirRegisterAllLLVMTranslations};

use crate::{Location, Operation, diagnostic, ffi};

include_views!("llvm");

unsafe extern "C" {
    fn LLVMContextCreate() -> *mut c_void;
    fn LLVMContextDispose(context: *mut c_void);
    fn LLVMDisposeModule(module: *mut c_void);
    fn LLVMWriteBitcodeToMemoryBuffer(module: *mut c_void) -> *mut c_void;
    fn LLVMGetBufferStart(buffer: *mut c_void) -> *const std::ffi::c_char;
    fn LLVMGetBufferSize(buffer: *mut c_void) -> usize;
    fn LLVMDisposeMemoryBuffer(buffer: *mut c_void);
}

/// Translates functions and globals, as a module of their own, to LLVM bitcode. There must be at
/// least one.
///
/// Unlike the IR, the bytes can go to another thread.
pub fn to_bitcode(definitions: &[Operation<'_>]) -> Result<Vec<u8>> {
    let context = definitions.first().expect("something to translate").context();
    mlir!(mlirRegisterAllLLVMTranslations(context.raw));
    let location = Location::unknown(context);
    let module = Operation::wrap(mlir!(mlirModuleGetOperation(mlirModuleCreateEmpty(location.raw))));
    for definition in definitions {
        let copy = mlir!(mlirOperationClone(definition.raw));
        mlir!(mlir_sys::mlirBlockAppendOwnedOperation(module.region(0).block().raw, copy));
    }
    // SAFETY: each LLVM object is used only here, and is disposed of once, after its last use.
    unsafe {
        let llvm = LLVMContextCreate();
        let translate = || NonNull::new(mlirTranslateModuleToLLVMIR(module.raw, llvm.cast()));
        let bitcode = diagnostic::capture(context, translate).map(|translated| {
            let buffer = LLVMWriteBitcodeToMemoryBuffer(translated.as_ptr().cast());
            let (data, length) = (LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
            let bytes = ffi::bytes(mlir_sys::MlirStringRef { data, length }).to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            LLVMDisposeModule(translated.as_ptr().cast());
            bytes
        });
        LLVMContextDispose(llvm);
        mlirOperationDestroy(module.raw);
        bitcode
    }
}
