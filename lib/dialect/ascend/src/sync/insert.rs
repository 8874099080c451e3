//! Puts flags and barriers into the IR.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::{Builder, Operation, func};
use ge_isa::{Instr, Pipe};
use itertools::Itertools;

use super::outline::Reader;
use super::plan::{BlockId, Flag, Plan};
use crate::emit::{Emitter, Num};
use crate::kernel::is_for_groups;
use crate::{Turn, instruction};

/// Before each instruction, waits for every pipe.
pub fn everywhere(kernel: func::Func) -> Result<()> {
    if !is_for_groups(kernel)? {
        return among(kernel, kernel.descendants());
    }
    // Each kind of core has a branch of its own, and lacks the other's pipes.
    kernel.entry().ops().into_iter().try_for_each(|branch| among(kernel, branch.descendants()))
}

fn among<'ir>(kernel: func::Func<'ir>, ops: Vec<Operation<'ir>>) -> Result<()> {
    let mut users = Vec::new();
    for op in ops {
        users.extend(instruction::pipe_of(op)?.map(|pipe| (op, pipe)));
    }
    let pipes = users.iter().map(|(_, pipe)| *pipe).unique().collect_vec();
    let emitter = Emitter::new(kernel.entry(), Builder::at_end(kernel.entry()));
    for (op, to) in users {
        emitter.move_to(Builder::before(op));
        for &from in pipes.iter().filter(|&&from| from != to) {
            emitter.signal(Instr::SetFlag { from, to, id: emitter.int(0) });
            emitter.signal(Instr::WaitFlag { from, to, id: emitter.int(0) });
        }
        if to != Pipe::S {
            emitter.signal(Instr::Barrier { pipe: to });
        }
    }
    Ok(())
}

pub fn planned(reader: &Reader, plan: &Plan) {
    let entry = reader.blocks[0];
    let emitter = Emitter::new(entry, Builder::at_end(entry));
    let mut turns = HashMap::new();
    for flag in plan.flags.iter().filter(|flag| flag.order.distance > 1) {
        let (block, count) = (flag.block, flag.order.distance);
        let start = Builder::at_start(reader.blocks[block.0]);
        turns.entry((block, count)).or_insert_with(|| emitter.existing(Turn::build(&start, count).turn()));
    }
    let inserter = Inserter { reader, emitter: &emitter, turns };

    // What goes into one gap appears in the order of these steps.
    let carried = || plan.flags.iter().filter_map(|flag| Some((flag, flag.lifetime.clone()?)));
    for flag in plan.flags.iter().rev() {
        inserter.go_to_start_of(flag.block, flag.order.set_gap);
        inserter.set(flag, inserter.turn(flag));
    }
    for (flag, (block, gaps)) in carried() {
        inserter.go_to_end_of(block, gaps.end);
        (0..flag.order.distance).for_each(|turn| inserter.wait(flag, emitter.int(turn as i64)));
    }
    for flag in &plan.flags {
        inserter.go_to_end_of(flag.block, flag.order.wait_gap);
        inserter.wait(flag, inserter.turn(flag));
    }
    for (flag, (block, gaps)) in carried() {
        inserter.go_to_end_of(block, gaps.start);
        (0..flag.order.distance).for_each(|turn| inserter.set(flag, emitter.int(turn as i64)));
    }
    for barrier in &plan.barriers {
        inserter.go_to_end_of(barrier.before.block, barrier.before.statement);
        emitter.signal(Instr::Barrier { pipe: barrier.pipe });
    }
}

struct Inserter<'a, 'e> {
    reader: &'a Reader<'e>,
    emitter: &'e Emitter<'e>,
    turns: HashMap<(BlockId, usize), Num<'e>>,
}

impl<'e> Inserter<'_, 'e> {
    /// Right after the previous statement, so that no scalar work delays a set.
    fn go_to_start_of(&self, block: BlockId, gap: usize) {
        match gap.checked_sub(1) {
            Some(previous) => self.emitter.move_to(Builder::after(self.reader.statements[block.0][previous])),
            None => self.go_to_end_of(block, gap),
        }
    }

    fn go_to_end_of(&self, block: BlockId, gap: usize) {
        let next = self.reader.statements[block.0].get(gap).copied();
        let next = next.or(self.reader.blocks[block.0].last_op()).expect("the block has a terminator");
        self.emitter.move_to(Builder::before(next));
    }

    fn turn(&self, flag: &Flag) -> Num<'e> {
        self.turns.get(&(flag.block, flag.order.distance)).copied().unwrap_or(self.emitter.int(0))
    }

    fn set(&self, flag: &Flag, turn: Num<'e>) {
        self.emitter.signal(Instr::SetFlag {
            from: flag.order.from,
            to: flag.order.to,
            id: turn + flag.first_id,
        });
    }

    fn wait(&self, flag: &Flag, turn: Num<'e>) {
        self.emitter.signal(Instr::WaitFlag {
            from: flag.order.from,
            to: flag.order.to,
            id: turn + flag.first_id,
        });
    }
}
