//! The Cube schedule: products, each with any prologue, and one epilogue on their sums.
//!
//! The cores form a grid over two loops, one through the row tiles and one through the column tiles.
//! An operand either streams through L1 in chunks of the depth, or stays there whole while the loop
//! that it does not depend on runs.

pub mod accumulator;
pub mod fetch;
pub mod operand;
mod patches;
mod search;
mod tiling;

use ge_target::Target;
use ge_tensor::DType;
use itertools::Itertools;

use self::accumulator::{Accumulator, multiply};
use self::fetch::{Fetcher, InL1};
use self::operand::{Operand, Source};
use self::tiling::{ChainTiling, Residence, Tiling};
use crate::Unsupported;
use crate::nest::{Axis, AxisSet, Nest, gcd};
use crate::program::{Builder, Expr, Span, Var};
use crate::stage::{Stage, TryOut};
use crate::vector::emitter::Emitter;
use crate::vector::lower::Lowering;
use crate::vector::steps::{StepId, Steps};
use crate::vector::view::Frame;

/// Products that share their left operand, and so one loop over the depth.
struct Chain {
    lhs: Operand,
    /// Each right operand, and the step that its sums are given to.
    products: Vec<(Operand, StepId)>,
}

impl Chain {
    fn operands(&self) -> impl Iterator<Item = &Operand> {
        [&self.lhs].into_iter().chain(self.products.iter().map(|product| &product.0))
    }

    /// What a chunk of the depth must be a multiple of, unless it is all of it.
    fn chunk_granule(&self) -> usize {
        self.operands().map(Operand::depth_granule).fold(1, |a, b| a * b / gcd(a, b))
    }
}

pub struct CubeStage {
    nest: Nest,
    chains: Vec<Chain>,
    rows: Vec<Axis>,
    column: Axis,
    /// The parallel axes along which a tile has one entry.
    batch: AxisSet,
    epilogue: Steps,
    stores: Vec<StepId>,
    frame: Frame,
}

/// The type that sums of type `dtype` are drained as.
pub fn drained_as(dtype: DType) -> Result<DType, Unsupported> {
    match dtype {
        DType::F16 | DType::F32 | DType::I32 => Ok(dtype),
        DType::Bf16 => Ok(DType::F32),
        _ => Err(Unsupported::new(format!("the Cube does not give {dtype}"))),
    }
}

impl CubeStage {
    pub fn new(nest: Nest) -> Result<Self, Unsupported> {
        let mut lowering = Lowering::new(&nest);
        let mut chains: Vec<(_, Chain)> = Vec::new();
        for (id, depth) in nest.contractions() {
            let node = nest.node(id);
            let [left, right] = [0, 1].map(|side| nest.node(node.inputs[side]).axes - depth);
            let lhs = Operand::new(&nest, node.inputs[0], depth, left - right, usize::MAX)?;
            let rhs = Operand::new(&nest, node.inputs[1], depth, right - left, 1)?;
            let column = rhs.rows.first().copied().unwrap_or(Axis::UNIT);
            let product = (rhs, lowering.given(id, drained_as(node.dtype)?, node.axes | column));
            match chains.iter_mut().find(|chain| chain.0 == (node.inputs[0], depth)) {
                Some((_, chain)) => chain.products.push(product),
                None => chains.push(((node.inputs[0], depth), Chain { lhs, products: vec![product] })),
            }
        }
        let chains = chains.into_iter().map(|chain| chain.1).collect_vec();
        let first = chains.first().ok_or_else(|| Unsupported::new("its product is not used"))?;
        let (rows, columns) = (first.lhs.rows.clone(), first.products[0].0.rows.clone());
        if chains.iter().any(|chain| {
            chain.lhs.rows != rows || chain.products.iter().any(|product| product.0.rows != columns)
        }) {
            return Err(Unsupported::new("its products differ in their rows or columns"));
        }
        let column = columns.first().copied().unwrap_or(Axis::UNIT);
        let stores = lowering.stores()?;
        let epilogue = lowering.steps;
        let tiled = rows.iter().copied().collect::<AxisSet>() | column;
        let products: AxisSet = nest.contractions().map(|(id, _)| nest.node(id).axes).collect();
        if (products - tiled).meets(epilogue.reduced()) {
            return Err(Unsupported::new("it reduces over a batch of products"));
        }
        let frame = epilogue.frame(column, &rows)?;
        let batch = nest.parallel - tiled - epilogue.reduced();
        Ok(Self { nest, chains, rows, column, batch, epilogue, stores, frame })
    }

    /// The output channels of a grouped convolution's groups. A tile lies within one group.
    fn group_width(&self) -> Option<usize> {
        let width = |chain: &Chain| {
            if let Source::Patches(patches) = &chain.lhs.source { patches.group_width } else { None }
        };
        self.chains.iter().filter_map(width).reduce(gcd)
    }

