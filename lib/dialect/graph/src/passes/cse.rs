//! Computes equal values once.
//!
//! MLIR's own `cse` would drop the source names of the op that it removes, and cannot see that two
//! blobs hold the same weights.

use std::collections::HashMap;

use ge_ir::{Block, Location, Operation, Pass, Type, Value};
use ge_ops::Op;
use ge_tensor::Bytes;

use super::rules::graph_functions;
use crate::{Constant, GraphValue, Primitive};

/// Constants are compared in full only if this many bytes at both ends agree.
const SAMPLED_BYTES: usize = 1024;

pub const PASS: Pass = Pass::new("merge-duplicates", "Merges equal ops and equal constants", |module, _| {
    for function in graph_functions(module) {
        merge_in(function.entry(), &mut HashMap::new());
    }
    Ok(())
});

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key<'ir> {
    Primitive(Op, Vec<Value<'ir>>, Type<'ir>),
    Constant([Bytes; 2], Type<'ir>),
}

/// `known` holds the ops that the block can see, and is left as it was found.
fn merge_in<'ir>(block: Block<'ir>, known: &mut HashMap<Key<'ir>, Operation<'ir>>) {
    let mut added = Vec::new();
    for op in block.ops() {
        for inner in op.blocks() {
            merge_in(inner, known);
        }
        let Some(key) = key_of(op) else { continue };
        match known.get(&key) {
            Some(&first) => merge(first, op),
            None => {
                known.insert(key.clone(), op);
                added.push(key);
            }
        }
    }
    for key in added {
        known.remove(&key);
    }
}

fn key_of(op: Operation<'_>) -> Option<Key<'_>> {
    if let Some(constant) = op.view::<Constant>() {
        let bytes = constant.value().ok()?.stored_bytes().clone();
        let length = bytes.len().min(SAMPLED_BYTES);
        return Some(Key::Constant(
            [bytes.slice(..length), bytes.slice(bytes.len() - length..)],
            op.result(0).ty(),
        ));
    }
    // Each matmul widens its weights for itself.
    let node = Primitive::of(op).filter(|node| op.is_pure() && node.op.narrow_layout().is_none())?;
    Some(Key::Primitive(node.op, node.inputs, op.result(0).ty()))
}

fn merge<'ir>(first: Operation<'ir>, duplicate: Operation<'ir>) {
    let (kept, dropped) = (first.result(0), duplicate.result(0));
    if first.is::<Constant>() && kept.constant() != dropped.constant() {
        return;
    }
    if !kept.is_constant() {
        first.set_location(first.location().and(duplicate.location()));
    } else if first.location() != duplicate.location() {
        // Otherwise each kernel that reads the constant would claim the other's nodes.
        first.set_location(Location::unknown(first.context()));
    }
    duplicate.replace_with(&[kept]);
}
