//! Reads a tensor at coordinates that are formulas. Those that step evenly become slices and transposes,
//! and only the rest a gather.

use anyhow::{Result, ensure};
use ge_ops::{BinaryOp, Op, Predicate};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::{Draft, Expr, Label, Labelled, symbolic};

/// A longer formula is evaluated, and not looked into.
const DEEPEST_FORMULA: usize = 10;
/// Labels from here on belong to axes that are read at one place.
const FIXED: Label = Label::MAX / 2;

/// `start + step * position`, where the position runs along one axis of the result.
#[derive(Clone)]
struct Line {
    start: Dim,
    step: i64,
    /// That axis and its size. Without one, the line is a point.
    along: Option<(usize, Dim)>,
}

impl Line {
    /// `length` is that of the axis which `coordinate` indexes.
    fn of(coordinate: Expr, length: &Dim, depth: usize) -> Result<Option<Self>> {
        let Some((op, operands)) = coordinate.producer().filter(|_| depth > 0) else {
            return Self::point(coordinate);
        };
        let operand = |index: usize| Self::of(operands[index], length, depth - 1);
        let line = match op {
            Op::Iota { axis } if varying_axes(coordinate).iter().all(|&other| other == axis) => {
                Some(Self { start: Dim::ZERO, step: 1, along: Some((axis, coordinate.dim(axis))) })
            }
            Op::Cast(DType::I32 | DType::I64) if !operands[0].dtype().is_float() => operand(0)?,
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul)) => {
                operand(0)?.zip(operand(1)?).and_then(|(a, b)| a.joined(op, b))
            }
            // `length == 1 ? 0 : position` broadcasts an open size. It changes nothing if the two agree.
            Op::Select
                if operands[1].literal().is_some_and(|number| number.as_i64() == 0)
                    && operands[0].as_size()?
                        == Some(symbolic::compare(Predicate::Eq, length, &Dim::ONE)) =>
            {
                operand(2)?.filter(|line| line.covers(length))
            }
            Op::Select => match operands[0].as_size()?.and_then(|choice| choice.as_int()) {
                Some(choice) => operand(if choice == 0 { 2 } else { 1 })?,
                None => None,
            },
            _ => None,
        };
        line.map_or_else(|| Self::point(coordinate), |line| Ok(Some(line)))
    }

    fn point(coordinate: Expr) -> Result<Option<Self>> {
        Ok(coordinate.as_size()?.map(|start| Self { start, step: 0, along: None }))
    }

    fn covers(&self, length: &Dim) -> bool {
        self.start.is_zero() && self.step == 1 && self.along.as_ref().is_some_and(|(_, size)| size == length)
    }

    fn joined(self, op: BinaryOp, other: Self) -> Option<Self> {
        let scaled = |line: Self, factor: i64| {
            let step = line.step.checked_mul(factor)?;
            Some(Self { start: line.start * factor, step, along: line.along.filter(|_| step != 0) })
        };
        match (op, &self.along, &other.along) {
            (_, Some(_), Some(_)) => None,
            (BinaryOp::Sub, ..) => self.joined(BinaryOp::Add, scaled(other, -1)?),
            (BinaryOp::Mul, Some(_), _) => scaled(self, other.start.as_int()?),
            (BinaryOp::Mul, ..) => scaled(other, self.start.as_int()?),
            _ => Some(Self {
                start: self.start + other.start,
                step: self.step + other.step,
                along: self.along.or(other.along),
            }),
        }
    }
}

fn varying_axes(value: Expr) -> Vec<usize> {
    value.shape().iter().positions(|size| !size.is_one()).collect()
}

/// A gather takes i32, and counts a negative index from the end by itself.
fn plain_index<'d>(index: Expr<'d>, length: &Dim) -> Result<Expr<'d>> {
    let unwidened = |x: Expr<'d>| x.before_cast().filter(|x| x.dtype() == DType::I32).unwrap_or(x);
    let index = unwidened(index);
    if let [is_negative, wrapped, plain] = index.operands_of(&Op::Select)[..]
        && let [tested, zero] = is_negative.operands_of(&Op::Compare(Predicate::Lt))[..]
        && let [shifted, shift] = wrapped.operands_of(&Op::Binary(BinaryOp::Add))[..]
        && tested.is_same(plain)
        && shifted.is_same(plain)
        && zero.as_size()? == Some(Dim::ZERO)
        && shift.as_size()?.as_ref() == Some(length)
    {
        return Ok(unwidened(plain));
    }
    Ok(index)
}

