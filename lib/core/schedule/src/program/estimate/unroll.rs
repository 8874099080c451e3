//! Lists what one core does. Of a long loop it takes the start, a sample and the end.

use std::ops::Range;

use ge_isa::{Access, Instr, Pipe, Space};
use ge_ops::{BinaryOp, Computation, Op, UnaryOp};
use ge_target::Target;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Address, Base, Buffer, BufferId, Expr, Program, Statement};

pub const PIPES: usize = Pipe::ALL.len();
/// The scalar instructions that an NPU instruction typically takes, for its operands and its issue.
pub const ISSUE_INSTRUCTIONS: u64 = 5;
const LIBRARY_CALL_INSTRUCTIONS: u64 = 90;
/// Iterations that fill the pipeline, and then as many that are measured.
const SAMPLE: i64 = 2;
/// The iterations before and after the sample, where two kinds of core have to fall into step.
const JOINT_MARGINS: (i64, i64) = (5, 3);

#[derive(Default)]
pub struct Script {
    pub events: Vec<Event>,
    /// The slots of buffers that each [`Work`] reads and writes.
    pub touched: Vec<(usize, Access)>,
    pub slots: usize,
    /// How many cores do the like.
    pub cores: usize,
    // The totals include the iterations that are left out.
    pub busy_cycles: [f64; PIPES],
    pub gm_bytes: f64,
    /// For each argument that is not in L2, what the core touches for the first time.
    pub fresh_bytes: FxHashMap<usize, f64>,
    /// What it reads of those again.
    pub repeated_bytes: f64,
}

pub enum Event {
    Work(Work),
    /// The last iteration's loads set their flag, which holds their pipe until they have arrived.
    FlagLoads,
    /// A stage reuses the memory of the one before.
    DrainPipes,
    SyncAll,
    Signal(Pipe, usize),
    Await(usize),
    StartSample,
    /// The sample stands for so many `more` like it. Both kinds of core skip those of a joint loop.
    EndSample {
        more: f64,
        is_joint: bool,
    },
}

/// A statement or a batch, summed up.
#[derive(Default)]
pub struct Work {
    pub pipe: Option<Pipe>,
    pub instructions: u64,
    pub busy: u64,
    pub latency: u64,
    pub touched: Range<usize>,
    pub gm_bytes: u64,
    pub uncached: Option<Uncached>,
}

/// A move from or to an argument that is not in L2 at the start.
#[derive(Clone, Copy)]
pub struct Uncached {
    pub argument: usize,
    pub access: Access,
    pub is_fresh: bool,
}

/// `sizes` are the values of the first variables.
pub fn unroll(program: &Program, sizes: &[i64], body: &[Statement], cores: usize, target: &Target) -> Script {
    let mut slots = 0;
    let place = |buffer: &Buffer| {
        slots += buffer.slots;
        Slots { first: slots - buffer.slots, current: slots - buffer.slots }
    };
    let buffers = program.buffers.iter().map(place).collect();
    let mut unroller = Unroller {
        program,
        target,
        vars: sizes.iter().copied().pad_using(program.vars, |_| 0).collect(),
        buffers,
        weight: 1.0,
        visited: FxHashSet::default(),
        follows_index: false,
        script: Script { slots, cores, ..Script::default() },
    };
    unroller.block(body);
    unroller.script
}

/// A buffer's positions among the slots of all.
#[derive(Clone, Copy)]
struct Slots {
    first: usize,
    current: usize,
}

struct Unroller<'a> {
    program: &'a Program,
    target: &'a Target,
    vars: Vec<i64>,
    buffers: Vec<Slots>,
    /// How many executions the current one stands for.
    weight: f64,
    /// Where moves have started, by argument and offset.
    visited: FxHashSet<(usize, i64)>,
    /// Whether the next move's address comes from data, and so is new for all that is known.
    follows_index: bool,
    script: Script,
}

