//! The one home of each op's shape rule.
//!
//! A rule refuses only sizes that differ for every value of their symbols. What it leaves undecided is
//! a [`Requirement`], to be checked once the symbols are bound.

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, bail, ensure};
use ge_tensor::{DType, Dim, MAX_RANK, TensorType, format_shape};

use crate::requirement::Checks;
use crate::{Op, Predicate, ReduceOp, Requirement, Window};

/// Why an op refuses its operands. It prints the reason, then one line for each operand.
#[derive(Clone, Debug)]
pub struct ShapeError {
    pub reason: String,
    /// Each operand's role and type.
    pub operands: Vec<(&'static str, TensorType)>,
}

impl Display for ShapeError {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        const SHOWN: usize = 8;
        f.write_str(&self.reason)?;
        let width = self.operands.iter().map(|(role, _)| role.len() + 1).max().unwrap_or(0);
        for (role, ty) in self.operands.iter().take(SHOWN) {
            write!(f, "\n  {:width$} {ty}", format!("{role}:"))?;
        }
        Ok(())
    }
}

impl std::error::Error for ShapeError {}

impl Op {
    /// The result's type, which is row-major unless the op is a `Relayout`. Fails with a [`ShapeError`].
    pub fn infer(&self, inputs: &[&TensorType]) -> Result<TensorType> {
        self.infer_with(&mut Checks::default(), inputs)
    }

    fn infer_with(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let ty = self.check_arity(inputs.len()).and_then(|()| self.apply_rule(c, inputs));
        let checked = ty.and_then(|ty| check_limits(c, &ty).map(|()| ty));
        checked.map_err(|error| {
            let roles = self.operand_roles().iter().copied().chain(std::iter::repeat("input"));
            let operands = roles.zip(inputs.iter().map(|&ty| ty.clone())).collect();
            ShapeError { reason: error.to_string(), operands }.into()
        })
    }

    /// Checks a result type that is already written down. Layouts are ignored.
    pub fn check(&self, inputs: &[&TensorType], result: &TensorType) -> Result<()> {
        self.check_with(&mut Checks::default(), inputs, result)
    }

    /// What [`Self::check`] cannot decide until the symbols have values.
    pub fn requirements(&self, inputs: &[&TensorType], result: &TensorType) -> Result<Vec<Requirement>> {
        if result.is_fixed() && inputs.iter().all(|input| input.is_fixed()) && self.symbols().is_empty() {
            return Ok(Vec::new());
        }
        Checks::undecided_by(|c| self.check_with(c, inputs, result))
    }

    fn check_with(&self, c: &mut Checks, inputs: &[&TensorType], result: &TensorType) -> Result<()> {
        if let Self::Splat(_) | Self::Iota { .. } = self {
            self.check_arity(inputs.len())?;
            if let Self::Iota { axis } = self {
                check_axes(&[*axis], result)?;
            }
            return check_limits(c, result);
        }
        let inferred = self.infer_with(c, inputs)?;
        let complaint = || format!("the result should be {inferred}, not {result}");
        ensure!(inferred.dtype == result.dtype, complaint());
        c.same_shape(&inferred.shape, &result.shape, complaint)
    }

