//! Replaces a drain, the maps after it and the move of their result with one `fixpipe`.

use ge_isa::{FRACTAL_ROWS, Space};
use ge_target::Target;
use ge_tensor::DType;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{add_tile, replace_ops, retain_ops};
use super::epilogue::{Epilogue, Inputs, widened_input};
use super::survey::Survey;
use crate::tile::lower::Bursts;
use crate::tile::{Base, Expr, Extent, Kind, Op, Phase, Program, Statement, Tile, TileId, View};

/// A bias is kept as an f32 or an i32.
const BIAS_BYTES: usize = 4;

pub fn with_fixpipe(program: &mut Program, phase: &mut Phase, target: &Target) {
    let survey = Survey::new(&phase.body, phase.cores, program.ranges());
    let mut edits = Edits { bias_room: target.capacity(Space::Bias), ..Edits::default() };
    for drain in 0..survey.ops.len() {
        if let Some(route) = (Finder { program, survey: &survey }).route(drain) {
            edits.follow(program, &survey, route);
        }
    }
    if !edits.removed.is_empty() {
        edits.apply(&mut phase.body);
        remove_unread(program, &mut phase.body);
    }
}

/// One value for each column, which the Vector unit got from GM.
struct Row {
    tile: TileId,
    /// The op that loads it, and then any that pads it.
    writers: Vec<usize>,
}

/// A way from an accumulator to GM or L1 that needs no Vector unit.
struct Route {
    /// The drain first, and the move out of UB last.
    ops: Vec<usize>,
    epilogue: Epilogue<Row>,
    /// Its kind is set from the epilogue, and it lacks any scales.
    fixpipe: Op,
    /// It runs if this is above 0.
    guard: Expr,
}

struct Finder<'a> {
    program: &'a Program,
    survey: &'a Survey<'a>,
}

/// A map that reads the tile in which the sums now are.
struct Reading<'a> {
    finder: &'a Finder<'a>,
    map: &'a Op,
    sums: &'a View,
    columns: usize,
}

impl Inputs<Row> for Reading<'_> {
    fn is_sums(&self, input: usize) -> bool {
        self.map.inputs[input] == *self.sums
    }

    fn row(&self, input: usize) -> Option<(Row, DType)> {
        let view = &self.map.inputs[input];
        let (lanes, others) = view.dims.split_last()?;
        let (groups, rows) = others.split_at(usize::from(view.dims.len() > self.map.extents.len()));
        let is_run = lanes.stride == 1
            && groups.iter().all(|groups| groups.count() == 1 || groups.stride == lanes.count() as i64);
        let length = groups.iter().fold(lanes.count(), |length, groups| length * groups.count());
        let is_row = is_run && view.offset == 0.into() && rows.iter().all(|row| row.count() == 1);
        (is_row && length >= self.columns).then(|| self.finder.loaded(view.tile()?))?
    }
}

