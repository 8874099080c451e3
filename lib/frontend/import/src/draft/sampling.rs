//! Reading an image between its pixels.

use anyhow::{Result, ensure};
use ge_ops::BinaryOp;
use ge_tensor::{DType, Dim};
use itertools::Itertools;

use super::Expr;

/// A position within `slack` of a half counts as that half.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Down,
    Up,
    HalfDown { slack: f64 },
    HalfUp { slack: f64 },
    HalfEven,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interpolation {
    Nearest(Rounding),
    Linear,
    /// Keys' filter, with its coefficient.
    Cubic(f64),
}

/// What a pixel outside the image reads as.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Zero,
    Edge,
    /// The image mirrored at the centres of its outer pixels, or else at their outer sides.
    Mirror {
        at_centres: bool,
    },
}

/// A pixel that a sample reads, as a whole float, and its weight.
#[derive(Clone, Copy)]
pub struct Tap<'d> {
    pub pixel: Expr<'d>,
    pub weight: Expr<'d>,
}

impl Interpolation {
    /// The pixels around each position. `stretch`, at least 1, widens the filter against aliasing.
    pub(super) fn taps<'d>(self, position: Expr<'d>, stretch: f64) -> Vec<Tap<'d>> {
        let radius = match self {
            Self::Nearest(rounding) => {
                let below = position.floor();
                let past_half = || position - below - 0.5;
                let pixel = match rounding {
                    Rounding::Down => below,
                    Rounding::Up => position.ceil(),
                    Rounding::HalfDown { slack } => past_half().gt(slack).select(below + 1.0, below),
                    Rounding::HalfUp { slack } => past_half().ge(-slack).select(below + 1.0, below),
                    Rounding::HalfEven => position.round(),
                };
                return vec![Tap { pixel, weight: position.alike(1.0) }];
            }
            Self::Linear => stretch.ceil() as i64,
            Self::Cubic(_) => (2.0 * stretch).ceil() as i64,
        };
        let tap = |offset: i64| {
            let pixel = position.floor() + offset;
            let distance = (pixel - position).abs().scale(stretch.recip());
            let weight = match self {
                Self::Cubic(a) => {
                    let near = (distance * (a + 2.0) - (a + 3.0)) * distance.square() + 1.0;
                    let far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a;
                    distance.le(1.0).select(near, distance.lt(2.0).select(far, 0.0))
                }
                _ => (1.0 - distance).relu(),
            };
            Tap { pixel, weight }
        };
        (1 - radius..=radius).map(tap).collect()
    }
}

impl Outside {
    /// Moves a position on an axis of this length to the one that it reads.
    pub fn fold(self, position: Expr, length: Dim) -> Expr {
        match self {
            Self::Zero => position,
            Self::Edge => position.clamp(0, length - 1),
            Self::Mirror { at_centres } => {
                let (margin, span) = if at_centres { (0.0, length - 1) } else { (0.5, length) };
                let period = position.alike((span * 2).max(1));
                let phase = (position + margin).abs() % period;
                phase.min(period - phase) - margin
            }
        }
    }
}

impl<'d> Expr<'d> {
    /// Samples images `[N, C, ...]` at a position on each spatial axis, in pixels. The positions and the
    /// i64 image numbers broadcast against each other. Gives each pixel's weighted share, with `C` last.
    pub fn sample_shares(
        self,
        images: Self,
        positions: &[Self],
        interpolation: Interpolation,
        outside: Outside,
    ) -> Result<Vec<Self>> {
        ensure!(
            self.rank() == positions.len() + 2,
            "{} does not have {} spatial axes",
            self.ty(),
            positions.len()
        );
        let table = self.move_axis(1, self.rank() - 1)?.to_matrix(self.rank() - 1)?;
        let axis_taps = |(axis, position): (usize, &Self)| {
            let length = self.dim(axis + 2);
            let within = |Tap { pixel, weight }| {
                let folded = outside.fold(pixel, length.clone());
                let pixel = folded.cast(DType::I64).clamp(0, &length - 1);
                let is_inside = folded.ge(0.0) & folded.lt(length.clone());
                (Tap { pixel, weight }, is_inside)
            };
            interpolation.taps(*position, 1.0).into_iter().map(within).collect_vec()
        };
        let images = self.draft().iota(self.dim(0))?.gather(0, images)?;
        let share = |taps: Vec<(Tap<'d>, Self)>| {
            let (mut row, mut weight) = (images, taps[0].0.weight.alike(1.0));
            for (axis, (tap, _)) in taps.iter().enumerate() {
                (row, weight) = (row * self.dim(axis + 2) + tap.pixel, weight * tap.weight);
            }
            let share = table.gather(0, row)?.cast(weight.dtype()) * weight.unsqueeze(weight.rank())?;
            if outside != Outside::Zero {
                return Ok(share);
            }
            // A weight of 0 would not hide an infinity in the edge pixel that was read instead.
            let is_inside = taps[0].1.join(BinaryOp::And, taps[1..].iter().map(|&(_, is_inside)| is_inside));
            Ok(is_inside.unsqueeze(is_inside.rank())?.select(share, 0.0))
        };
        ensure!((1..=3).contains(&positions.len()), "only 1 to 3 spatial axes can be sampled");
        positions.iter().enumerate().map(axis_taps).multi_cartesian_product().map(share).collect()
    }

    /// Resizes boxes `[count, 4]` of these images to `[count, height, width, C]`. A box has its top, left,
    /// bottom and right as fractions, which are aligned to the corners. Outside the image is `fill`.
    pub fn crop_and_resize(
        self,
        boxes: Self,
        images: Self,
        sizes: [Dim; 2],
        interpolation: Interpolation,
        fill: f64,
    ) -> Result<Self> {
        let [count, _] = boxes.dims()?;
        let per_box = [count, Dim::ONE, Dim::ONE];
        let (mut positions, mut is_inside) = (Vec::new(), self.draft().scalar(DType::Bool, true));
        for (axis, size) in sizes.into_iter().enumerate() {
            let side = |index: usize| boxes.widen().at(1, index)?.reshape(&per_box);
            let (start, end, last) = (side(axis)?, side(axis + 2)?, self.dim(axis + 2) - 1);
            let index = self.draft().iota(&size)?.cast(start.dtype()).along(axis + 1, start)?;
            let step = (end - start) * last.clone() / (&size - 1).max(1);
            let centre = (start + end) * 0.5 * last.clone();
            let position = self.draft().dim(size).eq(1).select(centre, start * last.clone() + index * step);
            is_inside = is_inside & position.ge(0.0) & position.le(last);
            positions.push(position);
        }
        let crops = self.sample(images.reshape(&per_box)?, &positions, interpolation, Outside::Edge)?;
        Ok(is_inside.unsqueeze(3)?.select(crops, fill))
    }

    /// The sum of [`Self::sample_shares`].
    pub fn sample(
        self,
        images: Self,
        positions: &[Self],
        interpolation: Interpolation,
        outside: Outside,
    ) -> Result<Self> {
        let shares = self.sample_shares(images, positions, interpolation, outside)?;
        Ok(shares[0].join(BinaryOp::Add, shares[1..].iter().copied()))
    }
}
