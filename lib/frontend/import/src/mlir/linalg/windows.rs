//! Finds convolutions and pools in a generic's maps, whatever the layout and the number of axes.

use anyhow::Result;
use ge_ir::Value;
use ge_ir::affine::{self, Operator};
use ge_ops::{Op, ReduceOp};
use itertools::Itertools;

use super::nest::{Nest, loops_in};
use crate::draft::{Expr, Label, Labelled, Padding, Sliding};
use crate::mlir::reducer::Join;

/// An axis that is read at `place * stride + tap * dilation`, where only the tap's loop is reduced.
struct Window {
    place: Label,
    stride: usize,
    tap: Label,
    dilation: usize,
}

impl Window {
    fn of(index: &affine::Expr, reduced: &[Label]) -> Option<Self> {
        let term = |term: &affine::Expr| match term {
            affine::Expr::Operand(number) => Some((*number, 1)),
            affine::Expr::Binary(Operator::Mul, operands) => match **operands {
                (affine::Expr::Operand(number), affine::Expr::Constant(factor @ 1..)) => {
                    Some((number, factor as usize))
                }
                _ => None,
            },
            _ => None,
        };
        let affine::Expr::Binary(Operator::Add, operands) = index else { return None };
        let mut terms = [term(&operands.0)?, term(&operands.1)?];
        terms.sort_by_key(|(number, _)| reduced.contains(number));
        let [(place, stride), (tap, dilation)] = terms;
        (!reduced.contains(&place) && reduced.contains(&tap)).then_some(Self { place, stride, tap, dilation })
    }
}

/// A value of the body that reads one operand through windows.
pub struct Windowed<'r, 'a> {
    nest: &'r Nest<'a>,
    reduced: &'r [Label],
    windows: Vec<Window>,
    sliding: Sliding,
    /// The value for each element of that operand. A window's axis has the label of its place.
    image: Labelled<'a>,
}

impl<'r, 'a> Windowed<'r, 'a> {
    pub fn find(nest: &'r Nest<'a>, value: Value<'a>, reduced: &'r [Label]) -> Result<Option<Self>> {
        let (operands, asked) = nest.sources(value)?;
        let slides = |&&number: &&usize| {
            nest.accesses[number].indices.iter().any(|index| Window::of(index, reduced).is_some())
        };
        let Ok(&operand) = operands.iter().filter(slides).exactly_one() else { return Ok(None) };

        // In this copy, the loop of each place runs over the whole axis, and there are no taps.
        let (mut plain, mut windows) = (nest.clone(), Vec::new());
        let access = &mut plain.accesses[operand];
        for (axis, index) in access.indices.iter_mut().enumerate() {
            if let Some(window) = Window::of(index, reduced) {
                *index = affine::Expr::Operand(window.place);
                plain.sizes[window.place] = access.tensor.dim(axis);
                windows.push(window);
            }
        }
        let read = operands.iter().flat_map(|&number| &nest.accesses[number].indices).flat_map(loops_in);
        let uses = read.chain(asked).counts();
        let is_private = windows.iter().all(|window| uses[&window.place] == 1 && uses[&window.tap] == 1);
        let size: Option<Vec<_>> = windows.iter().map(|window| nest.sizes[window.tap].as_fixed()).collect();
        let Some(size) = size.filter(|size| is_private && !size.contains(&0)) else { return Ok(None) };

        let (strides, dilations) = windows.iter().map(|window| (window.stride, window.dilation)).unzip();
        let sliding = Sliding::new(size, strides, dilations, Padding::Explicit(vec![(0, 0); windows.len()]))?;
        let image = plain.compute_fully(value, &plain.loops_of(&[value])?)?;
        Ok(Some(Self { nest, reduced, windows, sliding, image }))
    }

    fn is_tap(&self, label: &Label) -> bool {
        self.windows.iter().any(|window| window.tap == *label)
    }

    pub fn convolve(self, weights: Value<'a>, kept: &[Label]) -> Result<Option<Labelled<'a>>> {
        let loops = self.nest.loops_of(&[weights])?;
        let is_summed = |label| loops.contains(label) && (self.is_tap(label) || self.image.has(label));
        if !self.reduced.iter().all(is_summed)
            || self.windows.iter().any(|window| loops.contains(&window.place))
        {
            return Ok(None);
        }
        let windows = self.windows.iter().map(|window| (window.place, window.tap)).collect_vec();
        let convolve = |image: Expr<'a>, weights, groups| image.conv(weights, &self.sliding, groups);
        let result = self.image.clone().convolve(
            self.nest.compute_fully(weights, &loops)?,
            &windows,
            kept,
            convolve,
        )?;
        self.trimmed(result).map(Some)
    }

    /// The totals, without the initial value.
    pub fn pool(self, join: Join, initial: Expr<'a>) -> Result<Option<Labelled<'a>>> {
        let op = join.op().filter(|&op| op != ReduceOp::Product);
        let Some(op) = op.filter(|_| self.reduced.iter().all(|label| self.is_tap(label))) else {
            return Ok(None);
        };
        let mut value = join.view(self.image.value);
        // TOSA pads with the initial value, which then changes no maximum. A pool's own padding is as good.
        if let Some((Op::Pad { before, after, value: fill }, operands)) = value.producer()
            && op == ReduceOp::Max
            && initial.literal() == Some(fill)
        {
            value =
                operands[0].pad(&before.into_iter().zip(after).collect_vec(), op.identity(value.dtype()))?;
        }
        let places = self.windows.iter().map(|window| window.place).collect_vec();
        self.trimmed(Labelled { value, ..self.image.clone() }.pool(op, &places, &self.sliding)?).map(Some)
    }

    /// The operand may be larger than the loops need.
    fn trimmed(&self, mut result: Labelled<'a>) -> Result<Labelled<'a>> {
        let first = result.labels.len() - self.windows.len();
        for (axis, window) in (first..).zip(&self.windows) {
            result.value = result.value.narrow(axis, 0, &self.nest.sizes[window.place])?;
        }
        Ok(result)
    }
}
