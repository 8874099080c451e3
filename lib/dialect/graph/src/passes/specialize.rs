//! Gives symbols their values.

use anyhow::{Context, Result, ensure};
use ge_ir::{Block, Builder, Module, Operation, Options, Pass, PassOption, Value};
use ge_tensor::{Bindings, Dim, Symbol};

use super::settle::settle_control_flow;
use crate::{AnyOp, GraphBuilder, GraphValue, Primitive, Require};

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
/// Fails if a value lies outside its symbol's range, or if a shape rule or a `require` does not hold.
/// Code that these sizes keep from running is removed first.
pub fn specialize(module: &Module, bindings: &Bindings) -> Result<()> {
    settle_control_flow(module, bindings);
    for op in module.operation().descendants::<Operation>() {
        let symbols = values_of(op).flat_map(|value| value.tensor().symbols());
        for (size, symbol) in symbols.filter_map(|symbol| Some((bindings.get(&symbol.name)?, symbol))) {
            Bindings::new().bind(&symbol, size)?;
        }
        substitute_in(op, &|size| size.substitute(bindings)).with_context(|| op.place())?;
    }
    // Last, since an op that is still there can show its operands.
    for require in module.operation().descendants::<Require>() {
        let rest = require.requirement().check(bindings).with_context(|| require.place())?;
        Require::insert(&Builder::before(require), &rest);
        require.erase();
    }
    update_signatures(module);
    Ok(())
}

/// Puts a formula in the place of each symbol that `value_of` has one for: the same symbol with a narrower
/// range, say. Fails if a shape rule or a `require` can no longer hold.
pub fn substitute_symbols(module: &Module, value_of: &dyn Fn(&Symbol) -> Option<Dim>) -> Result<()> {
    let change = |size: &Dim| size.substitute_with(value_of);
    for op in module.operation().descendants::<Operation>() {
        let Some(require) = op.view::<Require>() else {
            substitute_in(op, &change).with_context(|| op.place())?;
            continue;
        };
        let mut rest = require.requirement();
        rest.pairs.iter_mut().for_each(|pair| *pair = (change(&pair.0), change(&pair.1)));
        ensure!(rest.may_hold(), require.error(&rest.complaint));
        Require::insert(&Builder::before(require), &rest);
        require.erase();
    }
    update_signatures(module);
    Ok(())
}

fn update_signatures(module: &Module) {
    for function in module.functions().into_iter().filter(|function| !function.body().is_empty()) {
        function.update_type();
    }
}

/// The tensors that an op defines and whose shapes are not fixed.
fn values_of(op: Operation<'_>) -> impl Iterator<Item = Value<'_>> {
    let arguments = op.blocks().into_iter().flat_map(Block::arguments);
    op.results()
        .into_iter()
        .chain(arguments)
        .filter(|value| value.ty().is_tensor() && !value.tensor().is_fixed())
}

/// Replaces symbols in one op, whose operands have already changed, and checks its shape rule.
fn substitute_in(op: Operation, change: &dyn Fn(&Dim) -> Dim) -> Result<()> {
    let bound = |dims: Vec<Dim>| dims.iter().map(change).collect::<Vec<_>>();
    for value in values_of(op) {
        let ty = value.tensor().map_dims(change);
        ensure!(
            !ty.shape.iter().any(|size| size.always_lt(0)),
            "{} becomes {ty}, which has a negative size",
            value.tensor()
        );
        value.set_tensor_type(&ty);
    }
    match op.view() {
        Some(AnyOp::DimValue(op)) => {
            let size = change(&op.size());
            // Every schedule can make a splat.
            if let Some(number) = size.as_int() {
                op.replace_with(&[Builder::before(op).splat(number, &op.output().tensor())]);
                return Ok(());
            }
            op.set_size(&size);
        }
        Some(AnyOp::Slice(op)) => _ = op.set_starts(&bound(op.starts())),
        Some(AnyOp::Pad(op)) => _ = op.set_before(&bound(op.before())).set_after(&bound(op.after())),
        _ => {}
    }
    let Some(node) = Primitive::of(op) else { return Ok(()) };
    let inputs: Vec<_> = node.inputs.iter().map(|input| input.tensor()).collect();
    node.op.check(&inputs.iter().collect::<Vec<_>>(), &node.ty)
}
