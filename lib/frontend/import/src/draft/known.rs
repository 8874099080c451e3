//! What is known about a value when compiling. It is worked out only when an importer asks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use anyhow::Result;
use ge_ops::Op;
use ge_tensor::{Dim, Scalar, Tensor, TensorType};

use super::limits::symbol_names;
use super::{Definition, Draft, Expr, ValueId, symbolic};
use crate::diagnostics::misfit;

/// Larger results are left to constant folding. Shapes, axes and bounds are far smaller.
pub const LARGEST_KNOWN: usize = 1 << 16;
/// How many elements all evaluations together may read and write. Their results are kept.
const EVALUATION_BUDGET: usize = 1 << 26;
/// An op on this few elements is evaluated whatever is left of the budget.
const FREE_EVALUATION: usize = 256;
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
    /// What has been spent of [`EVALUATION_BUDGET`].
    evaluated: Cell<usize>,
    /// The last input, with at least one element, whose given value was read.
    given: Cell<Option<ValueId>>,
    /// Whether the current node has got an answer that holds only for the run at hand.
    relies_on_run: Cell<bool>,
}

impl Memory {
    /// Imports a node. If that relied on given values, this also returns an input that has one.
    pub fn watch<T>(&self, import: impl FnOnce() -> T) -> (T, Option<ValueId>) {
        let outer = self.relies_on_run.take();
        let result = import();
        let relied = self.relies_on_run.replace(outer);
        (result, self.given.get().filter(|_| relied))
    }

    pub fn forget_from(&self, first: ValueId) {
        self.answers.borrow_mut().split_off(&(first, Basis::Model));
    }

    /// Whether an op on this many elements may still be evaluated. If so, it is paid for.
    fn affords(&self, elements: usize) -> bool {
        if elements <= FREE_EVALUATION {
            return true;
        }
        let total = self.evaluated.get().saturating_add(elements);
        if total <= EVALUATION_BUDGET {
            self.evaluated.set(total);
        }
        total <= EVALUATION_BUDGET
    }
}

impl Draft {
    /// Uses a stack of its own, as chains of values can be longer than the call stack allows.
    pub(super) fn know(&self, target: ValueId, basis: Basis) -> Result<Known> {
        let (values, mut answers) = (self.values(), self.known.answers.borrow_mut());
        let mut pending = vec![target];
        while let Some(&id) = pending.last() {
            let value = &values[id.0];
            let size = value.ty.elements().as_fixed().filter(|_| value.ty.is_fixed()).unwrap_or(usize::MAX);
            let answer = match &value.definition {
                _ if answers.contains_key(&(id, basis)) => {
                    pending.pop();
                    continue;
                }
                Definition::Constant(tensor) => Known::Tensor(tensor.clone()),
                Definition::Input { given: Some(tensor), .. }
                    if basis == Basis::Run && tensor.len() <= MOST_GIVEN_ELEMENTS =>
                {
                    if !tensor.is_empty() {
                        self.known.given.set(Some(id));
                    }
                    Known::Tensor(tensor.clone())
                }
                // A window's work is not bounded by its result, and no shape is computed with one.
                Definition::Op(Op::Conv { .. } | Op::Pool { .. }, _) => Known::Nothing,
                Definition::Op(op, operands) if size <= LARGEST_KNOWN => {
                    let waiting = pending.len();
                    pending
                        .extend(operands.iter().filter(|&&operand| !answers.contains_key(&(operand, basis))));
                    if pending.len() > waiting {
                        continue;
                    }
                    let operands: Vec<_> =
                        operands.iter().map(|&id| (&answers[&(id, basis)], &values[id.0].ty)).collect();
                    if self.known.affords(evaluated_elements(op, &operands, size)) {
                        symbolic::evaluate(op, &operands, &value.ty)
                            .map_err(|error| misfit(format!("{error:#}")))?
                    } else {
                        Known::Nothing
                    }
                }
                _ => Known::Nothing,
            };
            answers.insert((id, basis), answer);
        }
        let answer = answers[&(target, basis)].clone();
        // The model's own knowledge is always asked for first.
        if basis == Basis::Run && !matches!(answer, Known::Nothing) {
            self.known.relies_on_run.set(true);
        }
        Ok(answer)
    }

    /// Why a value that [`Self::know`] was asked about is not known, and what to do about it.
    pub(super) fn explain_unknown(&self, mut id: ValueId) -> String {
        let (values, answers) = (self.values(), self.known.answers.borrow());
        let is_unknown = |id: &&ValueId| {
            matches!(answers.get(&(**id, Basis::Run)), Some(Known::Nothing | Known::Elements(_)))
        };
        while let Definition::Op(_, operands) = &values[id.0].definition
            && let Some(&operand) = operands.iter().find(is_unknown)
        {
            id = operand;
        }
        let ty = &values[id.0].ty;
        let open_size = match &values[id.0].definition {
            Definition::Input { name, .. } => {
                let mut text = format!(
                    "the model's input {name:?}\n  help: export the model with {name:?} as a constant"
                );
                if ty.elements().always_le(MOST_GIVEN_ELEMENTS) || !ty.is_fixed() {
                    text +=
                        ", or give its value to `ge run MODEL --inputs FILE`, which compiles for that value";
                }
                return text;
            }
            Definition::Op(Op::DimValue(size), _) => Some(size),
            _ => ty.shape.iter().find(|size| size.as_int().is_none()),
        };
        match open_size {
            Some(size) => format!("the open size {}\n  help: fix it with --input-shape", symbol_names(size)),
            None => "a value that only a run computes\n  help: export the model with a constant in its place"
                .to_owned(),
        }
    }
}

/// How many elements evaluating an op reads and writes, if it gives `results` of them.
fn evaluated_elements(op: &Op, operands: &[(&Known, &TensorType)], results: usize) -> usize {
    let lengths: Vec<_> = operands
        .iter()
        .filter_map(|(known, _)| if let Known::Tensor(tensor) = known { Some(tensor.len()) } else { None })
        .collect();
    match op {
        Op::Splat(_) | Op::Reshape { .. } => 0,
        _ if lengths.len() < operands.len() => 0,
        Op::Slice { .. } | Op::Gather { .. } => results,
        Op::MatMul { .. } => operands[0]
            .1
            .shape
            .last()
            .and_then(Dim::as_fixed)
            .unwrap_or(0)
            .saturating_mul(results)
            .max(results),
        _ => results + lengths.iter().sum::<usize>(),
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
}
