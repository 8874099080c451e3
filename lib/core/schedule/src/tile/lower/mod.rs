//! Turns tile ops into instructions: bursts, repeats and masks.

mod cube;
mod fixpipe;
mod indexing;
mod moves;
mod patches;
mod reduce;
mod scan;
mod shuffle;
mod sort;
mod storage;
mod sweep;
mod sweeps;
mod transfer;
mod vector;

use ge_isa::{CoreKind, Instr, Space};
use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};
use itertools::Itertools;
use rustc_hash::FxHashSet;

pub(super) use self::fixpipe::Bursts;
pub(crate) use self::shuffle::TILE_SIDE;
use self::storage::Storage;
pub(super) use self::vector::CopyMethod;
use super::{Base, Expr, Fault, Kind, Op, Phase, Program, Statement, Var};
use crate::program::{self, Builder};

/// The instructions of a verified `program`, whose maps are expanded. Its launch takes so many `cores` of
/// the kind that it [needs](Program::needs).
pub fn lower(program: &Program, target: &Target, cores: usize) -> Result<program::Program, Fault> {
    let ((takes, needed), refusal) = (program.needs(target), |reason| Err(Fault { origin: 0, reason }));
    if needed > cores {
        return refusal(format!("it needs {needed} cores, and is launched on {cores}"));
    }
    if takes == Takes::Groups && program.phases.iter().any(|phase| program.kind_of(phase).is_none()) {
        return refusal(format!(
            "no core of {} has both L1 and UB; run --split-cube-vector first",
            target.name
        ));
    }
    let mut b = Builder::new(program.vars);
    let mut lowering = Lowering { storage: Storage::new(program), ranges: program.ranges(), fault: None };
    if takes == Takes::Groups {
        let vector_cores = cores * VECTOR_CORES_A_GROUP;
        b.on_cores(0, cores, |b| lowering.phases(b, Some(CoreKind::Cube), cores));
        b.on_cores(cores, vector_cores, |b| lowering.phases(b, Some(CoreKind::Vector), vector_cores));
    } else {
        lowering.phases(&mut b, None, cores);
    }
    let too_large =
        |origin| Fault { origin, reason: "its tiles are too large for an instruction's operands".into() };
    lowering
        .fault
        .or(b.overflowing.map(too_large))
        .map_or_else(|| Ok(b.finish(program.arguments.clone(), program.sizes.clone(), cores)), Err)
}

/// The arguments that have been touched since the cores last met, and whether by a write.
#[derive(Default)]
struct Traffic(FxHashSet<(usize, bool)>);

impl Traffic {
    /// Takes in the phases that run next. Phases that only write an argument write different parts of it.
    fn must_wait_for(&mut self, phases: &[Phase]) -> bool {
        let mut accesses = Vec::new();
        let mut note = |op: &Op| {
            for (index, view) in op.views().enumerate() {
                if let Base::Argument(argument) = view.base {
                    accesses.push((argument, index >= op.inputs.len()));
                }
            }
        };
        phases.iter().for_each(|phase| phase.each_op(&mut note));
        let must_wait = accesses.iter().any(|&(argument, writes)| self.0.contains(&(argument, !writes)));
        if must_wait {
            self.0.clear();
        }
        self.0.extend(accesses);
        must_wait
    }
}

struct Lowering<'a> {
    storage: Storage<'a>,
    /// The least and the greatest value of each variable.
    ranges: Vec<[i64; 2]>,
    fault: Option<Fault>,
}

