//! Decides which ops run on the host, and records why.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use ge_ir::func::Func;
use ge_ir::{Module, Operation, Options, Pass, PassOption, Value};
use ge_ops::{Op, names_op_type};

use super::rules::graph_functions;
use crate::{Custom, GraphValue, Primitive};

/// On an op that runs on the host: why it does.
const HOST: &str = "ge.host";

/// Up to this size, the host does an op in less time than the copies to the NPU and back would take.
const MOST_ABSORBED_BYTES: usize = 128 << 10;

pub const PASS: Pass = Pass::new("assign-engines", "Marks the ops that run on the host", assign)
    .with_options(&[
        PassOption::value("host-ops", "Op types to force onto the host, separated by commas"),
        PassOption::flag("no-host-fallback", "Fail if an op needs the host"),
    ]);

/// Why the op runs on the host, if it does.
pub fn host_reason<'ir>(op: Operation<'ir>) -> Option<&'ir str> {
    op.attribute(HOST).ok().flatten()
}

/// Moves the op to the host.
pub fn set_host_reason(op: Operation, reason: &str) {
    op.set_attribute(HOST, reason);
}

/// The table of what the NPU lacks. Every primitive that it does not name runs there, in any type.
fn why_not_on_npu(module: &Module, op: Operation) -> Option<&'static str> {
    if let Some(custom) = op.view::<Custom>() {
        return module
            .function(custom.op_type())
            .is_none()
            .then_some("only the host implements this custom op");
    }
    let node = Primitive::of(op)?;
    if node.op.found_size().is_some() {
        return Some("the shape of its result depends on data");
    }
    node.op.is_host_only().then_some("only the host implements it")
}

fn assign(module: &mut Module, options: &Options) -> Result<()> {
    let forced: Vec<_> = options
        .text("host-ops")
        .into_iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let may_fall_back = !options.flag("no-host-fallback");
    let mut refused = BTreeMap::new();
    for function in graph_functions(module) {
        let ops: Vec<_> = function.descendants().into_iter().filter(|&op| computes(op)).collect();
        for written in forced.iter().filter(|written| !ops.iter().any(|&op| has_type(op, written))) {
            tracing::warn!("--host-ops names {written:?}, which matches no op");
        }
        for op in ops {
            match (forced.iter().find(|written| has_type(op, written)), why_not_on_npu(module, op)) {
                (Some(written), _) => set_host_reason(op, &format!("--host-ops names {written}")),
                (_, Some(reason)) if may_fall_back => set_host_reason(op, reason),
                (_, Some(reason)) => {
                    let op_type = op.location().first_source().map_or(op.name(), |source| source.op_type);
                    refused.entry(op_type).or_insert((op, reason));
                }
                _ => {}
            }
        }
        absorb_between_host_ops(function);
    }
    let mut refused = refused.into_values();
    if let Some((first, reason)) = refused.next() {
        let others: String =
            refused.map(|(op, reason)| format!("\n  and for {}: {reason}", op.describe())).collect();
        let help = "drop --no-host-fallback, or end the model earlier with --out-nodes";
        bail!(first.error(format!(
            "--no-host-fallback is set, but the host is needed: {reason}{others}\n  help: {help}"
        )));
    }
    Ok(())
}

fn computes(op: Operation) -> bool {
    op.is::<Custom>() || Primitive::of(op).is_some_and(|node| !matches!(node.op, Op::Splat(_)))
}

/// An op is of the type of the node that it came from. A raised op is also of each of its parts' types.
fn has_type(op: Operation, written: &str) -> bool {
    let raised = Primitive::of(op).filter(|node| node.op.is_named());
    let sources = op.location().sources().into_iter().map(|source| source.op_type);
    let mut types: Vec<_> = sources.take(if raised.is_some() { usize::MAX } else { 1 }).collect();
    if raised.is_some() || types.is_empty() {
        types.extend(op.name().rsplit('.').next());
    }
    types.iter().any(|op_type| names_op_type(written, op_type))
}

/// Small ops that read only from the host, and are read only by it, would cost two crossings on the NPU.
pub fn absorb_between_host_ops(function: Func) {
    let ops = function.descendants::<Operation>();
    let mut on_host: HashSet<_> = ops.iter().copied().filter(|&op| host_reason(op).is_some()).collect();
    if on_host.is_empty() {
        return;
    }
    let mut between = Vec::new();
    for node in ops.into_iter().filter(|&op| host_reason(op).is_none()).filter_map(Primitive::of) {
        let is_small =
            !node.op.is_contraction() && node.ty.bytes().is_none_or(|bytes| bytes <= MOST_ABSORBED_BYTES);
        let mut read = node.inputs.iter().filter(|input| !input.is_constant()).peekable();
        let is_on_host = |input: &Value| input.defining_op().is_some_and(|op| on_host.contains(&op));
        if is_small && read.peek().is_some() && read.all(is_on_host) {
            on_host.insert(node.operation);
            between.push(node.operation);
        }
    }
    for op in between.into_iter().rev() {
        if op.result(0).users().into_iter().all(|user| host_reason(user).is_some()) {
            set_host_reason(op, "it lies between ops on the host");
        }
    }
}
