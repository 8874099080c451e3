//! Shares a Vector program between the two cores of a group: each takes half of the rows of each tile.
//!
//! It picks a dimension of a store, and follows it through all ops and tiles that are connected to that.
//! Where something reduces or shuffles along each dimension, the first core works alone.

use ge_isa::Space;
use ge_ops::Scalar;
use ge_tensor::row_major_strides;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::replace_ops;
use super::survey::Survey;
use crate::tile::{Arithmetic, Expr, Kind, Op, Statement, Tile, TileId, View};

/// `half` is 0 on one core and 1 on the other.
pub fn share(tiles: &mut [Tile], body: &mut Vec<Statement>, ranges: Vec<[i64; 2]>, half: &Expr) {
    let survey = Survey::new(body, 1, ranges);
    let cuts = choose_cuts(tiles, &survey);
    let mut alone = work_of_one_core(tiles, &survey, &cuts);
    let pads = survey.ops.iter().filter(|op| matches!(op.kind, Kind::Pad(_)));
    let padded: FxHashSet<_> =
        pads.filter_map(|op| op.outputs[0].tile()).map(|id| survey.original(id)).collect();
    let copies = survey.copies.iter().filter_map(|(&copy, of)| Some((copy, *cuts.tiles.get(of)?)));
    let cut_tiles: FxHashMap<_, _> = copies.chain(cuts.tiles.clone()).collect();

    let (mut numbers, mut is_alone) = (0.., Vec::new());
    replace_ops(body, &mut |mut op, body| {
        let number = numbers.next().unwrap_or_default();
        let pad = cuts.ops.get(&number).and_then(|&dim| halve(&mut op, dim, tiles, &cut_tiles, half));
        let pad = pad.filter(|pad| pad.outputs[0].tile().is_some_and(|id| !padded.contains(&id)));
        is_alone.extend([alone.remove(&number)].into_iter().chain(pad.iter().map(|_| false)));
        body.extend([op].into_iter().chain(pad).map(Statement::Op));
    });
    for (id, dim) in cut_tiles {
        tiles[id.0].shape[dim] = tiles[id.0].shape[dim].div_ceil(2);
    }
    guard(tiles, body, &mut is_alone.into_iter(), &(Expr::from(1) - half));
}

/// The dimension that is halved, for tiles and for ops by their number.
#[derive(Clone, Default)]
struct Cuts {
    tiles: FxHashMap<TileId, usize>,
    ops: FxHashMap<usize, usize>,
}

fn choose_cuts(tiles: &[Tile], survey: &Survey) -> Cuts {
    let mut cuts = Cuts::default();
    for (number, op) in survey.ops.iter().enumerate().filter(|(_, op)| matches!(op.kind, Kind::Store { .. }))
    {
        let rows = op.inputs[0].dims.iter().map(|dim| dim.count()).enumerate().filter(|dim| dim.1 > 1);
        // An odd size leaves the second core with less, which matters least in a long dimension.
        let evenest_first = rows.sorted_by_key(|&(_, size)| (size % 2, std::cmp::Reverse(size % 2 * size)));
        let mut tried = evenest_first.filter_map(|(dim, _)| cuts.clone().with(tiles, survey, number, dim));
        if !cuts.ops.contains_key(&number)
            && let Some(more) = tried.next()
        {
            cuts = more;
        }
    }
    cuts
}

/// The dimensions that an op works on.
fn rank(op: &Op) -> usize {
    if matches!(op.kind, Kind::Load { .. } | Kind::Store { .. }) {
        op.inputs[0].dims.len()
    } else {
        op.extents.len()
    }
}

/// Whether an op's extents say how much of a tile has data, and not how much is worked on.
fn is_move(op: &Op) -> bool {
    matches!(op.kind, Kind::Load { .. } | Kind::Store { .. } | Kind::Pad(_))
}

impl Cuts {
    /// With `dim` of op `number` halved, and all that follows from that.
    fn with(mut self, tiles: &[Tile], survey: &Survey, number: usize, dim: usize) -> Option<Self> {
        let in_ub = |view: &View| view.tile().filter(|id| tiles[id.0].space == Space::Ub);
        let mut pending = vec![(number, dim)];
        while let Some((number, dim)) = pending.pop() {
            let op = survey.ops[number];
            let starts_later = is_move(op) && op.indices.get(dim).is_some_and(|start| *start != 0.into());
            match self.ops.insert(number, dim) {
                Some(known) if known == dim => continue,
                None if dim + 1 < rank(op) && !op.is_irregular() && !starts_later => {}
                _ => return None,
            }
            for (index, view) in op.views().enumerate() {
                let Some(id) = in_ub(view).map(|id| survey.original(id)) else { continue };
                let place = (view.dims.len() + dim).checked_sub(rank(op));
                let Some(place) = place.filter(|&place| view.dims[place].count() > 1) else {
                    // An input may repeat along the dimension, but an output would be a reduction.
                    (index < op.inputs.len()).then_some(())?;
                    continue;
                };
                let tile = &tiles[id.0];
                let own = (0..tile.shape.len() - 1).find(|&own| place_of(view, tile, own) == Some(place))?;
                (is_move(op) || op.extents[dim] == view.dims[place].size).then_some(())?;
                match self.tiles.insert(id, own) {
                    Some(known) if known == own => continue,
                    Some(_) => return None,
                    None => {}
                }
                for &user in survey.uses(id) {
                    let op = survey.ops[user];
                    for view in
                        op.views().filter(|view| view.tile().is_some_and(|tile| survey.original(tile) == id))
                    {
                        pending.push((
                            user,
                            (place_of(view, tile, own)? + rank(op)).checked_sub(view.dims.len())?,
                        ));
                    }
                }
            }
        }
        Some(self)
    }
}

