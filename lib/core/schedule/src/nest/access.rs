//! Where in GM each point of a nest reads or writes.

use ge_ops::{NarrowLayout, Scalar, Window};
use ge_tensor::{AxisLayout, DType, Layout};

use super::domain::{Domain, Stop};
use super::index::{Axis, AxisSet, Index};
use crate::Unsupported;
use crate::program::{Expr, Var};

/// An element's offset is the sum of `offset` and the other terms. Strides are in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub argument: usize,
    pub dtype: DType,
    pub offset: Index,
    pub blocked: Option<Blocked>,
    pub halos: Vec<Halo>,
    pub lookup: Option<Lookup>,
    pub image: Option<Image>,
}

/// The argument holds camera bytes, and the offsets are into the f32 tensor that AIPP makes of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub bytes: usize,
    /// The argument that holds the settings, and how many rows of them.
    pub settings: usize,
    pub settings_rows: usize,
    /// The channels, height and width.
    pub shape: [usize; 3],
}

/// Adds `axis / C0 * stride + axis % C0`. The rest of the axis's last block may be read, and a
/// store must fill it with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocked {
    pub axis: Axis,
    pub stride: i64,
}

/// Adds `index * stride`. Windows overlap along it, and outside `0..size` they read `fill`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Halo {
    pub index: Index,
    pub size: Expr,
    pub stride: i64,
    pub fill: Scalar,
}

/// Adds `index * stride` for an index that is data. It varies along `axes`, and must be below `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub axes: AxisSet,
    pub limit: usize,
    /// The size that takes the place of `limit`, if a run decides that.
    pub ranged_limit: Option<Var>,
    pub stride: i64,
}

impl Lookup {
    pub fn rows(self) -> Expr {
        self.ranged_limit.map_or(self.limit.into(), Expr::from)
    }
}

/// Where the levels and the scales of a matmul's weights are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Narrow {
    pub layout: NarrowLayout,
    /// Both are arguments.
    pub levels: usize,
    pub scales: usize,
    pub zero_point: ZeroPoint,
    pub depth: Axis,
    /// The number of a column. It starts a plane where its `lane` is 0.
    pub column: Index,
    pub lane: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ZeroPoint {
    Number(Scalar),
    /// It lies as the scales do.
    Argument(usize),
}

/// The windows of a convolution over an NC1HWC0 input. The depth axis counts `(c1, ky, kx, c0)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patches {
    pub argument: usize,
    /// The offset of the image, in elements.
    pub image: Index,
    /// The output's row and column. Each counts from 0 through its axes, without gaps.
    pub pixel: [Index; 2],
    /// Of its room, and in a run.
    pub input_size: [usize; 2],
    pub valid_size: [Expr; 2],
    pub planes: usize,
    pub window: Window,
    pub pad_value: Scalar,
    /// The output channels of each group, if there are several groups.
    pub group_width: Option<usize>,
}

impl Patches {
    pub fn pixel_axes(&self) -> AxisSet {
        self.pixel[0].axes() | self.pixel[1].axes()
    }

    /// The rows and columns of pixels in a box with such extents.
    pub fn pixels(&self, extent: impl Fn(Axis) -> usize) -> [usize; 2] {
        self.pixel.each_ref().map(|index| index.axes().iter().map(&extent).product())
    }
}

/// An operand of the kernel.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub number: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub shape: &'a [usize],
    pub is_output: bool,
}

impl Argument<'_> {
    /// The stride of each dimension, with 0 for the blocked one.
    pub fn strides(&self) -> Vec<i64> {
        let stride = |layout: &AxisLayout| match *layout {
            AxisLayout::Strided { stride } => stride as i64,
            AxisLayout::Blocked { .. } => 0,
        };
        self.layout.place(self.shape, self.dtype.bytes()).axes.iter().map(stride).collect()
    }

    /// The access to the element at the row-major `position`.
    pub fn at(&self, domain: &Domain, position: &Index) -> Result<Access, Stop> {
        let mut access = Access {
            argument: self.number,
            dtype: self.dtype,
            offset: domain.restride(position, self.shape, &self.strides())?,
            blocked: None,
            halos: Vec::new(),
            lookup: None,
            image: None,
        };
        for (dim, layout) in self.layout.place(self.shape, self.dtype.bytes()).axes.into_iter().enumerate() {
            if let AxisLayout::Blocked { block, stride } = layout {
                let channel = domain.coordinate(position, self.shape, dim..dim + 1)?;
                let last = domain.range(&channel).1 + 1 == self.shape[dim] as i64;
                let axis = self.blocked_axis(domain, &channel, block, last);
                if axis.is_none() && self.is_output && last && !self.shape[dim].is_multiple_of(block) {
                    return Err(Unsupported::new("the last block of channels is written in pieces").into());
                }
                let (blocks, lanes) =
                    domain.div_rem(&axis.map_or(channel.clone(), |axis| channel.without(axis)), block)?;
                access.offset = access.offset + blocks * stride as i64 + lanes;
                access.blocked = axis.map(|axis| Blocked { axis, stride: stride as i64 });
            }
        }
        Ok(access)
    }

    /// The axis that walks `channel` from the start of a block, if the others step by whole blocks.
    fn blocked_axis(&self, domain: &Domain, channel: &Index, block: usize, last: bool) -> Option<Axis> {
        let axis = channel.terms().find(|term| term.1 == 1).map_or(Axis::UNIT, |term| term.0);
        let rest = channel.without(axis);
        let aligned =
            rest.constant % block as i64 == 0 && rest.terms().all(|term| term.1 % block as i64 == 0);
        let whole_blocks = domain.sizes[axis.0].is_multiple_of(block);
        let ends_in_padding = last && rest.axes().is_empty();
        let may_overrun = if self.is_output { ends_in_padding } else { axis != Axis::UNIT };
        (aligned && (whole_blocks || may_overrun)).then_some(axis)
    }
}

impl Access {
    pub fn axes(&self) -> AxisSet {
        let halos: AxisSet = self.halos.iter().map(|halo| halo.index.axes()).collect();
        let blocked: AxisSet = self.blocked.iter().map(|blocked| blocked.axis).collect();
        self.offset.axes() | halos | blocked | self.lookup.map(|lookup| lookup.axes).unwrap_or_default()
    }

    /// The axis along which elements are next to each other.
    pub fn contiguous_axis(&self) -> Option<Axis> {
        let unit_stride = || self.offset.terms().find(|term| term.1 == 1).map(|term| term.0);
        self.blocked.map(|blocked| blocked.axis).or_else(unit_stride)
    }

    /// How far one step of `axis` moves, in elements.
    pub fn reach(&self, axis: Axis) -> i64 {
        let halos: i64 = self.halos.iter().map(|halo| halo.index.coefficient(axis) * halo.stride).sum();
        (self.offset.coefficient(axis) + halos).abs()
    }
}
