//! Each primitive as ops of `linalg` and `tensor`: a named one where it fits, and else a generic.
//!
//! A nest's first loops are the result's axes, and any further ones are reduced.

use anyhow::{Context, Result, bail};
use ge_ir::{Attribute, Builder, OpBuilder, Type, Value};
use ge_ops::{BinaryOp, Op, Predicate, ReduceOp};
use ge_tensor::{DType, Dim, Layout, Scalar, Tensor, TensorType, fixed_dims};

use super::scalar::signless;
use super::scalar::{Element, Scalars};
use crate::GraphValue;

#[derive(Clone)]
pub struct Operand<'ir> {
    pub value: Value<'ir>,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// An operand, and an affine expression of the loops for each of its axes.
pub type Access<'a, 'ir> = (&'a Operand<'ir>, Vec<String>);

pub fn loops(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("d{number}")).collect()
}

impl<'ir> Operand<'ir> {
    /// Follows the loops from the first on, but for the axes that it broadcasts to `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Access<'_, 'ir> {
        let index = |(axis, size): (usize, &usize)| {
            if self.shape[axis] == *size { format!("d{axis}") } else { "0".to_owned() }
        };
        (self, shape.iter().enumerate().map(index).collect())
    }

    /// Follows the first loops, but one of its axes follows the loop after them.
    fn along(&self, axis: usize) -> Access<'_, 'ir> {
        let rank = self.shape.len();
        (self, loops((0..rank).map(|other| if other == axis { rank } else { other })))
    }
}

pub struct Structured<'ir> {
    pub b: Builder<'ir>,
}

impl<'ir> Structured<'ir> {
    pub fn convert(
        &self,
        op: &Op,
        inputs: &[Operand<'ir>],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Value<'ir>> {
        let number = |dim: &Dim| dim.as_int().with_context(|| format!("the size {dim} is open"));
        let sizes = |dims: &[Dim]| fixed_dims(dims).context("a padding is open");
        let result = match op {
            _ if shape.contains(&0) => self.empty(dtype, shape),
            _ if op.is_elementwise() => {
                let accesses: Vec<_> = inputs.iter().map(|input| input.broadcast_to(shape)).collect();
                self.map(&accesses, dtype, shape, |s, elements| s.elementwise(op, elements))
            }
            Op::Splat(value) => self.fill(*value, dtype, shape),
            Op::DimValue(size) => self.fill(number(size)?.into(), dtype, shape),
            Op::Iota { axis } => self.map(&[], dtype, shape, |s, _| s.cast(s.position(*axis), dtype)),
            Op::Relayout { .. } => inputs[0].clone(),
            Op::Reshape { .. } => self.reshape(&inputs[0], shape),
            Op::Broadcast { .. } => self.broadcast(&inputs[0], shape),
            Op::Transpose { perm } => self.transpose(&inputs[0], perm, shape),
            Op::Slice { starts, steps, .. } => {
                self.slice(&inputs[0], &starts.iter().map(number).collect::<Result<Vec<_>>>()?, steps, shape)
            }
            Op::Concat { axis } => self.concat(inputs, *axis, shape),
            Op::Pad { before, after, value } => self.pad(&inputs[0], &sizes(before)?, &sizes(after)?, *value),
            Op::Reduce { op, axes } => self.reduce(*op, &inputs[0], axes, shape),
            Op::Cumulative { op, axis } => self.cumulative(*op, &inputs[0], *axis),
            Op::ArgSort { axis, descending } => self.arg_sort(&inputs[0], *axis, *descending),
            Op::MatMul { transpose_b, .. } => self.cast(&self.matmul(inputs, *transpose_b, shape), dtype),
            Op::Conv { window, group_width, pad_value, .. } => {
                self.cast(&self.conv(inputs, window, *group_width, *pad_value, shape), dtype)
            }
            Op::Pool { op, window } => self.pool(*op, &inputs[0], window, shape),
            Op::Gather { axis } => self.gather(&inputs[0], &inputs[1], *axis, shape),
            Op::Scatter { combine } => self.scatter((&inputs[1], loops([shape.len()])), inputs, 0, *combine),
            &Op::Put { axis } => {
                let (indices, mut at) = inputs[1].along(axis);
                at.iter_mut()
                    .zip(&indices.shape)
                    .filter(|(_, size)| **size == 1)
                    .for_each(|(at, _)| *at = "0".into());
                self.scatter((indices, at), inputs, axis, None)
            }
            _ if op.found_size().is_some() => {
                bail!("{} has no upstream form, since its shape depends on data", op.name())
            }
            _ => bail!("{} has no upstream form", op.name()),
        };
        Ok(result.value)
    }

    /// Bools are stored as bytes, since MLIR cannot translate a blob of `i1` to LLVM.
    pub fn constant(&self, tensor: &Tensor) -> Value<'ir> {
        let dtype = if tensor.dtype() == DType::Bool { DType::U8 } else { tensor.dtype() };
        let stored = tensor.to_layout(Layout::RowMajor).bitcast(signless(dtype));
        let op = self
            .b
            .op("arith.constant")
            .results(&[self.b.tensor_type(&stored.ty())])
            .attribute("value", &stored);
        self.cast(
            &Operand { value: op.insert().result(0), dtype, shape: stored.shape().to_vec() },
            tensor.dtype(),
        )
        .value
    }

    /// The `i1` in a tensor of one bool.
    pub fn only_bool(&self, tensor: Value<'ir>) -> Value<'ir> {
        let s = Scalars { b: self.b };
        s.extract(tensor, &vec![s.to_index(s.number(0, DType::I64)); tensor.rank()], DType::Bool).value
    }

    pub fn ty(&self, dtype: DType, shape: &[usize]) -> Type<'ir> {
        self.b.tensor_type(&TensorType::new(signless(dtype), shape))
    }

    pub fn empty(&self, dtype: DType, shape: &[usize]) -> Operand<'ir> {
        let value = self.b.op("tensor.empty").results(&[self.ty(dtype, shape)]).insert().result(0);
        Operand { value, dtype, shape: shape.to_vec() }
    }

