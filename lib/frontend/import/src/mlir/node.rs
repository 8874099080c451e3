//! An op as its importer sees it. Nothing has verified one of a dialect that is not linked, so every
//! access here is checked.

use anyhow::{Context, Result, ensure};
use ge_ir::{Attribute, Block, FromAttribute, Operation, Type};
use ge_tensor::{DType, Dim, Scalar, Tensor};
use itertools::Itertools;

use super::scope::Scope;
use super::types;
use crate::draft::{Draft, Expr};

/// In a list of sizes or offsets, this stands for the next operand.
const DYNAMIC: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub op: Operation<'a>,
    pub scope: &'a Scope<'a>,
    pub inputs: &'a [Expr<'a>],
}

impl<'a> Node<'a> {
    pub fn draft(self) -> &'a Draft {
        self.scope.program.draft
    }

    pub fn input(self, index: usize) -> Result<Expr<'a>> {
        self.inputs.get(index).copied().with_context(|| format!("it has no operand {index}"))
    }

    /// All operands, which must be `N`.
    pub fn operands<const N: usize>(self) -> Result<[Expr<'a>; N]> {
        self.inputs
            .try_into()
            .ok()
            .with_context(|| format!("it takes {N} operands, not {}", self.inputs.len()))
    }

    /// The operands from this one on.
    pub fn rest(self, first: usize) -> &'a [Expr<'a>] {
        self.inputs.get(first..).unwrap_or_default()
    }

    /// One of several lists of operands.
    pub fn group(self, index: usize) -> Result<&'a [Expr<'a>]> {
        let sizes: Vec<usize> = self.attr("operandSegmentSizes")?;
        let group = sizes.get(index).and_then(|&size| self.rest(sizes[..index].iter().sum()).get(..size));
        group.context("its lists of operands have the wrong lengths")
    }

    pub fn attr<T: FromAttribute<'a>>(self, name: &str) -> Result<T> {
        self.op.required_attribute(name)
    }

    pub fn optional<T: FromAttribute<'a>>(self, name: &str) -> Result<Option<T>> {
        self.op.attribute(name)
    }

    /// A list of different axes of a tensor of this rank.
    pub fn axes(self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let axes: Vec<usize> = self.attr(name)?;
        let is_valid = axes.iter().all(|&axis| axis < rank) && axes.iter().all_unique();
        ensure!(is_valid, "`{name}` is {axes:?}, which does not name different axes among {rank}");
        Ok(axes)
    }

    /// The numbers of an attribute as scalars, with `operands` in the places of those that a run computes.
    pub fn mixed(self, name: &str, operands: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let mut operands = operands.iter().copied();
        let entry = |number| match number {
            DYNAMIC => operands.next().with_context(|| format!("`{name}` lacks an operand")),
            _ => Ok(self.draft().scalar(DType::I64, number)),
        };
        self.attr::<Vec<i64>>(name)?.into_iter().map(entry).collect()
    }

    /// The word of an enum such as `#stablehlo<comparison_direction LT>`.
    pub fn keyword(self, name: &str) -> Result<Option<String>> {
        let word = |attribute: Attribute| {
            let text = attribute.to_string();
            text.split([' ', '<', '>']).rfind(|word| !word.is_empty()).unwrap_or_default().to_owned()
        };
        Ok(self.optional(name)?.map(word))
    }

    /// The tensor or the scalar in an attribute.
    pub fn constant(self, name: &str) -> Result<Expr<'a>> {
        let (attribute, dtype) = (self.attr::<Attribute>(name)?, self.dtype()?);
        if !self.result_type()?.is_tensor() {
            return Ok(self.draft().scalar(dtype, attribute.get::<Scalar>()?));
        }
        let tensor = attribute.indices().map_or_else(|| attribute.get::<Tensor>(), Ok)?;
        match tensor.as_splat() {
            Some(value) => self.draft().full(tensor.dtype(), &tensor.ty().shape, value),
            None => self.draft().constant(tensor),
        }
    }

    /// The one block of a region.
    pub fn block(self, region: usize) -> Result<Block<'a>> {
        let blocks = self.op.regions().get(region).map(|region| region.blocks()).unwrap_or_default();
        blocks.into_iter().exactly_one().ok().with_context(|| format!("region {region} must have one block"))
    }

    /// What a region yields that a run may skip.
    pub fn run_conditionally(self, region: usize, arguments: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let scope = self.scope.conditional();
        let results = scope.run(self.block(region)?, arguments)?;
        Ok(results.into_iter().map(|result| self.draft().expr(result.id())).collect())
    }

    pub fn result_type(self) -> Result<Type<'a>> {
        Ok(self.op.results().first().context("it has no result")?.ty())
    }

    /// The element type that the first result is declared with.
    pub fn dtype(self) -> Result<DType> {
        types::dtype(self.result_type()?)
    }

    /// The shape that the first result is declared with, which must be fixed.
    pub fn shape(self) -> Result<Vec<Dim>> {
        Ok(ge_tensor::dims(types::fixed_sizes(self.result_type()?)?))
    }

    /// That shape with a scalar of `sizes` for each `?`.
    pub fn shape_with(self, sizes: &[Expr<'a>]) -> Result<Vec<Dim>> {
        let mut sizes = sizes.iter();
        let size = |declared: Option<usize>| match declared {
            Some(size) => Ok(size.into()),
            None => sizes.next().context("a size is missing")?.to_size("a size"),
        };
        types::sizes(self.result_type()?).into_iter().map(size).collect()
    }
}
