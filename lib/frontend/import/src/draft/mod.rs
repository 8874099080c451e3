//! The expression layer that all front ends share.
//!
//! An importer writes formulas on [`Expr`]s, which add primitive ops to a [`Draft`]. The draft can say
//! what a small value is when compiling, even in terms of symbolic sizes, so the shape arithmetic of
//! exporters becomes attributes. Only what the outputs need is then emitted as `graph` IR.

mod activations;
mod attention;
mod bits;
mod blocks;
mod branches;
mod carrier;
mod cases;
mod convolution;
mod coordinates;
mod detection;
mod einsum;
mod elementwise;
mod erfc;
mod exponentials;
mod expr;
mod growth;
mod indexing;
mod known;
mod labelled;
mod limits;
mod lists;
mod loops;
mod math;
mod matmul;
mod movement;
mod narrow;
mod normalization;
mod operands;
mod origins;
mod overwriting;
mod packing;
mod pooling;
mod quantization;
mod random;
mod reductions;
mod requirements;
mod reshaping;
mod resize;
mod resize_positions;
mod sampling;
mod sliding;
mod symbolic;
#[cfg(test)]
pub(crate) mod tests;
mod value;

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Error, Result};
pub use bits::integer_like;
pub use cases::{Question, Undecided};
pub use detection::Suppression;
pub use expr::{Expr, Operand, resolve_axis};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Scalar, Symbol, Tensor, TensorType};
pub use labelled::{Label, Labelled};
pub use lists::{List, refuse_lists};
pub use loops::Step;
pub use movement::{BlockOrder, Border, EarlyStart};
pub use narrow::Narrow;
pub use normalization::LossReduction;
pub use quantization::Quantization;
pub use random::Noise;
pub use reductions::Tie;
pub use resize::AxisResize;
pub use resize_positions::{Alignment, Arithmetic};
pub use sampling::{Interpolation, Outside, Rounding, Tap};
pub use sliding::{Padding, Sliding};
pub use value::{BlockId, Body, Call, CallKind, Definition, Source, Value, ValueId};

/// A model as primitive ops, in an order in which they can run. Values that nothing needs are never emitted.
#[derive(Default)]
pub struct Draft {
    values: RefCell<Vec<Value>>,
    known: known::Memory,
    draws: random::Draws,
    source: RefCell<Option<Rc<Source>>>,
    /// The first failure of an element-wise op. Those cannot return one and still read like formulas.
    failure: RefCell<Option<Error>>,
    block: Cell<BlockId>,
    block_count: Cell<usize>,
    /// How many branches and loops lie around the current node.
    depth: Cell<usize>,
    call_depth: Cell<usize>,
    /// Counts values that were added and then dropped too, as they took time all the same.
    work: Cell<usize>,
    /// The names that are taken.
    symbols: RefCell<BTreeSet<String>>,
    /// The symbols that have not been dropped, in the order in which they arose.
    live_symbols: RefCell<Vec<Symbol>>,
    cases: cases::Cases,
}