    fn operand_roles(&self) -> &'static [&'static str] {
        match self {
            Self::Splat(_) | Self::Iota { .. } | Self::DimValue(_) => &[],
            Self::Binary(_) | Self::Compare(_) | Self::MatMul { .. } => &["left", "right"],
            Self::Select => &["condition", "if true", "if false"],
            Self::Conv { .. } => &["input", "weights"],
            Self::Aipp { .. } => &["images", "settings"],
            Self::Gather { .. } => &["table", "indices"],
            Self::Scatter { .. } => &["table", "indices", "updates"],
            Self::Quantize | Self::Dequantize => &["input", "scale", "zero point"],
            Self::NonMaxSuppression { .. } => &["boxes", "scores", "limit", "overlap", "threshold"],
            _ => &["input"],
        }
    }

    fn check_arity(&self, count: usize) -> Result<()> {
        let expected = self.operand_roles().len();
        let variadic = matches!(self, Self::Concat { .. }) && count > 0;
        ensure!(count == expected || variadic, "{} takes {expected} operands, not {count}", self.name());
        Ok(())
    }

    fn check_accepts(&self, accepted: bool, dtype: DType) -> Result<()> {
        ensure!(accepted, "{} does not take {dtype}", self.name());
        Ok(())
    }

    fn apply_rule(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        if self.is_elementwise() {
            let shapes: Vec<_> = inputs.iter().map(|ty| ty.shape.as_slice()).collect();
            return Ok(TensorType::new(self.elementwise_dtype(inputs)?, common_shape(c, &shapes)?));
        }
        let Some(&x) = inputs.first() else {
            ensure!(matches!(self, Self::DimValue(_)), "the type of {} must be given", self.name());
            return Ok(TensorType::scalar(DType::I64));
        };
        let same = || TensorType::new(x.dtype, &x.shape);
        let shaped = |shape: Vec<Dim>| TensorType::new(x.dtype, shape);
        Ok(match self {
            Self::Reshape { shape } => shaped(reshape(c, x, shape)?),
            Self::Broadcast { shape } => shaped(broadcast(c, x, shape)?),
            Self::Relayout { layout } => {
                ensure!(layout.allows_rank(x.rank()), "{layout} does not allow rank {}", x.rank());
                x.with_layout(*layout)
            }
            Self::Transpose { perm } => shaped(transpose(x, perm)?),
            Self::Slice { starts, steps, sizes } => shaped(slice(c, x, starts, steps, sizes)?),
            Self::Concat { axis } => TensorType::new(common_dtype(inputs)?, concat(c, inputs, *axis)?),
            Self::Pad { before, after, .. } => shaped(pad(c, x, before, after)?),
            Self::Reduce { op, axes } => {
                self.check_accepts(op.combiner().accepts(x.dtype), x.dtype)?;
                shaped(reduce(x, axes)?)
            }
            Self::Cumulative { op, axis } => {
                ensure!(*op != ReduceOp::Mean, "there is no cumulative mean");
                self.check_accepts(op.combiner().accepts(x.dtype), x.dtype)?;
                check_axes(&[*axis], x).map(|()| same())?
            }
            Self::ArgSort { axis, .. } => check_axes(&[*axis], x).map(|()| same().with_dtype(DType::I64))?,
            Self::MatMul { transpose_b, result } => {
                TensorType::new(product_dtype(inputs, *result)?, matmul(c, x, inputs[1], *transpose_b)?)
            }
            Self::Conv { window, group_width, result, .. } => {
                TensorType::new(product_dtype(inputs, *result)?, conv(c, x, inputs[1], window, *group_width)?)
            }
            Self::Pool { op, window } => {
                ensure!(matches!(op, ReduceOp::Max | ReduceOp::Sum), "pooling takes max or sum, not {op}");
                self.check_accepts(op.combiner().accepts(x.dtype), x.dtype)?;
                shaped(slide(c, x, window)?)
            }
            Self::Gather { axis } => {
                check_indices(x, inputs[1], *axis)?;
                shaped([&x.shape[..*axis], &inputs[1].shape, &x.shape[axis + 1..]].concat())
            }
            Self::Scatter { combine } => {
                let dtype = common_dtype(&[x, inputs[2]])?;
                ensure!(*combine != Some(ReduceOp::Mean), "a scatter cannot take a mean");
                self.check_accepts(combine.is_none_or(|op| op.combiner().accepts(dtype)), dtype)?;
                check_scatter(c, x, inputs[1], inputs[2]).map(|()| same())?
            }
            Self::Softmax { axes } | Self::LayerNorm { axes, .. } | Self::RmsNorm { axes, .. } => {
                self.check_accepts(x.dtype.is_float(), x.dtype)?;
                check_axes(axes, x).map(|()| same())?
            }
            Self::Aipp { shape } => crate::aipp::infer(c, x, inputs[1], shape)?,
            Self::NonZero { count } => TensorType::new(DType::I64, [x.rank().into(), count.clone()]),
            Self::NonMaxSuppression { count, .. } => {
                check_suppression(c, inputs)?;
                TensorType::new(DType::I64, [count.clone(), 3.into()])
            }
            Self::Arange { count } => {
                ensure!(same() == TensorType::scalar(DType::I64), "the length should be an i64 of rank 0");
                shaped(vec![count.clone()])
            }
            _ => unreachable!("element-wise ops and those without operands are handled above"),
        })
    }

    fn elementwise_dtype(&self, inputs: &[&TensorType]) -> Result<DType> {
        let first = inputs[0].dtype;
        match self {
            Self::Unary(op) => self.check_accepts(op.accepts(first), first).map(|()| first),
            Self::Binary(op) => {
                self.check_accepts(op.accepts(first), first).and_then(|()| common_dtype(inputs))
            }
            Self::Compare(_) => common_dtype(inputs).map(|_| DType::Bool),
            Self::Select => {
                ensure!(first == DType::Bool, "the condition is {first}, not bool");
                common_dtype(&inputs[1..])
            }
            Self::Cast(to) => Ok(*to),
            Self::Bitcast(to) => {
                ensure!(first.bytes() == to.bytes(), "{first} and {to} differ in width");
                self.check_accepts(*to != DType::Bool, *to).map(|()| *to)
            }
            Self::Quantize | Self::Dequantize => {
                let (scale, levels) = (inputs[1].dtype, inputs[2].dtype);
                ensure!(scale.is_float(), "the scale is {scale}, not a float");
                ensure!(levels.is_integer(), "the zero point is {levels}, not an integer");
                match self {
                    Self::Quantize => common_dtype(&inputs[..2]).map(|_| levels),
                    _ => common_dtype(&[inputs[0], inputs[2]]).map(|_| scale),
                }
            }
            _ => self.check_accepts(first.is_float(), first).map(|()| first),
        }
    }
}

