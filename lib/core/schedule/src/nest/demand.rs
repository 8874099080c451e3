//! Normalises a region by asking, from the outputs back, at which positions each value is needed.
//!
//! A position is the row-major offset of an element, as an affine function of the axes.

mod contraction;
mod indexing;
mod movement;
mod ranges;
mod reduction;

use std::collections::{BTreeMap, HashMap};

use ge_ops::{Computation, Op, ValueId};
use ge_tensor::{Dim, Layout, row_major_strides};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use self::movement::PartEnds;
use super::access::Argument;
use super::domain::{Domain, Root, Stop};
use super::{Access, Axis, AxisSet, Image, Index, Kind, Nest, Node, NodeId, Store};
use crate::program::Expr;
use crate::{Sizes, Unsupported};

/// Nests beyond those that a region's concats and pads plainly ask for.
const SPARE_NESTS: usize = 12;
/// How often a value may be recomputed at different positions.
const MOST_POSITIONS: usize = 32;

pub fn normalise(region: &Computation) -> Result<Vec<Nest>, Unsupported> {
    normalise_with(region, &Sizes::of(region))
}

/// `sizes` are those of the region that this one is a decomposition of.
pub(crate) fn normalise_with(region: &Computation, sizes: &Sizes) -> Result<Vec<Nest>, Unsupported> {
    let shapes: Option<Vec<_>> =
        (0..region.value_count()).map(|id| region.ty(ValueId(id)).room_shape()).collect();
    let shapes = shapes.ok_or_else(|| Unsupported::new("its shapes are not fixed"))?;
    if !sizes.is_empty() {
        ranges::check(region)?;
    }
    let mut by_size: IndexMap<Dim, Vec<usize>> = IndexMap::new();
    for output in 0..region.outputs.len() {
        by_size.entry(region.ty(stored_value(region, output)).elements()).or_default().push(output);
    }
    let facts = Facts { region, part_ends: movement::part_ends(region, &shapes), shapes, sizes };
    let cover = |outputs: &[usize]| cover(&facts, outputs);
    let mut nests = Vec::new();
    for (_, outputs) in by_size.iter().filter(|(size, _)| size.most() != Some(0)) {
        match cover(outputs) {
            Ok(shared) => nests.extend(shared),
            Err(reason) if outputs.len() == 1 => return Err(reason),
            Err(_) => {
                for &output in outputs {
                    nests.extend(cover(&[output])?);
                }
            }
        }
    }
    Ok(nests)
}

/// What an output's nest goes through: the rows of a put, and else the output itself.
fn stored_value(region: &Computation, output: usize) -> ValueId {
    match region.node(region.outputs[output]) {
        Some(ge_ops::Node { op: Op::Put { .. }, inputs, .. }) => inputs[2],
        _ => region.outputs[output],
    }
}

/// What all nests of a region share.
struct Facts<'a> {
    region: &'a Computation,
    /// Of each value's room.
    shapes: Vec<Vec<usize>>,
    part_ends: PartEnds,
    sizes: &'a Sizes,
}

/// Nests that together write `outputs`, which have equally many elements.
fn cover(facts: &Facts, outputs: &[usize]) -> Result<Vec<Nest>, Unsupported> {
    let region = facts.region;
    let pieces = |node: &ge_ops::Node| match node.op {
        Op::Concat { .. } => node.inputs.len(),
        Op::Pad { .. } => 2 * node.ty.rank(),
        _ => 0,
    };
    let most = SPARE_NESTS + region.nodes.iter().map(pieces).sum::<usize>();
    let (mut nests, mut pending) = (Vec::new(), vec![Domain::new()]);
    while let Some(mut domain) = pending.pop() {
        match Walk::new(facts, &mut domain).nest(outputs) {
            Ok(nest) => nests.push(nest),
            Err(Stop::Split { axis, inner }) => {
                domain.split(axis, inner)?;
                pending.push(domain);
            }
            Err(Stop::Cut { axis, at }) => pending.extend(domain.cut(axis, at)?.into_iter().rev()),
            Err(Stop::Unsupported(reason)) => return Err(reason),
        }
        if nests.len() + pending.len() > most {
            return Err(Unsupported::new("its data movement is not evenly strided"));
        }
    }
    Ok(nests)
}

