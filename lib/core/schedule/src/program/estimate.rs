//! Estimates a program's time by playing its first core through the pipes, without data.
//!
//! Dependences are taken by whole buffers, as the flags will be. A long loop is played for a few
//! iterations and extrapolated.

use ge_isa::{Access, Instr, Pipe};
use ge_ops::{BinaryOp, Computation, Op, UnaryOp};
use ge_target::{QUEUE_DEPTH, SCALAR_ON_CHIP_CYCLES, Target};

use super::{Address, Base, Buffer, BufferId, Program, Statement};

const PIPES: usize = Pipe::ALL.len();
/// What the scalar unit typically spends on an instruction's operands and issue.
const ISSUE_CYCLES: u64 = 5;
/// A flag's set and wait, or a barrier.
const SYNC_CYCLES: u64 = 2;
const LIBRARY_CALL_CYCLES: u64 = 90;
/// Iterations that fill the pipeline, and then as many that are measured.
const SAMPLE: i64 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub cycles: u64,
    /// What one core moves to and from GM.
    pub gm_bytes: u64,
}

/// The time of a program's first core, which has the most work.
pub fn cycles(program: &Program, target: &Target) -> u64 {
    estimate(program, target).cycles
}

/// From the last core's arrival.
pub fn sync_all_cycles(target: &Target) -> u64 {
    let cost = target.cost(&Instr::<(), u64>::SyncAll {});
    cost.busy + cost.latency
}

pub fn estimate(program: &Program, target: &Target) -> Estimate {
    let mut slots = 0;
    let place = |buffer: &Buffer| {
        slots += buffer.slots;
        Slots { first: slots - buffer.slots, current: slots - buffer.slots }
    };
    let buffers = program.buffers.iter().map(place).collect();
    let mut player = Player {
        program,
        target,
        vars: vec![0; program.vars],
        queues: [Queue::default(); PIPES],
        buffers,
        uses: vec![Uses::default(); slots],
        skipped: 0,
        gm_bytes: 0,
    };
    player.play(&program.body);
    Estimate { cycles: player.now(), gm_bytes: player.gm_bytes }
}

#[derive(Clone, Copy, Default)]
struct Queue {
    free: u64,
    visible: u64,
    /// When the latest instructions started, as a ring.
    starts: [u64; QUEUE_DEPTH],
    issued: usize,
}

/// When each pipe's last access to a buffer was complete.
#[derive(Clone, Copy, Default)]
struct Uses {
    written: [u64; PIPES],
    read: [u64; PIPES],
}

/// A buffer's positions in [`Player::uses`].
#[derive(Clone, Copy)]
struct Slots {
    first: usize,
    current: usize,
}

/// A statement or a batch, summed up.
#[derive(Default)]
struct Work {
    pipe: Option<Pipe>,
    instructions: u64,
    busy: u64,
    latency: u64,
    gm_bytes: u64,
    touched: Vec<(usize, Access)>,
}

impl Work {
    fn touch(&mut self, address: &Address, access: Access) {
        if let Base::Buffer(id) = address.base {
            self.touched.push((id.0, access));
        }
    }

    fn on_scalar_unit(&mut self, cycles: u64) {
        self.pipe.get_or_insert(Pipe::S);
        self.busy += cycles;
    }
}

struct Player<'a> {
    program: &'a Program,
    target: &'a Target,
    vars: Vec<i64>,
    queues: [Queue; PIPES],
    buffers: Vec<Slots>,
    uses: Vec<Uses>,
    /// The time of the iterations that were not played.
    skipped: u64,
    gm_bytes: u64,
}