/// The dimension of `view` that goes through all of the tile's `dim`, if nothing else moves along that.
fn place_of(view: &View, tile: &Tile, dim: usize) -> Option<usize> {
    let (size, stride) = (tile.shape[dim], row_major_strides(&tile.shape)[dim] as i64);
    let (place, period) =
        (view.dims.iter().position(|own| (own.count(), own.stride) == (size, stride))?, size as i64 * stride);
    let start = match &view.offset {
        Expr::Const(offset) => offset % period,
        Expr::Binary(Arithmetic::Mul, factors) if factors.1.as_const()? % period == 0 => 0,
        _ => return None,
    };
    let others = view.dims.iter().enumerate().filter(|(index, own)| *index != place && own.count() > 1);
    let reach = others.map(|(_, own)| own).try_fold(start, |reach, own| match own.stride {
        ..0 => None,
        outer if outer % period == 0 => Some(reach),
        inner => Some(reach + inner * (own.count() as i64 - 1)),
    });
    (reach? < stride).then_some(place)
}

/// Makes `op` work on one half of `dim`. If that is a load that may now fall short, gives its pad.
fn halve(
    op: &mut Op,
    dim: usize,
    tiles: &[Tile],
    cuts: &FxHashMap<TileId, usize>,
    half: &Expr,
) -> Option<Op> {
    let mut size = 0;
    for view in op.views_mut() {
        let Some((tile, &own)) = view.tile().and_then(|id| Some((&tiles[id.0], cuts.get(&id)?))) else {
            continue;
        };
        let place = place_of(view, tile, own).expect("the cut was followed through this view");
        size = tile.shape[own];
        let [period, shorter] = [size, size.div_ceil(2)].map(|size| size as i64 * view.dims[place].stride);
        let outer = view.dims.iter_mut().filter(|dim| dim.stride % period == 0);
        outer.for_each(|dim| dim.stride = dim.stride / period * shorter);
        view.dims[place].size = size.div_ceil(2).into();
        view.offset =
            &view.offset / period * shorter + view.offset.as_const().map_or(0, |offset| offset % period);
    }
    let (rows, is_odd) = (size.div_ceil(2), size % 2 == 1);
    let start = half * rows;
    let clipped = |valid: &Expr| match valid.as_const() == Some(2 * rows as i64) {
        true => rows.into(),
        false => (valid - &start).max(0).min(rows),
    };
    match &op.kind {
        Kind::Load { .. } | Kind::Store { .. } => {
            let gm = if op.is_load() { &mut op.inputs[0] } else { &mut op.outputs[0] };
            gm.offset = &gm.offset + &start * gm.dims[dim].stride;
            gm.dims[dim].size = clipped(&gm.dims[dim].size);
        }
        Kind::Pad(_) => op.extents[dim] = clipped(&op.extents[dim]),
        kind => {
            if let Kind::Iota(steps) = kind {
                op.indices[0] = &op.indices[0] + &start * steps[dim];
            }
            op.extents[dim] = rows.into();
        }
    }
    let loaded = op.outputs[0].tile().filter(|_| is_odd && op.is_load())?;
    let pad = Op::new(Kind::Pad(Scalar::Int(0).cast(tiles[loaded.0].dtype)), [], op.outputs[0].clone());
    Some(Op { origin: op.origin, ..pad.over(op.inputs[0].sizes()).at(&op.indices) })
}

/// The ops that are not halved, and that no halved op needs.
fn work_of_one_core(tiles: &[Tile], survey: &Survey, cuts: &Cuts) -> FxHashSet<usize> {
    let mut alone: FxHashSet<_> = (0..survey.ops.len()).filter(|op| !cuts.ops.contains_key(op)).collect();
    let mut pending = cuts.ops.keys().copied().collect_vec();
    while let Some(op) = pending.pop() {
        let read =
            survey.ops[op].inputs.iter().filter_map(View::tile).filter(|id| tiles[id.0].space == Space::Ub);
        for id in read.map(|id| survey.original(id)) {
            let is_written = |view: &View| view.tile().is_some_and(|tile| survey.original(tile) == id);
            let writers =
                survey.uses(id).iter().filter(|&&user| survey.ops[user].outputs.iter().any(is_written));
            pending.extend(writers.filter(|writer| alone.remove(writer)));
        }
    }
    alone
}

/// Puts each run of ops that `is_alone` into a branch. Both cores still take each slot of a ring.
fn guard(
    tiles: &[Tile],
    body: &mut Vec<Statement>,
    is_alone: &mut dyn Iterator<Item = bool>,
    is_first: &Expr,
) {
    let (mut rest, mut run) = (std::mem::take(body).into_iter(), Vec::new());
    while let Some(mut statement) = rest.next() {
        let joins = match &mut statement {
            Statement::Op(_) => is_alone.next() == Some(true),
            Statement::Alloc(id) => !run.is_empty() && tiles[id.0].ring.is_none(),
            Statement::For { body, .. } | Statement::If { body, .. } => {
                guard(tiles, body, is_alone, is_first);
                false
            }
            Statement::Earlier { .. } | Statement::Signal { .. } | Statement::Await { .. } => false,
        };
        let ends_run = !joins || rest.as_slice().is_empty();
        let after = if joins {
            run.push(statement);
            None
        } else {
            Some(statement)
        };
        if ends_run && !run.is_empty() {
            let later = after.iter().chain(rest.as_slice()).collect_vec();
            let outlives = |own: &mut Statement| matches!(own, Statement::Alloc(id) if later.iter().any(|later| later.uses(*id)));
            body.extend(run.extract_if(.., outlives));
            body.push(Statement::If { positive: is_first.clone(), body: std::mem::take(&mut run) });
        }
        body.extend(after);
    }
}
