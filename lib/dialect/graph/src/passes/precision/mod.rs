//! Mixed precision: computes in f16 or bf16 where that is safe.
//!
//! The model's inputs and outputs keep their types, and so do the values that control flow carries.

mod lists;
mod policy;
mod positions;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Result, bail};
use ge_ir::func::Func;
use ge_ir::{Builder, Location, Module, Operation, Options, Pass, PassOption, Value};
use ge_tensor::DType;
use lists::Lists;

use super::rules::graph_functions;
use crate::{GraphBuilder, GraphValue, Primitive};

/// On the module, if any op was narrowed.
const NARROWED: &str = "ge.narrowed";

pub const PASS: Pass = Pass::new("mix-precision", "Lowers f32 ops to f16 or bf16 where that is safe", mix)
    .with_options(&[
        PassOption::value("precision", "origin, fp16 or bf16"),
        PassOption::value("keep-dtype", "A file of nodes and op types that keep the model's precision"),
        PassOption::value("keep-nodes", "More lines for that file"),
        PassOption::value("mixlist", "A JSON file that changes the lists of lowered and sensitive op types"),
    ]);

fn mix(module: &mut Module, options: &Options) -> Result<()> {
    let lists = Lists::read(options)?;
    let narrow = match options.text("precision").unwrap_or("origin").to_lowercase().as_str() {
        "origin" => return Ok(()),
        "fp16" => DType::F16,
        "bf16" => DType::Bf16,
        other => bail!("unknown precision {other:?}\n  help: choose origin, fp16 or bf16"),
    };
    for function in graph_functions(module) {
        if lower(function, narrow, &lists)? {
            module.operation().set_flag(NARROWED, true);
        }
    }
    Ok(())
}

/// Whether mixed precision has made any op compute in 16 bits.
pub fn is_narrowed(module: &Module) -> bool {
    module.operation().has_attribute(NARROWED)
}

/// Returns whether it narrowed any op.
fn lower(function: Func, narrow: DType, lists: &Lists) -> Result<bool> {
    let ops = function.descendants::<Operation>();
    let nodes: Vec<_> = ops.iter().copied().filter_map(Primitive::of).collect();
    let unmatched = lists.unmatched(&nodes);
    if !unmatched.is_empty() {
        tracing::warn!("these entries of the keep-dtype list or the mixlist match no op: {unmatched:?}");
    }
    let choice = policy::choose(&nodes, narrow, lists);
    let is_f32 = |value: &Value| value.dtype() == DType::F32;
    let f32_operands: Vec<Vec<bool>> =
        ops.iter().map(|op| op.operands().iter().map(is_f32).collect()).collect();
    let (mut casts, mut narrowed) = (HashMap::new(), false);
    for (op, f32_operands) in ops.into_iter().zip(f32_operands) {
        let dtype = if choice.narrow_operands.contains(&op) { narrow } else { DType::F32 };
        narrowed |= dtype == narrow && f32_operands.contains(&true);
        for (index, operand) in op.operands().into_iter().enumerate() {
            if f32_operands[index] && operand.dtype() != dtype {
                if let Entry::Vacant(entry) = casts.entry(operand) {
                    entry.insert(cast_at_source(operand, dtype)?);
                }
                op.set_operand(index, casts[&operand]);
            }
        }
        if choice.narrow_results.contains(&op) && is_f32(&op.result(0)) {
            op.result(0).set_tensor_type(&op.result(0).tensor().with_dtype(narrow));
        }
    }
    function.erase_dead_ops();
    Ok(narrowed)
}

/// One cast serves every user, and it does the work of no source node.
fn cast_at_source(value: Value<'_>, dtype: DType) -> Result<Value<'_>> {
    let builder = value.defining_op().map_or_else(|| Builder::at_start(value.block()), Builder::after);
    builder.located(Location::unknown(value.context())).cast(value, dtype)
}
