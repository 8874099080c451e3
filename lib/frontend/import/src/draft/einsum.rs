//! Einstein summation, as transposes and matrix products.

use anyhow::{Context, Result, ensure};
use ge_ops::Predicate;
use ge_tensor::Dim;
use itertools::Itertools;

use super::Expr;

/// Each product looks through the labels of all later terms.
const MOST_TERMS: usize = 1024;

/// Sorts as the implicit result does: the axes of an ellipsis first, then the letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    /// An axis of the ellipsis, counted down to its last axis, which is -1.
    Batch(isize),
    Letter(char),
}

/// Stands for [`Expr::product`].
type Multiply<'a, 'd> = &'a dyn Fn(Expr<'d>, Expr<'d>, bool) -> Result<Expr<'d>>;

/// A value with a label for each axis.
struct Term<'d> {
    value: Expr<'d>,
    labels: Vec<Label>,
}

impl<'d> Expr<'d> {
    pub fn einsum(equation: &str, operands: &[Self]) -> Result<Self> {
        Self::einsum_by(equation, operands, &Self::product)
    }

    pub(super) fn einsum_by(equation: &str, operands: &[Self], multiply: Multiply<'_, 'd>) -> Result<Self> {
        let compact: String = equation.split_whitespace().collect();
        let (inputs, output) =
            compact.split_once("->").map_or((&*compact, None), |(left, right)| (left, Some(right)));
        let count = inputs.split(',').count();
        ensure!(count == operands.len(), "{equation:?} has {count} terms for {} inputs", operands.len());
        ensure!(count <= MOST_TERMS, "it has {count} inputs, and the limit is {MOST_TERMS}");
        let mut terms = Vec::new();
        for (text, &value) in inputs.split(',').zip(operands) {
            let letters = text.replace("...", "").chars().count();
            let labels = parse(text, value.rank().saturating_sub(letters))?;
            ensure!(labels.len() == value.rank(), "the term {text:?} does not fit {}", value.ty());
            terms.push(Term { value, labels });
        }

        let all = terms.iter().flat_map(|term| &term.labels).copied().counts();
        let batch_axes = all.keys().filter(|label| matches!(label, Label::Batch(_))).count();
        let is_free = |label: &Label| matches!(label, Label::Batch(_)) || all[label] == 1;
        let output = match output {
            Some(text) => parse(text, batch_axes)?,
            None => all.keys().copied().filter(is_free).sorted().collect(),
        };
        let is_valid = output.iter().all_unique() && output.iter().all(|label| all.contains_key(label));
        ensure!(is_valid, "the result of {equation:?} repeats a label or has a new one");

        let mut rest =
            terms.into_iter().map(Term::without_diagonals).collect::<Result<Vec<_>>>()?.into_iter();
        let mut product = rest.next().context("there is no input")?;
        while let Some(next) = rest.next() {
            let later = rest.as_slice().iter().flat_map(|term| &term.labels);
            product = product.contract(next, &later.chain(&output).copied().collect_vec(), multiply)?;
        }
        product.keeping(&output)?.arranged(&output)
    }
}

fn parse(text: &str, batch_axes: usize) -> Result<Vec<Label>> {
    let letters = |text: &str| {
        ensure!(text.chars().all(|letter| letter.is_ascii_alphabetic()), "{text:?} is not a list of letters");
        Ok(text.chars().map(Label::Letter).collect_vec())
    };
    let Some((before, after)) = text.split_once("...") else { return letters(text) };
    Ok([letters(before)?, (-(batch_axes as isize)..0).map(Label::Batch).collect(), letters(after)?].concat())
}

impl<'d> Term<'d> {
    fn axis(&self, label: &Label) -> usize {
        self.labels.iter().position(|own| own == label).unwrap_or(self.labels.len())
    }

    fn sizes(&self, labels: &[Label]) -> Vec<Dim> {
        labels.iter().map(|label| self.value.dim(self.axis(label))).collect()
    }

    fn arranged(&self, order: &[Label]) -> Result<Expr<'d>> {
        self.value.transpose(&order.iter().map(|label| self.axis(label)).collect_vec())
    }

    /// Takes the diagonal wherever a label stands twice.
    fn without_diagonals(mut self) -> Result<Self> {
        while let Some(second) = (0..self.labels.len()).find(|&axis| self.axis(&self.labels[axis]) != axis) {
            let first = self.axis(&self.labels[second]);
            let size = self.value.dim(first);
            let complaint = format!("axes {first} and {second} share a label but not a size");
            self.value.draft().require(size.clone(), Predicate::Eq, self.value.dim(second), complaint)?;
            let places = self.value.draft().iota(&size)? * (size + 1);
            self.value = self
                .value
                .move_axis(second, first + 1)?
                .merge_axes(first..first + 2)?
                .gather(first, places)?;
            self.labels.remove(second);
        }
        Ok(self)
    }

    /// Sums over all labels but these.
    fn keeping(mut self, kept: &[Label]) -> Result<Self> {
        let summed = self.labels.iter().positions(|label| !kept.contains(label)).collect_vec();
        self.labels.retain(|label| kept.contains(label));
        Ok(Self { value: self.value.sum(&summed)?.squeeze(&summed)?, labels: self.labels })
    }

    /// Multiplies two terms, and sums over the labels that are not `needed` later.
    fn contract(self, other: Self, needed: &[Label], multiply: Multiply<'_, 'd>) -> Result<Self> {
        let left = self.keeping(&[needed, &other.labels].concat())?;
        let right = other.keeping(&[needed, &left.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|label| needed.contains(label));
        let columns = right.labels.iter().copied().filter(|label| !shared.contains(label)).collect_vec();

        let depth = ge_ops::broadcast_shapes(&[&left.sizes(&summed), &right.sizes(&summed)])?;
        let matrices = |term: &Self, free: &[Label], sums_last: bool| {
            let outer = [&batch, free].concat();
            let (first, second) = if sums_last { (free, &summed[..]) } else { (&summed[..], free) };
            let mut shape = term.sizes(&outer);
            let at = if sums_last { outer.len() } else { batch.len() };
            shape.splice(at..at, depth.iter().cloned());
            let value = term.arranged(&[&batch, first, second].concat())?.broadcast_to(&shape)?;
            let split = batch.len() + first.len();
            value.merge_axes(split..value.rank())?.merge_axes(batch.len()..split)
        };
        // The right operand keeps its innermost axis, so that weights stay as they are stored.
        let transposed = right.labels.last().is_some_and(|label| summed.contains(label));
        let (a, b) = (matrices(&left, &rows, true)?, matrices(&right, &columns, transposed)?);
        let last = batch.len() + 1;
        let product = if summed.is_empty() { a * b } else { multiply(a, b, transposed)? };
        let value =
            product.replace_axis(last, &right.sizes(&columns))?.replace_axis(last - 1, &left.sizes(&rows))?;
        Ok(Self { value, labels: [batch, rows, columns].concat() })
    }
}