    /// The axes of the outer and the inner loop over tiles.
    fn loops(&self, extents: &[usize], columns_outside: bool) -> [Vec<(Axis, usize)>; 2] {
        let (rows, columns) = (self.rows.clone(), vec![self.column]);
        let (outer, inner) = if columns_outside { (columns, rows) } else { (rows, columns) };
        let tile = |axes: Vec<Axis>| axes.into_iter().map(|axis| (axis, extents[axis.0])).collect();
        [tile(self.batch.iter().chain(outer).collect()), tile(inner)]
    }

    fn accumulate(
        &self,
        b: &mut Builder,
        chain: &Chain,
        fetchers: &mut [Fetcher],
        sums: &[Accumulator],
        tiling: &ChainTiling,
    ) {
        let residence = |index: usize| tiling.residence[index.min(1)];
        let mut whole = Vec::new();
        for (index, fetcher) in fetchers.iter_mut().enumerate() {
            let mut axes = fetcher.operand.axes;
            if self.group_width().is_some() {
                axes = axes | self.column;
            }
            whole.push(match residence(index) {
                Residence::Streamed => None,
                Residence::Whole { slots } => {
                    Some(b.hoisted(b.home(axes), |b| fetcher.fetch(b, self.column, slots)))
                }
            });
        }
        let depth = chain.lhs.depth;
        b.inline(|b| {
            if let Source::Patches(patches) = &chain.lhs.source {
                let valid =
                    patches::group_planes(b, &chain.lhs, patches, self.column).1 * chain.lhs.depth_granule();
                b.bind(depth, Span { valid, ..Span::whole(self.nest.size(depth)) });
            }
            let chunks = if tiling.chunk == self.nest.size(depth) {
                1.into()
            } else {
                b.span(depth).valid.clone().div_ceil(tiling.chunk)
            };
            b.repeat(chunks, |b, chunk| {
                b.narrow(depth, chunk, tiling.chunk);
                let fetch = |(fetcher, whole): (&mut Fetcher, Option<InL1>)| {
                    whole.unwrap_or_else(|| fetcher.fetch(b, self.column, 2))
                };
                let tiles = fetchers.iter_mut().zip(whole).map(fetch).collect_vec();
                let products = itertools::izip!(&chain.products, &tiles[1..], sums)
                    .map(|(product, tile, sums)| (&product.0, tile, sums));
                multiply(b, (&chain.lhs, &tiles[0]), &products.collect_vec(), tiling.step, &0.into());
            });
        });
    }

    fn tile(&self, b: &mut Builder, tiling: &Tiling, fetchers: &mut [Vec<Fetcher>], emitter: &mut Emitter) {
        let mut sums = Vec::new();
        for (chain, fetchers, own) in itertools::izip!(&self.chains, fetchers, &tiling.chains) {
            let first = sums.len();
            sums.extend(
                chain.products.iter().map(|_| Accumulator::new(b, &chain.lhs, self.column, tiling.sum_slots)),
            );
            self.accumulate(b, chain, fetchers, &sums[first..], own);
        }
        // Columns change slowest, so that what varies only along them is loaded once.
        b.share_tiles(&[(self.column, tiling.slice[self.column.0])], &0.into(), 1, |b| {
            let rows = self.rows.iter().map(|&axis| (axis, tiling.slice[axis.0])).collect_vec();
            b.share_tiles(&rows, &0.into(), 1, |b| {
                emitter.prefetch(b, &self.stores);
                for (sums, (_, given)) in
                    sums.iter().zip(self.chains.iter().flat_map(|chain| &chain.products))
                {
                    let step = &self.epilogue[*given];
                    let drained = sums.drain(b, &self.frame, step.axes, step.dtype, 1.0);
                    emitter.give(b, *given, drained);
                }
                emitter.evaluate(b, &self.stores);
            });
        });
    }
}

impl Stage for CubeStage {
    fn nest(&self) -> &Nest {
        &self.nest
    }

    fn tiling_len(&self) -> usize {
        Tiling::encoded_len(self)
    }

    fn search(
        &self,
        target: &Target,
        cores: usize,
        breadth: usize,
        try_out: TryOut,
    ) -> Result<(), Unsupported> {
        search::search(self, target, cores, breadth, try_out);
        Ok(())
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        tiling: &[usize],
        cores: usize,
    ) -> Result<(), Unsupported> {
        let tiling = Tiling::decode(self, tiling)
            .filter(|tiling| tiling.cores() <= cores)
            .ok_or_else(Unsupported::bad_tiling)?;
        let fetcher = |operand| Fetcher::new(operand, tiling.prologue_slice);
        let mut fetchers =
            self.chains.iter().map(|chain| chain.operands().map(fetcher).collect_vec()).collect_vec();
        let mut emitter = Emitter::new(&self.epilogue, &self.frame, &[], &self.stores);
        let ([outer, inner], core) =
            (self.loops(&tiling.extents, tiling.columns_outside), Expr::from(Var::CORE));
        b.stage(target, &self.nest.sizes, (tiling.cores(), cores), |b| {
            b.share_tiles(&outer, &(&core / tiling.grid[1]), tiling.grid[0], |b| {
                b.share_tiles(&inner, &(&core % tiling.grid[1]), tiling.grid[1], |b| {
                    self.tile(b, &tiling, &mut fetchers, &mut emitter)
                });
            });
        })
    }
}
