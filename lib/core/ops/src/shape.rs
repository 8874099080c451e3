//! Applies the ops' shape rules, and has the parts that several of them share.
//!
//! A rule refuses only sizes that differ for every value of their symbols. What it leaves undecided is
//! a [`Requirement`], to be checked once the symbols are bound.

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, bail, ensure};
use ge_tensor::{DType, Dim, MAX_RANK, TensorType};

use crate::definition::Kind;
use crate::requirement::Checks;
use crate::{Op, Predicate, Requirement};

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
        let ty = self.check_arity(inputs.len()).and_then(|()| {
            ensure!(self.kind() != Kind::Source, "the type of {} must be given", self.name());
            self.apply_rule(c, inputs)
        });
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
        if self.kind() == Kind::Source {
            self.check_arity(inputs.len())?;
            self.apply_rule(c, &[result])?;
            return check_limits(c, result);
        }
        let inferred = self.infer_with(c, inputs)?;
        let complaint = || format!("the result should be {inferred}, not {result}");
        ensure!(inferred.dtype == result.dtype, complaint());
        c.same_shape(&inferred.shape, &result.shape, complaint)
    }

    fn check_arity(&self, count: usize) -> Result<()> {
        let expected = self.operand_roles().len();
        let variadic = matches!(self, Self::Concat { .. }) && count > 0;
        ensure!(count == expected || variadic, "{} takes {expected} operands, not {count}", self.name());
        Ok(())
    }
}

fn check_limits(c: &mut Checks, ty: &TensorType) -> Result<()> {
    ensure!(ty.rank() <= MAX_RANK, "the result has rank {}, and the limit is {MAX_RANK}", ty.rank());
    let complaint = || format!("the result, {ty}, has a negative size");
    ty.shape.iter().try_for_each(|size| c.at_most(&Dim::ZERO, size, complaint))
}

/// The shape that operands of one rank broadcast to.
pub fn broadcast_shapes(shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
    common_shape(&mut Checks::default(), shapes)
}

pub(crate) fn common_shape(c: &mut Checks, shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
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

/// The result of an element-wise op.
pub(crate) fn broadcast_type(c: &mut Checks, dtype: DType, inputs: &[&TensorType]) -> Result<TensorType> {
    let shapes: Vec<_> = inputs.iter().map(|ty| ty.shape.as_slice()).collect();
    Ok(TensorType::new(dtype, common_shape(c, &shapes)?))
}

/// The type of `x`, without its layout.
pub(crate) fn same_type(x: &TensorType) -> TensorType {
    TensorType::new(x.dtype, &x.shape)
}

pub(crate) fn check_accepts(op_name: &str, accepted: bool, dtype: DType) -> Result<()> {
    ensure!(accepted, "{op_name} does not take {dtype}");
    Ok(())
}

pub(crate) fn common_dtype(inputs: &[&TensorType]) -> Result<DType> {
    let first = inputs[0].dtype;
    match inputs.iter().find(|ty| ty.dtype != first) {
        Some(other) => bail!("element types {first} and {} differ", other.dtype),
        None => Ok(first),
    }
}

pub(crate) fn check_axes(axes: &[usize], ty: &TensorType) -> Result<()> {
    if let Some(axis) = axes.iter().find(|&&axis| axis >= ty.rank()) {
        bail!("axis {axis} is out of range for rank {}", ty.rank());
    }
    ensure!(axes.is_sorted_by(|a, b| a < b), "axes {axes:?} must ascend, without repeats");
    Ok(())
}

pub(crate) fn check_lengths(what: &str, lengths: &[usize], rank: usize) -> Result<()> {
    ensure!(lengths.iter().all(|&length| length == rank), "{what} must have {rank} entries each");
    Ok(())
}