/// For each value, the node at each of its positions.
type Made = HashMap<ValueId, Vec<NodeId>>;

/// How a value is made at one position.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most recipes are nodes")]
enum Recipe {
    /// It is another value's element.
    Same(ValueId, Index),
    Node(Kind, Vec<Source>),
}

#[derive(Clone)]
enum Source {
    Value(ValueId, Index),
    /// A node that reads an argument in a way of its own.
    Leaf(Box<Node>),
}

impl Recipe {
    /// The values that it reads, each at its position.
    fn values(&self) -> Vec<(ValueId, &Index)> {
        match self {
            Self::Same(value, position) => vec![(*value, position)],
            Self::Node(_, sources) => {
                let values = sources.iter().filter_map(|source| match source {
                    Source::Value(value, position) => Some((*value, position)),
                    Source::Leaf(_) => None,
                });
                values.collect()
            }
        }
    }
}

/// Makes one nest. It visits only the values that the nest reads, since a concat has a nest for each part.
struct Walk<'a> {
    region: &'a Computation,
    shapes: &'a [Vec<usize>],
    part_ends: &'a PartEnds,
    sizes: &'a Sizes,
    /// Where the axes end that a run's sizes cut short: as the kernel computes it, and as a formula.
    valid: HashMap<Axis, (Expr, Dim)>,
    domain: &'a mut Domain,
    positions: BTreeMap<ValueId, IndexSet<Index>>,
    /// The positions at which values of each shape were needed. Reductions share axes with these.
    seen: HashMap<&'a [Dim], IndexSet<Index>>,
    /// For each value, the axes that only the other side of a product that it feeds varies along.
    /// The Cube cuts those into tiles, so a reduction in the operand must not borrow them.
    foreign_axes: HashMap<ValueId, AxisSet>,
}

impl<'a> Walk<'a> {
    fn new(facts: &'a Facts, domain: &'a mut Domain) -> Self {
        Self {
            region: facts.region,
            shapes: &facts.shapes,
            part_ends: &facts.part_ends,
            sizes: facts.sizes,
            valid: HashMap::new(),
            domain,
            positions: BTreeMap::new(),
            seen: HashMap::new(),
            foreign_axes: HashMap::new(),
        }
    }

    fn nest(mut self, outputs: &[usize]) -> Result<Nest, Stop> {
        let values = outputs.iter().map(|&output| stored_value(self.region, output)).collect_vec();
        let points = |value: ValueId| self.shapes[value.0].iter().product::<usize>();
        if !values.iter().copied().map(points).all_equal() {
            return Err(Unsupported::new("its results differ in their room").into());
        }
        let position = self.domain.root(Root::Output, points(values[0]))?;
        let mut accesses = Vec::new();
        for (&output, &value) in outputs.iter().zip(&values) {
            let (number, result) = (self.region.inputs.len() + output, self.region.outputs[output]);
            let argument = Argument { number, is_output: true, ..self.argument(result) };
            accesses.push(match self.region.node(result) {
                Some(node @ ge_ops::Node { op: Op::Put { axis }, .. }) => {
                    let (access, index) = self.put(argument, node, *axis, &position)?;
                    self.need(node.inputs[1], &index)?;
                    (access, Some((node.inputs[1], index)))
                }
                _ => (argument.at(self.domain, &position)?, None),
            });
            self.limit(&position, value)?;
            self.need(value, &position)?;
        }

        let mut recipes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut done = ValueId(self.shapes.len());
        while let Some((&value, positions)) = self.positions.range(..done).next_back() {
            for position in positions.clone() {
                let recipe = self.recipe(value, &position)?;
                self.need_sources(value, &position, &recipe)?;
                recipes.entry(value).or_default().push(recipe);
            }
            done = value;
        }

        let (nodes, made) = self.build(recipes);
        let store = |((mut access, index), value): ((Access, Option<(ValueId, Index)>), ValueId)| {
            let index = index.map(|(indices, at)| self.made_at(&made, indices, &at));
            access
                .lookup
                .iter_mut()
                .zip(index)
                .for_each(|(lookup, index)| lookup.axes = lookup.axes | nodes[index.0].axes);
            Store { value: self.made_at(&made, value, &position), access, index }
        };
        let stores = accesses.into_iter().zip(values).map(store).collect();
        let valid = |(axis, &size): (usize, &usize)| {
            self.valid.get(&Axis(axis)).map_or(size.into(), |valid| valid.0.clone())
        };
        Ok(Nest {
            sizes: self.domain.sizes.clone(),
            valid: self.domain.sizes.iter().enumerate().map(valid).collect(),
            parallel: self.domain.parallel(),
            nodes,
            stores,
            split: None,
        })
    }

