//! The model's inputs and outputs, and the options that change their types.

use anyhow::{Context, Result, bail, ensure};
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::func::Func;
use ge_ir::{Builder, Value};
use ge_model::Port;
use ge_ops::Op;
use ge_tensor::{DType, Layout};
use itertools::Itertools;

use crate::CompileOptions;
use crate::options::list;

/// ATC's names.
const TYPE_NAMES: &[(&str, DType)] = &[
    ("FP32", DType::F32),
    ("FP16", DType::F16),
    ("BF16", DType::Bf16),
    ("DOUBLE", DType::F64),
    ("INT8", DType::I8),
    ("UINT8", DType::U8),
    ("INT16", DType::I16),
    ("UINT16", DType::U16),
    ("INT32", DType::I32),
    ("UINT32", DType::U32),
    ("INT64", DType::I64),
    ("UINT64", DType::U64),
    ("BOOL", DType::Bool),
];

pub fn inputs(main: Func) -> Result<Vec<Port>> {
    let mut ports = named("input", &main.entry().arguments(), |index| main.input_name(index))?;
    for (index, port) in ports.iter_mut().enumerate() {
        port.aipp = ge_graph::aipp_role(main, index)?;
    }
    if let Some(port) = ports.iter().find(|port| port.ty.layout != Layout::RowMajor) {
        bail!("input \"{}\" is {}, and a model's inputs must be row-major", port.name, port.ty);
    }
    if let Some(name) = ports.iter().map(|port| &port.name).duplicates().next() {
        bail!("two inputs are named \"{name}\"");
    }
    Ok(ports)
}

pub fn outputs(main: Func) -> Result<Vec<Port>> {
    let name = |index| main.result_name(index).map_or_else(|| format!("output{index}"), String::from);
    named("output", &main.returned(), name)
}

fn named(side: &str, values: &[Value], name: impl Fn(usize) -> String) -> Result<Vec<Port>> {
    let port = |(index, value): (usize, &Value)| {
        let name = name(index);
        Ok(Port::new(&name, value.tensor_type().with_context(|| format!("{side} \"{name}\""))?))
    };
    values.iter().enumerate().map(port).collect()
}

/// Applies `--input-fp16-nodes` and `--output-type`, with casts that later passes may cancel.
pub fn retype(main: Func, options: &CompileOptions) -> Result<()> {
    for name in list(options.input_fp16_nodes.as_deref()) {
        narrow_input(main, name).context("--input-fp16-nodes")?;
    }
    for entry in list(options.output_type.as_deref()) {
        retype_outputs(main, entry).context("--output-type")?;
    }
    main.update_type();
    Ok(())
}

fn narrow_input(main: Func, name: &str) -> Result<()> {
    let ports = inputs(main)?;
    let names = || ports.iter().map(|port| port.name.as_str());
    let Some(index) = names().position(|port| port == name || Some(port) == name.strip_suffix(":0")) else {
        bail!("there is no input \"{name}\"\n  help: the inputs are {}", names().join(", "));
    };
    let (input, ty) = (main.entry().argument(index), &ports[index].ty);
    ensure!(ty.dtype.is_float(), "input \"{name}\" is {ty}, which is not floating point");
    if ty.dtype != DType::F16 {
        input.set_tensor_type(&ty.with_dtype(DType::F16));
        let widened = Builder::at_start(main.entry()).push(Op::Cast(ty.dtype), &[input])?;
        input.replace_uses_if(widened, |using| Some(using.user) != widened.defining_op());
    }
    Ok(())
}

/// `entry` is `TYPE`, `output:TYPE` or `node:index:TYPE`.
fn retype_outputs(main: Func, entry: &str) -> Result<()> {
    let (chosen, type_name) =
        entry.rsplit_once(':').map_or((None, entry), |(name, ty)| (Some(name.trim()), ty));
    let Some(&(_, dtype)) = TYPE_NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(type_name.trim()))
    else {
        let known = TYPE_NAMES.iter().map(|(name, _)| name).join(", ");
        bail!("there is no type \"{type_name}\"\n  help: use one of {known}");
    };
    let (ports, values) = (outputs(main)?, main.returned());
    let indices = match chosen {
        None => (0..ports.len()).collect(),
        Some(name) => vec![find_output(&ports, &values, name)?],
    };
    let terminator = main.entry().last_op().context("@main is empty")?;
    for index in indices.into_iter().filter(|&index| values[index].dtype() != dtype) {
        let builder = Builder::before(terminator).located(values[index].location());
        terminator.set_operand(index, builder.push(Op::Cast(dtype), &[values[index]])?);
    }
    Ok(())
}

fn find_output(ports: &[Port], values: &[Value], name: &str) -> Result<usize> {
    let by_node = || {
        let (node, index) = name.rsplit_once(':')?;
        let is_its = |value: &Value| value.location().sources().iter().any(|source| source.name == node);
        values.iter().positions(is_its).nth(index.parse().ok()?)
    };
    ports.iter().position(|port| port.name == name).or_else(by_node).with_context(|| {
        let names = ports.iter().map(|port| &port.name).join(", ");
        format!("\"{name}\" is not an output\n  help: name it in --out-nodes too. The outputs are {names}")
    })
}
