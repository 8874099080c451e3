//! Tensors whose axes are told apart by labels and not by their places, and products and windows on them.

use anyhow::{Context, Result, ensure};
use ge_ops::{BinaryOp, Op, ReduceOp};
use ge_tensor::{DType, Dim};
use itertools::Itertools;

use super::{Expr, Sliding};

pub type Label = usize;

#[derive(Clone)]
pub struct Labelled<'d> {
    pub value: Expr<'d>,
    /// One for each axis, and all different.
    pub labels: Vec<Label>,
}

impl<'d> Labelled<'d> {
    pub fn new(value: Expr<'d>, labels: impl IntoIterator<Item = Label>) -> Result<Self> {
        let labels = labels.into_iter().collect_vec();
        let names_each_once = labels.len() == value.rank() && labels.iter().all_unique();
        ensure!(names_each_once, "the axes of {} are not named once each", value.ty());
        Ok(Self { value, labels })
    }

    pub fn has(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    /// A label that it lacks has size 1.
    pub fn sizes(&self, labels: &[Label]) -> Vec<Dim> {
        labels.iter().map(|label| self.axis(label).map_or(Dim::ONE, |axis| self.value.dim(axis))).collect()
    }

    /// The value with these axes. A new one has size 1, and so must one that is left out.
    pub fn arranged(&self, order: &[Label]) -> Result<Expr<'d>> {
        let kept = self.labels.iter().copied().filter(|label| order.contains(label)).collect_vec();
        let perm = order.iter().filter_map(|label| kept.iter().position(|own| own == label)).collect_vec();
        if perm.is_sorted() {
            return self.value.reshape(&self.sizes(order));
        }
        self.value.reshape(&self.sizes(&kept))?.transpose(&perm)?.reshape(&self.sizes(order))
    }

    /// The value with one axis for each group of labels.
    pub fn grouped(&self, groups: &[Vec<Label>]) -> Result<Expr<'d>> {
        let shape = groups.iter().map(|group| self.sizes(group).into_iter().product()).collect_vec();
        self.arranged(&groups.concat())?.reshape(&shape)
    }

    fn without(&self, labels: &[Label]) -> Result<Self> {
        let kept = self.labels.iter().copied().filter(|label| !labels.contains(label)).collect_vec();
        Self::new(self.arranged(&kept)?, kept)
    }

    /// Drops the leading axes that are a batch, if they only repeat one matrix. torch-mlir broadcasts weights so,
    /// and folding would store each copy.
    fn unrepeated(self, is_batch: impl Fn(&Label) -> bool) -> Result<Self> {
        let labels = self.labels.iter().copied().skip_while(is_batch).collect_vec();
        let (shape, merged) =
            (self.sizes(&labels), self.value.operands_of(&Op::Reshape { shape: self.value.shape() }));
        let repeated = merged.first().copied().unwrap_or(self.value);
        match repeated.operands_of(&Op::Broadcast { shape: repeated.shape() })[..] {
            [one]
                if [one, repeated].iter().all(|x| x.shape().ends_with(&shape))
                    && one.element_count() == shape.iter().product() =>
            {
                Self::new(one.reshape(&shape)?, labels)
            }
            _ => Ok(self),
        }
    }

    /// Multiplies two tensors, and sums over the labels that are not `kept`. Both must have those.
    pub fn contract(self, other: Self, kept: &[Label]) -> Result<Self> {
        // Aᵀ Bᵀ is (B A)ᵀ, which moves no operand's innermost axis. JAX weighs attention's values so.
        let ends_in_sum = |side: &Self| side.labels.last().is_some_and(|label| !kept.contains(label));
        let swaps = !ends_in_sum(&self) && ends_in_sum(&other) && !other.value.is_stored();
        let (mut left, mut right) = if swaps { (other, self) } else { (self, other) };
        let operands = Operands::narrowest(left.value, right.value);
        (left.value, right.value) = (operands.left, operands.right);
        right = right.unrepeated(|label| left.has(label) && kept.contains(label))?;

        let mut batch = left.labels.clone();
        batch.retain(|label| right.has(label) && kept.contains(label));
        if left.sizes(&batch).iter().all(Dim::is_one) {
            (left, right) = (left.without(&batch)?, right.without(&batch)?);
            batch.clear();
        }
        let all = left.labels.iter().chain(&right.labels).copied().unique().collect_vec();
        let free = all.iter().filter(|label| kept.contains(label) && !batch.contains(label));
        let labels = batch.iter().chain(free).copied().collect_vec();
        let letter = |label: &Label| ('a'..='z').nth(all.iter().position(|own| own == label)?);
        let [a, b, result] =
            [&left.labels, &right.labels, &labels].map(|labels| labels.iter().filter_map(letter).join(""));
        let product = |a, b, transposed| operands.multiply(a, b, |a, b| a.product(b, transposed));
        let value = Expr::einsum_by(&format!("{a},{b}->{result}"), &[left.value, right.value], &product)?;
        Self::new(value, labels)
    }

    /// Convolves this image. Each window has the label of its place, on the image and the result, and that
    /// of its taps, on the weights. Of the others that both have, the `kept` ones are groups.
    pub fn convolve(
        mut self,
        mut weights: Self,
        windows: &[(Label, Label)],
        kept: &[Label],
        convolve: impl Fn(Expr<'d>, Expr<'d>, usize) -> Result<Expr<'d>>,
    ) -> Result<Self> {
        let (places, taps): (Vec<_>, Vec<_>) = windows.iter().copied().unzip();
        let (shared, mut batch): (Vec<_>, Vec<_>) = self.labels.iter().partition(|label| weights.has(label));
        batch.retain(|label| !places.contains(label));
        let (groups, channels): (Vec<_>, Vec<_>) = shared.iter().partition(|label| kept.contains(label));
        let filters = weights.labels.iter().filter(|label| !shared.contains(label) && !taps.contains(label));
        let filters = groups.iter().chain(filters).copied().collect_vec();

        let operands = Operands::narrowest(self.value, weights.value);
        (self.value, weights.value) = (operands.left, operands.right);
        let image = self.grouped(&leading([&batch, &[&groups[..], &channels].concat()], &places))?;
        let kernel = weights.grouped(&leading([&filters, &channels], &taps))?;
        let count = self.sizes(&groups).into_iter().product::<Dim>().as_fixed();
        let count = count.context("the number of groups must be fixed")?;
        let y = operands.multiply(image, kernel, |image, kernel| convolve(image, kernel, count))?;
        let shape = [self.sizes(&batch), weights.sizes(&filters), y.shape().split_off(2)].concat();
        Self::new(y.reshape(&shape)?, [batch, filters, places].concat())
    }

    /// The sum, the maximum or the minimum of a window that slides along the axes of `places`.
    pub fn pool(&self, op: ReduceOp, places: &[Label], sliding: &Sliding) -> Result<Self> {
        let mut batch = self.labels.iter().copied().filter(|label| !places.contains(label)).collect_vec();
        let channels = batch.pop().into_iter().collect_vec();
        let x = self.grouped(&leading([&batch, &channels], places))?;
        let reversed = |x: Expr<'d>| if x.dtype().is_float() { -x } else { !x };
        let y = match op {
            ReduceOp::Min => reversed(reversed(x).pool(ReduceOp::Max, sliding)?),
            _ => x.pool(op, sliding)?,
        };
        let others = [batch, channels].concat();
        let shape = [self.sizes(&others), y.shape().split_off(2)].concat();
        Self::new(y.reshape(&shape)?, [&others, places].concat())
    }
}

