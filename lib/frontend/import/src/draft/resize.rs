//! Resizing, one axis at a time. Positions and weights are worked out in f64, and fold to constants.

use anyhow::{Result, ensure};
use ge_ops::BinaryOp;
use ge_tensor::{DType, Dim};

use super::{Expr, Tap};

/// Each tap is an op, so a filter cannot be stretched without bound.
const WIDEST_STRETCH: f64 = 1024.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Down,
    Up,
    HalfDown,
    HalfUp,
    HalfEven,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interpolation {
    Nearest(Rounding),
    Linear,
    /// Keys' filter, with its coefficient.
    Cubic(f64),
}

/// Where a pixel of the result lies in the input.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    HalfPixel,
    /// Keeps the centre in place when the scaled size was rounded.
    HalfPixelSymmetric,
    /// Reads pixel 0 for a result of size 1.
    HalfPixelOrFirst,
    /// Half a pixel is added before scaling, but not taken off again.
    PixelCentres,
    Corners,
    Asymmetric,
    /// Aligns the corners to a part of the axis, given in fractions. Outside the axis is `fill`.
    Region {
        start: f64,
        end: f64,
        fill: f64,
    },
}

#[derive(Clone)]
pub struct AxisResize {
    pub axis: usize,
    pub size: Dim,
    /// The ratio of the sizes, unless given.
    pub scale: Option<f64>,
    pub alignment: Alignment,
    pub interpolation: Interpolation,
    pub antialias: bool,
    /// Gives no weight to pixels outside, where otherwise the edge stands in for them.
    pub excludes_outside: bool,
}

impl AxisResize {
    pub fn new(axis: usize, size: Dim, alignment: Alignment, interpolation: Interpolation) -> Self {
        Self { axis, size, scale: None, alignment, interpolation, antialias: false, excludes_outside: false }
    }

    fn positions<'d>(&self, x: Expr<'d>) -> Result<Expr<'d>> {
        let (length, size) = (x.dim(self.axis), self.size.clone());
        let index = x.draft().iota(&size)?.cast(DType::F64);
        let unscaled = |value: Expr<'d>| match self.scale {
            Some(scale) => value / scale,
            None => value * length.clone() / size.clone(),
        };
        let half_pixel = unscaled(index + 0.5) - 0.5;
        let cornered = index * (&length - 1) / (&size - 1).max(1);
        let is_single = index.alike(size.clone()).eq(1.0);
        Ok(match self.alignment {
            Alignment::HalfPixel => half_pixel,
            Alignment::HalfPixelSymmetric => {
                half_pixel - (unscaled(index.alike(size.clone())) - length.clone()) * 0.5
            }
            Alignment::HalfPixelOrFirst => is_single.select(0.0, half_pixel),
            Alignment::PixelCentres => unscaled(index + 0.5),
            Alignment::Corners => cornered,
            Alignment::Asymmetric => unscaled(index),
            Alignment::Region { start, end, .. } => {
                let last = index.alike(&length - 1);
                is_single.select(last * 0.5, cornered) * (end - start) + last * start
            }
        })
    }

    /// How often each pixel repeats, if that is all that the resize does.
    fn repeats(&self, length: &Dim) -> Option<usize> {
        let count = self
            .size
            .div_floor(length)
            .as_fixed()
            .filter(|&count| count > 0 && length * count == self.size)?;
        let repeats = match (self.alignment, self.interpolation) {
            (Alignment::Region { .. }, _) => false,
            (Alignment::Asymmetric | Alignment::PixelCentres, Interpolation::Nearest(Rounding::Down)) => true,
            (Alignment::PixelCentres, _) => false,
            (Alignment::HalfPixel, Interpolation::Nearest(Rounding::HalfDown | Rounding::HalfUp)) => true,
            _ => count == 1,
        };
        (repeats && self.scale.is_none_or(|scale| scale == count as f64)).then_some(count)
    }
}

impl<'d> Expr<'d> {
    /// An integer image is interpolated in f32, and rounded.
    pub fn resize(self, axes: &[AxisResize]) -> Result<Self> {
        let picks = axes.iter().all(|axis| matches!(axis.interpolation, Interpolation::Nearest(_)));
        if picks || self.dtype().is_float() {
            return axes.iter().try_fold(self, Self::resize_axis);
        }
        Ok(self.cast(DType::F32).resize(axes)?.round().cast(self.dtype()))
    }

    fn resize_axis(self, resize: &AxisResize) -> Result<Self> {
        let (axis, length) = (resize.axis, self.dim(resize.axis));
        if let Some(count) = resize.repeats(&length) {
            return self.repeat_each(axis, count);
        }
        let mut stretch = 1.0;
        if resize.antialias {
            let ratio = || anyhow::Ok(resize.positions(self)?.size(0)? as f64 / self.size(axis)? as f64);
            stretch = resize.scale.map_or_else(ratio, Ok)?.recip().max(1.0);
            ensure!(
                stretch <= WIDEST_STRETCH,
                "antialiasing can shrink an axis at most {WIDEST_STRETCH} times"
            );
        }
        let positions = resize.positions(self)?;
        let is_inside = |place: Self| place.ge(0.0) & place.le(&length - 1);
        let mut taps = resize.interpolation.taps(positions, stretch);
        let read = |tap: &Tap<'d>| self.gather(axis, tap.pixel.clamp(0.0, &length - 1).cast(DType::I32));

        let y = if let [only] = &taps[..] {
            read(only)?
        } else {
            if resize.excludes_outside {
                taps.iter_mut().for_each(|tap| tap.weight = is_inside(tap.pixel).select(tap.weight, 0.0));
            }
            let total = taps[0].weight.join(BinaryOp::Add, taps[1..].iter().map(|tap| tap.weight));
            let total = total.eq(0.0).select(1.0, total);
            let mut shares = Vec::new();
            for tap in &taps {
                shares.push(read(tap)? * (tap.weight / total).cast(self.dtype()).along(axis, self)?);
            }
            shares[0].join(BinaryOp::Add, shares[1..].iter().copied())
        };
        match resize.alignment {
            Alignment::Region { fill, .. } => Ok(is_inside(positions).along(axis, y)?.select(y, fill)),
            _ => Ok(y),
        }
    }
}
