//! Turns a kernel's config into tiles that Triton takes, and shrinks them until they fit on chip.
//!
//! Triton wants powers of two, and Huawei's compiler keeps more in UB than GE's own kernels do.

use std::cmp::Reverse;

use ge_schedule::{Config, Setting};
use ge_tensor::DType;
use itertools::Itertools;

use crate::loops::{Access, Axis, AxisSet, Kind, Loops, Node};

/// The shortest side that `tl.dot` takes on a GPU.
pub const SHORTEST_SIDE: usize = 16;
/// For a kernel whose config does not say: a product's sides, and the elements of another tile.
const USUAL_SIDE: usize = 64;
const USUAL_ELEMENTS: usize = 4096;
/// The most axes that a product's rows span, and that another tile does.
const MOST_ROW_AXES: usize = 2;
const MOST_TILE_AXES: usize = 3;
/// A contiguous run of fewer elements makes a poor block move.
const SHORT_RUN: usize = 64;

/// The least depth at which `tl.dot` takes operands of this type, if it takes them at all.
pub fn shortest_depth(dtype: DType) -> Option<usize> {
    match dtype {
        DType::F16 | DType::Bf16 | DType::F32 => Some(SHORTEST_SIDE),
        DType::I8 => Some(2 * SHORTEST_SIDE),
        _ => None,
    }
}

/// What an axis is to a product. It names the axis, too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Row,
    Column,
    Depth,
    Key,
    Other,
}

#[derive(Clone, Debug)]
pub struct Tiling {
    /// Of a tile, along each axis. An axis with an extent of 1 has a scalar index.
    pub extents: Vec<usize>,
    pub roles: Vec<Role>,
}

/// The largest tiles, up to those of `config`, for which `load` is at most 1. That is the share of the
/// fullest buffer that they take. `part` counts the kernel's nests.
pub fn choose(loops: &Loops, config: &Config, part: usize, load: impl Fn(&Tiling) -> f64) -> Tiling {
    let mut chooser = Chooser::new(loops);
    chooser.tile_products(config);
    if chooser.sides.is_empty() {
        chooser.tile_elements(tile_elements(config, part));
    } else {
        chooser.tile_statistics();
    }
    chooser.fit(load)
}

/// A number, or the product of a box such as `2x1x8`.
fn amount(setting: &Setting) -> Option<usize> {
    match setting {
        Setting::Number(number) => Some(*number),
        Setting::Word(word) => word.split('x').map(|side| side.parse::<usize>().ok()).product(),
    }
}

fn tile_elements(config: &Config, part: usize) -> usize {
    let prefix = if part == 0 { String::new() } else { format!("part{}.", part + 1) };
    let sides = (0..).map_while(|axis| amount(config.get(&format!("{prefix}tile_{axis}"))?));
    sides.product1().map_or(USUAL_ELEMENTS, usize::next_power_of_two)
}

/// The power of two that is nearest to `wanted`, or that covers `size` if that is all wanted.
fn rounded(wanted: usize, size: usize) -> usize {
    let above = wanted.min(size).next_power_of_two();
    if wanted >= size || 3 * above <= 4 * wanted { above } else { (above / 2).max(1) }
}

/// The axes that are best left whole, since work is repeated for each tile along them: those of a reduction,
/// whose readers compute its input again, and an attention's features. Beside products, only a reduction
/// that follows them counts.
fn best_whole(loops: &Loops) -> AxisSet {
    let is_product = |node: &Node| matches!(node.kind, Kind::Product { .. } | Kind::Attention { .. });
    let has_products = loops.used().any(is_product);
    let mut follows_product = Vec::new();
    for node in &loops.nodes {
        follows_product.push(is_product(node) || node.inputs.iter().any(|input| follows_product[input.0]));
    }
    let axes = |node: &Node| match node.kind {
        Kind::Reduce(_, axes) if !has_products || follows_product[node.inputs[0].0] => axes,
        Kind::Attention { .. } => node.axes - loops.node(node.inputs[0]).axes,
        _ => AxisSet::EMPTY,
    };
    loops.used().map(axes).collect()
}

struct Chooser<'a> {
    loops: &'a Loops,
    accesses: Vec<&'a Access>,
    tiling: Tiling,
    /// The largest extent that each axis may have.
    limits: Vec<usize>,
    /// The axes of each side of each `tl.dot`.
    sides: Vec<AxisSet>,
    best_whole: AxisSet,
}

/// What halving an axis costs, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    Nothing,
    ShorterRuns,
    RepeatedWork,
    ShortRuns,
    /// A side would be too short for `tl.dot`.
    Cube,
}

/// The axes of two operands, and the one that their product sums over.
struct Product {
    operands: [AxisSet; 2],
    depth: Axis,
    dtype: DType,
    is_attention: bool,
}