impl Expr<'_> {
    /// Their `product`, of 16-bit floats if both were widened from those.
    pub fn multiply_narrowly(
        self,
        other: Self,
        product: impl Fn(Self, Self) -> Result<Self>,
    ) -> Result<Self> {
        let operands = Operands::narrowest(self, other);
        operands.multiply(operands.left, operands.right, product)
    }
}

/// Two groups, and then each of the `others` alone.
fn leading(groups: [&Vec<Label>; 2], others: &[Label]) -> Vec<Vec<Label>> {
    groups.into_iter().cloned().chain(others.iter().map(|&label| vec![label])).collect()
}

/// The operands of a product as they were before they were widened to the type of its sums, and centred.
/// They are rearranged in that form, so that the Cube gets them narrow.
struct Operands<'d> {
    left: Expr<'d>,
    right: Expr<'d>,
    zero_points: [Option<Expr<'d>>; 2],
    sums: DType,
}

impl<'d> Operands<'d> {
    fn narrowest(left: Expr<'d>, right: Expr<'d>) -> Self {
        let sums = left.dtype();
        let narrow = |x: Expr<'d>| x.before_cast().filter(|narrow| narrow.dtype().accumulator() == sums);
        let peel = |x: Expr<'d>| {
            if let [wide, zero] = x.operands_of(&Op::Binary(BinaryOp::Sub))[..]
                && let Some(levels) = narrow(wide).filter(|_| sums.is_integer())
                && zero.element_count().is_one()
            {
                return (levels, Some(zero));
            }
            (narrow(x).unwrap_or(x), None)
        };
        let [(left, left_zero), (right, right_zero)] = [left, right].map(peel);
        Self { left, right, zero_points: [left_zero, right_zero], sums }
    }

    fn multiply(
        &self,
        left: Expr<'d>,
        right: Expr<'d>,
        product: impl Fn(Expr<'d>, Expr<'d>) -> Result<Expr<'d>>,
    ) -> Result<Expr<'d>> {
        if left.dtype() == right.dtype() && left.dtype().is_half() && self.sums == DType::F32 {
            return product(left, right)?.unrounded();
        }
        let widened = |x: Expr<'d>, zero: Option<Expr<'d>>| match zero {
            Some(zero) => anyhow::Ok(x.cast(self.sums) - zero.reshape(&[])?),
            None => Ok(x.cast(self.sums)),
        };
        product(widened(left, self.zero_points[0])?, widened(right, self.zero_points[1])?)
    }
}
