//! Each primitive as `linalg.generic` and `tensor` ops.
//!
//! A nest's first loops are the result's axes, and any further ones are reduced.

use anyhow::{Context, Result, bail};
use ge_ir::{Attribute, Builder, Type, Value};
use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, Window};
use ge_tensor::{DType, Dim, Layout, Scalar, Tensor, TensorType, fixed_dims};

use super::scalar::{Element, Scalars};
use super::signless;
use crate::GraphValue;

#[derive(Clone)]
pub struct Operand<'ir> {
    pub value: Value<'ir>,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// An operand, and an affine expression of the loops for each of its axes.
type Access<'a, 'ir> = (&'a Operand<'ir>, Vec<String>);

fn loops(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("d{number}")).collect()
}

impl<'ir> Operand<'ir> {
    /// Follows the loops from the first on, but for the axes that it broadcasts to `shape`.
    fn broadcast_to(&self, shape: &[usize]) -> Access<'_, 'ir> {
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
        let copy = |access: Access<'_, 'ir>| self.map(&[access], dtype, shape, |_, elements| elements[0]);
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
            Op::Broadcast { .. } => copy(inputs[0].broadcast_to(shape)),
            Op::Transpose { perm } => copy((
                &inputs[0],
                loops((0..perm.len()).flat_map(|axis| perm.iter().position(|&from| from == axis))),
            )),
            Op::Slice { starts, steps, .. } => {
                let index =
                    |axis: usize| Ok(format!("d{axis} * {} + {}", steps[axis], number(&starts[axis])?));
                copy((&inputs[0], (0..shape.len()).map(index).collect::<Result<_>>()?))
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
            Op::Scatter { combine } => self.scatter(inputs, *combine),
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

    fn ty(&self, dtype: DType, shape: &[usize]) -> Type<'ir> {
        self.b.tensor_type(&TensorType::new(signless(dtype), shape))
    }

    fn empty(&self, dtype: DType, shape: &[usize]) -> Operand<'ir> {
        let value = self.b.op("tensor.empty").results(&[self.ty(dtype, shape)]).insert().result(0);
        Operand { value, dtype, shape: shape.to_vec() }
    }

    /// `body` gets an element of each input, then that of `start`.
    fn generic(
        &self,
        inputs: &[Access<'_, 'ir>],
        start: Operand<'ir>,
        reduced: usize,
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        let parse =
            |text: String| Attribute::parse(self.b.context(), &text).expect("the text is an attribute");
        let rank = start.shape.len();
        let all_loops = loops(0..rank + reduced).join(", ");
        let output = (&start, loops(0..rank));
        let accesses = || inputs.iter().chain([&output]);
        let maps: Vec<_> = accesses()
            .map(|(_, axes)| parse(format!("affine_map<({all_loops}) -> ({})>", axes.join(", "))))
            .collect();
        let kind = |number| {
            parse(format!("#linalg.iterator_type<{}>", if number < rank { "parallel" } else { "reduction" }))
        };
        let values: Vec<_> = inputs.iter().map(|(input, _)| input.value).collect();
        let op = self.b.op("linalg.generic").operands(&values).operands(&[start.value]).record_segments();
        let op = op
            .attribute("indexing_maps", maps)
            .attribute("iterator_types", (0..rank + reduced).map(kind).collect::<Vec<_>>());
        let op = op.results(&[start.value.ty()]).regions(1).insert();

        let block = op.region(0).add_block(&[]);
        let scalars = Scalars { b: self.b.inside(block) };
        let element = |(operand, _): &Access| Element {
            value: block.add_argument(scalars.ty(operand.dtype)),
            dtype: operand.dtype,
        };
        let result = body(&scalars, &accesses().map(element).collect::<Vec<_>>());
        scalars.b.op("linalg.yield").operands(&[result.value]).insert();
        Operand { value: op.result(0), ..start }
    }