/// The shape that operands of one rank broadcast to.
pub fn broadcast_shapes(shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
    common_shape(&mut Checks::default(), shapes)
}

fn common_shape(c: &mut Checks, shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
    let mut result = shapes.first().map_or(Vec::new(), |shape| shape.to_vec());
    for shape in shapes {
        ensure!(shape.len() == result.len(), "ranks {} and {} differ", result.len(), shape.len());
        for (axis, (a, b)) in result.iter_mut().zip(*shape).enumerate() {
            if a == b || b.is_one() {
                continue;
            }
            let cases = [(&*a, b), (&*a, &Dim::ONE), (b, &Dim::ONE)];
            c.any(Predicate::Eq, &cases, || format!("sizes {a} and {b} of axis {axis} do not broadcast"))?;
            *a = match (a.as_int(), b.as_int()) {
                (Some(1), _) | (None, Some(_)) => b.clone(),
                (Some(_), _) => continue,
                (None, None) => Dim::max(a, b),
            };
        }
    }
    Ok(result)
}

fn check_limits(c: &mut Checks, ty: &TensorType) -> Result<()> {
    ensure!(ty.rank() <= MAX_RANK, "the result has rank {}, and the limit is {MAX_RANK}", ty.rank());
    let complaint = || format!("the result, {ty}, has a negative size");
    ty.shape.iter().try_for_each(|size| c.at_most(&Dim::ZERO, size, complaint))
}

fn common_dtype(inputs: &[&TensorType]) -> Result<DType> {
    let first = inputs[0].dtype;
    match inputs.iter().find(|ty| ty.dtype != first) {
        Some(other) => bail!("element types {first} and {} differ", other.dtype),
        None => Ok(first),
    }
}

fn product_dtype(inputs: &[&TensorType], result: DType) -> Result<DType> {
    let dtype = common_dtype(inputs)?;
    let allowed = dtype != DType::Bool && (result == dtype || result == dtype.accumulator());
    ensure!(allowed, "a product of {dtype} cannot give {result}");
    Ok(result)
}

fn check_axes(axes: &[usize], ty: &TensorType) -> Result<()> {
    if let Some(axis) = axes.iter().find(|&&axis| axis >= ty.rank()) {
        bail!("axis {axis} is out of range for rank {}", ty.rank());
    }
    ensure!(axes.is_sorted_by(|a, b| a < b), "axes {axes:?} must ascend, without repeats");
    Ok(())
}

fn check_lengths(what: &str, lengths: &[usize], rank: usize) -> Result<()> {
    ensure!(lengths.iter().all(|&length| length == rank), "{what} must have {rank} entries each");
    Ok(())
}

