//! Tiles and ops by the axes of a nest. The tile level itself knows only numbered dimensions.

use ge_isa::{Comparison, Space, VBinaryOp};
use ge_ops::Scalar;
use ge_tensor::DType;
use itertools::Itertools;

use crate::nest::{Axis, AxisSet, Index};
use crate::tile::{self, Builder, Compose, Elementwise, Expr, Extent, Formula, Kind, Op};
use crate::view::{Frame, Grouping, Shape, View, packed};

impl Frame {
    /// The current tile along `axes`, without padding.
    pub fn exact_shape(&self, b: &Builder, axes: AxisSet) -> Shape {
        let ordered = self.rows.iter().chain([&self.lane]).filter(|&&axis| axes.contains(axis));
        Shape(ordered.map(|&axis| (axis, b.span(axis).extent)).collect())
    }

    pub fn shape(&self, b: &Builder, axes: AxisSet) -> Shape {
        let mut shape = self.exact_shape(b, axes);
        if let Some(lanes) = shape.0.last_mut().filter(|dim| dim.0 == self.lane) {
            lanes.1 = lanes.1.next_multiple_of(self.padding);
        }
        shape
    }

    /// A new tile in UB that holds `shape`, with no gaps.
    pub fn alloc(&self, b: &mut Builder, name: &'static str, shape: &Shape, dtype: DType) -> View {
        let mut sizes = self.area(shape).extents().collect_vec();
        let lanes = sizes.last_mut().expect("an area has lanes");
        if self.grouped && *lanes > self.padding {
            let groups = std::mem::replace(lanes, self.padding) / self.padding;
            sizes.insert(0, groups);
        }
        let address = b.alloc(name, Space::Ub, dtype, sizes).base.into();
        match shape.extent(self.lane) {
            None if dtype.bytes() == 8 => packed(address, shape, dtype),
            _ => self.dense(address, shape, dtype),
        }
    }

    /// A tile of i32 that starts at `first`, and grows as `index` does.
    pub fn iota(&self, b: &mut Builder, index: &Index, first: Expr) -> View {
        let shape = self.shape(b, index.axes());
        let (area, dst) = (self.area(&shape), self.alloc(b, "index", &shape, DType::I32));
        let steps = area.0.iter().map(|dim| index.coefficient(dim.0)).collect();
        b.push(area.op(b, Kind::Iota(steps), &[], &dst).at([first]));
        dst
    }

    /// Sets `tile` to `value` wherever `first`, and what `index` has grown by within the tile, is above 0.
    pub fn mask(
        &self,
        b: &mut Builder,
        tile: &View,
        axes: AxisSet,
        (index, first): (&Index, Expr),
        value: Scalar,
    ) {
        let excess = self.iota(b, index, first);
        let mut formula = Formula::default();
        let (kept, excess_term) = (formula.input(0, tile.dtype), formula.input(1, DType::I32));
        let (zero, masked) = (formula.constant(0_i64, DType::I32), formula.constant(value, tile.dtype));
        formula.results = vec![formula.select(Comparison::Le, (excess_term, zero), (kept, masked))];
        self.area(&self.shape(b, axes)).push(b, Kind::Map(formula), &[tile, &excess], tile);
    }

    pub fn area(&self, shape: &Shape) -> Area {
        let rows = shape.0.iter().copied().filter(|dim| dim.0 != self.lane && dim.1 > 1);
        Area(rows.chain([(self.lane, shape.extent(self.lane).unwrap_or(1))]).collect())
    }
}

/// The box that an op works on: the rows that are longer than 1, and then the lanes.
pub struct Area(pub Vec<(Axis, usize)>);

impl Area {
    pub fn extents(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|dim| dim.1)
    }

    /// What this box covers of `view`. It has size 1 where the view does not vary.
    pub fn operand(&self, b: &Builder, view: &View) -> tile::View {
        let tile = b.tile(view.address.base);
        let size = tile.element_bytes() as i64;
        let along = |&(axis, extent): &(Axis, usize)| match view.offset(axis, 1) {
            0 => (1, 0),
            stride => (extent, stride / size),
        };
        let mut dims = self.0.iter().map(along).collect_vec();
        let last = dims.len().saturating_sub(1);
        let has_groups = |group: &Grouping| {
            self.0.last().is_some_and(|&(axis, lanes)| {
                axis == group.axis && (lanes > group.lanes || tile.space != Space::Ub)
            })
        };
        match view.grouping.filter(has_groups) {
            Some(group) => {
                let groups = std::mem::replace(&mut dims[last].0, group.lanes).div_ceil(group.lanes);
                dims.insert(0, (groups, group.stride / size));
            }
            None => drop(dims.drain(..dims[..last].iter().take_while(|dim| dim.0 == 1).count())),
        }
        // Any stride suits a size of 1. That of a dense tile lets a listing show the tile itself.
        let mut inner = 1;
        for (size, stride) in dims.iter_mut().rev() {
            *stride = if *size == 1 { inner } else { *stride };
            inner = *size as i64 * *stride;
        }
        tile::View {
            base: view.address.base,
            offset: &view.address.offset / size,
            dims: dims.into_iter().map(|(size, stride)| Extent::new(size, stride)).collect(),
        }
    }

    pub fn op(&self, b: &Builder, kind: Kind, inputs: &[&View], output: &View) -> Op {
        let inputs = inputs.iter().map(|input| self.operand(b, input)).collect_vec();
        Op::new(kind, inputs, self.operand(b, output)).over(self.extents())
    }

    pub fn push(&self, b: &mut Builder, kind: Kind, inputs: &[&View], output: &View) {
        b.push(self.op(b, kind, inputs, output));
    }

    pub fn copy(&self, b: &mut Builder, dst: &View, src: &View) {
        self.push(b, Kind::Copy { is_transposed: false }, &[src], dst);
    }

    pub fn map(&self, b: &mut Builder, op: Elementwise, inputs: &[&View], dst: &View) {
        let formula = Formula::single(op, inputs.iter().map(|input| input.dtype), dst.dtype);
        self.push(b, Kind::Map(formula), inputs, dst);
    }

    /// Combines `other` into `total`.
    pub fn update(&self, b: &mut Builder, op: VBinaryOp, total: &View, other: &View) {
        self.map(b, Elementwise::Binary(op), &[total, other], total);
    }

    /// Sets the lanes from number `first_lane` on, if there are any.
    pub fn fill(&self, b: &mut Builder, dst: &View, first_lane: usize, value: Scalar) {
        if self.extents().last() > Some(first_lane) {
            self.push(b, Kind::Fill { value: value.cast(dst.dtype), first_lane }, &[], dst);
        }
    }
}
