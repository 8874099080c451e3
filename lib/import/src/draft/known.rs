//! What is known about a value when compiling. It is worked out only when an importer asks.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Scalar, Tensor};

use super::{Definition, Draft, Expr, ValueId, symbolic};

/// Larger results are left to constant folding. Shapes, axes and bounds are far smaller.
pub const MOST_ELEMENTS: usize = 1 << 16;
/// A larger input is data, which a model is not specialised on.
const MOST_GIVEN_ELEMENTS: usize = 64;

#[derive(Clone)]
pub enum Known {
    Tensor(Tensor),
    /// Whole numbers in row-major order, some of them symbolic or unknown.
    Elements(Vec<Option<Dim>>),
    Nothing,
}

/// What a question may rely on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Model,
    /// Also the inputs of the run at hand. The result then holds for those values alone.
    Run,
}

#[derive(Default)]
pub struct Memory {
    answers: RefCell<BTreeMap<(ValueId, Basis), Known>>,
}

impl Memory {
    pub fn forget_from(&self, first: ValueId) {
        self.answers.borrow_mut().split_off(&(first, Basis::Model));
    }
}

impl Draft {
    /// Uses a stack of its own, as chains of values can be longer than the call stack allows.
    fn know(&self, target: ValueId, basis: Basis) -> Result<Known> {
        let (values, mut answers) = (self.values(), self.known.answers.borrow_mut());
        let mut pending = vec![target];
        while let Some(&id) = pending.last() {
            let value = &values[id.0];
            let size = value.ty.elements().as_fixed().filter(|_| value.ty.is_fixed());
            let answer = match &value.definition {
                _ if answers.contains_key(&(id, basis)) => {
                    pending.pop();
                    continue;
                }
                Definition::Constant(tensor) => Known::Tensor(tensor.clone()),
                Definition::Input { given: Some(tensor), .. }
                    if basis == Basis::Run && tensor.len() <= MOST_GIVEN_ELEMENTS =>
                {
                    Known::Tensor(tensor.clone())
                }
                Definition::Op(op, operands) if size.is_some_and(|size| size <= MOST_ELEMENTS) => {
                    let waiting = pending.len();
                    pending
                        .extend(operands.iter().filter(|&&operand| !answers.contains_key(&(operand, basis))));
                    if pending.len() > waiting {
                        continue;
                    }
                    let operands = operands.iter().map(|&id| (&answers[&(id, basis)], &values[id.0].ty));
                    symbolic::evaluate(op, &operands.collect::<Vec<_>>(), &value.ty)?
                }
                _ => Known::Nothing,
            };
            answers.insert((id, basis), answer);
        }
        Ok(answers[&(target, basis)].clone())
    }
}