fn reshape(c: &mut Checks, x: &TensorType, shape: &[Dim]) -> Result<Vec<Dim>> {
    let (from, to) = (x.elements(), shape.iter().product::<Dim>());
    c.equal(&from, &to, || {
        format!("{from} elements cannot take the shape {}, which has {to}", format_shape(shape))
    })?;
    Ok(shape.to_vec())
}

fn broadcast(c: &mut Checks, x: &TensorType, shape: &[Dim]) -> Result<Vec<Dim>> {
    let complaint = || format!("the input does not broadcast to {}", format_shape(shape));
    ensure!(x.rank() == shape.len(), complaint());
    for (from, to) in x.shape.iter().zip(shape) {
        c.any(Predicate::Eq, &[(from, to), (from, &Dim::ONE)], complaint)?;
    }
    Ok(shape.to_vec())
}

fn transpose(x: &TensorType, perm: &[usize]) -> Result<Vec<Dim>> {
    let complete = perm.len() == x.rank() && (0..x.rank()).all(|axis| perm.contains(&axis));
    ensure!(complete, "{perm:?} does not name each of the {} axes once", x.rank());
    Ok(perm.iter().map(|&axis| x.shape[axis].clone()).collect())
}

fn slice(c: &mut Checks, x: &TensorType, starts: &[Dim], steps: &[i64], sizes: &[Dim]) -> Result<Vec<Dim>> {
    check_lengths("starts, steps and sizes", &[starts.len(), steps.len(), sizes.len()], x.rank())?;
    for (axis, extent) in x.shape.iter().enumerate() {
        ensure!(steps[axis] != 0, "the step of axis {axis} is 0");
        let (first, last) = (&starts[axis], &starts[axis] + (&sizes[axis] - 1) * steps[axis]);
        if first.is_zero() && steps[axis] == 1 && sizes[axis] == *extent {
            continue;
        }
        let complaint = || format!("indices {first} to {last} are outside axis {axis}, of size {extent}");
        let (lowest, highest) = if steps[axis] > 0 { (first, &last) } else { (&last, first) };
        let is_empty = (&sizes[axis], &Dim::ONE);
        c.any(Predicate::Lt, &[(&Dim::int(-1), lowest), is_empty], complaint)?;
        c.any(Predicate::Lt, &[(highest, extent), is_empty], complaint)?;
    }
    Ok(sizes.to_vec())
}

fn concat(c: &mut Checks, inputs: &[&TensorType], axis: usize) -> Result<Vec<Dim>> {
    check_axes(&[axis], inputs[0])?;
    let mut shape = inputs[0].shape.clone();
    for input in &inputs[1..] {
        ensure!(input.rank() == shape.len(), "ranks {} and {} differ", shape.len(), input.rank());
        for (other, (size, next)) in shape.iter_mut().zip(&input.shape).enumerate() {
            if other == axis {
                *size = &*size + next;
                continue;
            }
            c.equal(size, next, || format!("sizes {size} and {next} of axis {other} differ"))?;
            if next.as_int().is_some() {
                *size = next.clone();
            }
        }
    }
    Ok(shape)
}

fn pad(c: &mut Checks, x: &TensorType, before: &[Dim], after: &[Dim]) -> Result<Vec<Dim>> {
    check_lengths("the paddings", &[before.len(), after.len()], x.rank())?;
    for amount in before.iter().chain(after) {
        c.at_most(&Dim::ZERO, amount, || "a padding is negative".into())?;
    }
    Ok((0..x.rank()).map(|axis| &x.shape[axis] + &before[axis] + &after[axis]).collect())
}

fn reduce(x: &TensorType, axes: &[usize]) -> Result<Vec<Dim>> {
    check_axes(axes, x)?;
    let size = |axis| if axes.contains(&axis) { Dim::ONE } else { x.shape[axis].clone() };
    Ok((0..x.rank()).map(size).collect())
}

