//! A window that slides over the spatial axes, with its padding as frameworks describe it.

use anyhow::{Result, ensure};
use ge_ops::Window;
use ge_tensor::{DType, Dim, MAX_RANK, Scalar, fixed_dims};
use itertools::{Itertools, izip};

use super::Expr;

#[derive(Clone, Debug)]
pub enum Padding {
    /// Before and after each axis.
    Explicit(Vec<(usize, usize)>),
    /// As much as makes the output the input's size divided by the stride, rounded up.
    Same { extra_first: bool },
}

#[derive(Clone, Debug)]
pub struct Sliding {
    /// Without padding.
    pub(super) window: Window,
    padding: Padding,
    rounds_up: bool,
}

impl Sliding {
    pub fn new(
        size: Vec<usize>,
        strides: Vec<usize>,
        dilations: Vec<usize>,
        padding: Padding,
    ) -> Result<Self> {
        let rank = size.len();
        ensure!((1..=MAX_RANK - 2).contains(&rank), "a window cannot have {rank} axes");
        let pads = if let Padding::Explicit(pads) = &padding { pads.len() } else { rank };
        ensure!(
            [strides.len(), dilations.len(), pads] == [rank; 3],
            "the strides, dilations and pads must cover the window's {rank} axes"
        );
        let is_valid = |value: &usize| (1..=i32::MAX as usize).contains(value);
        ensure!(
            size.iter().chain(&strides).chain(&dilations).all(is_valid),
            "the window's sizes, strides and dilations must be positive"
        );
        Ok(Self { window: Window { strides, dilations, ..Window::new(&size) }, padding, rounds_up: false })
    }

    /// Keeps a last window that hangs over the padded end, if it starts before the padding.
    pub fn rounding_up(self, rounds_up: bool) -> Self {
        Self { rounds_up, ..self }
    }

    pub fn dilations(&self) -> &[usize] {
        &self.window.dilations
    }

    pub fn rank(&self) -> usize {
        self.window.rank()
    }

    pub fn size(&self) -> &[usize] {
        &self.window.size
    }

    pub fn strides(&self) -> &[usize] {
        &self.window.strides
    }

    pub fn padding(&self) -> &Padding {
        &self.padding
    }

    pub fn volume(&self) -> Dim {
        self.window.size.iter().product()
    }

    /// The distance that the window covers on one of its axes.
    pub fn reach(&self, axis: usize) -> usize {
        self.window.extent(axis)
    }

    /// The sizes of the axes that the window slides over.
    pub(super) fn spatial_sizes(&self, x: Expr) -> Result<Vec<Dim>> {
        let rank = self.rank() + 2;
        ensure!(x.rank() == rank, "a {}-D window needs an input of rank {rank}, not {}", self.rank(), x.ty());
        Ok(x.shape().split_off(2))
    }

    /// The padding that the user asked for, on axes of these sizes.
    pub(super) fn declared_pads(&self, sizes: &[Dim]) -> Vec<(Dim, Dim)> {
        let pads = |(axis, size): (usize, &Dim)| match &self.padding {
            Padding::Explicit(pads) => (pads[axis].0.into(), pads[axis].1.into()),
            Padding::Same { extra_first } => {
                let stride = self.window.strides[axis];
                let reach = self.reach(axis);
                let overhang = (size.div_ceil(stride) - 1) * stride + reach - size;
                // The overhang is at least `reach - stride` and at most `reach - 1`. An open size's range
                // cannot show that, and a needless `max` would triple the formula at each layer.
                let total = match reach {
                    1 => Dim::ZERO,
                    _ if reach >= stride => overhang,
                    _ => overhang.max(0),
                };
                let before = (&total + usize::from(*extra_first)).div_floor(2);
                (before.clone(), total - before)
            }
        };
        sizes.iter().enumerate().map(pads).collect()
    }

    /// The padding that gives the right number of windows when rounding down.
    pub(super) fn pads(&self, sizes: &[Dim]) -> Vec<(Dim, Dim)> {
        let mut pads = self.declared_pads(sizes);
        if self.rounds_up {
            for (axis, size, (before, after)) in izip!(0.., sizes, &mut pads) {
                let (start, stride) = (size + &*before, self.window.strides[axis]);
                let last =
                    (&start + &*after - self.reach(axis)).div_ceil(stride).min(start.div_ceil(stride) - 1);
                *after = (last * stride + self.reach(axis) - start).max(0);
            }
        }
        pads
    }