impl Lowering<'_> {
    /// Adds what the `cores` of one `kind` run, or all of them.
    fn phases(&mut self, b: &mut Builder, kind: Option<CoreKind>, cores: usize) {
        let program = self.storage.program;
        let rings =
            |phase: &Phase| program.rings_of(phase).into_iter().filter_map(|id| program.tiles[id.0].ring);
        let run_together =
            |a: &Phase, b: &Phase| kind.is_some() && rings(a).any(|ring| rings(b).contains(&ring));
        let mut pending = Traffic::default();
        for phases in program.phases.chunk_by(run_together) {
            if phases.len() < program.phases.len() && pending.must_wait_for(phases) {
                b.between_stages(program::Statement::Issue(Instr::SyncAll {}));
            }
            for phase in phases.iter().filter(|phase| kind.is_none() || program.kind_of(phase) == kind) {
                self.ranges[Var::CORE.0] = [0, phase.cores as i64 - 1];
                let in_a_group = if kind == Some(CoreKind::Vector) { VECTOR_CORES_A_GROUP } else { 1 };
                self.storage.group = Expr::from(Var::CORE) / in_a_group;
                b.stage(phase.cores, cores, |b| self.block(b, &phase.body));
            }
        }
    }

    fn block(&mut self, b: &mut Builder, body: &[Statement]) {
        let lives = self.storage.lives(body);
        let mut statements = body.iter().enumerate();
        while let Some((index, statement)) = statements.next() {
            match statement {
                Statement::Alloc(id) => self.storage.alloc(b, *id),
                Statement::Earlier { tile, of, by } => self.storage.alias(b, *tile, *of, *by),
                Statement::For { var, count, body } => {
                    self.storage.begin(b, &lives, index, None);
                    self.ranges[var.0] = [0, (count.range(&self.ranges)[1] - 1).max(0)];
                    let body = b.scoped(|b| self.block(b, body));
                    b.push(program::Statement::For { var: *var, count: count.clone(), body });
                }
                Statement::If { positive, body } => {
                    self.storage.begin(b, &lives, index, None);
                    b.when(positive.clone(), |b| self.block(b, body));
                }
                Statement::Signal { counter, pipe } => {
                    b.issue(Instr::CrossSet { pipe: *pipe, id: (*counter).into() })
                }
                Statement::Await { counter } => b.issue(Instr::CrossWait { id: (*counter).into() }),
                Statement::Op(op) => {
                    if op.origin != 0 {
                        b.origin = op.origin;
                        b.push(program::Statement::Origin(op.origin));
                    }
                    self.storage.begin(b, &lives, index, Some(op));
                    match body.get(index + 1) {
                        Some(Statement::Op(pad)) if self.pads_around(op, pad) => {
                            statements.next();
                            b.batch(|b| [op, pad].into_iter().for_each(|op| self.op(b, op, false)));
                        }
                        _ => self.op(b, op, self.storage.is_spent(&lives, index, op)),
                    }
                }
            }
            self.storage.end(b, &lives, index);
        }
    }

    /// Whether `pad` writes none of what `load` brings into L1, and no byte twice, so that they need no barrier.
    fn pads_around(&self, load: &Op, pad: &Op) -> bool {
        let spares = |((extent, loaded), room): ((_, &super::Extent), &super::Extent)| {
            extent == &loaded.size || extent == &room.size
        };
        let room = || pad.outputs[0].unblocked(pad.extents.len());
        matches!((&load.kind, &pad.kind), (Kind::Load { is_packed: false }, Kind::Pad(_)))
            && self.storage.tile(&pad.outputs[0]).space == Space::L1
            && (&load.outputs, &load.indices) == (&pad.outputs, &pad.indices)
            && load.inputs[0].dims.len() == pad.extents.len()
            && pad.extents.iter().zip(&load.inputs[0].dims).zip(&room()).all(spares)
            // The strips along two dimensions meet in a corner.
            && pad.extents.iter().zip(&room()).filter(|(extent, room)| **extent != room.size).count() <= 1
    }

    /// If `is_spent`, the op may overwrite its first input.
    fn op(&mut self, b: &mut Builder, op: &Op, is_spent: bool) {
        match &op.kind {
            Kind::Load { is_packed: true } => self.load_patch(b, op),
            Kind::Load { is_packed: false } => self.load(b, op),
            Kind::LoadImage { shape, strides } => self.load_image(b, op, *shape, strides),
            Kind::Gather => self.gather(b, op),
            Kind::Put => self.put(b, op),
            Kind::Unpack => self.unpack(b, op),
            Kind::Store { is_atomic } => self.store(b, op, *is_atomic),
            Kind::Pad(value) => self.pad(b, op, *value),
            Kind::Copy { is_transposed } => {
                match [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.tile(view).space) {
                    [Space::Ub, Space::Ub] => self.copy_in_ub(b, op),
                    [Space::Ub, _] => self.copy_to_l1(b, op),
                    [_, Space::Ub] => self.copy_to_ub(b, op),
                    [_, Space::Bias] => self.copy_to_bias(b, op),
                    [_, to] => self.copy_to_l0(b, op, to, *is_transposed),
                }
            }
            Kind::Img2Col(unfolding) => self.img2col(b, op, unfolding),
            Kind::Mma => self.mma(b, op),
            Kind::Drain { scale, relu } => self.drain(b, op, *scale, *relu),
            Kind::FixPipe { scale, slope, is_atomic } => self.fixpipe(b, op, *scale, *slope, *is_atomic),
            Kind::Map(formula) => match formula.instruction() {
                Some(instruction) => self.map(b, op, instruction),
                None => {
                    let reason = "it is not one vector instruction; run --expand-maps first".into();
                    self.fault.get_or_insert(Fault { origin: op.origin, reason });
                }
            },
            Kind::Each(formula) => self.each(b, op, formula),
            Kind::Reduce(combiner) => self.reduce(b, op, *combiner, is_spent),
            Kind::Fill { value, first_lane } => self.fill(b, op, *value, *first_lane),
            Kind::Iota(steps) => self.iota(b, op, steps),
            Kind::CheckIndex { limit } => self.check_index(b, op, *limit),
            Kind::Pick => self.pick(b, op),
            Kind::Scan { combiner, dimension } => self.scan(b, op, *combiner, *dimension),
            Kind::Sort => self.sort(b, op),
            Kind::Scatter { limit, combiner } => self.scatter(b, op, *limit, *combiner),
        }
    }
}
