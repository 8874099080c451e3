//! Keeps both kinds of core busy in a loop whose data goes from one to the other and back.
//!
//! Each statement gets a stage, which grows by one wherever the Cube passes data on. Iteration `i` then runs
//! stage `s` of what was iteration `i - s`. So in attention the Cube computes the next block's scores
//! before it waits for this block's weights.
//!
//! Both loops are parts of one program that runs its stages in turn. So they cannot wait for each other
//! in a circle, if each ring has room for all that the program leaves in it.

use ge_isa::MAX_COUNT;
use itertools::{Itertools, iproduct};
use rustc_hash::FxHashMap;

use super::survey::Survey;
use crate::tile::{Base, Expr, Program, Statement, Tile, TileId, Var};

/// A loop that needs more depends on its own results.
const LAST_STAGE: usize = 3;
const CUBE: usize = 0;

/// `bodies` are the Cube's and the Vector cores'. A loop that both have has one variable.
pub fn skew_round_trips(program: &mut Program, bodies: &mut [Vec<Statement>; 2], cores: usize) {
    let survey = Survey::new(&bodies[CUBE], cores, program.ranges());
    let mut loops = Vec::new();
    for (scope, var) in survey.scopes.iter().enumerate().filter_map(|(id, scope)| Some((id, scope.counter?)))
    {
        let inside = survey.births.iter().filter(|(id, born)| {
            program.tiles[id.0].ring.is_some() && survey.around(born.scope).contains(&scope)
        });
        let uses: FxHashMap<_, _> =
            inside.map(|(&id, born)| (id, survey.executions(born.scope, scope))).collect();
        loops.extend((uses.len() > 1 && survey.ranges[var.0][1] > 0).then_some((var, uses)));
    }
    // A loop around one that makes a round trip finds no stages, so the order does not matter.
    for (var, uses) in loops {
        let [Some(cube), Some(vector)] = bodies.each_mut().map(|body| find_loop(body, var)) else { continue };
        let Some(stages) = assign_stages(&mut program.tiles, [cube.1, vector.1], &uses) else { continue };
        let last = stages.iter().flatten().copied().max().unwrap_or(0);
        for ((count, body), stages) in [cube, vector].into_iter().zip(stages) {
            expand(&mut program.tiles, var, count, body, &stages);
            *count = &*count + last;
        }
    }
}

fn find_loop(body: &mut [Statement], wanted: Var) -> Option<(&mut Expr, &mut Vec<Statement>)> {
    body.iter_mut().find_map(|statement| match statement {
        Statement::For { var, count, body } => {
            if *var == wanted {
                Some((count, body))
            } else {
                find_loop(body, wanted)
            }
        }
        Statement::If { body, .. } => find_loop(body, wanted),
        _ => None,
    })
}

/// A statement of one of the two loops.
struct Node {
    side: usize,
    reads: Vec<Base>,
    writes: Vec<Base>,
}

impl Node {
    fn new(side: usize, statement: &Statement) -> Self {
        let mut node = Self { side, reads: Vec::new(), writes: Vec::new() };
        statement.each_op(&mut |op| {
            node.reads.extend(op.inputs.iter().map(|view| view.base));
            node.writes.extend(op.outputs.iter().map(|view| view.base));
        });
        node
    }

    fn bases(&self) -> impl Iterator<Item = Base> {
        self.reads.iter().chain(&self.writes).copied()
    }

    /// What one of the two writes and the other touches. Stores write different parts of an argument.
    fn conflicts(&self, other: &Self) -> impl Iterator<Item = Base> {
        let is_written = |base: &Base| self.writes.contains(base) || other.writes.contains(base);
        let is_read = |base: &Base| self.reads.contains(base) || other.reads.contains(base);
        let shared = self.bases().filter(|&base| other.bases().contains(&base));
        shared.filter(move |base| is_written(base) && (base.buffer().is_some() || is_read(base)))
    }
}

