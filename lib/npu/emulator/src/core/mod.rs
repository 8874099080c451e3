//! One core running one task: fetches, and hands each instruction to the parts that handle it.

mod bus;
mod marks;
mod team;
mod watchdog;

use std::io;
use std::ops::Range;

use ge_isa::memory_map::{EXIT_ADDRESS, STACK_BASE, STACK_BYTES};
use ge_isa::{
    Access, CoreKind, Footprint, Instr, OPERAND_WORDS, Oversized, REGISTER_WORDS, Space, block_lanes,
};
use ge_target::Target;
use memmap2::MmapMut;
use rustc_hash::FxHashSet;

use self::marks::Tally;
pub(crate) use self::team::{Share, Team};
use self::watchdog::Watchdog;
use crate::call::Names;
use crate::check::{Checker, Shadows, Touched};
use crate::chip::Options;
use crate::code::{Code, Step};
use crate::execute::{Buffers, Sums, Units};
use crate::fault::{Fault, Outcome, trap, trap_with};
use crate::host::Host;
use crate::memory::Memory;
use crate::roster::Roster;
use crate::rules;
use crate::run::{CoreRun, Move};
use crate::scalar::Registers;
use crate::timing::{Scribe, Script};
use crate::trace::{Event, MOST_EVENTS, Trace};

/// The instructions between two looks for a runaway loop.
const WATCH_INTERVAL: u64 = 4096;

/// What all cores of a task share.
#[derive(Clone)]
pub(crate) struct Task<'a> {
    pub target: &'a Target,
    pub options: &'a Options,
    pub host: Host,
    pub code: &'a Code,
    pub entry: u64,
    pub arguments: &'a [u64],
    pub names: Names<'a>,
    /// For a kernel of a super kernel: the names and the addresses of the code that calls it.
    pub caller: Option<(Names<'a>, Range<u64>)>,
    pub trace: Trace,
    pub memory: &'a Memory,
    pub roster: Roster,
    /// For each kind of core, whether it has each of the code's `blanks`.
    pub runs: [Vec<bool>; 2],
}

impl<'a> Task<'a> {
    /// Those of the code that `pc` is in.
    #[inline]
    pub fn names_at(&self, pc: u64) -> Names<'a> {
        match &self.caller {
            Some((names, code)) if code.contains(&pc) => *names,
            _ => self.names,
        }
    }
}

/// The host memory that a core holds from its start to its end.
pub(crate) struct Workspace {
    buffers: Buffers,
    stack: MmapMut,
    shadows: Option<Shadows>,
}

impl Workspace {
    pub fn new(target: &Target, check: bool) -> io::Result<Self> {
        let stack = MmapMut::map_anon(STACK_BYTES as usize)?;
        Ok(Self { buffers: Buffers::new(target)?, stack, shadows: check.then(|| Shadows::new(target)) })
    }
}

/// What a core leaves for the end of its task.
#[derive(Default)]
pub(crate) struct Finished {
    pub run: CoreRun,
    pub gm_bytes: u64,
    pub cube_macs: u64,
    pub script: Script,
}

/// An instruction that a core cannot carry out alone.
#[derive(Clone, Copy)]
enum Pause {
    SyncAll,
    Mark {
        kernel: usize,
        takes_part: bool,
    },
    /// With the counter's id.
    Set(usize),
    Wait(usize),
}

pub(crate) struct Core<'a> {
    task: &'a Task<'a>,
    number: usize,
    /// Out of date while it runs.
    registers: Registers,
    pause: Option<Pause>,
    runs: &'a [bool],
    kind: Option<CoreKind>,
    instructions: u64,
    buffers: Buffers,
    stack: MmapMut,
    sums: Sums,
    scribe: Scribe<'a>,
    checker: Option<Checker<'a>>,
    finished: Finished,
    /// In a super kernel, what it had done at its latest mark.
    tally: Option<Tally>,
    scalar_accesses: u64,
    /// The lines that scalar accesses have reached. Once these are too many for a script of each, a
    /// line in here is taken to hit, until the set holds as many lines as L2 or the core pauses.
    scalar_lines: FxHashSet<u64>,
    watchdog: Watchdog,
}