impl<'a> Chooser<'a> {
    fn new(loops: &'a Loops) -> Self {
        let count = loops.sizes.len();
        let mut chooser = Self {
            loops,
            accesses: loops.accesses().collect(),
            tiling: Tiling { extents: vec![1; count], roles: vec![Role::Other; count] },
            limits: loops.sizes.iter().map(|&size| if size > 1 { usize::MAX } else { 1 }).collect(),
            sides: Vec::new(),
            best_whole: best_whole(loops),
        };
        chooser.limit_axes();
        chooser
    }

    /// Keeps each access a box: a block move has positive strides, and a range along each axis for a mask.
    /// A row that is read backwards moves element by element in any case.
    fn limit_axes(&mut self) {
        let (loops, mut scalar) = (self.loops, AxisSet::EMPTY);
        for group in &loops.groups {
            scalar = scalar | group.axis;
            self.limits[group.channel.0] =
                self.limits[group.channel.0].min(1 << group.width.trailing_zeros());
        }
        for node in loops.used() {
            if let Kind::Product { taps, .. } = node.kind {
                scalar = scalar | taps;
            }
        }
        for product in self.products() {
            scalar = scalar | ((product.operands[0] & product.operands[1]) - product.depth);
        }
        for access in &self.accesses {
            scalar = scalar
                | access.offset.terms().filter(|term| term.1 < -1).map(|term| term.0).collect::<AxisSet>();
        }
        for access in &self.accesses {
            scalar = scalar | (access.axes() - access.offset.axes());
        }
        let parallel = loops.parallel();
        for bound in self.accesses.iter().flat_map(|access| &access.bounds) {
            let free = bound.index.terms().filter(|term| term.1 > 0 && !scalar.contains(term.0));
            let kept = free.min_by_key(|term| (!parallel.contains(term.0), term.1));
            scalar = scalar | (bound.index.axes() - kept.map_or(Axis::UNIT, |term| term.0));
        }
        scalar.iter().for_each(|axis| self.limits[axis.0] = 1);
    }

    /// The last comes first, since the config describes that.
    fn products(&self) -> Vec<Product> {
        let product = |node: &Node| {
            let (depth, is_attention) = match node.kind {
                Kind::Product { depth, .. } => (depth, false),
                Kind::Attention { key, .. } => (key, true),
                _ => return None,
            };
            let operands = [0, 1].map(|side| self.loops.node(node.inputs[side]).axes);
            Some(Product { operands, depth, dtype: self.loops.node(node.inputs[1]).dtype, is_attention })
        };
        self.loops.used().rev().filter_map(product).collect()
    }

    /// Those of `axes` that a tile may span, from the innermost in memory out.
    fn innermost_first(&self, axes: AxisSet) -> Vec<Axis> {
        let stride = |axis: &Axis| {
            self.accesses.iter().map(|access| access.offset.coefficient(*axis)).find(|&stride| stride != 0)
        };
        axes.iter().filter(|axis| self.limits[axis.0] > 1).sorted_by_key(stride).collect()
    }

    fn set(&mut self, axis: Axis, extent: usize) {
        self.tiling.extents[axis.0] = extent.min(self.limits[axis.0]);
    }

    fn whole(&self, axis: Axis) -> usize {
        self.loops.size(axis).next_power_of_two()
    }

    fn span(&self, axes: AxisSet) -> usize {
        axes.iter().map(|axis| self.tiling.extents[axis.0]).fold(1, usize::saturating_mul)
    }

    fn tile_products(&mut self, config: &Config) {
        let wanted = |key| config.get(key).and_then(amount);
        let [rows, columns] = ["tile_m", "tile_n"].map(|key| wanted(key).unwrap_or(USUAL_SIDE));
        for Product { operands: [left, right], depth, dtype, is_attention } in self.products() {
            let sides = [left - right - depth, right - left - depth, depth.into()];
            let [row_axes, column_axes, depth_axes] = sides.map(|axes| self.innermost_first(axes));
            let is_for_cube = [&row_axes, &column_axes, &depth_axes].iter().all(|axes| !axes.is_empty());
            let Some(least_depth) = shortest_depth(dtype).filter(|_| is_for_cube) else { continue };
            self.tile_side(&row_axes, MOST_ROW_AXES, rows, Role::Row);
            if is_attention {
                self.tile_side(&column_axes, 1, usize::MAX, Role::Column);
                self.tile_side(&depth_axes, 1, columns, Role::Key);
            } else {
                self.tile_side(&column_axes, MOST_ROW_AXES, columns, Role::Column);
                self.tile_side(&depth_axes, 1, wanted("tile_k").unwrap_or(usize::MAX), Role::Depth);
            }
            self.set(depth, self.tiling.extents[depth.0].max(least_depth));
        }
    }

