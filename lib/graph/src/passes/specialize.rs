//! Gives symbols their values.

use anyhow::{Context, Result};
use ge_ir::{Block, Module, Operation, Options, Pass, PassOption, Value};
use ge_tensor::{Bindings, Dim};

use crate::{AnyOp, GraphValue, Primitive};

pub const PASS: Pass = Pass::new("specialize", "Replaces symbolic sizes by numbers", |module, options| {
    specialize(module, &parse_sizes(options)?)
})
.with_options(&[PassOption::value("sizes", "The symbols and their values, as in batch:4,length:128")]);

fn parse_sizes(options: &Options) -> Result<Bindings> {
    let parse = |entry: &str| {
        let (name, value) = entry.rsplit_once(':')?;
        Some((name.trim().to_owned(), value.trim().parse().ok()?))
    };
    let entries = options.text("sizes").into_iter().flat_map(|text| text.split(','));
    entries
        .map(|entry| parse(entry).with_context(|| format!("{entry:?} in the sizes is not NAME:NUMBER")))
        .collect()
}

/// Substitutes `bindings` in every type and `graph` op of the module, inside kernels too.
/// Fails if a value lies outside its symbol's range, or if a shape rule no longer holds.
pub fn specialize(module: &Module, bindings: &Bindings) -> Result<()> {
    let mut checked = Bindings::new();
    for op in module.operation().descendants::<Operation>() {
        let arguments = op.blocks().into_iter().flat_map(Block::arguments);
        for value in op.results().into_iter().chain(arguments) {
            specialize_type(value, bindings, &mut checked)?;
        }
        specialize_attributes(op, bindings);
        check_shapes(op).with_context(|| op.describe())?;
    }
    for function in module.functions().into_iter().filter(|function| !function.body().is_empty()) {
        function.update_type();
    }
    Ok(())
}

fn specialize_type(value: Value, bindings: &Bindings, checked: &mut Bindings) -> Result<()> {
    let Some(ty) = value.ty().is_tensor().then(|| value.tensor()).filter(|ty| !ty.is_fixed()) else {
        return Ok(());
    };
    for symbol in ty.symbols() {
        if let Some(size) = bindings.get(&symbol.name) {
            checked.bind(&symbol, size)?;
        }
    }
    let bound = ty.substitute(bindings);
    if bound.shape.iter().any(|size| size.always_lt(0)) {
        let place = value.defining_op().map_or("an input".to_owned(), Operation::describe);
        anyhow::bail!("{place}: {ty} becomes {bound}, which has a negative size");
    }
    value.set_tensor_type(&bound);
    Ok(())
}

fn specialize_attributes(op: Operation, bindings: &Bindings) {
    let bound = |dims: Vec<Dim>| dims.iter().map(|dim| dim.substitute(bindings)).collect::<Vec<_>>();
    match op.view() {
        Some(AnyOp::DimValue(op)) => _ = op.set_size(&op.size().substitute(bindings)),
        Some(AnyOp::Slice(op)) => _ = op.set_starts(&bound(op.starts())),
        Some(AnyOp::Pad(op)) => _ = op.set_before(&bound(op.before())).set_after(&bound(op.after())),
        _ => {}
    }
}

fn check_shapes(op: Operation) -> Result<()> {
    let Some(primitive) = Primitive::of(op) else {
        return Ok(());
    };
    let inputs: Vec<_> = primitive.inputs.iter().map(|input| input.tensor()).collect();
    primitive.op.check(&inputs.iter().collect::<Vec<_>>(), &primitive.ty)
}