impl Finder<'_> {
    fn route(&self, at: usize) -> Option<Route> {
        let Self { program, survey } = self;
        let drain = survey.ops[at];
        let Kind::Drain { scale, relu } = drain.kind else { return None };
        let (columns, rows) = drain.extents.split_last()?;
        let (columns, accumulator) = (columns.as_const()? as usize, drain.inputs[0].tile()?);
        let dtype = |view: &View| program.tile(view.base).dtype;
        let mut epilogue = Epilogue::new(dtype(&drain.inputs[0]), scale, relu, dtype(&drain.outputs[0]));

        let (mut ops, mut sums) = (vec![at], &drain.outputs[0]);
        let (output, extents, guard) = loop {
            let next = *survey.uses(sums.tile()?).iter().find(|&&op| Some(&op) > ops.last())?;
            let op = survey.ops[next];
            ops.push(next);
            let has_same_rows = op.extents.split_last().is_some_and(|(lanes, own)| {
                own == rows && lanes.as_const() >= Some(columns as i64) && op.outputs.len() == 1
            });
            match (&op.kind, program.tile(op.outputs[0].base).space) {
                _ if survey.scope_of[next] != survey.scope_of[at] => return None,
                (Kind::Store { .. }, _) => break self.stored(drain, sums, op)?,
                _ if !has_same_rows => return None,
                (Kind::Fill { first_lane, .. }, _) if *first_lane >= columns && op.outputs[0] == *sums => {}
                (Kind::Copy { .. }, Space::Ub) if op.inputs[0] == *sums => sums = &op.outputs[0],
                (Kind::Copy { .. }, _) if op.inputs[0] == *sums => break self.copied(drain, op)?,
                (Kind::Map(formula), _) => {
                    let reading = Reading { finder: self, map: op, sums, columns };
                    epilogue.extend(formula, formula.results[0], &reading)?;
                    sums = &op.outputs[0];
                }
                _ => return None,
            }
        };

        let (sink, passed) = ops.split_last()?;
        let is_private =
            |tile| !survey.has_copies(tile) && survey.uses(tile).iter().all(|op| ops.contains(op));
        let is_undisturbed = survey.uses(accumulator).iter().all(|op| !(at + 1..*sink).contains(op));
        let is_atomic = survey.ops[*sink].kind == Kind::Store { is_atomic: true };
        let kind = Kind::FixPipe { scale: epilogue.scale, slope: epilogue.slope, is_atomic };
        let fixpipe =
            Op { origin: drain.origin, ..Op::new(kind, [drain.inputs[0].clone()], output).over(extents) };
        let is_legal = is_undisturbed
            && passed.iter().all(|&op| survey.ops[op].outputs[0].tile().is_some_and(is_private))
            && Bursts::of(&fixpipe).is_aligned()
            && (!is_atomic || epilogue.dtype.is_float() || epilogue.dtype == DType::I32)
            && epilogue.bias.as_ref().is_none_or(|bias| self.can_start_from(at, bias))
            && epilogue.column_scales.as_ref().is_none_or(|scales| self.reaches(scales, *sink));
        is_legal.then_some(Route { ops, epilogue, fixpipe, guard })
    }

    /// What `store` writes of `sums`, by the dimensions of `drain`: the view, its extents and a guard.
    fn stored(&self, drain: &Op, sums: &View, store: &Op) -> Option<(View, Vec<Expr>, Expr)> {
        let (chip, gm, rank) = (&store.inputs[0], &store.outputs[0], drain.extents.len());
        let ((lanes, others), (run, far)) = (sums.dims.split_last()?, gm.dims.split_last()?);
        let is_usable = chip.offset == sums.offset && lanes.stride == 1 && sums.dims.len() >= rank;
        let mut legs = chip.dims.iter().zip(far).collect_vec();
        let mut take = |dim: &Extent| match legs.iter().position(|leg| leg.0 == dim) {
            Some(index) => {
                Some(legs.remove(index).1.clone()).filter(|far| far.stride > 0 || dim.count() == 1)
            }
            None => (dim.count() == 1).then(|| Extent::new(1, 0)),
        };
        let mut dims: Vec<_> = others.iter().map(&mut take).collect::<Option<_>>().filter(|_| is_usable)?;
        let columns = match dims.len() == rank {
            true if run.size == lanes.size => &dims[0].size * &run.size,
            true => return None,
            false => run.size.clone(),
        };
        let rows = dims[dims.len() + 1 - rank..].iter().map(|dim| dim.size.clone());
        let extents = rows.chain([columns]).collect_vec();
        let fits = |(own, most): (&Expr, &Expr)| Some(own.range(&self.survey.ranges)[1]) <= most.as_const();
        let guard = legs.iter().fold(Expr::from(1), |guard, (_, far)| guard * &far.size);
        dims.push(run.clone());
        (extents.iter().zip(&drain.extents).all(fits) && legs.iter().all(|leg| leg.0.count() == 1))
            .then(|| (View { dims, ..gm.clone() }, extents, guard))
    }

    /// The same for a `copy` to L1. FixPipe fills only the block that the columns end in.
    fn copied(&self, drain: &Op, copy: &Op) -> Option<(View, Vec<Expr>, Expr)> {
        let (l1, rank) = (&copy.outputs[0], drain.extents.len());
        let c0 = ge_isa::block_lanes(self.program.tile(l1.base).dtype);
        let [filled, needed] = [drain, copy].map(|op| op.extents[rank - 1].clone().div_ceil(c0));
        (filled == needed && l1.dims.len() >= rank).then(|| (l1.clone(), drain.extents.clone(), 1.into()))
    }

    /// The tile that `tile` was loaded into, or widened from.
    fn loaded(&self, tile: TileId) -> Option<(Row, DType)> {
        let (survey, whole) = (self.survey, &self.program.tiles[tile.0]);
        let writes = |op: &usize| survey.ops[*op].outputs.iter().any(|view| view.tile() == Some(tile));
        let writers = survey.uses(tile).iter().copied().filter(writes).collect_vec();
        let ops = writers.iter().map(|&op| survey.ops[op]).collect_vec();
        let is_plain =
            |op: &&Op| op.indices.is_empty() && op.outputs.len() == 1 && op.outputs[0].covers(whole);
        let is_together = writers.iter().map(|&op| survey.scope_of[op]).all_equal();
        if survey.has_copies(tile) || whole.is_column() || !is_together || !ops.iter().all(is_plain) {
            return None;
        }
        match ops.iter().map(|op| &op.kind).collect_vec()[..] {
            [Kind::Map(formula)] => {
                let narrow = &ops[0].inputs[widened_input(formula, formula.results[0])?];
                self.loaded(narrow.tile().filter(|_| narrow.dims == ops[0].outputs[0].dims)?)
                    .filter(|_| narrow.offset == 0.into())
            }
            [Kind::Load { is_packed: false }] => Some((Row { tile, writers }, whole.dtype)),
            [Kind::Load { is_packed: false }, Kind::Pad(value)] if value.as_f64() == 0.0 => {
                Some((Row { tile, writers }, whole.dtype))
            }
            _ => None,
        }
    }

    /// Whether a tile that is made where `row` is loaded can be used by op number `user`.
    fn reaches(&self, row: &Row, user: usize) -> bool {
        let (survey, load) = (self.survey, row.writers[0]);
        load < user && survey.around(survey.scope_of[user]).contains(&survey.scope_of[load])
    }

    /// Whether the matmuls before a drain can start from `bias`. All else that reads them would see it too.
    fn can_start_from(&self, at: usize, bias: &Row) -> bool {
        let (survey, drain) = (self.survey, self.survey.ops[at]);
        let Some(sums) = drain.inputs[0].tile().filter(|&sums| !survey.has_copies(sums)) else {
            return false;
        };
        let is_matmul = |&op: &usize| {
            let op = survey.ops[op];
            op.kind == Kind::Mma && op.inputs.len() == 2 && op.extents.get(1) == drain.extents.last()
        };
        // The load may have to move up to the accumulator, out of loops that it does not depend on.
        let born = survey.births[&sums];
        let mut left = survey
            .around(survey.scope_of[bias.writers[0]])
            .take_while(|&scope| !survey.around(born.scope).contains(&scope));
        let is_invariant = |scope: usize| {
            let mut exprs = bias.writers.iter().flat_map(|&op| survey.ops[op].exprs());
            survey.scopes[scope].counter.is_some_and(|var| !exprs.any(|expr| expr.depends_on(var)))
        };
        survey.uses(sums).iter().filter(|&&op| op != at).all(is_matmul)
            && self.reaches(bias, at.max(bias.writers[0] + 1))
            && left.all(is_invariant)
    }
}