    /// Spreads about `wanted` entries over up to `most` of the `axes`, unless another product has done so.
    fn tile_side(&mut self, axes: &[Axis], most: usize, wanted: usize, role: Role) {
        let side: AxisSet = axes.iter().copied().collect();
        self.sides.push(side);
        if self.span(side) > 1 {
            return;
        }
        // A side of several axes must pass through the Vector unit, as a padded window does in any case.
        let is_window = self
            .accesses
            .iter()
            .flat_map(|access| &access.bounds)
            .any(|bound| bound.index.axes().contains(axes[0]));
        let ample = if is_window { 2 * USUAL_SIDE } else { USUAL_SIDE / 2 };
        let most = if self.loops.size(axes[0]) < ample { most } else { 1 };
        let mut left = wanted.max(SHORTEST_SIDE);
        for &axis in axes.iter().take(most) {
            let extent = if self.best_whole.contains(axis) {
                self.whole(axis)
            } else {
                rounded(left, self.loops.size(axis))
            };
            self.set(axis, extent);
            self.tiling.roles[axis.0] = role;
            left = (left / self.tiling.extents[axis.0]).max(1);
        }
        let lacking = SHORTEST_SIDE.div_ceil(self.span(side));
        self.set(axes[0], self.tiling.extents[axes[0].0] * lacking);
    }

    /// Beside products, only what is reduced needs a tile.
    fn tile_statistics(&mut self) {
        let sides: AxisSet = self.sides.iter().copied().collect();
        let reductions = self.loops.used().map(|node| node.reduced() - sides - self.loops.parallel());
        for axes in reductions.collect_vec() {
            if let Some(&axis) = self.innermost_first(axes).first() {
                self.set(axis, self.whole(axis));
            }
        }
    }

    /// The axes along which some access has neighbouring elements.
    fn contiguous(&self) -> Vec<Axis> {
        let terms = self.accesses.iter().flat_map(|access| access.offset.terms());
        terms.filter(|&(axis, stride)| stride == 1 && self.limits[axis.0] > 1).map(|term| term.0).collect()
    }

    fn tile_elements(&mut self, elements: usize) {
        let (reduced, parallel) = (self.loops.reduced(), self.loops.parallel());
        let by_worth = [self.contiguous(), self.innermost_first(reduced), self.innermost_first(parallel)];
        for axis in by_worth.concat().into_iter().unique().take(MOST_TILE_AXES) {
            self.set(axis, self.whole(axis));
        }
        let largest = |chooser: &Self| {
            let values = chooser.loops.used().map(|node| node.axes);
            values.chain([parallel]).map(|axes| chooser.span(axes)).max().unwrap_or(1)
        };
        let contiguous = self.contiguous();
        let may_shrink = |chooser: &Self, axis: Axis| {
            !reduced.contains(axis)
                && (!contiguous.contains(&axis) || chooser.tiling.extents[axis.0] > SHORT_RUN)
        };
        while largest(self) > elements
            && let Some(axis) = self.shrinkable().into_iter().find(|&axis| may_shrink(self, axis))
        {
            self.tiling.extents[axis.0] /= 2;
        }
    }

    /// The axes that can be halved, starting with those that lose least by it.
    fn shrinkable(&self) -> Vec<Axis> {
        let (contiguous, best_whole) = (self.contiguous(), self.best_whole);
        let order = |&axis: &Axis| {
            let extent = self.tiling.extents[axis.0];
            let mut sides = self.sides.iter().filter(|side| side.contains(axis)).peekable();
            let is_side = sides.peek().is_some();
            let loss = if sides.any(|&side| self.span(side) <= SHORTEST_SIDE) {
                Loss::Cube
            } else if best_whole.contains(axis) && (is_side || extent > SHORT_RUN) {
                Loss::RepeatedWork
            } else if is_side || !(contiguous.contains(&axis) || best_whole.contains(axis)) {
                Loss::Nothing
            } else if extent > SHORT_RUN {
                Loss::ShorterRuns
            } else {
                Loss::ShortRuns
            };
            // A side is as long as all its axes, and loses its outer one first.
            let length =
                self.sides.iter().find(|side| side.contains(axis)).map_or(extent, |&side| self.span(side));
            let depth = self.innermost_first(self.loops.parallel()).iter().position(|&other| other == axis);
            (loss, Reverse(if is_side || loss > Loss::Nothing { length } else { 0 }), Reverse(depth))
        };
        let axes = (0..self.limits.len()).map(Axis);
        axes.filter(|axis| self.tiling.extents[axis.0] > 1).sorted_by_cached_key(order).collect()
    }

    fn fit(mut self, load: impl Fn(&Tiling) -> f64) -> Tiling {
        let mut current = load(&self.tiling);
        while current > 1.0 {
            let halved = |axis: Axis| {
                let mut tiling = self.tiling.clone();
                tiling.extents[axis.0] /= 2;
                (load(&tiling), tiling)
            };
            let axes = self.shrinkable();
            let Some(&first) = axes.first() else { break };
            let better = axes.into_iter().map(halved).find(|smaller| smaller.0 < current);
            (current, self.tiling) = better.unwrap_or_else(|| halved(first));
        }
        self.tiling
    }
}
