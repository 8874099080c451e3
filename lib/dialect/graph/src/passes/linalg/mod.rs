//! Hands a graph to upstream MLIR, as `linalg`, `tensor`, `arith`, `math`, `scf` and `cf`.
//!
//! Those dialects have only signless integers, so unsigned tensors become signless, in a function's
//! signature too. Layouts are dropped.

mod movement;
mod products;
mod scalar;
mod structured;

use anyhow::{Context, Result, bail};
use ge_ir::func::Func;
use ge_ir::{Block, Builder, Mapping, Module, Operation, Options, Pass, Type, Value, View};
use ge_tensor::TensorType;
use structured::{Operand, Structured};

use self::scalar::signless;
use super::rules;
use crate::{AnyOp, GraphBuilder, GraphValue, If, Primitive, While};

pub const PASS: Pass = Pass::new("convert-graph-to-linalg", "Lowers graph ops to upstream dialects", convert);

fn convert(module: &mut Module, _: &Options) -> Result<()> {
    rules::apply(module, &[&[expand_named]])?;
    for function in
        module.functions().into_iter().filter(|function| !function.descendants::<AnyOp>().is_empty())
    {
        let arguments = function.entry().arguments();
        let types = upstream_types(&arguments).with_context(|| function.place())?;
        let converted = Func::create(&Builder::before(function), function.sym_name(), &types);
        let mut values = Mapping::new();
        converted.finish(&convert_block(function.entry(), converted.entry(), &mut values)?);
        for (name, value) in
            function.attributes().into_iter().filter(|(name, _)| !converted.has_attribute(name))
        {
            converted.set_attribute(name, value);
        }
        function.erase();
    }
    Ok(())
}

fn expand_named<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> rules::Replacement<'ir> {
    node.op.is_named().then(|| b.expand(&node.op, &node.inputs)).transpose()
}

fn fixed_shape(value: Value) -> Result<Vec<usize>> {
    let ty = value.tensor_type()?;
    ty.fixed_shape().with_context(|| {
        format!("{ty} has an open size\n  help: run --specialize first, or import with --input-shape")
    })
}

fn upstream_types<'ir>(values: &[Value<'ir>]) -> Result<Vec<Type<'ir>>> {
    let convert = |&value: &Value<'ir>| {
        let shape = fixed_shape(value)?;
        Ok(Type::tensor(value.context(), &TensorType::new(signless(value.dtype()), shape)))
    };
    values.iter().map(convert).collect()
}

/// Fills `target`, and returns what the terminator should give.
fn convert_block<'ir>(
    source: Block<'ir>,
    target: Block<'ir>,
    values: &mut Mapping<'ir>,
) -> Result<Vec<Value<'ir>>> {
    values.extend(source.arguments().into_iter().zip(target.arguments()));
    let mut ops = source.ops();
    let terminator = ops.pop().context("a block is empty")?;
    for op in ops {
        let results = convert_op(op, &Builder::at_end(target).located(op.location()), values)
            .with_context(|| op.place())?;
        values.extend(op.results().into_iter().zip(results));
    }
    Ok(terminator.operands().iter().map(|operand| values[operand]).collect())
}

fn convert_op<'ir>(
    op: Operation<'ir>,
    b: &Builder<'ir>,
    values: &mut Mapping<'ir>,
) -> Result<Vec<Value<'ir>>> {
    if let Some(node) = Primitive::of(op) {
        let operand = |input: &Value<'ir>| {
            Ok(Operand { value: values[input], dtype: input.dtype(), shape: fixed_shape(*input)? })
        };
        let operands = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
        return Ok(vec![Structured { b: *b }.convert(
            &node.op,
            &operands,
            node.ty.dtype,
            &fixed_shape(node.result())?,
        )?]);
    }
    match AnyOp::cast(op) {
        Some(AnyOp::Constant(constant)) => Ok(vec![Structured { b: *b }.constant(&constant.value()?)]),
        Some(AnyOp::If(branch)) => convert_if(branch, b, values),
        Some(AnyOp::While(repeat)) => convert_while(repeat, b, values),
        _ => bail!(
            "{} has no upstream form\n  help: convert a model before --fuse, with its custom ops inlined",
            op.name()
        ),
    }
}

fn convert_if<'ir>(op: If<'ir>, b: &Builder<'ir>, values: &mut Mapping<'ir>) -> Result<Vec<Value<'ir>>> {
    let condition = Structured { b: *b }.only_bool(values[&op.condition()]);
    let branch =
        b.op("scf.if").operands(&[condition]).results(&upstream_types(&op.outputs())?).regions(2).insert();
    for (source, region) in op.blocks().into_iter().zip(branch.regions()) {
        let target = region.add_block(&[]);
        b.inside(target).op("scf.yield").operands(&convert_block(source, target, values)?).insert();
    }
    Ok(branch.results())
}

fn convert_while<'ir>(
    op: While<'ir>,
    b: &Builder<'ir>,
    values: &mut Mapping<'ir>,
) -> Result<Vec<Value<'ir>>> {
    let types = upstream_types(&op.outputs())?;
    let initial: Vec<_> = op.initial().iter().map(|value| values[value]).collect();
    let repeat = b.op("scf.while").operands(&initial).results(&types).regions(2).insert();
    let [test, body] = [0, 1].map(|index| repeat.region(index).add_block(&types));
    let condition = Structured { b: b.inside(test) }.only_bool(test.argument(0));
    b.inside(test).op("scf.condition").operands(&[condition]).operands(&test.arguments()).insert();
    b.inside(body).op("scf.yield").operands(&convert_block(op.body().block(), body, values)?).insert();
    Ok(repeat.results())
}