impl Unroller<'_> {
    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Alloc(id) => self.buffers[id.0].current = self.slot_after(*id, 1),
                Statement::Earlier { buffer, of, by } => {
                    self.script.events.push(Event::FlagLoads);
                    self.buffers[buffer.0].current =
                        self.slot_after(*of, self.program.buffers[of.0].slots - by);
                }
                Statement::Origin(_) | Statement::Turn { .. } => {}
                Statement::For { var, count, body } => self.repeat(var.0, count.evaluate(&self.vars), body),
                Statement::If { positive, body } if positive.evaluate(&self.vars) > 0 => self.block(body),
                Statement::If { .. } => {}
                Statement::Stage(body) | Statement::Cores { body, .. } => {
                    self.script.events.push(Event::DrainPipes);
                    self.block(body);
                }
                Statement::Issue(Instr::SyncAll {}) => self.script.events.push(Event::SyncAll),
                Statement::Issue(Instr::CrossSet { pipe, id }) => {
                    self.script.events.push(Event::Signal(*pipe, id.evaluate(&self.vars) as usize));
                }
                Statement::Issue(Instr::CrossWait { id }) => {
                    self.script.events.push(Event::Await(id.evaluate(&self.vars) as usize));
                }
                _ => self.work(statement),
            }
        }
    }

    fn slot_after(&self, id: BufferId, steps: usize) -> usize {
        let Slots { first, current } = self.buffers[id.0];
        first + (current - first + steps) % self.program.buffers[id.0].slots
    }

    fn repeat(&mut self, var: usize, count: i64, body: &[Statement]) {
        let iterate = |unroller: &mut Self, range: Range<i64>| {
            for index in range {
                unroller.vars[var] = index;
                unroller.block(body);
            }
        };
        // A pipelined loop takes longer to fill, and to empty.
        let lead = body.iter().find_map(|statement| match statement {
            Statement::Earlier { by, .. } => Some(*by as i64),
            _ => None,
        });
        let is_joint = self.target.is_split() && crosses_cores(body);
        let (head, tail) = match lead {
            _ if is_joint => JOINT_MARGINS,
            Some(lead) => (SAMPLE + 2 * lead, 1 + lead),
            None => (SAMPLE, 1),
        };
        if count <= head + SAMPLE + tail {
            return iterate(self, 0..count);
        }
        let (more, weight) = ((count - head - SAMPLE - tail) as f64 / SAMPLE as f64, self.weight);
        iterate(self, 0..head);
        self.script.events.push(Event::StartSample);
        self.weight *= 1.0 + more;
        iterate(self, head..head + SAMPLE);
        self.weight = weight;
        self.script.events.push(Event::EndSample { more, is_joint });
        iterate(self, count - tail..count);
    }

    fn work(&mut self, statement: &Statement) {
        let (mut work, first) = (Work::default(), self.script.touched.len());
        self.sum_up(statement, 1, &mut work);
        let Some(pipe) = work.pipe else { return };
        let (script, bytes) = (&mut self.script, work.gm_bytes as f64 * self.weight);
        work.touched = first..script.touched.len();
        script.busy_cycles[pipe as usize] += work.busy as f64 * self.weight;
        script.gm_bytes += bytes;
        match work.uncached {
            Some(Uncached { argument, is_fresh: true, .. }) => {
                *script.fresh_bytes.entry(argument).or_default() += bytes
            }
            Some(Uncached { access: Access::Read, .. }) => script.repeated_bytes += bytes,
            _ => {}
        }
        script.events.push(Event::Work(work));
    }

    fn sum_up(&mut self, statement: &Statement, times: u64, work: &mut Work) {
        let mut each = |unroller: &mut Self, body: &[Statement], times: u64| {
            body.iter().filter(|_| times > 0).for_each(|inner| unroller.sum_up(inner, times, work));
        };
        let costs = &self.target.costs;
        let access_cycles = costs.scalar_on_chip_cycles + ISSUE_INSTRUCTIONS * costs.scalar_cycles;
        let scalar_cycles = match statement {
            Statement::Alloc(_)
            | Statement::Earlier { .. }
            | Statement::Origin(_)
            | Statement::Turn { .. } => {
                return;
            }
            Statement::Batch(body) | Statement::Stage(body) | Statement::Cores { body, .. } => {
                return each(self, body, times);
            }
            Statement::For { var, count, body } => {
                self.vars[var.0] = 0;
                return each(self, body, times * count.evaluate(&self.vars).max(0) as u64);
            }
            Statement::If { positive, body } => {
                return each(self, body, times * u64::from(positive.evaluate(&self.vars) > 0));
            }
            Statement::Issue(instr) => return self.instruction(instr, times, work),
            Statement::Element { formula, inputs, output } => {
                inputs.iter().for_each(|input| self.touch(input, Access::Read, work));
                self.touch(output, Access::Write, work);
                formula_cycles(formula, self.target)
            }
            Statement::LoadIndex { address, .. } => {
                self.touch(address, Access::Read, work);
                self.follows_index = true;
                access_cycles
            }
            Statement::StoreWord { address, .. } => {
                self.touch(address, Access::Write, work);
                access_cycles
            }
        };
        work.pipe.get_or_insert(Pipe::S);
        work.busy += times * scalar_cycles;
    }

    fn instruction(&mut self, instr: &Instr<Address, Expr>, times: u64, work: &mut Work) {
        let vars = std::mem::take(&mut self.vars);
        let numbers = instr.map(
            |address, _, access| self.touch_at(address, access, &vars, work),
            |value| value.evaluate(&vars) as u64,
        );
        self.vars = vars;
        let (cost, issue) =
            (self.target.cost(&numbers), ISSUE_INSTRUCTIONS * self.target.costs.scalar_cycles);
        work.pipe = Some(numbers.pipe());
        work.instructions += times;
        work.busy += times * cost.busy.max(if times > 1 { issue } else { 0 });
        work.latency = cost.latency;
        work.gm_bytes += times
            * match numbers {
                Instr::CopyIn { bursts, bytes, .. }
                | Instr::CopyOut { bursts, bytes, .. }
                | Instr::LoadImage { bursts, bytes, .. }
                | Instr::LoadNz { rows: bursts, bytes, .. } => bursts * bytes,
                Instr::FixPipe { space: Space::Gm, to, rows, columns, .. }
                | Instr::FixPipeScaled { space: Space::Gm, to, rows, columns, .. } => {
                    rows * columns * to.bytes() as u64
                }
                _ => 0,
            };
    }

    /// For the scalar unit, which stays on chip.
    fn touch(&mut self, address: &Address, access: Access, work: &mut Work) {
        self.touch_at(address, access, &[], work);
    }

    fn touch_at(&mut self, address: &Address, access: Access, vars: &[i64], work: &mut Work) {
        match address.base {
            Base::Buffer(id) => self.script.touched.push((self.buffers[id.0].current, access)),
            Base::Argument(argument) => {
                let follows_index = std::mem::take(&mut self.follows_index);
                if self.program.arguments[argument].is_uncached && work.uncached.is_none() {
                    let is_fresh = self.visited.insert((argument, address.offset.evaluate(vars)));
                    work.uncached = Some(Uncached { argument, access, is_fresh: is_fresh || follows_index });
                }
            }
        }
    }
}

fn crosses_cores(body: &[Statement]) -> bool {
    body.iter().any(|statement| match statement {
        Statement::For { body, .. } | Statement::If { body, .. } => crosses_cores(body),
        _ => matches!(statement, Statement::Issue(Instr::CrossSet { .. } | Instr::CrossWait { .. })),
    })
}

fn formula_cycles(formula: &Computation, target: &Target) -> u64 {
    use UnaryOp::{Atan, Cos, Erf, Exp, Log, Sigmoid, Sin, Tanh};
    let instructions = |op: &Op| match op {
        Op::Unary(Exp | Log | Sin | Cos | Atan | Tanh | Sigmoid | Erf)
        | Op::Binary(BinaryOp::Pow | BinaryOp::Rem) => LIBRARY_CALL_INSTRUCTIONS,
        _ => 2,
    };
    let accesses = formula.inputs.len() as u64 + 1;
    let instructions = accesses + 1 + formula.nodes.iter().map(|node| instructions(&node.op)).sum::<u64>();
    accesses * target.costs.scalar_on_chip_cycles + instructions * target.costs.scalar_cycles
}
