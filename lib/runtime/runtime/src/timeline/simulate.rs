//! Plays a graph of timed work on the chip's cores and DRAM, from one event to the next.

use super::{Chip, Span};

pub struct Node {
    pub stream: usize,
    pub after: Vec<usize>,
    /// Passes between the end of all that it follows and its asking for cores.
    pub delay_us: f64,
    pub cores: usize,
    pub busy_us: f64,
}

struct Queued {
    node: usize,
    ready_us: f64,
}

struct Running {
    node: usize,
    busy_until_us: f64,
    /// How long its remaining misses would take with DRAM to itself.
    dram_us: f64,
}

struct Simulation<'a> {
    chip: Chip,
    nodes: &'a [Node],
    followers: Vec<Vec<usize>>,
    unmet: Vec<usize>,
    queued: Vec<Queued>,
    running: Vec<Running>,
    free_cores: usize,
    now_us: f64,
    spans: Vec<Span>,
}

/// `nodes` must have no cycle, and none may need more cores than the chip has.
pub fn simulate(
    chip: Chip,
    nodes: &[Node],
    start_us: f64,
    mut misses: impl FnMut(usize) -> u64,
) -> Vec<Span> {
    let mut simulation = Simulation::new(chip, nodes, start_us);
    while !(simulation.queued.is_empty() && simulation.running.is_empty()) {
        simulation.start_what_fits(&mut misses);
        simulation.advance();
        simulation.end_what_is_done();
    }
    simulation.spans
}

impl<'a> Simulation<'a> {
    fn new(chip: Chip, nodes: &'a [Node], now_us: f64) -> Self {
        let mut followers = vec![Vec::new(); nodes.len()];
        let mut queued = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            node.after.iter().for_each(|&earlier| followers[earlier].push(index));
            if node.after.is_empty() {
                queued.push(Queued { node: index, ready_us: now_us + node.delay_us });
            }
        }
        Self {
            chip,
            nodes,
            followers,
            unmet: nodes.iter().map(|node| node.after.len()).collect(),
            queued,
            running: Vec::new(),
            free_cores: chip.cores,
            now_us,
            spans: vec![Span::default(); nodes.len()],
        }
    }

    fn start_what_fits(&mut self, misses: &mut impl FnMut(usize) -> u64) {
        let mut queued = std::mem::take(&mut self.queued);
        let stream = |waiting: &Queued| self.nodes[waiting.node].stream;
        queued.sort_by(|a, b| a.ready_us.total_cmp(&b.ready_us).then(stream(a).cmp(&stream(b))));
        let (mut starting, left): (Vec<_>, Vec<_>) = queued.into_iter().partition(|waiting| {
            let cores = self.nodes[waiting.node].cores;
            let starts = waiting.ready_us <= self.now_us && cores <= self.free_cores;
            self.free_cores -= if starts { cores } else { 0 };
            starts
        });
        self.queued = left;

        // Tasks that start together go through L2 in the order of their streams.
        starting.sort_by_key(|waiting| self.nodes[waiting.node].stream);
        for Queued { node, .. } in starting {
            let dram_bytes = misses(node);
            self.spans[node] = Span { start_us: self.now_us, end_us: self.now_us, dram_bytes };
            self.running.push(Running {
                node,
                busy_until_us: self.now_us + self.nodes[node].busy_us,
                dram_us: dram_bytes as f64 / self.chip.dram_bytes_per_us,
            });
        }
    }

    /// Moves on to the next moment at which something becomes ready, ends, or stops using DRAM.
    fn advance(&mut self) {
        let now_us = self.now_us;
        let sharers = self.running.iter().filter(|task| task.dram_us > 0.0).count() as f64;
        let drained_us = |task: &Running| now_us + task.dram_us * sharers;
        let milestone =
            |task: &Running| if task.dram_us > 0.0 { drained_us(task) } else { task.busy_until_us };
        let launches = self.queued.iter().map(|waiting| waiting.ready_us).filter(|&ready| ready > now_us);
        let next_us = launches.chain(self.running.iter().map(milestone)).fold(f64::INFINITY, f64::min);
        for task in self.running.iter_mut().filter(|task| task.dram_us > 0.0) {
            let is_drained = drained_us(task) <= next_us;
            task.dram_us = if is_drained { 0.0 } else { task.dram_us - (next_us - now_us) / sharers };
        }
        self.now_us = next_us;
    }

    fn end_what_is_done(&mut self) {
        let now_us = self.now_us;
        for task in self.running.extract_if(.., |task| task.dram_us <= 0.0 && task.busy_until_us <= now_us) {
            self.spans[task.node].end_us = now_us;
            self.free_cores += self.nodes[task.node].cores;
            for &node in &self.followers[task.node] {
                self.unmet[node] -= 1;
                if self.unmet[node] == 0 {
                    self.queued.push(Queued { node, ready_us: now_us + self.nodes[node].delay_us });
                }
            }
        }
    }
}
