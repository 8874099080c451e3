//! When each instruction starts and ends. Values play no part here.
//!
//! A core that runs writes a `script`. Later the scripts of a task's cores are played on their
//! `pipes`, in step with those of other tasks: moves reach L2 in the order in which they start.

mod copy;
mod counters;
mod lane;
mod pipes;
mod recorder;
mod team;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use ge_isa::MAX_COUNT;
use ge_target::{Costs, Target};
use itertools::Itertools;

pub use self::copy::Copied;
use self::counters::Overflow;
use self::pipes::{Halt, Pipes};
use self::team::Team;
use crate::fault::Fault;
use crate::l2::L2;
use crate::run::KernelRun;
use crate::script::Script;
use crate::time::later;

/// A task on the chip's timeline. Its owner plays each move when no other task has an earlier one.
pub struct Playback {
    run: KernelRun,
    costs: Costs,
    teams: Vec<Team>,
    /// The start of each team's next move, whose bits order as it does, and the core that makes it.
    moves: BinaryHeap<Reverse<(u64, usize)>>,
    at_sync_all: usize,
    last_arrival: f64,
    start: f64,
    end: f64,
}

impl Playback {
    /// Starts a task at the cycle `start`, which is not negative. Its start-up comes first.
    pub fn start(mut run: KernelRun, target: &Target, start: f64) -> Self {
        let (costs, trace, roster) = (target.costs.clone(), run.trace, run.roster);
        let (takes, count) = run.takes();
        let first = start + target.startup_cycles(takes, count) as f64;
        let mut pipes = |team, member| {
            let core = roster.core(team, member);
            let (script, core) =
                (std::mem::take(&mut run.scripts[core]), std::mem::take(&mut run.cores[core]));
            Pipes::new(member, script, core, trace, &costs, first)
        };
        let team = |team| Team::new((0..roster.team_size()).map(|member| pipes(team, member)).collect());
        let teams = (0..roster.teams).map(team).collect();
        run.dram_bytes = 0;
        let moves = BinaryHeap::new();
        let mut playback =
            Self { run, costs, teams, moves, at_sync_all: 0, last_arrival: first, start, end: first };
        playback.advance_all();
        playback.meet();
        playback
    }

    /// When the next move starts, unless all have been played.
    #[inline]
    pub fn next_move(&self) -> Option<f64> {
        self.moves.peek().map(|&Reverse((bits, _))| f64::from_bits(bits))
    }

    /// Plays that move, and then each next one that starts before `horizon`.
    pub fn play(&mut self, l2: &mut L2, horizon: f64) {
        loop {
            let Some(mut first) = self.moves.peek_mut() else { return };
            let (team, member) = self.run.roster.seat(first.0.1);
            let served = self.teams[team].cores[member].play_move(l2, &self.costs);
            self.run.dram_bytes += served.dram_bytes;
            self.end = later(self.end, served.served_at);
            match self.teams[team].advance(member, &self.costs) {
                (Halt::Move(at), member) => {
                    first.0 = (at.to_bits(), self.run.roster.core(team, member));
                    drop(first);
                }
                halt => {
                    PeekMut::pop(first);
                    self.note(team, halt);
                    self.meet();
                }
            }
            if self.next_move().is_none_or(|at| at >= horizon) {
                return;
            }
        }
    }

    /// Once all moves have been played: when the slowest core has ended, and DRAM has served its lines.
    pub fn end(&self) -> f64 {
        self.end
    }

    /// The run with its times, once all moves have been played.
    pub fn finish(mut self) -> KernelRun {
        let (roster, late_trap) = (self.run.roster, self.overflow());
        let numbered = self.teams.into_iter().enumerate().flat_map(|(number, team)| {
            team.cores
                .into_iter()
                .enumerate()
                .map(move |(member, core)| (roster.core(number, member), core.finish()))
        });
        let (cores, mut scripts): (_, Vec<Script>) =
            numbered.sorted_by_key(|(number, _)| *number).map(|(_, core)| core).unzip();
        for (index, member) in self.run.members.iter_mut().enumerate() {
            (member.start, member.end) = (self.end - self.start, 0.0);
            for (core, script) in scripts.iter_mut().enumerate() {
                let stretch = &mut script.stretches[index];
                member.dram_bytes += stretch.dram_bytes;
                if let Some(run) = stretch.run.take() {
                    member.start = member.start.min(stretch.start - self.start);
                    member.end = member.end.max(stretch.end - self.start);
                    member.cores.push((core, *run));
                }
            }
        }
        KernelRun { cores, scripts, late_trap, duration: self.end - self.start, ..self.run }
    }

    fn overflow(&mut self) -> Option<Fault> {
        let mut teams = self.teams.iter_mut().enumerate();
        let (team, Overflow { setter, waiter, id, at }) =
            teams.find_map(|(number, team)| Some((number, team.counters.overflow()?)))?;
        let roster = self.run.roster;
        let [setter, waiter] = [setter, waiter].map(|member| roster.name(roster.core(team, member)));
        Some(Fault::Trap(format!(
            "{setter}: its cross_set takes counter {id} of {waiter} above {MAX_COUNT}, at cycle {:.0} of the task\n  \
             help: let it wait for an answer, so that it is at most {MAX_COUNT} sets ahead",
            at - self.start
        )))
    }

    fn advance_all(&mut self) {
        for team in 0..self.teams.len() {
            let halt = self.teams[team].advance_all(&self.costs);
            self.note(team, halt);
        }
    }

    fn note(&mut self, team: usize, (halt, member): (Halt, usize)) {
        match halt {
            Halt::Move(at) => self.moves.push(Reverse((at.to_bits(), self.run.roster.core(team, member)))),
            Halt::SyncAll(at) => {
                (self.at_sync_all, self.last_arrival) = (self.at_sync_all + 1, later(self.last_arrival, at))
            }
            Halt::Ended(at) => self.end = later(self.end, at),
            Halt::Counter => unreachable!("computing the values has shown that each wait ends"),
        }
    }

    /// Lets the cores go on, as often as all are at a `sync_all`.
    fn meet(&mut self) {
        while self.at_sync_all == self.teams.len().max(1) {
            self.at_sync_all = 0;
            let at = self.last_arrival + self.costs.sync_all_latency as f64;
            self.teams.iter_mut().flat_map(|team| &mut team.cores).for_each(|core| core.pass_sync_all(at));
            self.advance_all();
        }
    }
}

impl L2 {
    /// Times a task that has the chip to itself, after those that were timed in this way before.
    pub fn time(&mut self, run: KernelRun) -> KernelRun {
        let mut playback = Playback::start(run, &self.target, self.last_end);
        playback.play(self, f64::INFINITY);
        self.last_end = playback.end();
        playback.finish()
    }

    /// As [`Self::time`], but returns only the bytes that cross DRAM.
    pub fn replay(&mut self, run: &KernelRun) -> u64 {
        self.time(run.clone()).dram_bytes
    }
}
