//! Products over the same rows and columns, and the loops over their depth.

use itertools::{Itertools, izip};
use num_integer::{gcd, lcm};

use super::accumulator::{Accumulator, multiply};
use super::drain::Drain;
use super::fetch::{Fetcher, Room};
use super::operand::{Operand, Source};
use super::patches;
use super::tiling::{ChainTiling, Residence};
use crate::Unsupported;
use crate::nest::{Axis, AxisSet, Kind, Nest, NodeId};
use crate::tile::{Builder, Span};
use crate::vector::emitter::Emitter;
use crate::vector::select::Selection;
use crate::vector::steps::StepId;

/// Products that share their left operand, and so one loop over the depth.
pub struct Chain {
    pub lhs: Operand,
    pub products: Vec<Product>,
}

pub struct Product {
    pub rhs: Operand,
    drain: Drain,
    /// The step that the drained sums are given to.
    pub given: StepId,
}

impl Chain {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        [&self.lhs].into_iter().chain(self.products.iter().map(|product| &product.rhs))
    }

    /// What a chunk of the depth must be a multiple of, unless it is all of it.
    pub fn chunk_granule(&self) -> usize {
        self.operands().map(Operand::depth_granule).fold(1, lcm)
    }
}

pub struct Products {
    pub chains: Vec<Chain>,
    pub rows: Vec<Axis>,
    pub column: Axis,
    /// All that the sums vary along.
    pub axes: AxisSet,
}

impl Products {
    /// The products that `roots` are directly computed from, if any. Their sums become givens of `selection`.
    pub fn find(
        nest: &Nest,
        roots: impl IntoIterator<Item = NodeId>,
        selection: &mut Selection,
    ) -> Result<Option<Self>, Unsupported> {
        let (mut chains, mut axes) = (indexmap::IndexMap::new(), AxisSet::EMPTY);
        for id in nest.cone(roots, |id| matches!(nest.node(id).kind, Kind::Contract(_))) {
            let node = nest.node(id);
            let Kind::Contract(depth) = node.kind else { continue };
            let [left, right] = [0, 1].map(|side| nest.node(node.inputs[side]).axes - depth);
            let lhs = Operand::new(nest, node.inputs[0], depth, left - right, true)?;
            let rhs = Operand::new(nest, node.inputs[1], depth, right - left, false)?;
            let (drain, drained) = Drain::after(nest, id)?;
            let given = selection.given(drained, drain.to, node.axes | rhs.column());
            let chain = chains.entry((node.inputs[0], depth)).or_insert(Chain { lhs, products: Vec::new() });
            chain.products.push(Product { rhs, drain, given });
            axes = axes | node.axes;
        }
        let chains = chains.into_values().collect_vec();
        let sides = chains.iter().flat_map(|chain| {
            chain.products.iter().map(|product| (chain.lhs.rows.clone(), product.rhs.column()))
        });
        match sides.dedup().at_most_one().map_err(drop) {
            Ok(sides) => Ok(sides.map(|(rows, column)| Self { chains, rows, column, axes })),
            Err(()) => Err(Unsupported::new("its products differ in their rows or columns")),
        }
    }

    pub fn count(&self) -> usize {
        self.chains.iter().map(|chain| chain.products.len()).sum()
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.chains.iter().flat_map(Chain::operands)
    }

    /// The output channels of a grouped convolution's groups. A tile lies within one group.
    pub fn group_width(&self) -> Option<usize> {
        self.operands().filter_map(|operand| operand.patches()?.group_width).reduce(gcd)
    }
}

/// Computes tiles of some products, for one program.
pub struct Multiplier<'a> {
    pub products: &'a Products,
    /// For each chain, of its operands.
    fetchers: Vec<Vec<Fetcher<'a>>>,
}

impl<'a> Multiplier<'a> {
    pub fn new(products: &'a Products, room: Room) -> Self {
        let fetchers =
            |chain: &'a Chain| chain.operands().map(|operand| Fetcher::new(operand, room)).collect();
        Self { products, fetchers: products.chains.iter().map(fetchers).collect() }
    }

    /// The sums of the current tile, for each product.
    pub fn sums(&mut self, b: &mut Builder, tilings: &[ChainTiling], slots: usize) -> Vec<Accumulator> {
        let mut all = Vec::new();
        for (chain, fetchers, tiling) in izip!(&self.products.chains, &mut self.fetchers, tilings) {
            let accumulator = |_| Accumulator::new(b, &chain.lhs, self.products.column, slots);
            let sums = chain.products.iter().map(accumulator).collect_vec();
            accumulate(b, self.products, fetchers, &sums, tiling);
            all.extend(sums);
        }
        all
    }

    /// Gives `emitter` the current slice of `sums`.
    pub fn drain(&self, b: &mut Builder, sums: &[Accumulator], emitter: &mut Emitter) {
        let products = self.products.chains.iter().flat_map(|chain| &chain.products);
        for (sums, product) in sums.iter().zip(products) {
            let drained = sums.drain(b, emitter.frame, emitter.steps[product.given].axes, product.drain);
            emitter.give(b, product.given, drained);
        }
    }
}

/// The loop over one chain's depth. Its left operand's fetcher is the first.
fn accumulate(
    b: &mut Builder,
    products: &Products,
    fetchers: &mut [Fetcher],
    sums: &[Accumulator],
    tiling: &ChainTiling,
) {
    let (column, operands) = (products.column, fetchers.iter().map(|fetcher| fetcher.operand).collect_vec());
    let (lhs, depth) = (operands[0], operands[0].depth);
    let follows: AxisSet = products.group_width().map(|_| column).into_iter().collect();
    let mut tiles = Vec::new();
    for (index, fetcher) in fetchers.iter_mut().enumerate() {
        let home = b.home(fetcher.operand.axes | follows | depth);
        tiles.push(match tiling.residence[index.min(1)] {
            Residence::Streamed => None,
            Residence::Whole { slots } => Some(b.hoisted(home, |b| fetcher.fetch(b, column, Some(slots)))),
        });
    }
    let Span { origin: start, extent, valid } = b.span(depth).clone();
    b.inline(|b| {
        if let Some(patches) = lhs.patches() {
            let available = patches::group_planes(b, lhs, patches, column).1 * lhs.depth_granule();
            let valid = if available == extent.into() { valid } else { available };
            b.bind(depth, Span { origin: start.clone(), extent, valid });
        }
        let chunks = if tiling.chunk == b.size(depth) {
            1.into()
        } else {
            b.span(depth).valid.clone().div_ceil(tiling.chunk)
        };
        b.repeat(chunks, |b, chunk| {
            b.narrow(depth, chunk, tiling.chunk);
            // Plain loads go first, and arrive while a prologue computes.
            let is_computed = |&index: &usize| matches!(operands[index].source, Source::Computed(_));
            for index in (0..operands.len()).sorted_by_key(is_computed) {
                tiles[index].get_or_insert_with(|| fetchers[index].fetch(b, column, None));
            }
            let tiles = tiles.iter().flatten().collect_vec();
            let rights =
                izip!(&operands[1..], &tiles[1..], sums).map(|(&rhs, &tile, sums)| (rhs, tile, sums));
            multiply(b, (lhs, tiles[0]), &rights.collect_vec(), tiling.step, &start);
        });
    });
}
