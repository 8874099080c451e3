//! Makes each op a source node, and names it in errors.
//!
//! An op goes by the name in its location, or else by its file and line: `model.mlir:12`.

use std::path::Path;

use anyhow::Error;
use ge_ir::{Location, Module, Operation};

use super::liveness;
use crate::diagnostics::{error_of, names_node};
use crate::draft::Expr;

pub const STABLEHLO: &[&str] = &["stablehlo", "chlo"];

pub fn dialect(op: Operation<'_>) -> &str {
    op.name().split('.').next().unwrap_or_default()
}

/// Runs before upstream's passes, so that what they make of an op is named after it. Counts the ops of the
/// entry function.
pub fn name_ops(module: &Module) -> usize {
    for function in module.functions() {
        name_inside(*function, None);
    }
    module.main().map_or(0, |main| main.entry().ops().len().saturating_sub(1))
}

/// The arithmetic on single elements belongs to the `owner` whose body it is.
fn name_inside<'ir>(outer: Operation<'ir>, owner: Option<Location<'ir>>) {
    for op in outer.blocks().into_iter().flat_map(|block| block.ops()) {
        let location = owner.unwrap_or_else(|| as_node(op));
        op.set_location(location);
        name_inside(op, owner.or(liveness::has_scalar_body(op).then_some(location)));
    }
}

fn as_node(op: Operation<'_>) -> Location<'_> {
    let location = op.location();
    match location.first_source() {
        // These are our own nodes, which come back. What JAX writes under a name is its caller.
        Some(source) if !source.op_type.is_empty() && !STABLEHLO.contains(&dialect(op)) => location,
        Some(source) => location.as_node(source.name, op.name()),
        None => location.as_node(&line_name(location).unwrap_or_else(|| op.name().to_owned()), op.name()),
    }
}

fn line_name(location: Location) -> Option<String> {
    let (file, line) = location.file_and_line()?;
    Some(format!("{}:{line}", Path::new(&file).file_name()?.display()))
}

/// The name and the type of the op's node.
pub fn node_of(op: Operation<'_>) -> (&str, &str) {
    op.location().first_source().map_or((op.name(), op.name()), |source| (source.name, source.op_type))
}

/// Starts an error with the op's line, unless an op inside it is at fault.
pub fn blame(op: Operation, error: Error, inputs: &[Expr]) -> Error {
    if names_node(&error) {
        return error;
    }
    let (name, op_type) = node_of(op);
    let is_line = line_name(op.location()).is_some_and(|line| line == name);
    let node = if is_line { op_type.to_owned() } else { format!("node {name:?} ({op_type})") };
    let numbers: Vec<_> = (0..inputs.len()).map(|number| number.to_string()).collect();
    let inputs: Vec<_> = numbers.iter().map(String::as_str).zip(inputs.iter().copied()).collect();
    at_line(op, error_of(node, error, &inputs))
}

pub fn at_line(op: Operation, error: Error) -> Error {
    match op.location().place_in_file() {
        Some(place) => error.context(place),
        None => error,
    }
}