impl Draft {
    pub fn values(&self) -> Ref<'_, Vec<Value>> {
        self.values.borrow()
    }

    pub fn expr(&self, id: ValueId) -> Expr<'_> {
        Expr::new(self, id)
    }

    /// Runs an importer. What it adds belongs to the named node.
    pub fn within<T>(&self, name: &str, op_type: &str, import: impl FnOnce() -> Result<T>) -> Result<T> {
        self.within_source(
            Source { name: name.to_owned(), op_type: op_type.to_owned(), origin: None },
            import,
        )
    }

    pub fn within_source<T>(&self, source: Source, import: impl FnOnce() -> Result<T>) -> Result<T> {
        let source = Rc::new(source);
        let (name, outer) = (&source.name, self.source.replace(Some(source.clone())));
        let first = self.values().len();
        let import = || self.spend(name.len() / 8).and_then(|()| self.draws.at_node(name, import));
        let (result, input) = self.known.watch(import);
        if input.is_some() {
            self.values.borrow_mut().iter_mut().skip(first).for_each(|value| value.decided_by = input);
        }
        self.source.replace(outer);
        self.check().and(result)
    }

    /// A node may hand on its input, which then keeps the name that it had.
    pub fn name_tensor(&self, id: ValueId, name: &str) {
        self.values.borrow_mut()[id.0].tensor.get_or_insert_with(|| name.to_owned());
    }

    /// Reports the failure that an element-wise op has put off, if there is one.
    fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn insert(&self, ty: TensorType, definition: Definition) -> Expr<'_> {
        let mut values = self.values.borrow_mut();
        values.push(Value {
            ty,
            definition,
            block: self.block.get(),
            source: self.source.borrow().clone(),
            tensor: None,
            decided_by: None,
            rank: None,
            narrow: None,
        });
        Expr::new(self, ValueId(values.len() - 1))
    }

    fn add(&self, ty: TensorType, definition: Definition) -> Result<Expr<'_>> {
        limits::check_type(&ty)?;
        let operands = if let Definition::Op(_, operands) = &definition { operands.len() } else { 0 };
        self.spend(operands + ty.shape.iter().map(Dim::formula_size).sum::<usize>())?;

        Ok(self.insert(ty, definition))
    }

    pub fn input(&self, name: &str, ty: TensorType, given: Option<Tensor>) -> Result<Expr<'_>> {
        self.symbols.borrow_mut().extend(ty.symbols().into_iter().map(|symbol| symbol.name.to_string()));
        self.live_symbols.borrow_mut().extend(ty.symbols());
        self.add(ty, Definition::Input { name: name.to_owned(), given })
    }

    pub fn op<'d>(&'d self, op: Op, operands: &[Expr<'d>]) -> Result<Expr<'d>> {
        refuse_lists(operands)?;
        let ty = {
            let values = self.values();
            op.infer(&operands.iter().map(|operand| &values[operand.id().0].ty).collect::<Vec<_>>())?
        };
        let op = op.with_scalars_as(operands.first().map_or(ty.dtype, |first| first.dtype()));
        self.add(ty, Definition::Op(op, operands.iter().map(|operand| operand.id()).collect()))
    }

    fn call<'d>(
        &'d self,
        kind: CallKind,
        operands: &[Expr<'d>],
        results: Vec<TensorType>,
        has_effect: bool,
    ) -> Result<Vec<Expr<'d>>> {
        refuse_lists(operands)?;
        let bodies = kind.bodies().iter().flat_map(|body| &body.results);
        refuse_lists(&bodies.map(|&id| self.expr(id)).collect::<Vec<_>>())?;
        let operands = operands.iter().map(|operand| operand.id()).collect();
        let call = Rc::new(Call { kind, operands, result_count: results.len(), has_effect });
        let result = |(index, ty)| self.add(ty, Definition::Result { call: call.clone(), index });
        results.into_iter().enumerate().map(result).collect()
    }

    /// An op that runs outside the compiler.
    pub fn custom<'d>(
        &'d self,
        op: crate::CustomOp,
        operands: &[Expr<'d>],
        results: Vec<TensorType>,
    ) -> Result<Vec<Expr<'d>>> {
        self.call(CallKind::Custom(op), operands, results, false)
    }

    /// An op that the user implements and gives the result types of.
    pub fn provided(
        &self,
        provider: &dyn crate::CustomOps,
        op: crate::CustomOp,
        operands: &[Expr],
    ) -> Result<Vec<ValueId>> {
        let types =
            provider.result_types(&op, &operands.iter().map(|operand| operand.ty()).collect::<Vec<_>>())?;
        Ok(self.custom(op, operands, types)?.into_iter().map(Expr::id).collect())
    }

    /// A symbol for a size that only a run can tell, named after the current node.
    pub fn fresh_symbol(&self, most: i64) -> Dim {
        self.fresh_symbol_between(0, most)
    }

    fn fresh_symbol_between(&self, least: i64, most: i64) -> Dim {
        let source = self.source.borrow();
        let stem = source.as_ref().map_or("size", |source| &source.name);
        let mut symbols = self.symbols.borrow_mut();
        let mut names = (symbols.len()..).map(|number| format!("{stem}.{number}"));
        let name = names.find(|name| !symbols.contains(name)).unwrap_or_default();
        symbols.insert(name.clone());
        let max = if most == i64::MAX { Symbol::DEFAULT_MAX } else { most };
        let symbol = Symbol { name: name.into(), min: least.min(max).max(0), max };
        self.live_symbols.borrow_mut().push(symbol.clone());
        symbol.into()
    }

    pub fn constant(&self, tensor: Tensor) -> Result<Expr<'_>> {
        self.add(tensor.ty(), Definition::Constant(tensor))
    }

    pub fn ints(&self, values: &[i64]) -> Result<Expr<'_>> {
        self.constant(Tensor::from_vec(&[values.len()], values.to_vec()))
    }

    pub fn floats(&self, dtype: DType, values: &[f64]) -> Result<Expr<'_>> {
        self.constant(Tensor::from_vec(&[values.len()], values.to_vec()).cast(dtype))
    }

    pub fn full(&self, dtype: DType, shape: &[Dim], value: impl Into<Scalar>) -> Result<Expr<'_>> {
        let splat = Op::Splat(value.into().cast(dtype));
        self.add(TensorType::new(dtype, shape), Definition::Op(splat, Vec::new()))
    }

    /// A value of rank 0.
    pub fn scalar(&self, dtype: DType, value: impl Into<Scalar>) -> Expr<'_> {
        let splat = Op::Splat(value.into().cast(dtype));
        self.insert(TensorType::scalar(dtype), Definition::Op(splat, Vec::new()))
    }

    /// A size as an i64 of rank 0.
    pub fn dim(&self, dim: Dim) -> Expr<'_> {
        match dim.as_int() {
            Some(value) => self.scalar(DType::I64, value),
            None => {
                self.insert(TensorType::scalar(DType::I64), Definition::Op(Op::DimValue(dim), Vec::new()))
            }
        }
    }

    /// Sizes as an i64 vector.
    pub fn dims(&self, dims: &[Dim]) -> Result<Expr<'_>> {
        match dims.iter().map(Dim::as_int).collect::<Option<Vec<_>>>() {
            Some(values) => self.ints(&values),
            None => Expr::stack(&dims.iter().map(|dim| self.dim(dim.clone())).collect::<Vec<_>>(), 0),
        }
    }

    /// The i64 vector `0..count`.
    pub fn iota(&self, count: impl Into<Dim>) -> Result<Expr<'_>> {
        self.iota_along(&[count.into()], 0)
    }

    fn iota_along(&self, shape: &[Dim], axis: usize) -> Result<Expr<'_>> {
        self.add(TensorType::new(DType::I64, shape), Definition::Op(Op::Iota { axis }, Vec::new()))
    }
}
