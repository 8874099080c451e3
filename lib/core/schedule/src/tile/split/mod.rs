//! Fits a tile program to a chip whose Cube and Vector cores share only GM.
//!
//! A phase that uses both units goes through these steps:
//!
//! 1. `finish` lets FixPipe do each epilogue that it can. That may leave nothing for the Vector cores.
//! 2. `rings` puts a ring in GM on each edge that is left between the two.
//! 3. The phase becomes two, which have the same loops, and each the ops of one kind of core.
//! 4. `overlap` delays what answers the other kind, so that neither waits for a round trip.
//! 5. `rows` shares the rows of each tile between a group's two Vector cores.
//!
//! [`insert_cross_sync`] then orders the two ends of each ring.

mod edit;
mod epilogue;
mod finish;
mod image;
mod overlap;
mod rings;
mod rows;
mod signals;
mod survey;

use ge_isa::{CoreKind, Space};
use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};

use self::edit::retain_ops;
pub use self::rings::workspace_with_rings;
pub use self::signals::insert_cross_sync;
use super::{Expr, Fault, Op, Phase, Program, Statement, Var};

/// Leaves only phases that one kind of core can run. Says whether it has changed anything.
pub fn split_cube_vector(program: &mut Program, target: &Target) -> Result<bool, Fault> {
    if !target.is_split() || program.phases.iter().all(|phase| program.kind_of(phase).is_some()) {
        return Ok(false);
    }
    let mut rings = rings::Rings::new(program);
    for mut phase in std::mem::take(&mut program.phases) {
        if program.kind_of(&phase).is_none() {
            finish::with_fixpipe(program, &mut phase, target);
        }
        if program.kind_of(&phase).is_some() {
            program.phases.push(phase);
            continue;
        }
        rings.connect(program, &mut phase)?;
        let mut bodies = [CoreKind::Cube, CoreKind::Vector].map(|kind| part(program, &phase.body, kind));
        if program.stages != Some(1) {
            overlap::skew_round_trips(program, &mut bodies, phase.cores);
        }
        rings.place(program, phase.cores);
        let [cube, mut vector] = bodies;
        let core = Expr::from(Var::CORE);
        let (group, half) = match phase.cores {
            1 => (0.into(), core),
            _ => (&core / VECTOR_CORES_A_GROUP, core % VECTOR_CORES_A_GROUP),
        };
        vector.iter_mut().for_each(|statement| statement.substitute(Var::CORE, &group));
        let ranges = program.ranges();
        rows::share(&mut program.tiles, &mut vector, ranges, &half);
        program.phases.push(Phase { cores: phase.cores, body: cube });
        program.phases.push(Phase { cores: phase.cores * VECTOR_CORES_A_GROUP, body: vector });
    }
    Ok(true)
}

impl Program {
    /// The kind of core that has all of a phase's tiles, if one has.
    pub fn kind_of(&self, phase: &Phase) -> Option<CoreKind> {
        let [mut has_cube, mut has_vector] = [false; 2];
        phase.each_op(&mut |op| {
            for view in op.views() {
                let space = self.tile(view.base).space;
                has_vector |= space == Space::Ub;
                has_cube |= !matches!(space, Space::Ub | Space::Gm);
            }
        });
        match (has_cube, has_vector) {
            (true, true) => None,
            (true, false) => Some(CoreKind::Cube),
            (false, _) => Some(CoreKind::Vector),
        }
    }

    /// What a launch must take, and how many of those.
    pub fn needs(&self, target: &Target) -> (Takes, usize) {
        if !target.is_split() {
            return (Takes::default(), self.cores());
        }
        let of_phase = |phase: &Phase| match self.kind_of(phase) {
            Some(CoreKind::Cube) => (Takes::Cube, phase.cores),
            Some(CoreKind::Vector) => (Takes::Vector, phase.cores),
            None => (Takes::Groups, phase.cores),
        };
        self.phases.iter().map(of_phase).reduce(joint_needs).unwrap_or((Takes::default(), 1))
    }
}

/// What a launch takes that runs two parts.
pub(crate) fn joint_needs(a: (Takes, usize), b: (Takes, usize)) -> (Takes, usize) {
    let groups = |(takes, count): (Takes, usize)| match takes {
        Takes::Vector => count.div_ceil(VECTOR_CORES_A_GROUP),
        Takes::Cube | Takes::Groups => count,
    };
    if a.0 == b.0 { (a.0, a.1.max(b.1)) } else { (Takes::Groups, groups(a).max(groups(b))) }
}

/// What one kind of core runs of `body`, once no op joins the two.
fn part(program: &Program, body: &[Statement], kind: CoreKind) -> Vec<Statement> {
    let is_own = |op: &Op| {
        op.views().any(|view| program.tile(view.base).space == Space::Ub) == (kind == CoreKind::Vector)
    };
    let mut own = body.to_vec();
    retain_ops(&mut own, &is_own);
    own
}
