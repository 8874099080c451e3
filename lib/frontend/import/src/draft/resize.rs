//! Resizing, one axis at a time. For fixed sizes, the positions and weights fold to constants.

use anyhow::{Result, ensure};
use ge_ops::BinaryOp;
use ge_tensor::{DType, Dim, Scalar};
use itertools::{Itertools, izip};

use super::{Alignment, Arithmetic, Expr, Tap};
use super::{Interpolation, Rounding};

/// Each tap is an op, so a filter cannot be stretched without bound.
const WIDEST_STRETCH: f64 = 1024.0;

#[derive(Clone)]
pub struct AxisResize {
    pub axis: usize,
    pub size: Dim,
    /// The ratio of the sizes, unless given.
    pub scale: Option<f64>,
    pub alignment: Alignment,
    pub arithmetic: Arithmetic,
    pub interpolation: Interpolation,
    pub antialias: bool,
    /// Gives no weight to pixels outside, where otherwise the edge stands in for them.
    pub excludes_outside: bool,
    /// Rounds each position to a table's rows, of which there are this many for a pixel.
    pub table_rows: Option<f64>,
    /// The axis is copied, whatever its scale and alignment, in a run in which this size is 0.
    pub copied_if_zero: Option<Dim>,
}

impl AxisResize {
    pub fn new(
        axis: usize,
        size: Dim,
        alignment: Alignment,
        arithmetic: Arithmetic,
        interpolation: Interpolation,
    ) -> Self {
        let (scale, copied_if_zero) = (None, None);
        let (antialias, excludes_outside) = (false, false);
        Self {
            axis,
            size,
            scale,
            alignment,
            arithmetic,
            interpolation,
            antialias,
            excludes_outside,
            table_rows: None,
            copied_if_zero,
        }
    }

    /// How often each pixel repeats, if that is all that the resize does.
    fn repeats(&self, length: &Dim) -> Option<usize> {
        if self.copied_if_zero.as_ref().is_some_and(Dim::is_zero) {
            return Some(1);
        }
        let count = self
            .size
            .div_floor(length)
            .as_fixed()
            .filter(|&count| count > 0 && length * count == self.size)?;
        let repeats = match (self.alignment, self.interpolation) {
            (Alignment::Region { .. }, _) => false,
            (Alignment::PixelCentres, Interpolation::Nearest(Rounding::Down)) => true,
            (Alignment::PixelCentres, _) => false,
            // Where the step is rounded down, a pixel's first copy may land on the pixel before.
            (Alignment::Asymmetric, Interpolation::Nearest(Rounding::Down)) => match self.arithmetic {
                Arithmetic::Dividing => true,
                Arithmetic::Multiplying(dtype) => {
                    count.is_power_of_two()
                        || Scalar::from(1.0 / count as f64).cast(dtype).as_f64() > 1.0 / count as f64
                }
            },
            (
                Alignment::HalfPixel,
                Interpolation::Nearest(Rounding::HalfDown { .. } | Rounding::HalfUp { .. }),
            ) => true,
            _ => count == 1,
        };
        (repeats && self.scale.is_none_or(|scale| scale == count as f64)).then_some(count)
    }

    fn places<'d>(&self, x: Expr<'d>) -> Result<Expr<'d>> {
        let positions = self.positions(x)?;
        let Some(change) = self.copied_if_zero.clone().filter(|change| change.may_equal(0)) else {
            return Ok(positions);
        };
        let index = x.draft().iota(&self.size)?.cast(positions.dtype());
        Ok(index.alike(change).eq(0.0).select(index, positions))
    }

    /// How much wider the filter is made against aliasing.
    fn stretch(&self, x: Expr) -> Result<f64> {
        if !self.antialias {
            return Ok(1.0);
        }
        let ratio = || anyhow::Ok(self.positions(x)?.size(0)? as f64 / x.size(self.axis)? as f64);
        let stretch = self.scale.map_or_else(ratio, Ok)?.recip().max(1.0);
        ensure!(stretch <= WIDEST_STRETCH, "antialiasing can shrink an axis at most {WIDEST_STRETCH} times");
        Ok(stretch)
    }

    /// `resized`, with a region's fill where it lies outside `x`.
    fn fill_outside<'d>(&self, x: Expr<'d>, resized: Expr<'d>) -> Result<Expr<'d>> {
        let Alignment::Region { fill, .. } = self.alignment else { return Ok(resized) };
        Ok(x.holds_place(self.axis, self.places(x)?).along(self.axis, resized)?.select(resized, fill))
    }
}

