//! Plays a graph of work on the chip's cores, L2 and DRAM, from one event to the next.

use std::ops::Range;

use ge_emulator::{KernelRun, L2, MemberRun, Playback};
use ge_isa::Access;
use ge_target::{PREFETCH_BYTES, Target};

use super::cores::Cores;
use super::{Collective, Span, Work};

pub struct Node {
    pub stream: usize,
    pub after: Vec<usize>,
    /// Passes between the end of all that it follows and its asking for cores.
    pub delay_us: f64,
    /// Comes later for a task whose values are yet to be computed.
    pub work: Option<Work>,
}

/// What a node has to do next.
enum State {
    Launching,
    Pausing,
    OnCores(Box<Playback>),
    /// With the number of its next step.
    Exchanging(Collective, usize),
    /// With the bytes that are left.
    Prefetching(Range<u64>),
}

/// Of the events of one moment, ends come first, since they free cores and start launches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    End,
    Arrival,
    Move,
}

struct Active {
    node: usize,
    state: State,
    /// The cycle and the kind of its next event.
    at: f64,
    kind: Kind,
}

/// Times are in cycles.
pub struct Simulation<'a> {
    target: &'a Target,
    nodes: Vec<Node>,
    followers: Vec<Vec<usize>>,
    unmet: Vec<usize>,
    /// At most one for each stream, and a dispatch.
    active: Vec<Active>,
    /// The tasks that lack cores, in the order in which they became ready.
    ready: Vec<(usize, KernelRun)>,
    cores: Cores,
    now: f64,
    spans: Vec<Span>,
}

