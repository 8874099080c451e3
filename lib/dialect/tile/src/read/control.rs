//! Reads phases, loops and branches.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::memref::MemRef;
use ge_ir::{Block, Operation, Value, scf};
use ge_isa::Space;
use ge_schedule::tile::{Expr, Phase, Statement, Var};
use itertools::izip;

use super::{Reader, at};
use crate::Alloc;
use crate::form::Numbers;
use crate::sum::normal;

/// Whether `op` holds a tile that a Vector core has no memory for.
pub(super) fn needs_cube(op: Operation) -> bool {
    let types = op.descendants::<Alloc>().into_iter().filter_map(|alloc| MemRef::of(alloc.tile().ty()).ok());
    types.filter_map(|ty| ty.space?.parse().ok()).any(|space: Space| space != Space::Ub)
}

impl<'ir> Reader<'ir> {
    /// Each `scf.forall` is a phase, and so is what stands between two. That runs on core 0.
    pub(super) fn phases(&mut self, entry: Block<'ir>) -> Result<()> {
        let mut between = Vec::new();
        self.ranges.count(Var::CORE, &1.into());
        for op in entry.ops() {
            match op.view::<scf::Forall>() {
                Some(forall) => {
                    self.end_phase(1, std::mem::take(&mut between));
                    at(op, self.forall(forall))?;
                }
                None => at(op, self.op(op, &mut between))?,
            }
        }
        self.end_phase(1, between);
        Ok(())
    }

    fn end_phase(&mut self, cores: usize, body: Vec<Statement>) {
        self.first_tile = self.program.tiles.len();
        if !body.is_empty() {
            self.program.phases.push(Phase { cores, body });
        }
    }

    fn forall(&mut self, op: scf::Forall<'ir>) -> Result<()> {
        ensure!(op.result_count() == 0, "it cannot have results\n  help: store into the kernel's arguments");
        let list = |fixed, values| self.numbers(&Numbers { fixed, values });
        let starts = list(op.static_lower_bound(), op.dynamic_lower_bound())?;
        let ends = list(op.static_upper_bound(), op.dynamic_upper_bound())?;
        let steps = list(op.static_step(), op.dynamic_step())?;
        let mut counts = Vec::new();
        for (start, end, step) in izip!(&starts, &ends, &steps) {
            counts.push(
                self.trip_count(start, end, step)?.as_const().context("its bounds must be fixed")?.max(0),
            );
        }
        let total = counts.iter().try_fold(1_i64, |total, &count| total.checked_mul(count));
        let total = total.filter(|&total| total <= u32::MAX.into()).context("it has too many iterations")?;
        let most = if needs_cube(*op) { self.max_cores } else { self.max_vector_cores };
        let cores = total.clamp(1, most as i64);
        self.ranges.count(Var::CORE, &cores.into());

        let core = if cores == 1 { Expr::from(0) } else { Var::CORE.into() };
        let rounds = match total % cores {
            0 => (total / cores).into(),
            _ => normal(&(Expr::from(total + cores - 1) - &core)) / cores,
        };
        let (block, mut body) = (op.region().block(), Vec::new());
        self.repeat(rounds, &mut body, |reader, round, body| {
            let (number, mut inner) = (normal(&(round * cores + &core)), total);
            for (counter, start, step, &count) in izip!(block.arguments(), &starts, &steps, &counts) {
                let is_outermost = inner == total;
                inner /= count;
                let own = if is_outermost { &number / inner } else { &number / inner % count };
                reader.indices.insert(counter, normal(&(own * step + start)));
            }
            reader.block(block, body)
        })?;
        self.end_phase(cores as usize, body);
        Ok(())
    }

    pub(super) fn control(&mut self, op: scf::AnyOp<'ir>, body: &mut Vec<Statement>) -> Result<()> {
        ensure!(
            ge_ir::View::operation(op).result_count() == 0,
            "it cannot have results\n  help: keep what changes in a tile, and choose an index with arith.select"
        );
        match op {
            scf::AnyOp::For(op) => self.for_loop(op, body),
            scf::AnyOp::If(op) => {
                let positive = self.index(op.condition())?;
                self.branch(positive.clone(), op.then_region().block(), body)?;
                let otherwise = op.else_region().blocks().into_iter().next();
                otherwise
                    .map_or(Ok(()), |block| self.branch(normal(&(Expr::from(1) - positive)), block, body))
            }
            scf::AnyOp::Yield(_) | scf::AnyOp::InParallel(_) => Ok(()),
            scf::AnyOp::Forall(_) => {
                bail!("it must stand directly in the kernel\n  help: inner loops are scf.for")
            }
            scf::AnyOp::While(_) | scf::AnyOp::Condition(_) => bail!("a tile kernel's loops are scf.for"),
        }
    }

    fn for_loop(&mut self, op: scf::For<'ir>, body: &mut Vec<Statement>) -> Result<()> {
        let [start, end, step] =
            [op.lower_bound(), op.upper_bound(), op.step()].map(|value| self.index(value));
        let (start, end, step, block) = (start?, end?, step?, op.region().block());
        ensure!(!op.has_attribute("unsignedCmp"), "its bounds must be compared as signed numbers");
        let counter: Value = block.argument(0);
        self.repeat(self.trip_count(&start, &end, &step)?, body, |reader, round, body| {
            reader.indices.insert(counter, normal(&(round * &step + &start)));
            reader.block(block, body)
        })
    }

    fn trip_count(&self, start: &Expr, end: &Expr, step: &Expr) -> Result<Expr> {
        ensure!(self.ranges.of(step)[0] > 0, "its step must be above 0");
        self.floor_div(&(end - start + step - 1), step)
    }

    /// Adds a loop whose body `read` gives, from its counter. One that runs once is only its body.
    fn repeat(
        &mut self,
        count: Expr,
        outer: &mut Vec<Statement>,
        read: impl FnOnce(&mut Self, &Expr, &mut Vec<Statement>) -> Result<()>,
    ) -> Result<()> {
        match self.ranges.of(&count) {
            [_, ..=0] => Ok(()),
            [1, 1] => read(self, &0.into(), outer),
            _ => {
                let (var, mut body) = (Var(self.program.vars), Vec::new());
                self.program.vars += 1;
                self.ranges.count(var, &count);
                self.loops += 1;
                read(self, &var.into(), &mut body)?;
                self.loops -= 1;
                outer.push(Statement::For { var, count, body });
                Ok(())
            }
        }
    }

    /// A branch that is never taken is not read, so a custom op may hold one for other shapes.
    fn branch(&mut self, positive: Expr, block: Block<'ir>, outer: &mut Vec<Statement>) -> Result<()> {
        match self.ranges.of(&positive) {
            [_, ..=0] => Ok(()),
            [(1..), _] => self.block(block, outer),
            _ => {
                let (outside, mut body) = (self.ranges.clone(), Vec::new());
                self.ranges.assume(&positive);
                self.block(block, &mut body)?;
                self.ranges = outside;
                outer.extend((!body.is_empty()).then_some(Statement::If { positive, body }));
                Ok(())
            }
        }
    }
}