impl<'a> Core<'a> {
    /// A core at the start of the task's kernel.
    pub fn new(task: &'a Task<'a>, number: usize, workspace: Workspace) -> Outcome<Self> {
        let Workspace { buffers, mut stack, shadows } = workspace;
        let kind = task.roster.kind(number);
        Ok(Self {
            task,
            number,
            registers: enter(task, number, &mut stack)?,
            pause: None,
            runs: &task.runs[kind.map_or(0, |kind| kind as usize)],
            kind,
            scalar_accesses: 0,
            instructions: 0,
            buffers,
            stack,
            sums: Sums::default(),
            scribe: Scribe::new(task.target),
            checker: shadows.map(|shadows| Checker::new(shadows, task, number)),
            finished: Finished::default(),
            tally: None,
            scalar_lines: FxHashSet::default(),
            watchdog: Watchdog::new(task.options.work_limit, task.memory),
        })
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// The instruction at which it waits.
    pub fn place(&self) -> String {
        self.task.names_at(self.registers.pc).instruction(self.registers.pc)
    }

    fn name(&self) -> String {
        self.task.roster.name(self.number)
    }

    fn has_ended(&self) -> bool {
        self.registers.pc == EXIT_ADDRESS
    }

    /// Steps over the instruction at which it has paused.
    fn pass(&mut self) {
        self.scalar_lines.clear();
        self.pause = None;
        self.registers.pc += 4;
    }

    /// Runs until it pauses or ends. `touched` is its team's.
    fn resume(&mut self, touched: &mut Touched) -> Outcome {
        self.checker.iter_mut().for_each(|checker| checker.swap_touched(touched));
        let mut registers = std::mem::replace(&mut self.registers, Registers::new(0));
        let mut words = [0; OPERAND_WORDS];
        while registers.pc != EXIT_ADDRESS && self.pause.is_none() {
            match self.interpret(&mut registers, &mut words) {
                Ok(executed) => self.instructions += executed,
                Err(fault) => return Err(self.locate(*fault, &registers, words)),
            }
        }
        self.registers = registers;
        self.checker.iter_mut().for_each(|checker| checker.swap_touched(touched));
        Ok(())
    }

    fn finish(mut self, release: impl FnOnce(Workspace)) -> Finished {
        self.end_stretch();
        let Self { buffers, stack, checker, scribe, instructions, finished, kind, .. } = self;
        release(Workspace { buffers, stack, shadows: checker.map(Checker::into_shadows) });
        let run = CoreRun { kind, busy: scribe.busy(), instructions, ..finished.run };
        Finished { run, script: scribe.finish(), ..finished }
    }

    /// Adds the instruction at `pc` to a fault. A hazard has named its buffer already.
    #[cold]
    fn locate(&self, mut fault: Fault, registers: &Registers, words: [u64; OPERAND_WORDS]) -> Box<Fault> {
        let (names, text) = (self.task.names_at(registers.pc), self.describe(registers, words));
        let buffers = names.buffers_at(registers.pc);
        if let Fault::Trap(message) = &mut fault
            && !buffers.is_empty()
        {
            *message += &format!("\n  it uses {}", buffers.join(" and "));
        }
        Box::new(fault.at(format_args!("{}, at {} ({text})", self.name(), names.instruction(registers.pc))))
    }

    /// Executes some instructions, and returns how many. After a fault or at a wait, `pc` is at its cause.
    fn interpret(&mut self, registers: &mut Registers, words: &mut [u64; OPERAND_WORDS]) -> Outcome<u64> {
        let (code, scalar_cycles) = (self.task.code, self.task.target.costs.scalar_cycles);
        for executed in 0..WATCH_INTERVAL {
            match code.step_at(registers.pc) {
                Some(Step::Scalar(scalar)) => {
                    registers.execute(scalar, self)?;
                    self.scribe.advance(scalar_cycles);
                }
                Some(&Step::Config { pair, registers: sources }) => {
                    let values = sources.map(|source| registers.integer(source));
                    words[REGISTER_WORDS + 2 * usize::from(pair)..][..2].copy_from_slice(&values);
                    self.scribe.advance(scalar_cycles);
                    registers.pc += 4;
                }
                Some(&Step::Npu { blank, registers: sources }) => {
                    words[..REGISTER_WORDS].copy_from_slice(&sources.map(|source| registers.integer(source)));
                    if !self.runs[usize::from(blank)] {
                        return Err(rules::missing(
                            &code.blanks[usize::from(blank)],
                            self.task.target,
                            self.kind,
                        ));
                    }
                    self.issue(registers.pc, &code.blanks[usize::from(blank)], words)?;
                    if self.pause.is_some() {
                        self.watchdog.count_instructions(executed);
                        return self.watch_for_runaway().map(|()| executed + 1);
                    }
                    words[REGISTER_WORDS..].fill(0);
                    registers.pc += 4;
                }
                Some(Step::Unknown) => trap!("unknown instruction"),
                None if registers.pc == EXIT_ADDRESS => return Ok(executed),
                None => trap!("the program jumped out of bounds or out of alignment"),
            }
        }
        self.watchdog.count_instructions(WATCH_INTERVAL);
        self.watch_for_runaway()?;
        Ok(WATCH_INTERVAL)
    }

    fn watch_for_runaway(&mut self) -> Outcome {
        let kept_bytes = self.scribe.bytes() + self.sums.bytes();
        if self.watchdog.sees_runaway(self.scribe.busy(), kept_bytes as u64) {
            let cycles = self.scribe.busy().into_iter().max().unwrap_or(0);
            trap!("runaway loop: the kernel is still running after more than {cycles} cycles");
        }
        Ok(())
    }

    /// The instruction at `pc`, with the operands that it has or would have.
    fn describe(&self, registers: &Registers, mut words: [u64; OPERAND_WORDS]) -> String {
        let code = self.task.code;
        match code.step_at(registers.pc) {
            Some(&Step::Npu { blank, registers: sources }) => {
                words[..REGISTER_WORDS].copy_from_slice(&sources.map(|source| registers.integer(source)));
                code.blanks[usize::from(blank)].with_operands(&words).to_string()
            }
            _ => code.instruction_at(registers.pc),
        }
    }

    #[inline(never)]
    fn issue(&mut self, address: u64, blank: &Instr, words: &[u64; OPERAND_WORDS]) -> Outcome {
        let instr = &blank.with_operands(words);
        rules::check_operands(instr, self.task.target)?;
        self.scribe.issue(instr)?;
        if self.task.trace == Trace::Instructions && !matches!(instr, Instr::Mark { .. }) {
            self.add_event(address, instr);
        }
        self.watchdog.count_issue();
        if let Some(checker) = &mut self.checker {
            checker.begin(address, instr)?;
        }
        match *instr {
            Instr::SetFlag { .. } | Instr::WaitFlag { .. } | Instr::Barrier { .. } => return Ok(()),
            Instr::SyncAll {} => {
                self.pause = Some(Pause::SyncAll);
                self.watchdog.count_sync_all();
                return Ok(());
            }
            Instr::Mark { kernel, takes_part } => {
                self.pause = Some(Pause::Mark { kernel: kernel as usize, takes_part: takes_part != 0 });
                self.watchdog.count_sync_all();
                return Ok(());
            }
            Instr::CrossSet { id, .. } => return self.pause_at_counter(Pause::Set(id as usize)),
            Instr::CrossWait { id } => return self.pause_at_counter(Pause::Wait(id as usize)),
            Instr::Fail { code, value, limit } => return Err(failure(code, value as i64, limit as i64)),
            Instr::Mmad { dtype, m, k, n, .. } | Instr::MmadBias { dtype, m, k, n, .. } => {
                self.count_macs(m, k.next_multiple_of(block_lanes(dtype) as u64), n);
            }
            Instr::MmadI4 { m, k, n, .. } => self.count_macs(m, k.next_multiple_of(64), n),
            _ => {}
        }

        let (mut verdict, mut writes, mut bytes) = (Ok(()), false, 0);
        instr.footprints(|&address, footprint| {
            writes |= footprint.access == Access::Write;
            bytes += footprint.total_bytes();
            if verdict.is_ok() {
                verdict = self.admit(address, &footprint);
            }
        });
        // Leaving a buffer is the cause of any hazard that it leads to.
        if let Some(checker) = &self.checker
            && !verdict.as_ref().is_err_and(|fault| matches!(**fault, Fault::Trap(_)))
        {
            checker.own_buffers(instr)?;
        }
        verdict?;
        if !writes {
            return Ok(());
        }
        self.watchdog.count_bytes(instr.pipe(), bytes);
        let (host, memory, mut other_reads) = (self.task.host, self.task.memory, Vec::new());
        let mut units = Units { host, memory, buffers: &mut self.buffers, other_reads: &mut other_reads };
        let checker = &mut self.checker;
        units.execute(instr, &mut self.sums, &mut |address| match checker {
            Some(checker) => checker.gathered(address),
            None => Ok(()),
        })?;
        if instr.atomic_type().is_some() {
            // Each keeps a copy of what it adds, so a whole interval of them could fill the host.
            self.watch_for_runaway()?;
        }
        other_reads.into_iter().try_for_each(|moved| self.admit_move(moved, Access::Read))
    }

    fn count_macs(&mut self, m: u64, padded_k: u64, n: u64) {
        self.finished.cube_macs += m.next_multiple_of(16) * padded_k * n.next_multiple_of(16);
    }

    fn pause_at_counter(&mut self, pause: Pause) -> Outcome {
        if !self.task.roster.has_groups() {
            trap!("only a task that takes whole groups has counters");
        }
        self.pause = Some(pause);
        self.watchdog.count_counter();
        Ok(())
    }

    /// Its times come when the script is played.
    fn add_event(&mut self, address: u64, instr: &Instr) {
        let run = &mut self.finished.run;
        if run.events.len() < MOST_EVENTS {
            run.events.push(Event { address, instr: *instr, issued: 0, busy: 0..0, visible: 0 });
            self.scribe.trace();
        } else {
            run.events_left_out += 1;
        }
    }

    /// Lets an access through if it breaks no rule, and counts it.
    #[inline(never)]
    fn admit(&mut self, address: u64, footprint: &Footprint) -> Outcome {
        if footprint.space != Space::Gm {
            rules::check_on_chip(address, footprint, self.task.target)?;
            return self.checker.as_mut().map_or(Ok(()), |checker| checker.on_chip(address, footprint));
        }
        let writes = footprint.access == Access::Write;
        self.task.memory.window(address, footprint.extent(), writes)?;
        let Footprint { offset, bytes, inner, outer, access, .. } = *footprint;
        let starts = (0..outer.count).map(|step| address + offset + step * outer.stride);
        let mut moves =
            starts.map(|address| Move { address, bytes, count: inner.count, stride: inner.stride });
        moves.try_for_each(|moved| self.admit_move(moved, access))
    }

    fn admit_move(&mut self, moved: Move, access: Access) -> Outcome {
        self.watchdog.count_gm_access(moved.bytes * moved.count, access);
        self.finished.gm_bytes += moved.bytes * moved.count;
        self.scribe.add_move(moved, access);
        self.checker.as_mut().map_or(Ok(()), |checker| checker.global(moved, access))
    }
}

/// Passes the arguments as RISC-V's calling convention does: eight in registers, then the stack.
fn enter(task: &Task, core: usize, stack: &mut [u8]) -> Outcome<Registers> {
    let arguments = task.arguments;
    let (in_registers, on_stack) = arguments.split_at(arguments.len().min(7));
    let Some(offset) = stack.len().checked_sub(size_of_val(on_stack).next_multiple_of(16)) else {
        trap!("{} arguments do not fit the stack", arguments.len());
    };
    stack[offset..][..size_of_val(on_stack)].copy_from_slice(bytemuck::cast_slice(on_stack));
    let mut registers = Registers::new(task.entry);
    registers.x[1] = EXIT_ADDRESS;
    registers.x[2] = STACK_BASE + offset as u64;
    registers.x[10] = core as u64;
    registers.x[11..][..in_registers.len()].copy_from_slice(in_registers);
    Ok(registers)
}

/// What a `fail` means: wrong data, or an operand that the program computed wrongly.
#[cold]
fn failure(code: u64, value: i64, limit: i64) -> Box<Fault> {
    match Oversized::from_code(code).and_then(Oversized::name) {
        Some(operand) => trap_with(format_args!("{operand} is {value}, but must be from 0 to {limit}")),
        None => Box::new(Fault::Fail { code, value, limit }),
    }
}