#[derive(Default)]
struct Edits {
    removed: FxHashSet<usize>,
    /// What goes after an op, or into its place, by its number.
    added: FxHashMap<usize, Vec<Statement>>,
    /// What goes after an accumulator's alloc.
    preludes: FxHashMap<TileId, Vec<Statement>>,
    biases: FxHashMap<TileId, View>,
    bias_room: usize,
}

impl Edits {
    fn follow(&mut self, program: &mut Program, survey: &Survey, route: Route) {
        let Route { ops, epilogue, mut fixpipe, guard } = route;
        let (sums, columns) = (fixpipe.inputs[0].tile(), survey.ops[ops[0]].columns());
        if let (Some(bias), Some(sums)) = (&epilogue.bias, sums) {
            let padded = columns.next_multiple_of(FRACTAL_ROWS);
            let slots = (self.bias_room / (padded * BIAS_BYTES)).min(2);
            if slots == 0 {
                return;
            }
            self.bias_room -= slots * padded * BIAS_BYTES;
            let (mut statements, l1) = in_l1(program, survey, bias, "bias1", columns);
            let table = Tile::new("bias", Space::Bias, program.tiles[sums.0].dtype, vec![padded]);
            let origin = survey.ops[bias.writers[0]].origin;
            let (alloc, table) = add_tile(program, Tile { slots: Some(slots), origin, ..table });
            let copy = Op::new(Kind::Copy { is_transposed: false }, [l1], table.clone()).over([columns]);
            statements.extend([alloc, Statement::Op(Op { origin, ..copy })]);
            if bias.writers[0] < survey.births[&sums].ops_before {
                self.added.entry(bias.writers[0]).or_default().extend(statements);
            } else {
                self.preludes.insert(sums, statements);
            }
            self.biases.insert(sums, table);
        }
        if let Some(scales) = &epilogue.column_scales {
            let (statements, l1) = in_l1(program, survey, scales, "scales", columns);
            self.added.entry(scales.writers[0]).or_default().extend(statements);
            fixpipe.inputs.push(l1);
        }
        let mut last = Statement::Op(fixpipe);
        if guard != 1.into() {
            last = Statement::If { positive: guard, body: vec![last] };
        }
        self.added.entry(ops[ops.len() - 1]).or_default().push(last);
        self.removed.extend(ops);
    }

