//! Runs `graph` IR with the reference evaluator.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use ge_ir::func::Func;
use ge_ir::{Block, Operation, Value};
use ge_reference::{bind_inputs, evaluate_open_op};
use ge_tensor::{Bindings, Layout, Tensor};

use crate::{AnyOp, GraphValue, Primitive, defined_symbols, result_ranks};

/// The results of a function that holds only `graph` ops.
pub fn evaluate(function: Func, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Interpreter::new().run(function, inputs)
}

type Observer<'a, 'ir> = Box<dyn FnMut(Operation<'ir>, &[Tensor]) + 'a>;
type Delegate<'a, 'ir> = Box<dyn FnMut(Operation<'ir>, &[Tensor], &mut Bindings) -> Result<Vec<Tensor>> + 'a>;

/// An op of another dialect that has one block, such as a kernel, is taken to run that block on its
/// operands. Values are row-major, whatever their types say.
#[derive(Default)]
pub struct Interpreter<'a, 'ir> {
    values: HashMap<Value<'ir>, Tensor>,
    bindings: Bindings,
    observer: Option<Observer<'a, 'ir>>,
    delegate: Option<Delegate<'a, 'ir>>,
}

impl<'a, 'ir> Interpreter<'a, 'ir> {
    pub fn new() -> Self {
        Self::default()
    }

    /// `observer` sees the results of each op, each time that it runs.
    pub fn observing(self, observer: impl FnMut(Operation<'ir>, &[Tensor]) + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// `delegate` runs the ops of other dialects. It gets their operands, and adds the sizes that they find.
    pub fn delegating(
        self,
        delegate: impl FnMut(Operation<'ir>, &[Tensor], &mut Bindings) -> Result<Vec<Tensor>> + 'a,
    ) -> Self {
        Self { delegate: Some(Box::new(delegate)), ..self }
    }

    pub fn run(mut self, function: Func<'ir>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let types: Vec<_> =
            function.entry().arguments().into_iter().map(Value::tensor_type).collect::<Result<_>>()?;
        bind_inputs(&types, inputs, &mut self.bindings)?;
        let mut results = self.run_block(function.entry(), inputs.to_vec())?;
        for (result, rank) in results.iter_mut().zip(result_ranks(function)?) {
            *result = ge_reference::with_rank(result, &rank, &self.bindings)?;
        }
        Ok(results)
    }

    fn run_block(&mut self, block: Block<'ir>, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.values.extend(block.arguments().into_iter().zip(arguments));
        let ops = block.ops();
        let (terminator, body) = ops.split_last().context("a block is empty")?;
        let mut last_reads = last_reads(block);
        for &op in body {
            let results = self.run_op(op).with_context(|| op.place())?;
            if let Some(observer) = &mut self.observer {
                observer(op, &results);
            }
            self.values.extend(op.results().into_iter().zip(results));
            for value in last_reads.remove(&op).unwrap_or_default() {
                self.values.remove(&value);
            }
        }
        Ok(self.operands(*terminator))
    }

    fn operands(&self, op: Operation<'ir>) -> Vec<Tensor> {
        op.operands().iter().map(|operand| self.values[operand].clone()).collect()
    }

    fn run_op(&mut self, op: Operation<'ir>) -> Result<Vec<Tensor>> {
        let mut operands = self.operands(op);
        if let Some(primitive) = Primitive::of(op) {
            return Ok(vec![evaluate_open_op(&primitive.op, &operands, &primitive.ty, &mut self.bindings)?]);
        }
        let holds = |condition: &Tensor| condition.get(0).as_i64() != 0;
        match op.view() {
            Some(AnyOp::Constant(constant)) => Ok(vec![constant.value()?.to_layout(Layout::RowMajor)]),
            Some(AnyOp::Require(require)) => require.requirement().check(&self.bindings).map(|_| Vec::new()),
            Some(AnyOp::If(branch)) => {
                let region = if holds(&operands[0]) { branch.then_region() } else { branch.else_region() };
                let results = self.run_block(region.block(), Vec::new())?;
                self.learn_sizes(op, &results);
                Ok(results)
            }
            Some(AnyOp::While(repeat)) => {
                self.learn_sizes(op, &operands);
                while holds(&operands[0]) {
                    operands = self.run_block(repeat.body().block(), operands)?;
                    self.learn_sizes(op, &operands);
                }
                Ok(operands)
            }
            other => match (&mut self.delegate, &op.blocks()[..]) {
                (Some(delegate), _) if other.is_none() => delegate(op, &operands, &mut self.bindings),
                (_, &[block]) if block.argument_count() == operands.len() => self.run_block(block, operands),
                _ => bail!("the reference evaluator cannot run {}", op.name()),
            },
        }
    }

    /// Gives the symbols of a branch or a loop the sizes of the values that stand for its results.
    fn learn_sizes(&mut self, op: Operation<'ir>, values: &[Tensor]) {
        let defined = defined_symbols(op);
        for (result, value) in op.results().into_iter().zip(values).filter(|_| !defined.is_empty()) {
            for (dim, &size) in result.shape().iter().zip(value.shape()) {
                if let Some(symbol) = dim.as_symbol().filter(|symbol| defined.contains(symbol)) {
                    self.bindings.insert(&symbol.name, size as i64);
                }
            }
        }
    }
}

/// For each op of the block, the block's own values that nothing reads after it.
fn last_reads(block: Block<'_>) -> HashMap<Operation<'_>, Vec<Value<'_>>> {
    let mut last_reader = HashMap::new();
    for op in block.ops() {
        let reads = std::iter::once(op).chain(op.descendants()).flat_map(Operation::operands);
        last_reader.extend(reads.filter(|value| value.block() == block).map(|value| (value, op)));
    }
    let mut reads: HashMap<_, Vec<_>> = HashMap::new();
    for (value, op) in last_reader {
        reads.entry(op).or_default().push(value);
    }
    reads
}