    /// The input and the window for a primitive. Padding of an open size becomes an op of its own.
    pub(super) fn resolve<'d>(&self, x: Expr<'d>, value: Scalar) -> Result<(Expr<'d>, Window)> {
        let pads = self.pads(&self.spatial_sizes(x)?);
        let (before, after): (Vec<_>, Vec<_>) = pads.iter().cloned().unzip();
        match (fixed_dims(&before), fixed_dims(&after)) {
            (Some(before), Some(after)) => Ok((x, Window { before, after, ..self.window.clone() })),
            _ => Ok((x.pad_spatial(&pads, value)?, self.window.clone())),
        }
    }

    /// The sizes that the windows cover if each element of `x` is one window, plus `extra`.
    pub fn spread_sizes(&self, x: Expr, extra: &[usize]) -> Result<Vec<Dim>> {
        ensure!(extra.len() == self.rank(), "the output padding must have {} values", self.rank());
        let spread = |(axis, size, extra): (usize, Dim, _)| {
            (size - 1) * self.strides()[axis] + self.reach(axis) + extra
        };
        Ok(izip!(0.., self.spatial_sizes(x)?, extra).map(spread).collect())
    }

    /// The start and size of what remains of each axis without its padding.
    pub fn crops_for_padding(&self, padded: &[Dim]) -> Vec<(Dim, Dim)> {
        let crop = |(size, (before, after)): (&Dim, (Dim, Dim))| (before.clone(), size - before - after);
        izip!(padded, self.declared_pads(padded)).map(crop).collect()
    }

    /// The start and size of axes of these sizes within their padding.
    pub fn crops_for_sizes(&self, sizes: &[Dim]) -> Result<Vec<(Dim, Dim)>> {
        ensure!(sizes.len() == self.rank(), "there are {} sizes for {} axes", sizes.len(), self.rank());
        Ok(izip!(self.pads(sizes), sizes).map(|((before, _), size)| (before, size.clone())).collect())
    }

    /// The flat place in `padded` that each entry of each window reads, as `[volume, windows...]`.
    fn places<'d>(&self, padded: Expr<'d>) -> Result<Expr<'d>> {
        let draft = padded.draft();
        let (mut entries, mut starts) = (draft.ints(&[0])?, draft.scalar(DType::I64, 0));
        for (axis, size) in self.spatial_sizes(padded)?.into_iter().enumerate() {
            let offsets = draft.iota(self.window.size[axis])? * self.window.dilations[axis] as i64;
            entries = (entries.unsqueeze(1)? * size.clone() + offsets).flatten()?;
            let offsets =
                draft.iota(self.window.output_size(axis, &size))? * self.window.strides[axis] as i64;
            starts = starts.unsqueeze(axis)? * size + offsets;
        }
        let starts = starts.unsqueeze(0)?;
        Ok(entries.along(0, starts)? + starts)
    }
}

impl Expr<'_> {
    /// The spatial sizes of convolution weights.
    pub fn kernel_size(self) -> Result<Vec<usize>> {
        self.spatial_axes()?.into_iter().map(|axis| self.size(axis)).collect()
    }

    pub(super) fn pad_spatial(self, pads: &[(Dim, Dim)], value: impl Into<Scalar>) -> Result<Self> {
        self.pad(&[&[(Dim::ZERO, Dim::ZERO), (Dim::ZERO, Dim::ZERO)], pads].concat(), value)
    }

    /// The contents of every window, as `[batch, channels, volume, windows...]`.
    pub fn patches(self, sliding: &Sliding, padding: impl Into<Scalar>) -> Result<Self> {
        let padded = self.pad_spatial(&sliding.pads(&sliding.spatial_sizes(self)?), padding)?;
        let Window { size, strides, dilations, .. } = &sliding.window;
        let mut patches = padded.unsqueeze(2)?;
        for axis in 0..sliding.rank() {
            let count = sliding.window.output_size(axis, &padded.dim(axis + 2));
            let entry =
                |entry| patches.strided(axis + 3, entry * dilations[axis], &count, strides[axis] as i64);
            patches =
                Self::stack(&(0..size[axis]).map(entry).collect::<Result<Vec<_>>>()?, 3)?.merge_axes(2..4)?;
        }
        Ok(patches)
    }

    /// The transpose of [`Self::patches`]: adds `[batch, channels, volume, windows]` up into an image.
    pub fn overlap_add(self, sliding: &Sliding, sizes: &[Dim]) -> Result<Self> {
        ensure!(sizes.len() == sliding.rank(), "the image must have {} sizes", sliding.rank());
        let pads = sliding.pads(sizes);
        let padded = izip!(sizes, &pads).map(|(size, (before, after))| size + before + after);
        let shape = [self.dim(0), self.dim(1)].into_iter().chain(padded).collect_vec();
        let zeros = self.draft().full(self.dtype(), &shape, 0)?;
        let rows = |x: Self| x.to_matrix(2)?.transpose(&[1, 0]);
        let sums = rows(zeros)?.scatter(
            sliding.places(zeros)?.flatten()?,
            rows(self)?,
            Some(ge_ops::ReduceOp::Sum),
        )?;
        let image = sums.transpose(&[1, 0])?.reshape(&shape)?;
        izip!(2.., sizes, pads)
            .try_fold(image, |image, (axis, size, (before, _))| image.narrow(axis, before, size))
    }
}
