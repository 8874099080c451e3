//! The ops that a pass may still reshape.

use ge_graph::{Primitive, host_reason};
use ge_ir::{Module, Operation};
use ge_tensor::DType;

use crate::Fused;

/// The ops that are not yet in a kernel, each before its users.
pub fn unfused_ops(module: &Module) -> Vec<Operation<'_>> {
    fn collect<'ir>(op: Operation<'ir>, found: &mut Vec<Operation<'ir>>) {
        found.push(op);
        if !op.is::<Fused>() {
            op.blocks().into_iter().flat_map(|block| block.ops()).for_each(|inner| collect(inner, found));
        }
    }
    let mut found = Vec::new();
    collect(module.operation(), &mut found);
    found
}

pub fn on_npu(op: Operation<'_>) -> Option<Primitive<'_>> {
    Primitive::of(op).filter(|_| host_reason(op).is_none())
}

pub fn is_cube_type(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16 | DType::F32 | DType::I8)
}
