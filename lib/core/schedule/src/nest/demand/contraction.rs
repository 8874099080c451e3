//! The positions that matrix products and convolutions read.

use ge_isa::{FRACTAL_ROWS, block_lanes};
use ge_ops::{NarrowLayout, Op, Scalar, ValueId, Window};
use ge_tensor::Layout;
use itertools::Itertools;

use super::{Recipe, Source, Walk, broadcasting};
use crate::Unsupported;
use crate::nest::domain::{Root, Stop};
use crate::nest::{Access, Axis, Blocked, Index, Kind, Narrow, Node, Patches, ZeroPoint};

impl Walk<'_> {
    pub(super) fn matmul(
        &mut self,
        value: ValueId,
        transpose_b: bool,
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let (lhs, rhs, shape) = (self.inputs(value)[0], self.inputs(value)[1], self.shape(value));
        let (row, column) = (shape.len() - 2, shape.len() - 1);
        let depth = self.depth_axis(Root::Depth(lhs), self.shape(lhs)[column], position)?;
        self.limit_within(
            &if depth == Axis::UNIT { Index::default() } else { depth.into() },
            &self.region.ty(lhs).shape[column..],
        )?;

        let mut left = broadcasting(self.shape(lhs));
        let left_depth = std::mem::take(&mut left[column]);
        let mut right = vec![0; shape.len() - self.shape(rhs).len()];
        right.extend(broadcasting(self.shape(rhs)));
        if transpose_b {
            right.swap(row, column);
        }
        let right_depth = std::mem::take(&mut right[row]);

        let source = |operand, strides: &[i64], depth_stride| -> Result<Source, Stop> {
            let outer = self.domain.restride(position, shape, strides)?;
            Ok(Source::Value(operand, outer + Index::from(depth) * depth_stride))
        };
        let weights = match self.region.node(rhs).and_then(|node| node.op.narrow_layout()) {
            Some(layout) => {
                self.narrow(rhs, layout, depth, self.domain.coordinate(position, shape, column..column + 1)?)?
            }
            None => source(rhs, &right, right_depth)?,
        };
        Ok(Recipe::Node(Kind::Contract(depth), vec![source(lhs, &left, left_depth)?, weights]))
    }

    fn narrow(
        &self,
        weights: ValueId,
        layout: NarrowLayout,
        depth: Axis,
        column: Index,
    ) -> Result<Source, Stop> {
        let inputs = self.inputs(weights);
        let stored = |input: ValueId| {
            self.stored(input, Layout::RowMajor, "a part of narrow weights").map(|own| own.number)
        };
        let zero_point = match self.region.node(inputs[2]).map(|node| &node.op) {
            Some(Op::Splat(number)) => ZeroPoint::Number(*number),
            _ if self.shape(inputs[2]) == self.shape(inputs[1]) => ZeroPoint::Argument(stored(inputs[2])?),
            _ => return Err(Unsupported::new("a single zero point must be a splat").into()),
        };
        let lane = column.terms().find(|term| term.1 == 1).map_or(Axis::UNIT, |term| term.0);
        let (start, width) = (column.without(lane), NarrowLayout::PLANE_COLUMNS as i64);
        if lane == Axis::UNIT
            || depth == Axis::UNIT
            || start.terms().map(|term| term.1).chain([start.constant]).any(|step| step % width != 0)
        {
            return Err(Unsupported::new("it takes the columns of narrow weights out of their planes").into());
        }
        let (axes, dtype) = (column.axes() | depth, self.region.ty(weights).dtype);
        let narrow = Narrow {
            layout,
            levels: stored(inputs[0])?,
            scales: stored(inputs[1])?,
            zero_point,
            depth,
            column,
            lane,
        };
        Ok(Source::Leaf(Node { kind: Kind::Narrow(narrow), inputs: Vec::new(), dtype, axes }.into()))
    }

    pub(super) fn convolution(
        &mut self,
        value: ValueId,
        window: &Window,
        group_width: Option<usize>,
        pad_value: Scalar,
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let (input, shape) = (self.inputs(value)[0], self.shape(value));
        let weights = self.stored(self.inputs(value)[1], Layout::FractalZ, "a convolution's weights")?;
        let c0 = block_lanes(weights.dtype);
        let group_width = group_width.filter(|&width| width < shape[1]);
        let channel = self.whole_axis(position, shape, 1)?;
        let is_pointwise = group_width.is_none()
            && self.shape(input)[1] == weights.shape[1]
            && self.dims(input)[2..] == self.dims(value)[2..]
            && window.size.iter().chain(&window.strides).all(|&size| size == 1);

        let (depth, lhs) = if is_pointwise {
            let depth = self.depth_axis(Root::Depth(input), weights.shape[1], position)?;
            let mut strides = broadcasting(self.shape(input));
            let pixels = Index::from(depth) * std::mem::take(&mut strides[1]);
            (depth, Source::Value(input, pixels + self.domain.restride(position, shape, &strides)?))
        } else {
            let (dims, input) =
                (&self.region.ty(input).shape, self.stored(input, Layout::Nc1hwc0, "a convolution's input")?);
            let &[_, channels, height, width] = input.shape else {
                return Err(Unsupported::new("the convolution is not 2-D").into());
            };
            if group_width.is_some() && !weights.shape[1].is_multiple_of(c0) {
                return Err(
                    Unsupported::new("the convolution's groups are not whole blocks of channels").into()
                );
            }
            let size = weights.shape[1].next_multiple_of(c0) * window.size.iter().product::<usize>();
            let depth = self.depth_axis(Root::Reduced(value, 1), size, position)?;
            let patches = Patches {
                argument: input.number,
                image: self.domain.coordinate(position, shape, 0..1)? * input.strides()[0],
                pixel: [self.pixel(position, shape, 2)?, self.pixel(position, shape, 3)?],
                input_size: [height, width],
                valid_size: [2, 3].map(|dim| self.sizes.expr(&dims[dim])),
                planes: channels.div_ceil(c0),
                window: window.clone(),
                pad_value,
                group_width,
            };
            let axes = patches.image.axes() | patches.pixel_axes() | depth;
            let node = Node { kind: Kind::Patches(patches), inputs: Vec::new(), dtype: input.dtype, axes };
            (depth, Source::Leaf(node.into()))
        };

        let plane = (shape[1].next_multiple_of(FRACTAL_ROWS) * c0) as i64;
        let access = Access {
            argument: weights.number,
            dtype: weights.dtype,
            offset: Index::new(0, [(channel, if channel == Axis::UNIT { 0 } else { c0 as i64 })]),
            blocked: Some(Blocked { axis: depth, stride: plane }),
            halos: Vec::new(),
            lookup: None,
            image: None,
        };
        let rhs =
            Node { axes: access.axes(), kind: Kind::Load(access), inputs: Vec::new(), dtype: weights.dtype };
        Ok(Recipe::Node(Kind::Contract(depth), vec![lhs, Source::Leaf(rhs.into())]))
    }

    fn depth_axis(&mut self, root: Root, size: usize, position: &Index) -> Result<Axis, Unsupported> {
        let axes = self.inner_root(root, size, position)?.axes();
        match axes.iter().at_most_one() {
            Ok(axis) => Ok(axis.unwrap_or(Axis::UNIT)),
            Err(_) => Err(Unsupported::new("a product's inner axis is not evenly strided")),
        }
    }

    fn pixel(&self, position: &Index, shape: &[usize], dim: usize) -> Result<Index, Stop> {
        let coordinate = self.domain.coordinate(position, shape, dim..dim + 1)?;
        match self.domain.count(&coordinate) {
            Some(_) => Ok(coordinate),
            None => Err(Unsupported::new("it skips or repeats pixels of a convolution").into()),
        }
    }

    /// The one axis that runs over all of `dim`.
    pub(super) fn whole_axis(&self, position: &Index, shape: &[usize], dim: usize) -> Result<Axis, Stop> {
        let coordinate = self.domain.coordinate(position, shape, dim..dim + 1)?;
        match coordinate.axes().iter().at_most_one() {
            Ok(axis) if self.domain.count(&coordinate) == Some(shape[dim]) => Ok(axis.unwrap_or(Axis::UNIT)),
            _ => Err(Unsupported::new("it splits an axis that its schedule needs whole").into()),
        }
    }
}