fn matmul(c: &mut Checks, left: &TensorType, right: &TensorType, transpose_b: bool) -> Result<Vec<Dim>> {
    let ([left_batch @ .., rows, depth], [right_batch @ .., first, second]) =
        (&left.shape[..], &right.shape[..])
    else {
        bail!("both operands need at least 2 axes");
    };
    let (right_depth, columns) = if transpose_b { (second, first) } else { (first, second) };
    c.equal(depth, right_depth, || format!("inner dimensions {depth} and {right_depth} differ"))?;
    let mut shape = match right_batch {
        [] => left_batch.to_vec(),
        _ => common_shape(c, &[left_batch, right_batch])?,
    };
    shape.extend([rows.clone(), columns.clone()]);
    Ok(shape)
}

fn slide(c: &mut Checks, x: &TensorType, window: &Window) -> Result<Vec<Dim>> {
    let Window { size, strides, dilations, before, after } = window;
    ensure!(
        x.rank() == size.len() + 2,
        "a {}-D window needs an input of rank {}",
        size.len(),
        size.len() + 2
    );
    let lengths = [strides.len(), dilations.len(), before.len(), after.len()];
    check_lengths("strides, dilations and paddings", &lengths, size.len())?;
    let positive = ![size, strides, dilations].iter().any(|list| list.contains(&0));
    ensure!(positive, "the window's sizes, strides and dilations must be positive");
    let mut shape = x.shape.clone();
    for (axis, dim) in shape[2..].iter_mut().enumerate() {
        let (padded, extent) = (&*dim + before[axis] + after[axis], window.extent(axis));
        let complaint = || format!("a window of {extent} does not fit axis {}, of size {padded}", axis + 2);
        c.at_most(&extent.into(), &padded, complaint)?;
        *dim = window.output_size(axis, dim);
    }
    Ok(shape)
}

fn conv(
    c: &mut Checks,
    x: &TensorType,
    weights: &TensorType,
    window: &Window,
    group_width: Option<usize>,
) -> Result<Vec<Dim>> {
    let mut shape = slide(c, x, window)?;
    ensure!(weights.rank() == x.rank(), "ranks {} and {} differ", x.rank(), weights.rank());
    let complaint = || format!("the weights do not have the window's size, {:?}", window.size);
    c.same_shape(&weights.shape[2..], &ge_tensor::dims(&window.size), complaint)?;
    ensure!(group_width != Some(0), "a group has no channels");
    let (channels, outputs, depth) = (&x.shape[1], &weights.shape[0], &weights.shape[1]);
    let read = depth * group_width.map_or(Dim::ONE, |width| outputs.div_ceil(width));
    let complaint = || format!("the input has {channels} channels, but the weights read {read}");
    if group_width.is_some() {
        c.at_most(channels, &read, complaint)?;
        c.any(Predicate::Lt, &[(&(&read - depth), channels)], complaint)?;
    } else {
        c.equal(channels, &read, complaint)?;
    }
    shape[1] = outputs.clone();
    Ok(shape)
}

fn check_indices(table: &TensorType, indices: &TensorType, axis: usize) -> Result<()> {
    ensure!(
        matches!(indices.dtype, DType::I32 | DType::I64),
        "indices are i32 or i64, not {}",
        indices.dtype
    );
    check_axes(&[axis], table)
}

fn check_scatter(
    c: &mut Checks,
    table: &TensorType,
    indices: &TensorType,
    updates: &TensorType,
) -> Result<()> {
    check_indices(table, indices, 0)?;
    ensure!(indices.rank() == 1, "the indices have rank {}, not 1", indices.rank());
    let rows = [&indices.shape, &table.shape[1..]].concat();
    c.same_shape(&rows, &updates.shape, || {
        format!("the updates should have the shape {}", format_shape(&rows))
    })
}

fn check_suppression(c: &mut Checks, inputs: &[&TensorType]) -> Result<()> {
    let ([batch, count, sides], [score_batch, _, score_count]) = (&inputs[0].shape[..], &inputs[1].shape[..])
    else {
        bail!("the boxes and the scores need 3 axes each");
    };
    let complaint = || "the boxes should be [batch, boxes, 4] and the scores [batch, classes, boxes]".into();
    for (size, expected) in [(batch, score_batch), (count, score_count), (sides, &Dim::int(4))] {
        c.equal(size, expected, complaint)?;
    }
    ensure!(inputs[2..].iter().all(|ty| ty.rank() == 0), "the limit and the thresholds must have rank 0");
    Ok(())
}