impl Draft {
    /// The i64 position along one of `rank` axes. The others have size 1.
    pub fn positions(&self, rank: usize, axis: usize, size: Dim) -> Result<Expr<'_>> {
        ensure!(axis < rank, "axis {axis} is out of range for rank {rank}");
        let mut shape = vec![Dim::ONE; rank];
        shape[axis] = size;
        self.iota_along(&shape, axis)
    }
}

impl<'d> Expr<'d> {
    /// The elements at these coordinates, one for each axis, which broadcast against each other. The result
    /// has their largest rank.
    pub fn elements_at(self, coordinates: &[Self]) -> Result<Self> {
        ensure!(coordinates.len() == self.rank(), "{} coordinates index {}", coordinates.len(), self.ty());
        let rank = coordinates.iter().map(|coordinate| coordinate.rank()).max().unwrap_or(0);
        let (mut lines, mut indices) = (Vec::new(), Vec::new());
        for (&coordinate, length) in izip!(coordinates, self.shape()) {
            let index = plain_index(coordinate, &length)?.with_rank(rank)?;
            let line = Line::of(index, &length, DEEPEST_FORMULA)?;
            lines.push(line.filter(|line| !line.start.always_lt(0)));
            indices.push(index);
        }
        // An axis of the result that two coordinates follow is no slice for either.
        let followed = |(line, &index): (&Option<Line>, &Self)| match line {
            Some(line) => line.along.iter().map(|&(axis, _)| axis).collect(),
            None => varying_axes(index),
        };
        let followed: Vec<Vec<_>> = izip!(&lines, &indices).map(followed).collect();
        let contested = followed.iter().flatten().copied().duplicates().collect_vec();

        let (mut table, mut labels, mut gathered) = (self, Vec::new(), Vec::new());
        for (axis, line, index, followed) in izip!(0.., lines, indices, followed) {
            let is_joint = followed.iter().any(|axis| contested.contains(axis));
            labels.push(match line.filter(|_| !is_joint) {
                Some(Line { start, step, along: Some((label, size)) }) => {
                    table = table.strided(axis, start, size, step)?;
                    label
                }
                Some(Line { start, .. }) => {
                    table = table.narrow(axis, start, 1)?;
                    FIXED + axis
                }
                None => {
                    gathered.push((FIXED + axis, index, is_joint));
                    FIXED + axis
                }
            });
        }
        let (joint, apart): (Vec<_>, Vec<_>) = gathered.into_iter().partition(|&(.., is_joint)| is_joint);
        let mut table = Labelled::new(table, labels)?;
        for group in apart.chunks(1).chain((!joint.is_empty()).then_some(&joint[..])) {
            table = table.gather(&group.iter().map(|&(label, index, _)| (label, index)).collect_vec())?;
        }
        table.arranged(&(0..rank).collect_vec())
    }

    /// `sizes` elements along each axis, `steps` apart. The starts have rank 0, and a run may compute them.
    pub fn window(self, starts: &[Self], sizes: &[Dim], steps: &[i64]) -> Result<Self> {
        let rank = self.rank();
        ensure!([starts.len(), sizes.len(), steps.len()] == [rank; 3], "the slice must have {rank} axes");
        let mut x = self;
        for (axis, &start, size, &step) in izip!(0.., starts, sizes, steps) {
            x = match start.as_size()? {
                Some(start) => x.strided(axis, start, size, step)?,
                None => x.gather(axis, self.draft().iota(size)?.cast(start.dtype()) * step + start)?,
            };
        }
        Ok(x)
    }
}

impl<'d> Labelled<'d> {
    /// Replaces the axes of these labels by those along which their indices vary.
    fn gather(self, indices: &[(Label, Expr<'d>)]) -> Result<Self> {
        let (old, indices): (Vec<_>, Vec<_>) = indices.iter().copied().unzip();
        let new = indices.iter().flat_map(|&index| varying_axes(index)).sorted().dedup().collect_vec();
        let squeezed = |index: &Expr<'d>| Self::new(*index, index.all_axes())?.arranged(&new);
        let indices: Vec<_> = indices.iter().map(squeezed).try_collect()?;
        let mut others = self.labels.clone();
        others.retain(|label| !old.contains(label));
        if let [index] = indices[..] {
            let axis = self.labels.iter().take_while(|&&label| label != old[0]).count();
            others.splice(axis..axis, new);
            return Self::new(self.value.gather(axis, index)?, others);
        }
        let table = self.arranged(&[&old[..], &others].concat())?;
        Self::new(table.gather_at(&indices)?, [new, others].concat())
    }
}