impl Player<'_> {
    fn now(&self) -> u64 {
        self.skipped + self.queues.iter().map(|queue| queue.visible.max(queue.free)).max().unwrap_or(0)
    }

    fn play(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Alloc(id) => self.buffers[id.0].current = self.slot_after(*id, 1),
                Statement::Earlier { buffer, of, by } => {
                    // The last iteration's loads set their flag, which holds their pipe until they have arrived.
                    let loads = &mut self.queues[Pipe::Mte2 as usize];
                    loads.free = loads.free.max(loads.visible);
                    self.buffers[buffer.0].current =
                        self.slot_after(*of, self.program.buffers[of.0].slots - by);
                }
                Statement::Origin(_) => {}
                Statement::For { var, count, body } => {
                    self.play_loop(var.0, count.evaluate(&self.vars), body)
                }
                Statement::If { positive, body } if positive.evaluate(&self.vars) > 0 => self.play(body),
                Statement::If { .. } => {}
                Statement::Issue(Instr::SyncAll {}) => {
                    self.queues[Pipe::S as usize].free =
                        self.now() - self.skipped + sync_all_cycles(self.target);
                }
                Statement::Stage(body) => {
                    // A stage reuses the memory of the one before.
                    self.queues[Pipe::S as usize].free = self.now() - self.skipped;
                    self.play(body);
                }
                _ => {
                    let mut work = Work::default();
                    self.sum_up(statement, 1, &mut work);
                    self.run(&work);
                }
            }
        }
    }

    fn slot_after(&self, id: BufferId, steps: usize) -> usize {
        let Slots { first, current } = self.buffers[id.0];
        first + (current - first + steps) % self.program.buffers[id.0].slots
    }

    fn play_loop(&mut self, var: usize, count: i64, body: &[Statement]) {
        let iterate = |player: &mut Self, range: std::ops::Range<i64>| {
            for index in range {
                player.vars[var] = index;
                player.play(body);
            }
        };
        // A pipelined loop takes longer to fill, and to empty.
        let lead = body.iter().find_map(|statement| match statement {
            Statement::Earlier { by, .. } => Some(*by as i64),
            _ => None,
        });
        let (head, tail) = lead.map_or((SAMPLE, 1), |lead| (SAMPLE + 2 * lead, 1 + lead));
        if count <= head + SAMPLE + tail {
            return iterate(self, 0..count);
        }
        iterate(self, 0..head);
        let (start, moved) = (self.now(), self.gm_bytes);
        iterate(self, head..head + SAMPLE);
        let scaled = |sample: u64| sample * (count - head - SAMPLE - tail) as u64 / SAMPLE as u64;
        self.skipped += scaled(self.now() - start);
        self.gm_bytes += scaled(self.gm_bytes - moved);
        iterate(self, count - tail..count);
    }

    fn sum_up(&mut self, statement: &Statement, times: u64, work: &mut Work) {
        let mut each = |player: &mut Self, body: &[Statement], times: u64| {
            body.iter().filter(|_| times > 0).for_each(|inner| player.sum_up(inner, times, work));
        };
        match statement {
            Statement::Alloc(_) | Statement::Earlier { .. } | Statement::Origin(_) => {}
            Statement::Batch(body) | Statement::Stage(body) => each(self, body, times),
            Statement::For { var, count, body } => {
                self.vars[var.0] = 0;
                each(self, body, times * count.evaluate(&self.vars).max(0) as u64);
            }
            Statement::If { positive, body } => {
                each(self, body, times * u64::from(positive.evaluate(&self.vars) > 0))
            }
            Statement::Issue(instr) => {
                let instr = instr.map(
                    |address, _, access| work.touch(address, access),
                    |value| value.evaluate(&self.vars) as u64,
                );
                let cost = self.target.cost(&instr);
                work.pipe = Some(instr.pipe());
                work.instructions += times;
                work.busy += times * cost.busy.max(if times > 1 { ISSUE_CYCLES } else { 0 });
                work.latency = cost.latency;
                if let Instr::CopyIn { bursts, bytes, .. }
                | Instr::CopyOut { bursts, bytes, .. }
                | Instr::LoadNz { rows: bursts, bytes, .. } = instr
                {
                    work.gm_bytes += times * bursts * bytes;
                }
            }
            Statement::Element { formula, inputs, output } => {
                inputs.iter().for_each(|input| work.touch(input, Access::Read));
                work.touch(output, Access::Write);
                work.on_scalar_unit(times * formula_cycles(formula));
            }
            Statement::LoadIndex { address, .. } => {
                work.touch(address, Access::Read);
                work.on_scalar_unit(times * (SCALAR_ON_CHIP_CYCLES + ISSUE_CYCLES));
            }
            Statement::StoreWord { address, .. } => {
                work.touch(address, Access::Write);
                work.on_scalar_unit(times * (SCALAR_ON_CHIP_CYCLES + ISSUE_CYCLES));
            }
        }
    }

    /// When the accesses that `work` conflicts with are complete.
    fn wait(&mut self, pipe: Pipe, work: &Work) -> u64 {
        let mut ready = 0;
        for &(buffer, access) in &work.touched {
            let uses = &self.uses[self.buffers[buffer].current];
            for (other, queue) in self.queues.iter_mut().enumerate() {
                let done =
                    uses.written[other].max(if access == Access::Write { uses.read[other] } else { 0 });
                if done > 0 && (other != pipe as usize || !matches!(pipe, Pipe::M | Pipe::S)) {
                    // The flag or barrier holds the other pipe until its results are visible.
                    queue.free = queue.free.max(done);
                    ready = ready.max(done + SYNC_CYCLES);
                }
            }
        }
        ready
    }

    fn run(&mut self, work: &Work) {
        let Some(pipe) = work.pipe else { return };
        let ready = self.wait(pipe, work);
        let mut scalar = self.queues[Pipe::S as usize].free + ISSUE_CYCLES;
        let queue = &mut self.queues[pipe as usize];
        let start = ready.max(scalar).max(queue.free);
        queue.free = start + work.busy;
        queue.visible = queue.visible.max(queue.free + work.latency);
        let done = queue.free + work.latency;
        match pipe {
            Pipe::S => scalar = queue.free,
            _ => {
                // Each piece of work comes with a wait or a barrier, and off the Vector pipe with a flag.
                let entries = work.instructions + if pipe == Pipe::V { 1 } else { 2 };
                for entry in entries.saturating_sub(2 * QUEUE_DEPTH as u64)..entries {
                    let place = &mut queue.starts[queue.issued % QUEUE_DEPTH];
                    scalar = (scalar + 2).max(*place);
                    *place = start + work.busy * entry.saturating_sub(1) / work.instructions.max(1);
                    queue.issued += 1;
                }
            }
        }
        // These pipes hand each buffer back with a flag of its own.
        if matches!(pipe, Pipe::M | Pipe::Mte3) {
            queue.free = done + SYNC_CYCLES;
        }
        self.queues[Pipe::S as usize].free = scalar;
        self.gm_bytes += work.gm_bytes;
        for &(buffer, access) in &work.touched {
            let uses = &mut self.uses[self.buffers[buffer].current];
            (if access == Access::Write { &mut uses.written } else { &mut uses.read })[pipe as usize] = done;
        }
    }
}

fn formula_cycles(formula: &Computation) -> u64 {
    use UnaryOp::{Atan, Cos, Erf, Exp, Log, Sigmoid, Sin, Tanh};
    let cycles = |op: &Op| match op {
        Op::Unary(Exp | Log | Sin | Cos | Atan | Tanh | Sigmoid | Erf)
        | Op::Binary(BinaryOp::Pow | BinaryOp::Rem) => LIBRARY_CALL_CYCLES,
        _ => 2,
    };
    let accesses = (formula.inputs.len() as u64 + 1) * (SCALAR_ON_CHIP_CYCLES + 1);
    accesses + 1 + formula.nodes.iter().map(|node| cycles(&node.op)).sum::<u64>()
}