impl<'d> Expr<'d> {
    /// An integer image is interpolated in f32, and rounded.
    pub fn resize(self, axes: &[AxisResize]) -> Result<Self> {
        let picks = axes.iter().all(|axis| matches!(axis.interpolation, Interpolation::Nearest(_)));
        if !picks && !self.dtype().is_float() {
            return Ok(self.cast(DType::F32).resize(axes)?.round().cast(self.dtype()));
        }
        // Long sums, and weights of both signs, need more than a 16-bit float.
        let is_long =
            |axis: &AxisResize| axis.antialias || matches!(axis.interpolation, Interpolation::Cubic(_));
        let x = if !picks && axes.iter().any(is_long) { self.widen() } else { self };
        // Picking along the last axis costs most for each element, so it is done where there are fewest.
        let grows = |resize: &&AxisResize| self.dim(resize.axis).always_lt(&resize.size);
        let last_first =
            axes.iter().sorted_by_key(|resize| !(resize.axis + 1 == self.rank() && grows(resize)));
        let resized = last_first.into_iter().try_fold(x, Self::resize_axis)?;
        Ok(axes.iter().try_fold(resized, |y, axis| axis.fill_outside(self, y))?.cast(self.dtype()))
    }

    /// Resizes integers linearly, and truncates. The last bit of a sum then decides the level, so the
    /// corners around each pixel are summed in one go and in ONNX Runtime's order.
    pub fn resize_truncating(self, axes: &[AxisResize]) -> Result<Self> {
        let changed = axes.iter().filter(|resize| resize.repeats(&self.dim(resize.axis)) != Some(1));
        let changed = changed.sorted_by_key(|resize| resize.axis).collect_vec();
        let mut corners = vec![(self.cast(DType::F32), self.draft().scalar(DType::F32, 1.0))];
        for resize in &changed {
            let (axis, last) = (resize.axis, self.dim(resize.axis) - 1);
            let place = resize.places(self)?.clamp(0.0, last.clone());
            let (below, above) = (place.floor(), (place.floor() + 1.0).min(last));
            let weights = [above - place, place - below].map(|weight| above.eq(below).select(0.5, weight));
            let mut next = Vec::new();
            for ((pixels, share), (pixel, weight)) in
                corners.into_iter().cartesian_product(izip!([below, above], weights).collect_vec())
            {
                next.push((pixels.gather(axis, pixel.cast(DType::I32))?, share * weight.along(axis, self)?));
            }
            corners = next;
        }
        let shares = corners.into_iter().map(|(pixels, share)| pixels * share).collect_vec();
        let sum = shares[0].join(BinaryOp::Add, shares[1..].iter().copied());
        Ok(changed.iter().try_fold(sum, |y, axis| axis.fill_outside(self, y))?.cast(self.dtype()))
    }

    fn holds_place(self, axis: usize, place: Self) -> Self {
        place.ge(0.0) & place.le(self.dim(axis) - 1)
    }

    fn resize_axis(self, resize: &AxisResize) -> Result<Self> {
        let (axis, length) = (resize.axis, self.dim(resize.axis));
        if let Some(count) = resize.repeats(&length) {
            return self.repeat_each(axis, count);
        }
        let places = resize.places(self)?;
        let mut places = resize.table_rows.map_or(places, |rows| (places * rows).round() / rows);
        if matches!(resize.interpolation, Interpolation::Nearest(_)) {
            // PyTorch rounds even an f64 position to f32 before it picks a pixel.
            places = places.cast(DType::F32);
        }
        let mut taps = resize.interpolation.taps(places, resize.stretch(self)?);
        let read = |tap: &Tap<'d>| self.gather(axis, tap.pixel.clamp(0.0, &length - 1).cast(DType::I32));
        if let [only] = &taps[..] {
            return read(only);
        }
        if resize.excludes_outside {
            taps.iter_mut()
                .for_each(|tap| tap.weight = self.holds_place(axis, tap.pixel).select(tap.weight, 0.0));
        }
        let total = taps[0].weight.join(BinaryOp::Add, taps[1..].iter().map(|tap| tap.weight));
        let total = total.eq(0.0).select(1.0, total);
        let mut shares = Vec::new();
        for tap in &taps {
            let weight = (tap.weight / total).cast(self.dtype()).along(axis, self)?;
            let share = read(tap)? * weight;
            // Some taps of a stretched filter lie beyond it, and must not turn an infinity there into NaN.
            shares.push(if resize.antialias { weight.eq(0.0).select(0.0, share) } else { share });
        }
        Ok(shares[0].join(BinaryOp::Add, shares[1..].iter().copied()))
    }
}
