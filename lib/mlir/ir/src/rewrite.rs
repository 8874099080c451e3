//! The rewrite driver: a pattern says what should change, and the driver changes it.

use std::collections::{HashSet, VecDeque};
use std::iter;

use anyhow::{Context as _, Result, ensure};

use crate::{Builder, Module, Operation, Statistic, Value, View};

/// Patterns that rewrite this often for each op of the input are taken to undo each other.
const REWRITES_PER_OP: usize = 1000;

const REWRITES: Statistic = Statistic::new("rewrites", "Times that a pattern applied");

/// What a pattern decided about one op.
pub enum Rewrite<'ir> {
    /// Unused ops that the pattern built are erased.
    Keep,
    /// Replaces the only result.
    Replace(Value<'ir>),
    /// Replaces each result. With no values, erases an op that has no results.
    ReplaceAll(Vec<Value<'ir>>),
    /// The pattern changed the op's operands or attributes in place.
    Updated,
}

impl<'ir> From<Option<Value<'ir>>> for Rewrite<'ir> {
    fn from(replacement: Option<Value<'ir>>) -> Self {
        replacement.map_or(Self::Keep, Self::Replace)
    }
}

impl Module {
    /// Applies `pattern` to each `V` until nothing changes, and erases the ops that die.
    ///
    /// Producers are visited before their users. The builder inserts before the op, with its location.
    pub fn rewrite<'ir, V: View<'ir>>(
        &'ir self,
        pattern: impl FnMut(V, &Builder<'ir>) -> Result<Rewrite<'ir>>,
    ) -> Result<()> {
        self.operation().rewrite(pattern)
    }
}

impl<'ir> Operation<'ir> {
    /// [`Module::rewrite`], for the ops inside this one.
    pub fn rewrite<V: View<'ir>>(
        self,
        mut pattern: impl FnMut(V, &Builder<'ir>) -> Result<Rewrite<'ir>>,
    ) -> Result<()> {
        let mut worklist = Worklist { root: self, queue: VecDeque::new(), queued: HashSet::new() };
        worklist.revisit(self.descendants());
        let limit = REWRITES_PER_OP * worklist.queue.len();
        let mut rewrites = 0;
        while let Some(op) = worklist.pop() {
            if op.is_unused() && op.is_pure() {
                worklist.erase_if_dead(vec![op]);
            } else if let Some(view) = V::cast(op) {
                let previous = op.previous();
                let operands = op.operands();
                let rewrite = pattern(view, &Builder::before(op)).with_context(|| op.place())?;
                rewrites += usize::from(!matches!(rewrite, Rewrite::Keep));
                ensure!(rewrites <= limit, "internal fault: the rewriting of {} never ends", op.describe());
                worklist.apply(op, &operands, built_between(previous, op), rewrite);
            }
        }
        REWRITES.add(rewrites);
        Ok(())
    }

    /// Erases every pure op inside this one whose results are unused.
    pub fn erase_dead_ops(self) {
        for op in self.descendants::<Self>().into_iter().rev() {
            if op.is_unused() && op.is_pure() {
                op.erase();
            }
        }
    }
}

fn built_between<'ir>(previous: Option<Operation<'ir>>, op: Operation<'ir>) -> Vec<Operation<'ir>> {
    let earlier = iter::successors(op.previous(), |op| op.previous());
    let mut built: Vec<_> = earlier.take_while(|&op| Some(op) != previous).collect();
    built.reverse();
    built
}

struct Worklist<'ir> {
    root: Operation<'ir>,
    queue: VecDeque<Operation<'ir>>,
    queued: HashSet<Operation<'ir>>,
}

impl<'ir> Worklist<'ir> {
    fn pop(&mut self) -> Option<Operation<'ir>> {
        while let Some(op) = self.queue.pop_front() {
            self.queued.remove(&op);
            if iter::successors(op.parent(), |op| op.parent()).any(|parent| parent == self.root) {
                return Some(op);
            }
        }
        None
    }

    /// These come next, in their order, unless they are already waiting.
    fn revisit(&mut self, ops: Vec<Operation<'ir>>) {
        for op in ops.into_iter().rev() {
            if self.queued.insert(op) {
                self.queue.push_front(op);
            }
        }
    }

    fn apply(
        &mut self,
        op: Operation<'ir>,
        operands: &[Value<'ir>],
        built: Vec<Operation<'ir>>,
        rewrite: Rewrite<'ir>,
    ) {
        let replacements = match rewrite {
            Rewrite::Keep => return self.erase_if_dead(built),
            Rewrite::Replace(value) => Some(vec![value]),
            Rewrite::ReplaceAll(values) => Some(values),
            Rewrite::Updated => None,
        };
        self.revisit(op.results().into_iter().flat_map(Value::users).collect());
        let mut may_be_dead: Vec<_> = operands.iter().filter_map(|value| value.defining_op()).collect();
        match replacements {
            Some(values) => {
                may_be_dead.extend(producers(op));
                op.replace_with(&values);
            }
            None => self.revisit(vec![op]),
        }
        self.revisit(built.iter().flat_map(|&op| iter::once(op).chain(op.descendants())).collect());
        may_be_dead.extend(built);
        self.erase_if_dead(may_be_dead);
    }

    /// Follows operands upwards, so that patterns see true counts of uses.
    fn erase_if_dead(&mut self, mut candidates: Vec<Operation<'ir>>) {
        while let Some(op) = candidates.pop() {
            if !op.is_erased() && op.is_unused() && op.is_pure() {
                candidates.extend(producers(op));
                op.erase();
            }
        }
    }
}

/// The producers of the operands of `op` and of the ops inside it.
fn producers(op: Operation<'_>) -> Vec<Operation<'_>> {
    let users = iter::once(op).chain(op.descendants());
    users.flat_map(Operation::operands).filter_map(Value::defining_op).collect()
}
