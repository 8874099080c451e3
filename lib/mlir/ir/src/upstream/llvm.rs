//! The `llvm` dialect, and its translation to LLVM IR.

use std::ffi::c_void;
use std::ptr::NonNull;

use anyhow::Result;
use mlir_sys::{mlirBlockAppendOwnedOperation, mlirOperationDestroy};
use mlir_sys::{mlirModuleCreateEmpty, mlirModuleGetOperation, mlirTranslateModuleToLLVMIR};

use crate::{Attribute, Builder, Location, Operation, Symbol, Value, diagnostic, ffi};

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

const CALL: &str = "llvm.call";

/// Calls a function that returns nothing.
pub fn call<'ir>(builder: &Builder<'ir>, callee: &str, arguments: &[Value<'ir>]) -> Result<()> {
    let no_bundles = Attribute::parse(builder.context(), "array<i32>")?;
    let started = builder.op(CALL).operands(arguments).operands(&[]).record_segments();
    started.attribute("callee", Symbol(callee)).attribute("op_bundle_sizes", no_bundles).insert();
    Ok(())
}

/// The names of the functions that `function` calls.
pub fn callees<'ir>(function: LLVMFunc<'ir>) -> impl Iterator<Item = &'ir str> {
    let calls = function.descendants::<Operation>().into_iter().filter(|op| op.name() == CALL);
    calls.filter_map(|call| call.attribute("callee").ok()?).map(|Symbol(name)| name)
}

/// Translates functions and globals, as a module of their own, to LLVM bitcode. There must be at
/// least one.
///
/// Unlike the IR, the bytes can go to another thread.
pub fn to_bitcode(definitions: &[Operation<'_>]) -> Result<Vec<u8>> {
    let context = definitions.first().expect("something to translate").context();
    mlir!(mlirRegisterAllLLVMTranslations(context));
    let location = Location::unknown(context);
    // SAFETY: the module was just made, and is destroyed once, by its owner here.
    let module = Operation::wrap(unsafe { mlirModuleGetOperation(mlirModuleCreateEmpty(location.raw)) });
    for definition in definitions {
        let copy = mlir!(mlirOperationClone(*definition));
        // SAFETY: the op is new, so nothing else owns it.
        unsafe { mlirBlockAppendOwnedOperation(module.region(0).block().raw, copy) };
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
