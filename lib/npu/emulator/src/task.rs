//! A task as its cores see it, and the options of the chip that it runs on.

use std::ops::Range;

use ge_target::Target;

use crate::call::Names;
use crate::code::Code;
use crate::host::Host;
use crate::memory::Memory;
use crate::roster::Roster;
use crate::trace::Trace;

/// How a chip is emulated. None of it changes a result or a modelled time.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to look for hazards, such as unordered accesses and reads of unwritten bytes.
    pub check: bool,
    /// The host threads to use. 0 means one for each of the host's cores.
    pub threads: usize,
    /// What launches record, until [`crate::Chip::set_trace`] changes it.
    pub trace: Trace,
    /// Whether to do without the host's SIMD extensions.
    pub portable: bool,
    /// A core is in a runaway loop once its instructions and its Vector and Cube cycles add up to
    /// this, in one task. So is one that does about a 32nd of that work with no new result in global
    /// memory, or whose record of instructions and atomic adds takes a 64th as many bytes.
    pub work_limit: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { check: false, threads: 0, trace: Trace::Off, portable: false, work_limit: 1 << 35 }
    }
}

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