impl<'a> Simulation<'a> {
    /// `nodes` must have no cycle, and none may need more cores than the chip has.
    pub fn new(target: &'a Target, nodes: Vec<Node>, now: f64) -> Self {
        let mut followers = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            node.after.iter().for_each(|&earlier| followers[earlier].push(index));
        }
        let mut simulation = Self {
            target,
            followers,
            unmet: nodes.iter().map(|node| node.after.len()).collect(),
            active: Vec::new(),
            ready: Vec::new(),
            cores: Cores::new(target),
            now,
            spans: nodes.iter().map(|_| Span::default()).collect(),
            nodes,
        };
        for node in 0..simulation.nodes.len() {
            simulation.launch_if_due(node);
        }
        simulation
    }

    pub fn supply(&mut self, node: usize, work: Work) {
        self.nodes[node].work = Some(work);
    }

    /// Goes on until all has ended, or a node is to start whose work has not been supplied.
    pub fn play(&mut self, l2: &mut L2) {
        while let Some(next) = self.next_event() {
            let Active { node, at, kind, .. } = self.active[next];
            self.now = at;
            match kind {
                Kind::Move => self.move_data(next, l2),
                Kind::End => self.end(next),
                Kind::Arrival => {
                    let Some(work) = self.nodes[node].work.take() else { return };
                    self.active.swap_remove(next);
                    self.arrive(node, work);
                }
            }
        }
    }

    /// Each node's span, and when the last has ended.
    pub fn finish(self) -> (Vec<Span>, f64) {
        (self.spans, self.now)
    }

    fn next_event(&self) -> Option<usize> {
        let order =
            |active: &Active| (active.at.to_bits(), active.kind, self.nodes[active.node].stream, active.node);
        (0..self.active.len()).min_by_key(|&index| order(&self.active[index]))
    }

    fn launch_if_due(&mut self, node: usize) {
        if self.unmet[node] == 0 {
            let at = self.after(self.nodes[node].delay_us);
            self.active.push(Active { node, state: State::Launching, at, kind: Kind::Arrival });
        }
    }

    fn arrive(&mut self, node: usize, work: Work) {
        match work {
            Work::Pause { microseconds } => {
                self.start(node, State::Pausing, self.after(microseconds), Kind::End)
            }
            Work::Collective(collective) => {
                let at = self.after(self.target.costs.collective_us);
                self.start(node, State::Exchanging(collective, 0), at, Kind::Move);
            }
            Work::Prefetch(bytes) => self.start(node, State::Prefetching(bytes), self.now, Kind::Move),
            Work::Cores(run) => {
                self.ready.push((node, *run));
                self.hand_out_cores();
            }
        }
    }

    /// No task overtakes one that became ready before it, and wants cores of the same kind.
    fn hand_out_cores(&mut self) {
        for (node, run) in std::mem::take(&mut self.ready) {
            let (takes, count) = run.takes();
            let is_next = !self.ready.iter().any(|(_, earlier)| self.cores.compete(earlier.takes().0, takes));
            let Some(cores) = is_next.then(|| self.cores.take(takes, count)).flatten() else {
                self.ready.push((node, run));
                continue;
            };
            self.spans[node].placed_on = cores;
            let playback = Playback::start(run, self.target, self.now);
            let (at, kind) = next_of(&playback);
            self.start(node, State::OnCores(Box::new(playback)), at, kind);
        }
    }

    fn start(&mut self, node: usize, state: State, at: f64, kind: Kind) {
        self.spans[node].start_us = self.now_us();
        self.active.push(Active { node, state, at, kind });
    }

    fn move_data(&mut self, index: usize, l2: &mut L2) {
        let others = self.active.iter().enumerate().filter(|&(other, _)| other != index);
        let horizon = others.map(|(_, other)| other.at).fold(f64::INFINITY, f64::min);
        let (now, clock) = (self.now, self.target.clock_mhz as f64);
        let Active { node, state, at, kind } = &mut self.active[index];
        match state {
            State::OnCores(playback) => {
                playback.play(l2, horizon);
                (*at, *kind) = next_of(playback);
            }
            State::Exchanging(Collective { address, steps }, number) => {
                let Some(step) = steps.get(*number) else { return *kind = Kind::End };
                *number += 1;
                *at = now + step.link_us * clock;
                for (ranges, access) in [(&step.reads, Access::Read), (&step.writes, Access::Write)] {
                    for range in ranges {
                        let served = l2.transfer(
                            *address + range.start as u64..*address + range.end as u64,
                            access,
                            now,
                        );
                        self.spans[*node].dram_bytes += served.dram_bytes;
                        *at = at.max(served.served_at).max(served.arrived_at);
                    }
                }
            }
            State::Prefetching(left) if left.is_empty() => *kind = Kind::End,
            State::Prefetching(left) => {
                let bytes = PREFETCH_BYTES.min(left.end - left.start);
                let served = l2.transfer(left.start..left.start + bytes, Access::Read, now);
                left.start += bytes;
                self.spans[*node].dram_bytes += served.dram_bytes;
                *at = served.arrived_at.max(now + self.target.prefetch_cycles(bytes) as f64);
            }
            State::Launching | State::Pausing => unreachable!("these move nothing"),
        }
    }

    fn end(&mut self, index: usize) {
        let (Active { node, state, .. }, end_us) = (self.active.swap_remove(index), self.now_us());
        let span = &mut self.spans[node];
        span.end_us = end_us;
        self.cores.release(&span.placed_on);
        if let State::OnCores(playback) = state {
            let KernelRun { cores, gm_bytes, dram_bytes, cube_macs, late_trap, members, .. } =
                playback.finish();
            let clock = self.target.clock_mhz as f64;
            span.members = members.into_iter().map(|member| span.of_member(member, clock)).collect();
            span.trap = late_trap;
            (span.cores, span.gm_bytes, span.dram_bytes, span.cube_macs) =
                (cores, gm_bytes, dram_bytes, cube_macs);
        }
        for follower in std::mem::take(&mut self.followers[node]) {
            self.unmet[follower] -= 1;
            self.launch_if_due(follower);
        }
        // Cores that come free together are handed out together.
        if !self.active.iter().any(|other| other.kind == Kind::End && other.at == self.now) {
            self.hand_out_cores();
        }
    }

    fn after(&self, microseconds: f64) -> f64 {
        self.now + microseconds * self.target.clock_mhz as f64
    }

    fn now_us(&self) -> f64 {
        self.now / self.target.clock_mhz as f64
    }
}

impl Span {
    fn of_member(&self, member: MemberRun, clock_mhz: f64) -> Self {
        let MemberRun { start, end, cores, gm_bytes, dram_bytes, cube_macs, .. } = member;
        let [start_us, end_us] = [start, end].map(|cycles| self.start_us + cycles / clock_mhz);
        let (placed_on, cores) =
            cores.into_iter().map(|(number, core)| (self.placed_on[number], core)).unzip();
        Self { start_us, end_us, placed_on, cores, gm_bytes, dram_bytes, cube_macs, ..Self::default() }
    }
}

fn next_of(playback: &Playback) -> (f64, Kind) {
    playback.next_move().map_or((playback.end(), Kind::End), |at| (at, Kind::Move))
}
