//! The `affine` dialect's arithmetic on indices.

use anyhow::{Result, ensure};
use mlir_sys::*;

use crate::{Attribute, Builder, Context, FromAttribute, ToAttribute, Type, Value};

pub const APPLY: &str = "affine.apply";
pub const MIN: &str = "affine.min";
pub const MAX: &str = "affine.max";
/// The attribute that holds the [`Map`] of each of these ops.
pub const MAP: &str = "map";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Mul,
    Mod,
    FloorDiv,
    CeilDiv,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Constant(i64),
    /// Counts the dimensions first, and then the symbols.
    Operand(usize),
    Binary(Operator, Box<(Expr, Expr)>),
}

/// An `affine_map`. When it is written, all its operands are dimensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map {
    pub operands: usize,
    pub results: Vec<Expr>,
}

/// Builds the op that [`APPLY`], [`MIN`] or [`MAX`] names.
pub fn build<'ir>(
    builder: &Builder<'ir>,
    name: &str,
    results: Vec<Expr>,
    operands: &[Value<'ir>],
) -> Value<'ir> {
    let op = builder.op(name).operands(operands).results(&[Type::index(builder.context())]);
    op.attribute(MAP, Map { operands: operands.len(), results }).insert().result(0)
}

impl Expr {
    #[must_use]
    pub fn with(self, operator: Operator, right: Self) -> Self {
        Self::Binary(operator, Box::new((self, right)))
    }

    fn to_mlir(&self, context: Context) -> MlirAffineExpr {
        // SAFETY: the expressions that are combined were just made in this context.
        unsafe {
            match self {
                Self::Constant(value) => mlirAffineConstantExprGet(context.raw, *value),
                Self::Operand(position) => mlirAffineDimExprGet(context.raw, *position as isize),
                Self::Binary(operator, operands) => {
                    let (left, right) = (operands.0.to_mlir(context), operands.1.to_mlir(context));
                    match operator {
                        Operator::Add => mlirAffineAddExprGet(left, right),
                        Operator::Mul => mlirAffineMulExprGet(left, right),
                        Operator::Mod => mlirAffineModExprGet(left, right),
                        Operator::FloorDiv => mlirAffineFloorDivExprGet(left, right),
                        Operator::CeilDiv => mlirAffineCeilDivExprGet(left, right),
                    }
                }
            }
        }
    }

    fn from_mlir(raw: MlirAffineExpr, dimensions: usize) -> Self {
        // SAFETY: `raw` is a part of a live map. Each kind is tested before it is read, and what is
        // neither a constant, a dimension nor a symbol is binary.
        unsafe {
            let operator = if mlirAffineExprIsAConstant(raw) {
                return Self::Constant(mlirAffineConstantExprGetValue(raw));
            } else if mlirAffineExprIsADim(raw) {
                return Self::Operand(mlirAffineDimExprGetPosition(raw) as usize);
            } else if mlirAffineExprIsASymbol(raw) {
                return Self::Operand(dimensions + mlirAffineSymbolExprGetPosition(raw) as usize);
            } else if mlirAffineExprIsAAdd(raw) {
                Operator::Add
            } else if mlirAffineExprIsAMul(raw) {
                Operator::Mul
            } else if mlirAffineExprIsAMod(raw) {
                Operator::Mod
            } else if mlirAffineExprIsAFloorDiv(raw) {
                Operator::FloorDiv
            } else {
                Operator::CeilDiv
            };
            let left = Self::from_mlir(mlirAffineBinaryOpExprGetLHS(raw), dimensions);
            left.with(operator, Self::from_mlir(mlirAffineBinaryOpExprGetRHS(raw), dimensions))
        }
    }
}

impl ToAttribute for Map {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        let mut results: Vec<_> = self.results.iter().map(|result| result.to_mlir(context)).collect();
        let (operands, count) = (self.operands as isize, results.len() as isize);
        // SAFETY: the list goes with its length, and is copied.
        Attribute::wrap(unsafe {
            mlirAffineMapAttrGet(mlirAffineMapGet(context.raw, operands, 0, count, results.as_mut_ptr()))
        })
    }
}

impl FromAttribute<'_> for Map {
    fn from_attribute(attribute: Attribute<'_>) -> Result<Self> {
        ensure!(mlir!(mlirAttributeIsAAffineMap(attribute)), "{attribute} is not an affine map");
        // SAFETY: it is a map, and each index is below the count of its results.
        unsafe {
            let map = mlirAffineMapAttrGetValue(attribute.raw);
            let dimensions = mlirAffineMapGetNumDims(map) as usize;
            let result = |at| Expr::from_mlir(mlirAffineMapGetResult(map, at), dimensions);
            Ok(Self {
                operands: mlirAffineMapGetNumInputs(map) as usize,
                results: (0..mlirAffineMapGetNumResults(map)).map(result).collect(),
            })
        }
    }
}
