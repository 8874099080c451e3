//! What FixPipe and the bias table can do of the maps that follow a drain.

use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp};
use ge_tensor::DType;

use crate::tile::{Elementwise, Formula, TermId};

/// The sums start from a bias, are scaled, have their negative ones scaled again, and are rounded. Only
/// the last rounding is kept of those that the maps had.
pub struct Epilogue<Row> {
    /// Of the accumulator.
    sums: DType,
    pub bias: Option<Row>,
    pub scale: f64,
    pub column_scales: Option<Row>,
    /// That of a plain ReLU is 0.
    pub slope: Option<f64>,
    pub dtype: DType,
}

/// What a map's inputs are to an epilogue.
pub trait Inputs<Row> {
    fn is_sums(&self, input: usize) -> bool;

    /// The input, if it has one value for each column and comes straight from GM, and its type there.
    fn row(&self, input: usize) -> Option<(Row, DType)>;
}

impl<Row> Epilogue<Row> {
    /// That of a drain.
    pub fn new(sums: DType, scale: f64, relu: bool, dtype: DType) -> Self {
        Self { sums, bias: None, scale, column_scales: None, slope: relu.then_some(0.0), dtype }
    }

    /// Takes in all that leads from the sums to a term, or fails.
    pub fn extend(&mut self, formula: &Formula, id: TermId, inputs: &impl Inputs<Row>) -> Option<()> {
        let term = &formula.terms[id.0];
        match (&term.op, &term.inputs[..]) {
            (Elementwise::Input(input), _) => inputs.is_sums(*input).then_some(()),
            (Elementwise::Convert(Rounding::Nearest), &[x]) => {
                self.extend(formula, x, inputs)?;
                let from = std::mem::replace(&mut self.dtype, term.dtype);
                let is_only_rounding = match (from, term.dtype) {
                    (DType::F32, DType::F16 | DType::Bf16) => true,
                    (DType::I32, DType::F32) => self.sums == DType::I32 && self.scale == 1.0,
                    _ => false,
                };
                is_only_rounding.then_some(())
            }
            (Elementwise::Unary(VUnaryOp::Relu), &[x]) => {
                self.extend(formula, x, inputs)?;
                self.slope.replace(0.0).is_none().then_some(())
            }
            (Elementwise::WithScalar(VScalarOp::Mul, factor), &[x]) => {
                self.extend(formula, x, inputs)?;
                (self.is_unscaled() && self.dtype.is_float()).then(|| self.scale = factor.as_f64())
            }
            (Elementwise::Binary(op @ (VBinaryOp::Add | VBinaryOp::Mul)), &[a, b]) => {
                let with_row = |(x, row)| Some((x, row_of(formula, row, inputs)?));
                let (x, (row, dtype)) = [(a, b), (b, a)].into_iter().find_map(with_row)?;
                self.extend(formula, x, inputs)?;
                let (is_exact, place) = match op {
                    VBinaryOp::Add if self.sums == DType::I32 => {
                        (self.dtype == DType::I32 && self.is_unscaled(), &mut self.bias)
                    }
                    VBinaryOp::Add => (self.dtype.is_float() && self.is_unscaled(), &mut self.bias),
                    _ => (dtype == DType::F32 && self.is_unscaled(), &mut self.column_scales),
                };
                (is_exact && place.replace(row).is_none()).then_some(())
            }
            (Elementwise::Select { .. }, _) => {
                let (x, slope) = as_leaky_relu(formula, id)?;
                self.extend(formula, x, inputs)?;
                (self.dtype.is_float() && self.slope.replace(slope).is_none()).then_some(())
            }
            _ => None,
        }
    }

    fn is_unscaled(&self) -> bool {
        self.scale == 1.0 && self.column_scales.is_none() && self.slope.is_none()
    }
}

fn row_of<Row>(formula: &Formula, id: TermId, inputs: &impl Inputs<Row>) -> Option<(Row, DType)> {
    inputs.row(widened_input(formula, id)?)
}

/// The input that a term is, as it stands or widened from a 16-bit float.
pub fn widened_input(formula: &Formula, id: TermId) -> Option<usize> {
    let term = &formula.terms[id.0];
    match (&term.op, &term.inputs[..]) {
        (Elementwise::Input(input), _) => Some(*input),
        (Elementwise::Convert(_), &[x]) if term.dtype == DType::F32 && formula.terms[x.0].dtype.is_half() => {
            widened_input(formula, x)
        }
        _ => None,
    }
}

/// The `x` and the `slope`, if a term is `if x < 0 { x * slope } else { x }`.
fn as_leaky_relu(formula: &Formula, id: TermId) -> Option<(TermId, f64)> {
    let term = &formula.terms[id.0];
    let (Elementwise::Select { predicate, right: Some(zero), otherwise: None }, &[x, then, otherwise]) =
        (&term.op, &term.inputs[..])
    else {
        return None;
    };
    let (kept, scaled) = match predicate {
        Comparison::Lt | Comparison::Le => (otherwise, then),
        Comparison::Gt | Comparison::Ge => (then, otherwise),
        _ => return None,
    };
    let scaled = &formula.terms[scaled.0];
    match scaled.op {
        Elementwise::WithScalar(VScalarOp::Mul, slope) if zero.as_f64() == 0.0 && kept == x => {
            (scaled.inputs == [x] && slope.as_f64() != 0.0).then_some((x, slope.as_f64()))
        }
        _ => None,
    }
}
