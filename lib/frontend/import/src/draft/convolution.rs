//! Convolutions, and transposed ones in terms of them.

use anyhow::{Result, ensure};
use ge_ops::{Op, Predicate};
use ge_tensor::{Dim, Scalar};
use itertools::{Itertools, izip};

use super::{Border, Expr, Padding, Sliding};

impl Expr<'_> {
    pub fn conv(self, weights: Self, sliding: &Sliding, groups: usize) -> Result<Self> {
        let (x, window) = sliding.resolve(self, Scalar::ZERO)?;
        let (outputs, read) = (weights.size(0)?, weights.dim(1) * groups);
        ensure!(
            groups > 0 && outputs.is_multiple_of(groups),
            "{outputs} filters do not form {groups} groups"
        );
        let complaint = format!("the input has {} channels, but the weights read {read}", x.dim(1));
        self.draft().require(x.dim(1), Predicate::Eq, read, complaint)?;
        let group_width = (groups > 1).then_some(outputs / groups);
        let op = Op::Conv { window, group_width, pad_value: Scalar::ZERO, result: x.dtype() };
        self.draft().op(op, &[x, weights])
    }

    /// A transposed convolution with weights `[C, O / groups, ...]`, cut to each axis's `(start, size)`.
    ///
    /// The outputs at one offset within the stride are a plain convolution with a part of the kernel.
    /// All the offsets are computed as channels and then interleaved, so no product is spent on a zero.
    pub fn conv_transpose(
        self,
        weights: Self,
        sliding: &Sliding,
        groups: usize,
        crops: &[(Dim, Dim)],
    ) -> Result<Self> {
        let sizes = sliding.spatial_sizes(self)?;
        let rank = sizes.len();
        ensure!(crops.len() == rank, "the result must have {rank} spatial axes");
        let mut phases = weights;
        for (axis, &stride, &dilation) in izip!(2.., sliding.strides(), &sliding.window.dilations) {
            let reach = sliding.reach(axis - 2);
            let taps = reach.div_ceil(stride);
            let dilated = phases
                .unsqueeze(axis + 1)?
                .pad_axis(axis + 1, 0, dilation - 1, 0)?
                .merge_axes(axis..axis + 2)?;
            let whole = dilated.narrow(axis, 0, reach)?.pad_axis(axis, 0, taps * stride - reach, 0)?;
            phases = whole.split_axis(axis, taps)?.flip(axis)?.move_axis(axis + 1, 2)?.merge_axes(1..3)?;
        }
        let filters = phases.split_axis(0, groups)?.swap_axes(1, 2)?.merge_axes(0..2)?;
        let taps = filters.kernel_size()?;
        let padding = Padding::Explicit(taps.iter().map(|&taps| (taps - 1, taps - 1)).collect());
        let y = self.conv(filters, &Sliding::new(taps, vec![1; rank], vec![1; rank], padding)?, groups)?;

        let channels = [weights.dim(1) * groups].into_iter().chain(sliding.strides().iter().map(Dim::from));
        let interleaved = (0..rank).flat_map(|axis| [2 + rank + axis, 2 + axis]);
        let y = y
            .replace_axis(1, &channels.collect_vec())?
            .transpose(&[0, 1].into_iter().chain(interleaved).collect_vec())?;
        let y = (2..2 + rank).try_fold(y, |y, axis| y.merge_axes(axis..axis + 2))?;

        let mut widths = vec![(Dim::ZERO, Dim::ZERO); 2];
        widths.extend(izip!(2.., crops).map(|(axis, (start, size))| (-start, start + size - y.dim(axis))));
        y.pad_or_crop(&widths, Border::Constant(y.alike(0)))
    }
}