    fn need_sources(&mut self, value: ValueId, position: &Index, recipe: &Recipe) -> Result<(), Unsupported> {
        let is_product = matches!(recipe, Recipe::Node(Kind::Contract(_), _));
        for (source, at) in recipe.values() {
            let lacking = if is_product { position.axes() - at.axes() } else { AxisSet::EMPTY };
            self.foreign_axes.insert(source, self.foreign_axes(source) | self.foreign_axes(value) | lacking);
            self.need(source, at)?;
        }
        Ok(())
    }

    fn need(&mut self, value: ValueId, position: &Index) -> Result<(), Unsupported> {
        if self.shape(value).contains(&0) {
            return Err(Unsupported::new("it reads an empty tensor"));
        }
        self.positions.entry(value).or_default().insert(position.clone());
        self.seen.entry(&self.region.ty(value).shape).or_default().insert(position.clone());
        if self.region.node(value).is_some() && self.positions[&value].len() > MOST_POSITIONS {
            return Err(Unsupported::new("it would recompute a value too often"));
        }
        Ok(())
    }

    fn recipe(&mut self, value: ValueId, position: &Index) -> Result<Recipe, Stop> {
        let Some(node) = self.region.node(value) else {
            return Ok(Recipe::Node(Kind::Load(self.argument(value).at(self.domain, position)?), Vec::new()));
        };
        let shape = self.shape(value);
        match &node.op {
            Op::Splat(scalar) => Ok(Recipe::Node(Kind::Const(*scalar), Vec::new())),
            Op::Iota { axis } => {
                let index = self.domain.coordinate(position, shape, *axis..axis + 1)?;
                Ok(Recipe::Node(Kind::Iota(index), Vec::new()))
            }
            Op::DimValue(size) => Ok(Recipe::Node(self.size(size)?, Vec::new())),
            Op::Aipp { .. } => self.image(value, position),
            Op::Gather { axis } => self.gather(node, *axis, shape, position),
            Op::GatherElements { axis } => self.gather_elements(node, *axis, shape, position),
            Op::Scatter { combine } => self.scatter(value, *combine, position),
            Op::ArgSort { axis, descending } => self.sort(value, *axis, *descending, position),
            Op::Cumulative { op, axis } => {
                let kind = Kind::Scan(*op, self.whole_axis(position, shape, *axis)?);
                Ok(Recipe::Node(kind, vec![Source::Value(node.inputs[0], position.clone())]))
            }
            Op::Reduce { op, axes } => self.reduce(value, *op, axes, position),
            Op::Softmax { axes } => self.softmax(value, axes, position),
            Op::Pool { op, window } => self.pool(value, *op, window, position),
            Op::MatMul { transpose_b, .. } => self.matmul(value, *transpose_b, position),
            Op::Conv { window, group_width, pad_value, .. } => {
                self.convolution(value, window, *group_width, *pad_value, position)
            }
            op if op.is_movement() => self.movement(value, node, position),
            op if op.is_elementwise() => {
                let source = |&input| Ok(Source::Value(input, self.broadcast(input, shape, position)?));
                Ok(Recipe::Node(
                    Kind::Map(op.clone()),
                    node.inputs.iter().map(source).collect::<Result<_, Stop>>()?,
                ))
            }
            op => Err(Unsupported::new(format!("{} has no tiled form", op.name())).into()),
        }
    }

    /// AIPP is a load that computes its elements on the way.
    fn image(&self, value: ValueId, position: &Index) -> Result<Recipe, Stop> {
        let (inputs, layout, shape) = (self.inputs(value), Layout::RowMajor, self.shape(value));
        let images = self.stored(inputs[0], layout, "the input of AIPP")?;
        let settings = self.stored(inputs[1], layout, "the record of AIPP settings")?;
        let image = Image {
            bytes: images.shape.iter().product(),
            settings: settings.number,
            settings_rows: settings.shape[0],
            shape: [shape[1], shape[2], shape[3]],
        };
        let result = Argument { number: images.number, layout, ..self.argument(value) };
        let access = Access { image: Some(image), ..result.at(self.domain, position)? };
        Ok(Recipe::Node(Kind::Load(access), Vec::new()))
    }

