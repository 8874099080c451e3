//! Finds the ops that some values need. No others are imported, so those may be of any kind.

use std::collections::HashSet;

use ge_ir::{Block, Operation, Value};

const CONTROL_FLOW: &[&str] = &["stablehlo.while", "stablehlo.if", "stablehlo.case"];

/// Whether its regions compute on single elements.
pub fn has_scalar_body(op: Operation) -> bool {
    let name = op.name();
    let is_control_flow = ["scf.", "func.", "tosa."].iter().any(|prefix| name.starts_with(prefix));
    op.region_count() > 0 && !is_control_flow && !CONTROL_FLOW.contains(&name)
}

fn is_assertion(op: Operation) -> bool {
    op.name() == "cf.assert" || op.attribute("call_target_name").ok().flatten() == Some("shape_assertion")
}

/// What the block's terminator gives.
pub fn yielded(block: Block<'_>) -> Vec<Value<'_>> {
    block.last_op().map(Operation::operands).unwrap_or_default()
}

/// Its operands, and those of the ops inside it.
pub fn all_operands(op: Operation<'_>) -> impl Iterator<Item = Value<'_>> {
    std::iter::once(op).chain(op.descendants()).flat_map(Operation::operands)
}

/// The ops of a block that `roots` need, in order, and all values that those use. The search stops at values
/// that are `given`. An assertion on single elements is not needed: a gather checks its own indices.
pub fn needed<'ir>(
    block: Block<'ir>,
    roots: &[Value<'ir>],
    given: &[Value<'ir>],
) -> (Vec<Operation<'ir>>, HashSet<Value<'ir>>) {
    let keeps_assertions = !has_scalar_body(block.parent());
    let (mut ops, mut used): (_, HashSet<_>) = (Vec::new(), roots.iter().copied().collect());
    for op in block.ops().into_iter().rev() {
        let is_wanted = |result: &Value<'ir>| used.contains(result) && !given.contains(result);
        if op.results().iter().any(is_wanted) || (keeps_assertions && is_assertion(op)) {
            used.extend(all_operands(op));
            ops.push(op);
        }
    }
    ops.reverse();
    (ops, used)
}