impl Expr<'_> {
    pub(super) fn known_tensor(self, basis: Basis) -> Result<Option<Tensor>> {
        if basis == Basis::Run
            && let Some(tensor) = self.constant_tensor()?
        {
            return Ok(Some(tensor));
        }
        Ok(match self.draft().know(self.id(), basis)? {
            Known::Tensor(tensor) => Some(tensor),
            _ => None,
        })
    }

    /// The value, if it is the same in every run.
    pub fn constant_tensor(self) -> Result<Option<Tensor>> {
        self.known_tensor(Basis::Model)
    }

    /// The one number that all elements hold in every run, if there is one.
    pub fn constant_value(self) -> Result<Option<Scalar>> {
        Ok(self.constant_tensor()?.and_then(|tensor| tensor.uniform_value()))
    }

    /// The value of an operand that the compiler must know.
    pub fn to_tensor(self, what: &str) -> Result<Tensor> {
        let tensor = self.known_tensor(Basis::Run)?.with_context(|| {
            format!(
                "{what} must be known when compiling, but depends on the model's inputs\n  \
                 help: make it a constant in the model, or fix the sizes that it comes from with --input-shape; \
                 `ge run` on the source model can also take it from the inputs"
            )
        })?;
        ensure!(tensor.len() <= MOST_ELEMENTS, "{what} has too many elements, {}", tensor.len());
        Ok(tensor)
    }

    pub fn to_ints(self, what: &str) -> Result<Vec<i64>> {
        ensure!(!self.dtype().is_float(), "{what} must be integers, not {}", self.dtype());
        Ok(self.to_tensor(what)?.to_i64())
    }

    pub fn to_floats(self, what: &str) -> Result<Vec<f64>> {
        Ok(self.to_tensor(what)?.to_f64())
    }

    pub fn to_int(self, what: &str) -> Result<i64> {
        only(self.to_ints(what)?, what)
    }

    pub fn to_float(self, what: &str) -> Result<f64> {
        only(self.to_floats(what)?, what)
    }

    /// The elements of a short list of integers, as far as they are known.
    pub(super) fn known_elements(self, what: &str) -> Result<Vec<Option<Dim>>> {
        ensure!(self.dtype().is_integer(), "{what} must be integers, not {}", self.dtype());
        let mut elements = Vec::new();
        for basis in [Basis::Model, Basis::Run] {
            let known = self.draft().know(self.id(), basis)?;
            let Some(listed) = symbolic::elements(&known, &self.ty()) else {
                bail!("{what} must be a short list of a fixed length, not {}", self.ty());
            };
            elements = listed;
            if elements.iter().all(Option::is_some) {
                break;
            }
        }
        Ok(elements)
    }

    /// Gives a new symbol the value of this i64 of rank 0 in each run.
    pub(super) fn bind(self, most: i64) -> Result<Dim> {
        let count = self.draft().fresh_symbol(most);
        self.apply(Op::Arange { count: count.clone() })?;
        Ok(count)
    }

    /// The elements as sizes. One that only a run can tell becomes a new symbol.
    pub fn to_sizes(self, what: &str) -> Result<Vec<Dim>> {
        let size = |(index, known): (usize, Option<Dim>)| match known {
            Some(size) if size.always_lt(0) => bail!("{what} holds the negative size {size}"),
            Some(size) => Ok(size),
            None => self.flatten()?.at(0, index)?.cast(DType::I64).bind(i64::MAX),
        };
        self.known_elements(what)?.into_iter().enumerate().map(size).collect()
    }

    pub fn to_size(self, what: &str) -> Result<Dim> {
        only(self.to_sizes(what)?, what)
    }

    /// The elements as signed positions, for a user to whom all beyond `reach` from zero are alike.
    pub fn to_positions(self, what: &str, reach: Dim) -> Result<Vec<Dim>> {
        let position = |(index, known): (usize, Option<Dim>)| match known {
            Some(position) => Ok(position),
            None => {
                let value = self.flatten()?.at(0, index)?.cast(DType::I64).clamp(-&reach, reach.clone());
                Ok((value + reach.clone()).bind((&reach * 2).as_int().unwrap_or(i64::MAX))? - &reach)
            }
        };
        self.known_elements(what)?.into_iter().enumerate().map(position).collect()
    }

    /// The elements as amounts of either sign.
    pub fn to_offsets(self, what: &str) -> Result<Vec<Dim>> {
        let offset = |(index, known): (usize, Option<Dim>)| match known {
            Some(offset) => Ok(offset),
            None => {
                let value = self.flatten()?.at(0, index)?.cast(DType::I64);
                Ok(value.max(0).bind(i64::MAX)? - (-value).max(0).bind(i64::MAX)?)
            }
        };
        self.known_elements(what)?.into_iter().enumerate().map(offset).collect()
    }
}

fn only<T>(values: Vec<T>, what: &str) -> Result<T> {
    let count = values.len();
    values
        .into_iter()
        .next()
        .filter(|_| count == 1)
        .with_context(|| format!("{what} must be one value, not {count}"))
}
