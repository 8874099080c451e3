//! `link-custom-ops`: gives each `graph.custom` the user's implementation.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ge_graph::{Constant, Custom, GraphBuilder, GraphValue, Primitive};
use ge_ir::{Builder, Mapping, Module, Options, Pass, PassOption, func};
use itertools::Itertools;

use crate::signature::{Instance, Signature, find};

const FILE: &str = "custom-ops";

/// Inlines the functions of `--custom-ops` that hold `graph` ops, and copies in those that are kernels.
pub const PASS: Pass = Pass::new(
    "link-custom-ops",
    "Inlines custom ops written in graph ops, and brings in hand-written kernels",
    run,
)
.with_options(&[PassOption::value(FILE, "An MLIR file with a function for each custom op")]);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let Some(path) = options.text(FILE) else { return Ok(()) };
    let nodes = module.operation().descendants::<Custom>();
    let library = module.parse_nested(ge_files::read_text(Path::new(path))?, path)?;
    for node in nodes {
        if let Some(function) = find(library.region(0).block(), node.op_type()) {
            link(module, node, function).with_context(|| node.place())?;
        }
    }
    library.erase();
    Ok(())
}

fn link<'ir>(module: &'ir Module, node: Custom<'ir>, function: func::Func<'ir>) -> Result<()> {
    let inputs = node.inputs().iter().map(|input| input.tensor()).collect_vec();
    let signature = Signature::of(function)?;
    let instance = signature.apply(&inputs)?;
    let results = node.outputs().iter().map(|output| output.tensor()).collect_vec();
    let list = |types: &[_]| Itertools::join(&mut types.iter(), ", ");
    ensure!(
        results == instance.results,
        "it gives ({}), but @{} gives ({})",
        list(&results),
        function.sym_name(),
        list(&instance.results)
    );
    // A function is not told them, and dropping them would give wrong numbers in silence.
    let settings = node.settings().unwrap_or("{}");
    ensure!(
        settings == "{}",
        "it has the attributes {settings}, which a function cannot read\n  \
         help: pass them as inputs, or implement the op in Python with register_op"
    );

    if !ge_ascend::is_kernel(function) && !ge_tile::is_kernel(function) {
        return inline(node, function, &instance);
    }
    if module.function(node.op_type()).is_none() {
        let copy = Builder::at_end(module.body()).clone_op(function, &mut Mapping::new());
        copy.view::<func::Func>()
            .expect("it is a copy of a function")
            .set_sym_name(node.op_type())
            .set_private();
        if signature.tile_workspace_bytes > 0 {
            copy.set_attribute(ge_kernel::CUSTOM_WORKSPACE_BYTES, signature.tile_workspace_bytes);
        }
    }
    Ok(())
}

/// The new ops take the node's location, so reports speak of the node.
fn inline<'ir>(node: Custom<'ir>, function: func::Func<'ir>, instance: &Instance) -> Result<()> {
    let builder = Builder::before(node);
    let mut values: Mapping = function.entry().arguments().into_iter().zip(node.inputs()).collect();
    for op in function.entry().ops().into_iter().filter(|op| !op.is::<func::Return>()) {
        let value = if let Some(constant) = op.view::<Constant>() {
            builder.constant(&constant.value()?)
        } else {
            let unusable = || op.error(format!("`{}` cannot be part of a custom op", op.name()));
            let Primitive { op: primitive, inputs, ty, .. } = Primitive::of(op).ok_or_else(unusable)?;
            let inputs = inputs.iter().map(|input| values[input]).collect_vec();
            let ty = instance.ty(&ty).with_context(|| op.place())?;
            let primitive = primitive.map_dims(|dim| instance.size(dim));
            builder.push_typed(primitive, &inputs, &ty).with_context(|| op.place())?
        };
        values.insert(op.result(0), value);
    }
    node.replace_with(&function.returned().iter().map(|result| values[result]).collect_vec());
    Ok(())
}