    fn build(&self, recipes: BTreeMap<ValueId, Vec<Recipe>>) -> (Vec<Node>, Made) {
        let mut nodes: IndexSet<Node> = IndexSet::new();
        let mut made = Made::new();
        for (value, recipes) in recipes {
            let dtype = self.region.ty(value).dtype;
            let make = |recipe| match recipe {
                Recipe::Same(value, position) => self.made_at(&made, value, &position),
                Recipe::Node(mut kind, sources) => {
                    let input = |source| match source {
                        Source::Value(value, position) => self.made_at(&made, value, &position),
                        Source::Leaf(node) => NodeId(nodes.insert_full(*node).0),
                    };
                    let inputs = sources.into_iter().map(input).collect_vec();
                    let inherited: AxisSet = inputs.iter().map(|input| nodes[input.0].axes).collect();
                    let axes = match &mut kind {
                        Kind::Load(access) => {
                            access.lookup.iter_mut().for_each(|lookup| lookup.axes = inherited);
                            access.axes()
                        }
                        Kind::Iota(index) => index.axes(),
                        Kind::Reduce(_, reduced) => inherited - *reduced,
                        Kind::Contract(depth) => inherited - *depth,
                        Kind::Softmax(axis) | Kind::Scan(_, axis) => inherited | *axis,
                        Kind::Sort(ranking) => (inherited - ranking.over) | ranking.rank.axes(),
                        Kind::Scatter(scattering) => {
                            ((inherited - scattering.over) | scattering.rows) - Axis::UNIT
                        }
                        Kind::Const(_)
                        | Kind::Size(_)
                        | Kind::Map(_)
                        | Kind::Patches(_)
                        | Kind::Narrow(_) => inherited,
                    };
                    NodeId(nodes.insert_full(Node { kind, inputs, dtype, axes }).0)
                }
            };
            let ids = recipes.into_iter().map(make).collect();
            made.insert(value, ids);
        }
        (nodes.into_iter().collect(), made)
    }

    fn made_at(&self, made: &Made, value: ValueId, position: &Index) -> NodeId {
        made[&value][self.positions[&value].get_index_of(position).expect("each source was needed")]
    }

    fn foreign_axes(&self, value: ValueId) -> AxisSet {
        self.foreign_axes.get(&value).copied().unwrap_or_default()
    }

    fn shape(&self, value: ValueId) -> &'a [usize] {
        &self.shapes[value.0]
    }

    fn inputs(&self, value: ValueId) -> &'a [ValueId] {
        self.region.node(value).map_or(&[], |node| &node.inputs)
    }

    /// `value` as an input of the kernel.
    fn argument(&self, value: ValueId) -> Argument<'a> {
        let ty = self.region.ty(value);
        Argument {
            number: value.0,
            dtype: ty.dtype,
            layout: ty.layout,
            shape: self.shape(value),
            is_output: false,
        }
    }

    /// The input of the kernel that `value` must be, for an op that reads GM in a way of its own.
    fn stored(&self, value: ValueId, layout: Layout, role: &str) -> Result<Argument<'a>, Unsupported> {
        if self.region.node(value).is_some() || self.region.ty(value).layout != layout {
            return Err(Unsupported::new(format!("{role} must lie in GM as {layout}")));
        }
        if self.shape(value).contains(&0) {
            return Err(Unsupported::new(format!("{role} is empty")));
        }
        Ok(self.argument(value))
    }
}

/// Signed, as the coefficients of an [`Index`] are.
fn row_major(shape: &[usize]) -> Vec<i64> {
    row_major_strides(shape).into_iter().map(|stride| stride as i64).collect()
}

/// Row-major strides that are 0 along the dimensions of size 1.
fn broadcasting(shape: &[usize]) -> Vec<i64> {
    row_major(shape)
        .into_iter()
        .zip(shape)
        .map(|(stride, &size)| if size == 1 { 0 } else { stride })
        .collect()
}
