//! Tells the memory planner which inputs a kernel may overwrite.

use ge_ops::{Computation, Op};

use crate::kernel::Kernel;
use crate::nest::{Access, Kind, NodeId};

/// Whether `output` may lie exactly on `input`, under any plan for `region`. For that, each element
/// must be read only by the tile that then writes it.
pub fn may_overwrite(region: &Computation, input: usize, output: usize) -> bool {
    let Ok(kernel) = Kernel::new(region) else { return false };
    let [stage] = kernel.stages.as_slice() else { return false };
    let (nest, argument) = (stage.nest(), region.inputs.len() + output);
    let Some(store) = nest.stores.iter().find(|store| store.access.argument == argument) else {
        return false;
    };
    let is_input = |node: NodeId| match &nest.node(node).kind {
        Kind::Load(access) => access.argument == input,
        Kind::Patches(patches) => patches.argument == input,
        _ => false,
    };
    let feeds = |roots: Vec<NodeId>| nest.cone(roots, |_| false).into_iter().any(is_input);
    let is_same_place = |access: &Access| {
        let stored = Access { argument: input, dtype: access.dtype, ..store.access.clone() };
        access.dtype.bytes() == store.access.dtype.bytes() && *access == stored
    };
    feeds(vec![store.value])
        && !feeds(nest.contractions().map(|(product, _)| product).collect())
        && nest.loads().filter(|access| access.argument == input).all(is_same_place)
}

/// The input that `output` must lie on, since the kernel writes only some of its rows.
pub fn updated_table(region: &Computation, output: usize) -> Option<usize> {
    let put = region.node(region.outputs[output]).filter(|node| matches!(node.op, Op::Put { .. }))?;
    Some(put.inputs[0].0).filter(|&table| table < region.inputs.len())
}
