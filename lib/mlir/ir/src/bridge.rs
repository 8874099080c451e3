//! The functions of `dialects/Bridge.cpp`.

use std::ffi::{c_char, c_int, c_void};

use mlir_sys::{
    MlirAttribute, MlirBlock, MlirContext, MlirDialectRegistry, MlirOperation, MlirStringCallback,
    MlirStringRef, MlirType,
};

use crate::{Remark, statistic};

#[repr(C)]
pub struct OptionSpec {
    pub name: MlirStringRef,
    pub summary: MlirStringRef,
    pub is_flag: bool,
}

/// Must live as long as the process. Its address is the pass's identity.
#[repr(C)]
pub struct PassSpec {
    pub name: MlirStringRef,
    pub summary: MlirStringRef,
    pub options: *const OptionSpec,
    pub option_count: usize,
    pub data: *const c_void,
    pub run: unsafe extern "C" fn(*const c_void, RunningPass, MlirOperation, *const MlirStringRef) -> bool,
}

/// The C++ object of a pass that MLIR's pass manager is running.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RunningPass(*mut c_void);

unsafe extern "C" {
    /// The texts must live as long as the process. `identity` is an address, aligned to 8, of this dialect's own.
    pub fn geInsertOpaqueDialect(
        registry: MlirDialectRegistry,
        name: MlirStringRef,
        help: MlirStringRef,
        identity: *const c_void,
    );
    pub fn geRegisterPass(spec: *const PassSpec);
    /// `values` has one entry for each option, empty if it is not set.
    pub fn geRunNestedPass(parent: RunningPass, spec: *const PassSpec, values: *const MlirStringRef) -> bool;
    pub fn geRunNestedPipeline(parent: RunningPass, pipeline: MlirStringRef) -> bool;
    /// Gives the files' names, which live until the next call. False if no input is needed.
    pub fn geParseOptCommand(
        argc: c_int,
        argv: *const *const c_char,
        overview: MlirStringRef,
        registry: MlirDialectRegistry,
        input: *mut MlirStringRef,
        output: *mut MlirStringRef,
    ) -> bool;
    /// Reads the two flags of pass statistics, and turns MLIR's own report off.
    pub fn geTakeStatisticsFlags() -> statistic::Display;
    pub fn geRunOptCommand(
        registry: MlirDialectRegistry,
        bytes: MlirStringRef,
        name: MlirStringRef,
        as_bytecode: bool,
        print: MlirStringCallback,
        printed: *mut c_void,
    ) -> bool;
    pub fn geLspServerMain(argc: c_int, argv: *const *const c_char, registry: MlirDialectRegistry) -> c_int;

    pub fn geTakesRemarks(context: MlirContext) -> bool;
    /// `name` and `category` must live as long as the context.
    pub fn geRemark(
        op: MlirOperation,
        kind: Remark,
        name: MlirStringRef,
        category: MlirStringRef,
        message: MlirStringRef,
    );

    /// Parses text or bytecode, and verifies it. Null after an error.
    pub fn geParseModule(context: MlirContext, bytes: MlirStringRef, name: MlirStringRef) -> MlirOperation;
    /// An op with a string that is not UTF-8, and that string. Null if there is none.
    pub fn geFindBrokenText(root: MlirOperation, text: *mut MlirAttribute) -> MlirOperation;
    /// Replaces each tensor type that has a `?`, in the values and attributes of all ops.
    pub fn geReplaceOpenTensorTypes(root: MlirOperation, replace: extern "C" fn(MlirType) -> MlirType);
    pub fn gePreviousOp(op: MlirOperation) -> MlirOperation;
    pub fn geLastOp(block: MlirBlock) -> MlirOperation;
    pub fn geAttributes(op: MlirOperation) -> MlirAttribute;
    /// Unlike the C API's function, this also removes a declared attribute.
    pub fn geRemoveAttribute(op: MlirOperation, name: MlirStringRef);
    pub fn geTakesOperands(op: MlirOperation) -> bool;
    pub fn geIsPure(op: MlirOperation) -> bool;
    /// Bit 0 is set if the op reads through the operand, and bit 1 if it writes.
    pub fn geOperandEffects(op: MlirOperation, index: u32) -> u32;
    /// Removes an op from its block, and from the users of its operands.
    pub fn geUnlinkOp(op: MlirOperation);
    /// Leaks the op instead if one of its values is still used, which the verifier then reports.
    pub fn geDestroyUnlinkedOp(op: MlirOperation);

    pub fn geBlobCount(context: MlirContext) -> usize;
    /// False if the file left the blob out.
    pub fn geBlobData(attribute: MlirAttribute, data: *mut MlirStringRef) -> bool;
    pub fn geSetBlob(
        attribute: MlirAttribute,
        data: MlirStringRef,
        alignment: usize,
        release: unsafe extern "C" fn(*mut c_void),
        owner: *mut c_void,
    );
    pub fn geReleaseUnusedBlobs(module: MlirOperation);
}
