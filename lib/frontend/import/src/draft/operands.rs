//! Reads the operands that decide an op's attributes: axes, sizes, bounds and scales.

use anyhow::{Context, Result, bail, ensure};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Tensor};

use super::known::{Basis, LARGEST_KNOWN};
use super::{Expr, symbolic};
use crate::diagnostics::misfit;

impl Expr<'_> {
    /// The value of an operand that the compiler must know.
    pub fn to_tensor(self, what: &str) -> Result<Tensor> {
        let Some(tensor) = self.known_tensor(Basis::Run)? else {
            bail!(
                "{what} must be known when compiling, and cannot come from {}",
                self.draft().explain_unknown(self.id())
            );
        };
        ensure!(tensor.len() <= LARGEST_KNOWN, "{what} has too many elements, {}", tensor.len());
        self.draft().spend(tensor.len())?;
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
            Some(size) if size.always_lt(0) => Err(misfit(format!("{what} holds the negative size {size}"))),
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