/// The stage of each statement of both bodies, if that changes either. Rings get the slots that it needs.
/// `uses` says how often an iteration uses each.
fn assign_stages(
    tiles: &mut [Tile],
    bodies: [&[Statement]; 2],
    uses: &FxHashMap<TileId, usize>,
) -> Option<[Vec<usize>; 2]> {
    let statements =
        || bodies.iter().enumerate().flat_map(|(side, body)| body.iter().map(move |own| (side, own)));
    if statements().any(|(_, statement)| matches!(statement, Statement::Earlier { .. })) {
        return None;
    }
    let nodes = statements().map(|(side, statement)| Node::new(side, statement)).collect_vec();
    let is_ring = |base: Base| base.buffer().is_some_and(|id| uses.contains_key(&id));
    let is_local = |base: Base| {
        let is_born = |(_, statement): (_, &Statement)| matches!(statement, Statement::Alloc(id) if base == Base::Buffer(*id));
        !is_ring(base) && statements().any(is_born)
    };

    // Each says that the second's stage is at least the first's plus the third.
    let (mut bounds, mut passes) = (Vec::new(), Vec::new());
    for ((a, first), (b, second)) in iproduct!(nodes.iter().enumerate(), nodes.iter().enumerate()) {
        for base in first.conflicts(second).filter(|_| a != b).unique() {
            if first.side == second.side && (a < b || !is_local(base)) {
                bounds.push((a, b, 0));
            } else if first.side != second.side && is_ring(base) && first.writes.contains(&base) {
                bounds.push((a, b, usize::from(first.side == CUBE)));
                passes.push((a, b, base.buffer()?));
            }
        }
    }
    let mut stages = vec![0; nodes.len()];
    while let Some(&(a, b, gap)) = bounds.iter().find(|&&(a, b, gap)| stages[b] < stages[a] + gap) {
        stages[b] = Some(stages[a] + gap).filter(|&stage| stage <= LAST_STAGE)?;
    }

    // What depends on no other core waits for its first reader, so that its tile needs no further slots.
    let mut is_free = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut sources = bounds.iter().filter(|bound| bound.1 == index);
        let is_own = node.writes.iter().all(|&base| is_local(base)) && !node.bases().any(is_ring);
        is_free.push(is_own && sources.all(|bound| is_free.get(bound.0) == Some(&true)));
    }
    for index in (0..nodes.len()).rev().filter(|&index| is_free[index]) {
        let readers = bounds.iter().filter(|bound| bound.0 == index).map(|bound| stages[bound.1]);
        stages[index] = readers.min().unwrap_or(stages[index]);
    }

    let is_skewed = |side: usize| {
        let own = nodes.iter().zip(&stages).filter(|(node, _)| node.side == side && !node.writes.is_empty());
        !own.map(|(_, stage)| stage).all_equal()
    };
    let delayed = passes.into_iter().filter(|&(a, b, _)| stages[b] > stages[a]);
    let slots =
        delayed.map(|(a, b, id)| (id, uses[&id].saturating_mul(stages[b] - stages[a] + 1))).collect_vec();
    if !(0..2).any(is_skewed) || slots.iter().any(|&(_, slots)| slots > MAX_COUNT) {
        return None;
    }
    for (id, slots) in slots {
        tiles[id.0].slots = tiles[id.0].slots.max(Some(slots));
    }
    let vector = stages.split_off(bodies[CUBE].len());
    Some([stages, vector])
}

/// Rewrites the body of a loop of `count` iterations as one branch for each stage.
fn expand(tiles: &mut Vec<Tile>, var: Var, count: &Expr, body: &mut Vec<Statement>, stages: &[usize]) {
    let mut used_in: FxHashMap<TileId, Vec<usize>> = FxHashMap::default();
    for (statement, &stage) in body.iter().zip(stages) {
        for id in Node::new(0, statement).bases().filter_map(Base::buffer) {
            used_in.entry(id).or_default().push(stage);
        }
    }
    let (mut branches, mut renamed) = (vec![Vec::new(); LAST_STAGE + 1], vec![Vec::new(); LAST_STAGE + 1]);
    for (statement, &stage) in std::mem::take(body).into_iter().zip(stages) {
        let Statement::Alloc(id) = statement else {
            branches[stage].push(statement);
            continue;
        };
        let own = used_in.remove(&id).unwrap_or_default().into_iter().sorted().dedup().collect_vec();
        let [first, .., last] = own[..] else {
            branches[own.first().copied().unwrap_or(0)].push(statement);
            continue;
        };
        body.push(statement);
        tiles[id.0].slots = tiles[id.0].slots.max(Some(last - first + 1));
        for &stage in &own[1..] {
            let copy = TileId(tiles.len());
            tiles.push(Tile { slots: None, ..tiles[id.0].clone() });
            body.push(Statement::Earlier { tile: copy, of: id, by: stage - first });
            renamed[stage].push((id, copy));
        }
    }
    for (stage, (mut branch, renamed)) in branches.into_iter().zip(renamed).enumerate() {
        let own = Expr::from(var) - stage;
        for statement in &mut branch {
            statement.substitute(var, &own);
            statement.rename(&renamed);
        }
        let positive = if stage == 0 { count - own } else { (count - &own).min(own + 1) };
        body.extend((!branch.is_empty()).then_some(Statement::If { positive, body: branch }));
    }
}
