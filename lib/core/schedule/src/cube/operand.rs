//! One side of a product: where its elements come from, and which axes make its rows.

use ge_isa::{FRACTAL_ROWS, block_lanes, is_cube_type};
use ge_ops::NarrowLayout;
use ge_tensor::DType;
use itertools::Itertools;

use super::products::Products;
use crate::Unsupported;
use crate::nest::Index;
use crate::nest::{Access, Axis, AxisSet, Kind, Nest, NodeId, Patches};
use crate::tile::Compose;
use crate::vector::select::Selection;
use crate::vector::steps::{Action, StepId, Steps};
use crate::view::Frame;

/// The largest window size, stride, dilation or padding that `img2col` is given.
const MOST_STEP: usize = 1023;

/// The Vector unit's steps that compute an operand.
pub struct Prologue {
    pub steps: Steps,
    pub export: StepId,
    pub frame: Frame,
    /// The products that it starts from, such as an MLP's hidden layer or a depthwise convolution. Their columns
    /// are its depth.
    pub products: Option<Products>,
}

pub enum Source {
    Stored(Access),
    Patches(Patches),
    Computed(Box<Prologue>),
    /// The schedule makes it in UB, and hands it to [`Operand::take_from_ub`].
    Supplied,
}

pub struct Operand {
    pub source: Source,
    pub dtype: DType,
    pub is_left: bool,
    /// The axes that it varies along, but for the depth.
    pub axes: AxisSet,
    /// The axes that make up the rows of a tile, the outermost first.
    pub rows: Vec<Axis>,
    pub depth: Axis,
    /// Whether the blocks in L1 run along the one row axis, and not along the depth.
    pub transposed: bool,
}

impl Operand {
    /// Takes as rows as many of `candidates` as the operand's place in GM allows. A right operand has one.
    pub fn new(
        nest: &Nest,
        id: NodeId,
        depth: Axis,
        candidates: AxisSet,
        is_left: bool,
    ) -> Result<Self, Unsupported> {
        let (node, most) = (nest.node(id), if is_left { usize::MAX } else { 1 });
        if !is_cube_type(node.dtype) {
            return Err(Unsupported::new(format!("the Cube does not multiply {}", node.dtype)));
        }
        let operand = |source, rows, transposed| Self {
            source,
            dtype: node.dtype,
            is_left,
            axes: node.axes - depth,
            rows,
            depth,
            transposed,
        };
        if let Kind::Patches(patches) = &node.kind {
            return Ok(operand(Source::Patches(patches.clone()), patch_rows(patches)?, false));
        }

        if let Kind::Narrow(narrow) = &node.kind {
            if !candidates.contains(narrow.lane) {
                return Err(Unsupported::new("its left operand varies along the columns of narrow weights"));
            }
            let mut selection = Selection::new(nest);
            let widened = selection.value(id)?;
            let mut steps = selection.steps;
            let export = steps.map(Action::Export, &[widened], node.dtype);
            let frame = Frame {
                padding: NarrowLayout::PLANE_COLUMNS,
                grouped: true,
                ..steps.frame(narrow.lane, &[depth])?
            };
            let source = Source::Computed(Box::new(Prologue { steps, export, frame, products: None }));
            return Ok(operand(source, vec![narrow.lane], true));
        }

        let (mut reduced, mut loads) = (AxisSet::EMPTY, Vec::new());
        for input in nest.cone([id], |id| matches!(nest.node(id).kind, Kind::Contract(_))) {
            match &nest.node(input).kind {
                Kind::Reduce(_, axes) => reduced = reduced | *axes,
                Kind::Load(access) => loads.push(access),
                _ => {}
            }
        }
        if reduced.meets(node.axes - depth) {
            return Err(Unsupported::new("an operand is reduced across the rows of its product"));
        }
        let mut selection = Selection::new(nest);
        if let Some(products) = Products::find(nest, [id], &mut selection)? {
            let is_simple = |operand: &Self| operand.inner_products().is_none();
            let has_our_rows =
                products.rows.len() <= most && products.rows.iter().all(|&axis| candidates.contains(axis));
            if products.column != depth || !has_our_rows || !products.operands().all(is_simple) {
                return Err(Unsupported::new(
                    "one product's result does not line up with the next one's operand",
                ));
            }
            let rows = products.rows.clone();
            return Ok(operand(
                prologue(selection, (id, node.dtype), Some(products), depth, &rows)?,
                rows,
                false,
            ));
        }
        let widest = loads.into_iter().max_by_key(|access| nest.points(access.axes()));
        // A transposed prologue is computed in slices of the depth, which a norm cannot be.
        let may_transpose = |&axis: &Axis| candidates.contains(axis) && !reduced.contains(depth);
        let contiguous_row = widest.and_then(Access::contiguous_axis).filter(may_transpose);
        let by_reach = candidates.iter().sorted_by_key(|&axis| widest.map(|access| access.reach(axis)));
        let rows = contiguous_row.map_or_else(|| by_reach.take(most).rev().collect_vec(), |axis| vec![axis]);

        let mut operand = operand(Source::Supplied, rows, contiguous_row.is_some());
        let (along, across) = operand.orientation();
        let varies_in_depth = node.axes.contains(depth) || nest.size(depth) == 1;
        operand.source = match &node.kind {
            Kind::Load(access) if varies_in_depth && is_loadable(nest, access, along) => {
                Source::Stored(access.clone())
            }
            _ => prologue(selection, (id, node.dtype), None, along, &across)?,
        };
        Ok(operand)
    }