    fn map(
        &self,
        inputs: &[Access<'_, 'ir>],
        dtype: DType,
        shape: &[usize],
        body: impl FnOnce(&Scalars<'ir>, &[Element<'ir>]) -> Element<'ir>,
    ) -> Operand<'ir> {
        self.generic(inputs, self.empty(dtype, shape), 0, body)
    }

    fn fill(&self, value: Scalar, dtype: DType, shape: &[usize]) -> Operand<'ir> {
        self.map(&[], dtype, shape, |s, _| s.number(value, dtype))
    }

    fn cast(&self, x: &Operand<'ir>, dtype: DType) -> Operand<'ir> {
        if x.dtype == dtype {
            return x.clone();
        }
        self.map(&[x.broadcast_to(&x.shape)], dtype, &x.shape, |s, elements| s.cast(elements[0], dtype))
    }

    fn reshape(&self, x: &Operand<'ir>, shape: &[usize]) -> Operand<'ir> {
        let sizes =
            self.constant(&Tensor::from_vec(&[shape.len()], shape.iter().map(|&size| size as i64).collect()));
        let op = self.b.op("tensor.reshape").operands(&[x.value, sizes]).results(&[self.ty(x.dtype, shape)]);
        Operand { value: op.insert().result(0), dtype: x.dtype, shape: shape.to_vec() }
    }

    fn insert(&self, part: &Operand<'ir>, whole: Operand<'ir>, offsets: &[usize]) -> Operand<'ir> {
        if part.shape.contains(&0) {
            return whole;
        }
        let op = self.b.op("tensor.insert_slice").operands(&[part.value]).operands(&[whole.value]);
        let op = op.operands(&[]).operands(&[]).operands(&[]).record_segments().results(&[whole.value.ty()]);
        let op = op.attribute("static_offsets", offsets).attribute("static_sizes", &part.shape);
        Operand {
            value: op.attribute("static_strides", vec![1_usize; offsets.len()]).insert().result(0),
            ..whole
        }
    }

    fn concat(&self, parts: &[Operand<'ir>], axis: usize, shape: &[usize]) -> Operand<'ir> {
        let (mut whole, mut offsets) = (self.empty(parts[0].dtype, shape), vec![0; shape.len()]);
        for part in parts {
            whole = self.insert(part, whole, &offsets);
            offsets[axis] += part.shape[axis];
        }
        whole
    }

    fn pad(&self, x: &Operand<'ir>, before: &[usize], after: &[usize], value: Scalar) -> Operand<'ir> {
        let shape: Vec<_> =
            (0..x.shape.len()).map(|axis| before[axis] + x.shape[axis] + after[axis]).collect();
        if shape == x.shape { x.clone() } else { self.insert(x, self.fill(value, x.dtype, &shape), before) }
    }

    /// Joins the elements of the first input, in the type that sums of it are kept in.
    fn accumulate(
        &self,
        op: ReduceOp,
        inputs: &[Access<'_, 'ir>],
        shape: &[usize],
        reduced: usize,
    ) -> Operand<'ir> {
        let dtype = inputs[0].0.dtype;
        let start = self.fill(op.identity(dtype), dtype.accumulator(), shape);
        self.generic(inputs, start, reduced, |s, elements| {
            let total = elements[inputs.len()];
            s.binary(op.combiner(), total, s.cast(elements[0], total.dtype))
        })
    }

    fn reduce(&self, op: ReduceOp, x: &Operand<'ir>, axes: &[usize], shape: &[usize]) -> Operand<'ir> {
        let followed = |axis| {
            axes.iter().position(|&other| other == axis).map_or(axis, |position| shape.len() + position)
        };
        let totals = self.accumulate(op, &[(x, loops((0..shape.len()).map(followed)))], shape, axes.len());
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

    fn sum_products(&self, inputs: [Access<'_, 'ir>; 2], shape: &[usize], reduced: usize) -> Operand<'ir> {
        let dtype = inputs[0].0.dtype.accumulator();
        self.generic(&inputs, self.fill(Scalar::ZERO, dtype, shape), reduced, |s, elements| {
            s.binary(
                BinaryOp::Add,
                elements[2],
                s.binary(BinaryOp::Mul, s.cast(elements[0], dtype), s.cast(elements[1], dtype)),
            )
        })
    }

    fn matmul(&self, inputs: &[Operand<'ir>], transpose_b: bool, shape: &[usize]) -> Operand<'ir> {
        let (row, column, depth) = (shape.len() - 2, shape.len() - 1, shape.len());
        let access = |side: usize, matrix: [usize; 2]| {
            let (operand, batch) = inputs[side].broadcast_to(&shape[..inputs[side].shape.len() - 2]);
            (operand, [batch, loops(matrix)].concat())
        };
        let right = if transpose_b { [column, depth] } else { [depth, column] };
        self.sum_products([access(0, [row, depth]), access(1, right)], shape, 1)
    }

    fn pad_for(&self, x: &Operand<'ir>, window: &Window, value: Scalar) -> Operand<'ir> {
        self.pad(x, &[&[0, 0], &window.before[..]].concat(), &[&[0, 0], &window.after[..]].concat(), value)
    }

    fn conv(
        &self,
        inputs: &[Operand<'ir>],
        window: &Window,
        group_width: Option<usize>,
        padding: Scalar,
        shape: &[usize],
    ) -> Operand<'ir> {
        let (rank, weights) = (shape.len(), &inputs[1]);
        let (width, depth) = (group_width.unwrap_or(shape[1]), weights.shape[1]);
        let mut missing = vec![0; rank];
        missing[1] = shape[1].div_ceil(width) * depth - inputs[0].shape[1];
        let x = self.pad(&self.pad_for(&inputs[0], window, padding), &vec![0; rank], &missing, Scalar::ZERO);
        let channel = group_width
            .map_or(format!("d{rank}"), |width| format!("(d1 floordiv {width}) * {depth} + d{rank}"));
        let read = [vec!["d0".to_owned(), channel], under_window(window, rank + 1)].concat();
        self.sum_products(
            [(&x, read), (weights, loops([1].into_iter().chain(rank..2 * rank - 1)))],
            shape,
            rank - 1,
        )
    }

    fn pool(&self, op: ReduceOp, x: &Operand<'ir>, window: &Window, shape: &[usize]) -> Operand<'ir> {
        let (rank, padded) = (shape.len(), self.pad_for(x, window, op.identity(x.dtype)));
        // Only its shape counts: it gives the reduced loops their lengths.
        let taps = self.empty(x.dtype, &window.size);
        let inputs = [
            (&padded, [loops(0..2), under_window(window, rank)].concat()),
            (&taps, loops(rank..2 * rank - 2)),
        ];
        self.cast(&self.accumulate(op, &inputs, shape, window.rank()), x.dtype)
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
    fn scatter(&self, inputs: &[Operand<'ir>], combine: Option<ReduceOp>) -> Operand<'ir> {
        let table = &inputs[0];
        self.generic(
            &[(&inputs[1], loops([table.shape.len()])), inputs[2].along(0)],
            table.clone(),
            1,
            |s, elements| {
                let (update, old) = (elements[1], elements[2]);
                let is_named =
                    s.compare(Predicate::Eq, s.checked_index(elements[0], table.shape[0]), s.position(0));
                s.select(is_named, combine.map_or(update, |op| s.binary(op.combiner(), old, update)), old)
            },
        )
    }
}

/// The padded input's spatial indices, where the loops from `first_tap` on run over the window.
fn under_window(window: &Window, first_tap: usize) -> Vec<String> {
    let index = |axis: usize| {
        format!(
            "d{} * {} + d{} * {}",
            axis + 2,
            window.strides[axis],
            first_tap + axis,
            window.dilations[axis]
        )
    };
    (0..window.rank()).map(index).collect()
}
