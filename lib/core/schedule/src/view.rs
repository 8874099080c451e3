//! Where the elements of a box lie on chip, by the axes that it has.

use ge_isa::BLOCK_BYTES;
use ge_tensor::DType;

use crate::nest::{Axis, AxisSet};
use crate::program::{Address, Expr};

/// A box of elements: an extent for each of some axes, the outermost first and the lane axis last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub Vec<(Axis, usize)>);

impl Shape {
    pub fn extent(&self, axis: Axis) -> Option<usize> {
        self.0.iter().find(|dim| dim.0 == axis).map(|dim| dim.1)
    }

    pub fn with(&self, axis: Axis, extent: usize) -> Self {
        Self(self.0.iter().map(|&dim| if dim.0 == axis { (axis, extent) } else { dim }).collect())
    }

    pub fn without(&self, axes: impl Into<AxisSet>) -> Self {
        let axes = axes.into();
        Self(self.0.iter().copied().filter(|dim| !axes.contains(dim.0)).collect())
    }

    pub fn points(&self) -> usize {
        self.0.iter().map(|dim| dim.1).product()
    }
}

/// Every `lanes` elements of `axis`, the address moves on by `stride` instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grouping {
    pub axis: Axis,
    pub lanes: usize,
    pub stride: i64,
}

/// Where each element of a tile is. Strides are in bytes, and 0 along the axes that are not listed.
///
/// The Vector unit can use a view whose lanes are contiguous and whose other strides are whole blocks.
/// A value that does not vary along the lanes fills a whole block for each of its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub address: Address,
    pub dtype: DType,
    pub strides: Vec<(Axis, i64)>,
    pub grouping: Option<Grouping>,
}

impl View {
    pub fn offset(&self, axis: Axis, index: usize) -> i64 {
        let stride = self.strides.iter().find(|dim| dim.0 == axis).map_or(0, |dim| dim.1);
        match self.grouping {
            Some(group) if group.axis == axis => {
                (index / group.lanes) as i64 * group.stride + (index % group.lanes) as i64 * stride
            }
            _ => index as i64 * stride,
        }
    }

    pub fn shifted(&self, axis: Axis, index: usize) -> Self {
        Self { address: self.address.plus(self.offset(axis, index)), ..self.clone() }
    }

    /// The address of the element at `indices` along the axes of `shape`.
    pub fn element(&self, shape: &Shape, indices: &[Expr]) -> Address {
        shape.0.iter().zip(indices).fold(self.address.clone(), |address, (&(axis, _), index)| {
            match self.grouping {
                Some(group) if group.axis == axis => address
                    .plus(index / group.lanes * group.stride + index % group.lanes * self.offset(axis, 1)),
                _ => address.plus(index * self.offset(axis, 1)),
            }
        })
    }

    /// Whether both put the elements of `shape` at the same offsets.
    pub fn lies_like(&self, other: &Self, shape: &Shape) -> bool {
        let agree = |dim: &Dim| dim.strides[0] == dim.strides[1];
        self.dtype.bytes() == other.dtype.bytes() && dims(shape, &[self, other], None).iter().all(agree)
    }
}

/// A loop that moves each of several operands by a fixed number of bytes.
#[derive(Clone, Debug)]
pub struct Dim {
    pub count: usize,
    pub strides: Vec<i64>,
}

/// How far `operand` has moved when `loops` are at `indices`.
pub fn offset_at(loops: &[Dim], indices: &[Expr], operand: usize) -> Expr {
    loops
        .iter()
        .zip(indices)
        .fold(0.into(), |offset: Expr, (dim, index)| offset + index * dim.strides[operand])
}

/// Loops over `shape` that are linear for each of `views`. With a `unit`, that axis goes in such steps.
pub fn dims(shape: &Shape, views: &[&View], unit: Option<(Axis, usize)>) -> Vec<Dim> {
    let mut dims = Vec::new();
    for &(axis, extent) in &shape.0 {
        let least = unit.filter(|unit| unit.0 == axis).map_or(1, |unit| unit.1);
        let groups = views.iter().filter_map(|view| view.grouping).filter(|group| group.axis == axis);
        let mut steps: Vec<_> =
            groups.map(|group| group.lanes).filter(|&lanes| least < lanes && lanes < extent).collect();
        steps.push(least);
        steps.sort_unstable();
        let mut reach = extent;
        for &step in steps.iter().rev() {
            let strides = views.iter().map(|view| view.offset(axis, step)).collect();
            dims.push(Dim { count: reach.div_ceil(step), strides });
            reach = step;
        }
    }
    dims.retain(|dim| dim.count != 1);
    dims
}

/// Joins loops where one continues another for every operand.
pub fn merged(mut dims: Vec<Dim>) -> Vec<Dim> {
    let continues = |outer: &Dim, inner: &Dim| {
        outer.strides.iter().zip(&inner.strides).all(|(&outer, &stride)| outer == stride * inner.count as i64)
    };
    dims.retain(|dim| dim.count != 1);
    loop {
        let mut pairs = itertools::iproduct!(0..dims.len(), 0..dims.len());
        let Some((outer, inner)) = pairs.find(|&(a, b)| a != b && continues(&dims[a], &dims[b])) else {
            return dims;
        };
        dims[inner].count *= dims[outer].count;
        dims.remove(outer);
    }
}

/// How a schedule lays out the tiles that it computes.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The axis that runs along the Vector unit's lanes.
    pub lane: Axis,
    /// The other axes, the outermost first.
    pub rows: Vec<Axis>,
    /// The lane axis is padded to a multiple of this, so that it is whole blocks in every type.
    pub padding: usize,
    /// Whether lanes are stored in groups of `padding`, outside the rows, as the Cube's layouts are.
    pub grouped: bool,
}

impl Frame {
    pub fn bytes(&self, shape: &Shape, dtype: DType) -> usize {
        shape.points() * if shape.extent(self.lane).is_some() { dtype.bytes() } else { BLOCK_BYTES }
    }

    /// A view of `shape` with no gaps, at `address`.
    pub fn dense(&self, address: Address, shape: &Shape, dtype: DType) -> View {
        let lanes = shape.extent(self.lane);
        let group = lanes.map(|lanes| if self.grouped { lanes.min(self.padding) } else { lanes });
        let mut strides: Vec<_> = lanes.iter().map(|_| (self.lane, dtype.bytes() as i64)).collect();
        let mut stride = group.map_or(BLOCK_BYTES, |group| group * dtype.bytes()) as i64;
        for &(axis, extent) in shape.0.iter().rev().filter(|dim| dim.0 != self.lane) {
            strides.push((axis, stride));
            stride *= extent as i64;
        }
        let grouping =
            group.filter(|_| group < lanes).map(|lanes| Grouping { axis: self.lane, lanes, stride });
        View { address, dtype, strides, grouping }
    }
}

/// A view of `shape` in which each element follows the last.
pub fn packed(address: Address, shape: &Shape, dtype: DType) -> View {
    let mut stride = dtype.bytes() as i64;
    let next = |&(axis, extent): &(Axis, usize)| {
        stride *= extent as i64;
        (axis, stride / extent as i64)
    };
    View { address, dtype, strides: shape.0.iter().rev().map(next).collect(), grouping: None }
}