    pub fn supplied(dtype: DType, rows: Vec<Axis>, depth: Axis) -> Self {
        Self {
            source: Source::Supplied,
            dtype,
            is_left: true,
            axes: rows.iter().copied().collect(),
            rows,
            depth,
            transposed: false,
        }
    }

    pub fn patches(&self) -> Option<&Patches> {
        if let Source::Patches(patches) = &self.source { Some(patches) } else { None }
    }

    pub fn prologue(&self) -> Option<&Prologue> {
        if let Source::Computed(prologue) = &self.source { Some(prologue) } else { None }
    }

    /// Of weights that its prologue widens.
    pub fn narrow(&self) -> Option<NarrowLayout> {
        let (_, first) = self.prologue()?.steps.iter().next()?;
        if let Action::Widen(narrow) = &first.action { Some(narrow.layout) } else { None }
    }

    pub fn inner_products(&self) -> Option<&Products> {
        self.prologue()?.products.as_ref()
    }

    /// The most of its depth that can be computed at a time, if it comes from a grouped convolution.
    pub fn inner_group_width(&self) -> Option<usize> {
        self.inner_products()?.group_width()
    }

    /// The product's column axis, for a right operand.
    pub fn column(&self) -> Axis {
        self.rows.first().copied().unwrap_or(Axis::UNIT)
    }

    /// The axis along the blocks in L1, and those across them.
    pub fn orientation(&self) -> (Axis, Vec<Axis>) {
        if self.transposed { (self.rows[0], vec![self.depth]) } else { (self.depth, self.rows.clone()) }
    }

    /// Whether it can only be computed for all of the depth at once, as a norm can.
    pub fn needs_whole_depth(&self) -> bool {
        self.prologue().is_some_and(|prologue| prologue.steps.reduced().contains(self.depth))
    }

    /// What a chunk of the depth in L1 must be a multiple of.
    pub fn depth_granule(&self) -> usize {
        match &self.source {
            Source::Patches(patches) => {
                patches.window.size.iter().product::<usize>() * block_lanes(self.dtype)
            }
            Source::Computed(prologue) => self.narrow().map_or(prologue.frame.padding, NarrowLayout::granule),
            Source::Stored(_) | Source::Supplied => block_lanes(self.dtype),
        }
    }

    /// What the extent of the innermost row axis must be a multiple of, unless it is whole.
    pub fn row_granule(&self) -> usize {
        match &self.source {
            Source::Computed(prologue) if self.transposed => prologue.frame.padding,
            _ if self.transposed => block_lanes(self.dtype),
            _ => 1,
        }
    }

    /// How far one step along each row axis moves in L0, and last the rows of the whole tile. Each
    /// image of a convolution starts a fractal.
    pub fn row_strides(&self, extent: impl Fn(Axis) -> usize) -> (Vec<usize>, usize) {
        let (mut strides, mut rows) = (Vec::new(), 1_usize);
        for &axis in self.rows.iter().rev() {
            let is_image = self.patches().is_some_and(|patches| !patches.pixel_axes().contains(axis));
            let stride =
                if is_image && extent(axis) > 1 { rows.next_multiple_of(FRACTAL_ROWS) } else { rows };
            rows += stride * (extent(axis) - 1);
            strides.insert(0, stride);
        }
        (strides, rows)
    }
}

/// Whether one move can bring `access` into L1, with its blocks along `axis`.
fn is_loadable(nest: &Nest, access: &Access, axis: Axis) -> bool {
    let is_plain = access.lookup.is_none() && access.image.is_none() && access.halos.is_empty();
    let is_contiguous =
        access.contiguous_axis() == Some(axis) || (nest.size(axis) == 1 && access.blocked.is_none());
    is_plain && is_contiguous && access.offset.terms().all(|term| term.1 > 0)
}

/// The steps that compute node `id` in UB, with the lanes `along` one axis.
fn prologue(
    mut selection: Selection,
    (id, dtype): (NodeId, DType),
    products: Option<Products>,
    along: Axis,
    across: &[Axis],
) -> Result<Source, Unsupported> {
    let value = selection.value(id)?;
    let mut steps = selection.steps;
    let value = steps.spread(value, across.iter().copied().collect::<AxisSet>() | along);
    let value = steps.convert(value, dtype);
    let export = steps.map(Action::Export, &[value], dtype);
    Ok(Source::Computed(Box::new(Prologue { frame: steps.frame(along, across)?, steps, export, products })))
}

/// The row axes of a tile: an axis of images, and those of the pixels.
fn patch_rows(patches: &Patches) -> Result<Vec<Axis>, Unsupported> {
    let window = &patches.window;
    if [&window.size, &window.strides, &window.dilations, &window.before]
        .into_iter()
        .flatten()
        .any(|&step| step > MOST_STEP)
    {
        return Err(Unsupported::new("the convolution's window is too large for img2col"));
    }
    let image = patches.image.terms().filter(|term| term.1 > 0).min_by_key(|term| term.1).map(|term| term.0);
    let outermost_first =
        |index: &Index| index.terms().sorted_by_key(|term| -term.1).map(|term| term.0).collect_vec();
    Ok(image.into_iter().chain(patches.pixel.iter().flat_map(outermost_first)).collect())
}
