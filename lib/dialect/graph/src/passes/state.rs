//! Makes a step write only the new rows of its state, which stays in GM from run to run.

use anyhow::{Context, Result};
use ge_ir::func::Func;
use ge_ir::{Builder, Module, Options, Pass, Value};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Symbol, TensorType};
use itertools::Itertools;

use super::specialize::substitute_symbols;
use crate::{GraphBuilder, GraphValue, Primitive, host_reason};

/// An argument that it changes has the shape that its state has after the step.
pub const APPEND_IN_PLACE: Pass =
    Pass::new("append-in-place", "Turns a concat or a scatter into a state argument into a put", run);

/// On an argument: the number of the result that is its value in the next run.
const STATE: &str = "ge.state";

pub fn set_state(function: Func, argument: usize, result: usize) {
    function.set_argument_attribute(argument, STATE, result as i64);
}

pub fn is_state(function: Func, argument: usize) -> bool {
    next_value(function, argument).is_some()
}

fn next_value(function: Func<'_>, argument: usize) -> Option<usize> {
    usize::try_from(function.argument_attribute(argument, STATE)?.get::<i64>().ok()?).ok()
}

fn run(module: &mut Module, _: &Options) -> Result<()> {
    let main = module.main()?;
    let pairs = || {
        let states = main.entry().arguments().into_iter().filter(|argument| argument.has_one_use());
        states.filter_map(|state| {
            Some((state, main.returned().get(next_value(main, state.index())?)?.primitive()?))
        })
    };
    let appended = |(state, next): (Value, Primitive)| match (&next.op, &next.inputs[..]) {
        (&Op::Concat { axis }, &[first, new]) if first == state => Some((
            state.shape()[axis].as_symbol().filter(|past| past.is_bounded())?.clone(),
            new.shape()[axis].clone(),
        )),
        _ => None,
    };
    // The length after the step becomes the symbol, so that the table's room is that of the state.
    let growths = pairs().filter_map(appended).filter(|(past, new)| !new.symbols().contains(past));
    let growths = growths.unique_by(|(past, _)| past.clone()).collect_vec();
    let before_step = |symbol: &Symbol| {
        let (past, new) = growths.iter().find(|(past, _)| past == symbol)?;
        Some(Dim::ranged(&format!("{}.next", past.name), past.min + new.bounds().0, past.max) - new)
    };
    substitute_symbols(module, &before_step)?;

    for (state, next) in pairs().filter(|(_, next)| host_reason(next.operation).is_none()).collect_vec() {
        let b = Builder::before(next.operation).located(next.operation.location());
        if let Some(put) = as_put(&b, state, &next).with_context(|| next.operation.place())? {
            next.operation.replace_with(&[put]);
        }
    }
    main.erase_dead_ops();
    main.update_type();
    Ok(())
}

fn as_put<'ir>(b: &Builder<'ir>, state: Value<'ir>, next: &Primitive<'ir>) -> Result<Option<Value<'ir>>> {
    let along = |axis: usize, count: &Dim| {
        (0..state.rank()).map(|other| if other == axis { count.clone() } else { Dim::ONE }).collect_vec()
    };
    let (axis, indices, rows) = match (&next.op, &next.inputs[..]) {
        (&Op::Concat { axis }, &[first, new])
            if first == state && next.ty.shape[axis].as_symbol().is_some() =>
        {
            let ty = TensorType::new(DType::I32, along(axis, &new.shape()[axis]));
            let positions = b.push_typed(Op::Iota { axis }, &[], &ty)?;
            (axis, b.add(positions, b.size(&state.shape()[axis], positions)?)?, new)
        }
        (&Op::Put { axis }, &[table, indices, rows]) if is_extended(table, state) => (axis, indices, rows),
        _ => {
            let Some((axis, indices, rows)) = scattered_rows(b, state, next)? else { return Ok(None) };
            (axis, b.reshape(indices, &along(axis, &indices.shape()[0]))?, rows)
        }
    };
    state.set_tensor_type(&next.ty);
    b.push(Op::Put { axis }, &[state, indices, rows]).map(Some)
}

/// Whether `table` is `state` with zeros after it. Those are what its room holds until they are written.
fn is_extended(table: Value, state: Value) -> bool {
    table.primitive().filter(|_| table.has_one_use()).is_some_and(|pad| match &pad.op {
        Op::Pad { before, value, .. } => {
            pad.inputs[0] == state
                && before.iter().all(Dim::is_zero)
                && value.as_f64() == 0.0
                && pad.ty.room_shape() == state.tensor().room_shape()
        }
        _ => false,
    })
}

/// The axis, the indices and the rows, if `next` is a scatter into `state`, perhaps with that axis turned to the front.
fn scattered_rows<'ir>(
    b: &Builder<'ir>,
    state: Value<'ir>,
    next: &Primitive<'ir>,
) -> Result<Option<(usize, Value<'ir>, Value<'ir>)>> {
    let (scatter, back) = match &next.op {
        Op::Transpose { perm } if next.inputs[0].has_one_use() => (next.inputs[0].primitive(), perm.clone()),
        _ => (Some(next.clone()), (0..state.rank()).collect()),
    };
    let Some(Primitive { op: Op::Scatter { combine: None }, inputs, .. }) = scatter else { return Ok(None) };
    let is_state = match inputs[0].primitive() {
        Some(Primitive { op: Op::Transpose { perm }, inputs: turned, .. }) => {
            turned[0] == state && inputs[0].has_one_use() && back.iter().map(|&axis| perm[axis]).is_sorted()
        }
        _ => inputs[0] == state && back.is_sorted(),
    };
    let axis = back.iter().position(|&axis| axis == 0).filter(|_| is_state);
    axis.map(|axis| Ok((axis, inputs[1], b.transpose(inputs[2], &back)?))).transpose()
}
