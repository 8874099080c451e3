//! Ranks that only a run can tell, as that of a Squeeze on an open axis.
//!
//! A value has one rank. So the node fails with its [`Question`], and the front end imports it and all
//! that follows once for each answer, as the two sides of a branch.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Formatter};

use anyhow::{Error, Result};
use ge_ops::{Op, Predicate};
use ge_tensor::Dim;

use super::branches::Side;
use super::known::{Basis, Known};
use super::{Definition, Draft, Expr, ValueId, symbolic};
use crate::diagnostics::question_in;

/// Each question may double what follows it.
const MOST_FORKS: usize = 32;
/// A question whose other answer does not suit the model adds no code, but it does take stack.
const MOST_ASSUMPTIONS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// A formula that is 1 or 0.
    Sizes(Dim),
    /// One bool.
    Value(ValueId),
}

/// The error of a node that needs an answer. Its text is for a front end that cannot get one.
#[derive(Debug)]
pub struct Undecided {
    pub question: Question,
    message: String,
}

impl Display for Undecided {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Undecided {}

#[derive(Default)]
pub struct Cases {
    assumed: RefCell<Vec<(Question, bool)>>,
    forks: Cell<usize>,
}

impl Question {
    /// Equal for conditions that ask the same of the same sizes.
    pub(super) fn of(condition: Expr) -> Result<Self> {
        let (draft, mut id) = (condition.draft(), condition.id());
        if let Known::Elements(elements) = draft.know(id, Basis::Model)?
            && let [Some(formula)] = &elements[..]
        {
            return Ok(Self::Sizes(formula.clone()));
        }
        while let Definition::Op(Op::Reshape { .. }, operands) = &draft.values()[id.0].definition {
            id = operands[0];
        }
        Ok(Self::Value(id))
    }

    pub(super) fn undecided(self, message: String) -> Error {
        Undecided { question: self, message }.into()
    }

    pub(super) fn condition<'d>(&self, draft: &'d Draft) -> Result<Expr<'d>> {
        match self {
            Self::Sizes(formula) => Ok(draft.dim(formula.clone()).ne(0)),
            Self::Value(id) => draft.expr(*id).reshape(&[]),
        }
    }

    /// Whether what it asks about still exists.
    fn can_be_asked(&self, draft: &Draft) -> bool {
        match self {
            Self::Sizes(formula) => {
                formula.symbols().iter().all(|symbol| draft.live_symbols.borrow().contains(symbol))
            }
            Self::Value(id) => id.0 < draft.values().len(),
        }
    }
}

impl Draft {
    /// The answer in the case that is being imported, if it has one.
    pub(super) fn assumed(&self, question: &Question) -> Option<bool> {
        self.cases.assumed.borrow().iter().find_map(|(asked, answer)| match (asked, question) {
            _ if asked == question => Some(*answer),
            (Question::Sizes(a), Question::Sizes(b)) if (a + b).is_one() => Some(!answer),
            _ => None,
        })
    }

    /// `error` is that of a node in an [attempt](Self::attempt). If it has a question, this gives the results
    /// of `rest` under each answer. Only the model's own outputs may then differ in rank.
    pub fn in_cases<'d>(
        &'d self,
        error: Error,
        gives_outputs: bool,
        rest: &dyn Fn() -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Expr<'d>>> {
        let Cases { assumed, forks } = &self.cases;
        let has_room = || forks.get() < MOST_FORKS && assumed.borrow().len() < MOST_ASSUMPTIONS;
        let Some(question) = question_in(&error).filter(|question| question.can_be_asked(self) && has_room())
        else {
            return Err(error);
        };
        let (start, forks_before) = (self.mark(), forks.get());
        let sides = [true, false].map(|answer| {
            assumed.borrow_mut().push((question.clone(), answer));
            let side = Side::import(self, |block| self.inside(block, rest));
            assumed.borrow_mut().pop();
            side
        });
        match sides {
            [Ok(yes), Ok(no)] if gives_outputs || yes.agrees_in_rank(&no) => {
                forks.set(forks.get() + 1);
                self.join(&question, [yes, no], start)
            }
            // The graph around this one can take the question up.
            [Ok(_), Ok(_)] => {
                forks.set(forks_before);
                Err(error)
            }
            // Any error may come of the wrong rank.
            sides => self.keep_only_side(&question, sides, |error| question_in(error).is_none()),
        }
    }
}

impl Expr<'_> {
    /// The axes of size 1.
    pub fn unit_axes(self) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for (axis, size) in self.shape().iter().enumerate() {
            let formula = symbolic::compare(Predicate::Eq, size, &Dim::ONE);
            let (known, question) = (formula.as_int().map(|truth| truth == 1), Question::Sizes(formula));
            let is_unit = known.or(self.draft().assumed(&question)).ok_or_else(|| {
                let help = "name the axes, or fix the size with --input-shape";
                question.undecided(format!(
                    "only a run can tell if axis {axis} of {} has size 1\n  help: {help}",
                    self.ty()
                ))
            })?;
            axes.extend(is_unit.then_some(axis));
        }
        Ok(axes)
    }
}