    fn apply(mut self, body: &mut Vec<Statement>) {
        let mut numbers = 0..;
        replace_ops(body, &mut |mut op, body| {
            let number = numbers.next().unwrap_or_default();
            if op.kind == Kind::Mma {
                op.inputs.extend(op.outputs[0].tile().and_then(|sums| self.biases.get(&sums)).cloned());
            }
            body.extend((!self.removed.contains(&number)).then_some(Statement::Op(op)));
            body.extend(self.added.remove(&number).into_iter().flatten());
        });
        self.add_preludes(body);
    }

    fn add_preludes(&mut self, body: &mut Vec<Statement>) {
        for mut statement in std::mem::take(body) {
            let prelude = match &mut statement {
                Statement::Alloc(id) => self.preludes.remove(id),
                Statement::For { body, .. } | Statement::If { body, .. } => {
                    self.add_preludes(body);
                    None
                }
                _ => None,
            };
            body.push(statement);
            body.extend(prelude.into_iter().flatten());
        }
    }
}

/// What brings `row` into a tile of L1, and its first `columns` there.
fn in_l1(
    program: &mut Program,
    survey: &Survey,
    row: &Row,
    name: &'static str,
    columns: usize,
) -> (Vec<Statement>, View) {
    let old = &program.tiles[row.tile.0];
    let length = columns.next_multiple_of(ge_isa::block_lanes(old.dtype));
    let (alloc, l1) = add_tile(program, Tile { name: name.into(), space: Space::L1, ..old.clone() });
    let writers = row.writers.iter().map(|&op| {
        let mut op = survey.ops[op].clone();
        op.outputs[0].base = l1.base;
        Statement::Op(op)
    });
    ([alloc].into_iter().chain(writers).collect(), View::dense(l1.base, &[length]))
}

/// Removes the ops whose results in UB nothing reads any more.
fn remove_unread(program: &Program, body: &mut Vec<Statement>) {
    let mut count = usize::MAX;
    loop {
        let survey = Survey::new(body, 1, program.ranges());
        if survey.ops.len() == std::mem::replace(&mut count, survey.ops.len()) {
            return;
        }
        let inputs = survey.ops.iter().flat_map(|op| &op.inputs).filter_map(View::tile);
        let mut read: FxHashSet<_> = inputs.map(|tile| Base::Buffer(survey.original(tile))).collect();
        read.extend(survey.copies.keys().map(|&copy| Base::Buffer(copy)));
        let matters = |view: &View| program.tile(view.base).space != Space::Ub || read.contains(&view.base);
        retain_ops(body, &|op| op.outputs.iter().any(matters));
    }
}