    pub fn parse(&self, text: &str) -> Attribute<'ir> {
        Attribute::parse(self.b.context(), text).expect("the text is an attribute")
    }

    /// Inserts a linalg op that has all but its body. `body` gets an element of each input, then that of `start`.
    pub fn finish(
        &self,
        op: OpBuilder<'_, 'ir>,
        inputs: &[&Operand<'ir>],
        start: Operand<'ir>,
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        let op = op.results(&[start.value.ty()]).regions(1).insert();
        let block = op.region(0).add_block(&[]);
        let scalars = Scalars { b: self.b.inside(block) };
        let element = |operand: &Operand| Element {
            value: block.add_argument(scalars.ty(operand.dtype)),
            dtype: operand.dtype,
        };
        let result = body(&scalars, &inputs.iter().copied().chain([&start]).map(element).collect::<Vec<_>>());
        scalars.b.op("linalg.yield").operands(&[result.value]).insert();
        Operand { value: op.result(0), ..start }
    }

    /// A linalg op with its `ins` and its `outs`.
    pub fn start<'a>(
        &self,
        name: &'a str,
        inputs: &[&Operand<'ir>],
        start: &Operand<'ir>,
    ) -> OpBuilder<'a, 'ir> {
        let values: Vec<_> = inputs.iter().map(|input| input.value).collect();
        self.b.op(name).operands(&values).operands(&[start.value]).record_segments()
    }

    /// The maps of the inputs, and then that of a result which follows the first `rank` loops.
    pub fn maps(&self, inputs: &[Access<'_, 'ir>], rank: usize, reduced: usize) -> Vec<Attribute<'ir>> {
        let all_loops = loops(0..rank + reduced).join(", ");
        let map =
            |axes: &Vec<String>| self.parse(&format!("affine_map<({all_loops}) -> ({})>", axes.join(", ")));
        inputs.iter().map(|(_, axes)| axes).chain([&loops(0..rank)]).map(map).collect()
    }

    pub fn generic(
        &self,
        inputs: &[Access<'_, 'ir>],
        start: Operand<'ir>,
        reduced: usize,
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        let (rank, operands) =
            (start.shape.len(), inputs.iter().map(|&(input, _)| input).collect::<Vec<_>>());
        let kind = |number| {
            self.parse(&format!(
                "#linalg.iterator_type<{}>",
                if number < rank { "parallel" } else { "reduction" }
            ))
        };
        let op = self
            .start("linalg.generic", &operands, &start)
            .attribute("indexing_maps", self.maps(inputs, rank, reduced))
            .attribute("iterator_types", (0..rank + reduced).map(kind).collect::<Vec<_>>());
        self.finish(op, &operands, start, body)
    }

    pub fn map(
        &self,
        inputs: &[Access<'_, 'ir>],
        dtype: DType,
        shape: &[usize],
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        self.generic(inputs, self.empty(dtype, shape), 0, body)
    }

    pub fn fill(&self, value: Scalar, dtype: DType, shape: &[usize]) -> Operand<'ir> {
        let number =
            Operand { value: Scalars { b: self.b }.number(value, dtype).value, dtype, shape: Vec::new() };
        let empty = self.empty(dtype, shape);
        self.finish(self.start("linalg.fill", &[&number], &empty), &[&number], empty, |_, elements| {
            elements[0]
        })
    }

    pub fn cast(&self, x: &Operand<'ir>, dtype: DType) -> Operand<'ir> {
        if x.dtype == dtype {
            return x.clone();
        }
        self.map(&[x.broadcast_to(&x.shape)], dtype, &x.shape, |s, elements| s.cast(elements[0], dtype))
    }

    fn reduce(&self, op: ReduceOp, x: &Operand<'ir>, axes: &[usize], shape: &[usize]) -> Operand<'ir> {
        let kept: Vec<_> =
            (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        let start = self.fill(op.identity(x.dtype), x.dtype.accumulator(), &kept);
        let reduce =
            self.b.op("linalg.reduce").operands(&[x.value, start.value]).attribute("dimensions", axes);
        let totals =
            self.reshape(&self.finish(reduce, &[x], start, |s, elements| s.accumulate(op, elements)), shape);
        if op != ReduceOp::Mean {
            return self.cast(&totals, x.dtype);
        }
        let count = axes.iter().map(|&axis| x.shape[axis] as i64).product::<i64>();
        self.map(&[totals.broadcast_to(shape)], x.dtype, shape, |s, elements| {
            s.cast(s.binary(BinaryOp::Div, elements[0], s.number(count, totals.dtype)), x.dtype)
        })
    }

    fn cumulative(&self, op: ReduceOp, x: &Operand<'ir>, axis: usize) -> Operand<'ir> {
        let start = self.fill(op.identity(x.dtype), x.dtype.accumulator(), &x.shape);
        let totals = self.generic(&[x.along(axis)], start, 1, |s, elements| {
            let (total, has_come) =
                (elements[1], s.compare(Predicate::Le, s.position(x.shape.len()), s.position(axis)));
            s.select(has_come, s.binary(op.combiner(), total, s.cast(elements[0], total.dtype)), total)
        });
        self.cast(&totals, x.dtype)
    }

    /// Counts the elements that come before each one, and then inverts those places.
    fn arg_sort(&self, x: &Operand<'ir>, axis: usize, descending: bool) -> Operand<'ir> {
        let (other_loop, zeros) = (x.shape.len(), || self.fill(Scalar::ZERO, DType::I64, &x.shape));
        let places = self.generic(&[x.broadcast_to(&x.shape), x.along(axis)], zeros(), 1, |s, elements| {
            let is_less = |a, b| {
                let is_number = |x| s.compare(Predicate::Eq, x, x);
                s.binary(
                    BinaryOp::Or,
                    s.compare(Predicate::Lt, a, b),
                    s.compare(Predicate::Gt, is_number(a), is_number(b)),
                )
            };
            let precedes = |a, b| if descending { is_less(b, a) } else { is_less(a, b) };
            let (own, other) = (elements[0], elements[1]);
            let is_earlier = s.compare(Predicate::Lt, s.position(other_loop), s.position(axis));
            let wins_tie = s.compare(Predicate::Gt, is_earlier, precedes(own, other));
            s.binary(
                BinaryOp::Add,
                elements[2],
                s.cast(s.binary(BinaryOp::Or, precedes(other, own), wins_tie), DType::I64),
            )
        });
        self.generic(&[places.along(axis)], zeros(), 1, |s, elements| {
            s.select(
                s.compare(Predicate::Eq, elements[0], s.position(axis)),
                s.position(other_loop),
                elements[1],
            )
        })
    }

    fn gather(
        &self,
        table: &Operand<'ir>,
        indices: &Operand<'ir>,
        axis: usize,
        shape: &[usize],
    ) -> Operand<'ir> {
        let after = axis + indices.shape.len();
        self.map(&[(indices, loops(axis..after))], table.dtype, shape, |s, elements| {
            let mut place: Vec<_> = (0..axis).chain(after..shape.len()).map(|other| s.index(other)).collect();
            place.insert(axis, s.to_index(s.checked_index(elements[0], table.shape[axis])));
            s.extract(table.value, &place, table.dtype)
        })
    }

    /// Each row of the table looks through all updates, in their order.
    fn scatter(
        &self,
        indices: Access<'_, 'ir>,
        inputs: &[Operand<'ir>],
        axis: usize,
        combine: Option<ReduceOp>,
    ) -> Operand<'ir> {
        let table = &inputs[0];
        self.generic(&[indices, inputs[2].along(axis)], table.clone(), 1, |s, elements| {
            let (update, old) = (elements[1], elements[2]);
            let is_named =
                s.compare(Predicate::Eq, s.checked_index(elements[0], table.shape[axis]), s.position(axis));
            s.select(is_named, combine.map_or(update, |op| s.binary(op.combiner(), old, update)), old)
        })
    }
}
