//! One core running one task: fetches, and hands each instruction to the parts that handle it.

mod bus;
mod issue;
mod marks;
mod team;
mod watchdog;

use std::io;

use ge_isa::memory_map::{EXIT_ADDRESS, STACK_BASE, STACK_BYTES};
use ge_isa::{CoreKind, OPERAND_WORDS, REGISTER_WORDS};
use ge_target::Target;
use memmap2::MmapMut;
use rustc_hash::FxHashSet;

pub(crate) use self::team::{Share, Team};
use self::watchdog::Watchdog;
use crate::PIPES;
use crate::check::{Checker, Shadows, Touched};
use crate::code::Step;
use crate::core_run::CoreRun;
use crate::execute::{Buffers, Sums};
use crate::fault::{Fault, Outcome, trap};
use crate::rules;
use crate::scalar::Registers;
use crate::script::{Scribe, Script};
use crate::task::Task;

/// The instructions between two looks for a runaway loop.
const WATCH_INTERVAL: u64 = 4096;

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

/// A core's totals at a mark.
struct Tally {
    takes_part: bool,
    busy: [u64; PIPES],
    instructions: u64,
    gm_bytes: u64,
    cube_macs: u64,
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
        let Workspace { mut buffers, mut stack, shadows } = workspace;
        buffers.start_task();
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
