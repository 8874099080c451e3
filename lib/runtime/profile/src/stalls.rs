//! Why a kernel took as long as it did, and what to try.

use ge_emulator::{STALLS, Stall};
use ge_isa::Pipe;
use ge_runtime::TaskRun;
use ge_target::Target;

use crate::task::kind;
use crate::unit::Unit;

/// A kernel that reaches this share of its roofline gains little from hiding stalls.
const NEAR_ROOFLINE: f64 = 0.75;
const MOSTLY_START_UP: f64 = 0.4;
/// In fewer cycles, filling and draining the pipes is most of the work.
const SHORT_CYCLES: u64 = 3000;

/// The name of a reason in columns and keys, and its meaning in a few words.
pub fn names(stall: Stall) -> (&'static str, &'static str) {
    match stall {
        Stall::Dram => ("dram", "DRAM"),
        Stall::Flag => ("flag", "a flag"),
        Stall::Queue => ("queue", "a full queue"),
        Stall::Scalar => ("scalar", "the scalar unit"),
        Stall::Latency => ("latency", "its own results"),
        Stall::Cores => ("cores", "other cores"),
    }
}

/// The share of a task's time in which a pipe stood still for each reason, averaged over its cores.
/// After the slowest core has ended, the task waits for DRAM to take its writes.
pub fn shares(target: &Target, ran: &TaskRun, unit: Unit) -> [f64; STALLS] {
    if unit.busy_cycles(ran) == 0.0 {
        return [0.0; STALLS];
    }
    let [whole, startup] =
        [ran.duration_us(), ran.startup_us(target)].map(|time| time * target.clock_mhz as f64);
    let last_writes = (whole - startup - ran.cycles() as f64).max(0.0);
    Stall::ALL.map(|stall| {
        let stalled = unit.mean(ran, |core| core.stalls[unit.pipe as usize][stall as usize]);
        (stalled + if stall == Stall::Dram { last_writes } else { 0.0 })
            / whole.max(ran.cycles() as f64).max(1.0)
    })
}

/// The stalls of a kernel's busiest pipe, which are those that cost it time.
pub struct Diagnosis {
    pub unit: Unit,
    pub shares: [f64; STALLS],
    /// The longest of them.
    pub stall: Stall,
    pub advice: &'static str,
}

impl Diagnosis {
    /// `None` off the NPU.
    pub fn of(target: &Target, ran: &TaskRun) -> Option<Self> {
        ran.cores.first()?;
        let unit = Unit::all(target).max_by(|a, b| a.busy_cycles(ran).total_cmp(&b.busy_cycles(ran)))?;
        let shares = shares(target, ran, unit);
        let stall = Stall::ALL
            .into_iter()
            .rev()
            .max_by(|&a, &b| shares[a as usize].total_cmp(&shares[b as usize]))?;
        let (bound, roofline) = ran.bottleneck(target);
        let advice = if target.microseconds(roofline) >= NEAR_ROOFLINE * ran.duration_us() {
            for_bound(bound, kind(&ran.task))
        } else if ran.startup_us(target) >= MOSTLY_START_UP * ran.duration_us() {
            "Start-up is much of its time. Try a larger batch, or see why it was not fused."
        } else if ran.cycles() < SHORT_CYCLES {
            "It is too short to hide any latency. Try a larger batch, or see why it was not fused."
        } else if stall == Stall::Cores && ran.cores.iter().any(|core| core.kind != unit.kind) {
            "Its Cube and Vector cores take turns. Try `ge tune`, or more slots in the ring between them."
        } else {
            for_stall(stall, kind(&ran.task) == "custom")
        };
        Some(Self { unit, shares, stall, advice })
    }
}

fn for_bound(pipe: Option<Pipe>, schedule: &str) -> &'static str {
    match pipe {
        None => {
            "DRAM bounds it. Try narrower weights (--precision fp16, int8), or a larger batch to use them more often."
        }
        Some(Pipe::M) => {
            "The Cube bounds it. f16 is four times as fast as f32, and int8 twice as fast again."
        }
        Some(Pipe::V) => "The Vector unit bounds it. f16 has twice the lanes of f32.",
        Some(Pipe::S) if schedule == "scalar" => {
            "It runs on the scalar unit. Its reason says what keeps it there."
        }
        Some(Pipe::S) => "Issuing instructions bounds it. Try larger tiles, or a longer last axis.",
        Some(Pipe::Mte1 | Pipe::Mte2 | Pipe::Mte3 | Pipe::Fix) if schedule == "custom" => {
            "Its moves bound it. Try longer bursts, and keep on the chip what is used again."
        }
        Some(Pipe::Mte1 | Pipe::Mte2 | Pipe::Mte3 | Pipe::Fix) => {
            "Its moves bound it. Try `ge tune`, or see why it was not fused."
        }
    }
}

fn for_stall(stall: Stall, is_hand_written: bool) -> &'static str {
    match (stall, is_hand_written) {
        (Stall::Dram, true) => "It waits for DRAM, which also idles. Load ahead: mark the buffers `wants 2`.",
        (Stall::Dram, false) => {
            "It waits for DRAM, which also idles. Try `ge tune` for tiles that load ahead, or a larger batch."
        }
        (Stall::Flag, true) => "Its pipes take turns. Mark the buffers between them `wants 2`.",
        (Stall::Flag, false) => {
            "Its pipes take turns. Try `ge tune` for tiles that leave room for double buffers."
        }
        (Stall::Queue, true) => {
            "One pipe's full queue keeps work from the others. Use fewer, longer instructions, or issue the loads first."
        }
        (Stall::Scalar, true) => {
            "The scalar unit cannot keep up. Use more repeats or bursts in each instruction."
        }
        (Stall::Queue | Stall::Scalar, false) => {
            "Its instructions are too many and too short. Try `ge tune`, or a longer last axis."
        }
        (Stall::Latency, true) => {
            "Each instruction waits for the one before it. Use more repeats, or interleave independent work."
        }
        (Stall::Latency, false) => {
            "Each instruction waits for the one before it. Try `ge tune` for larger tiles, or a larger batch."
        }
        (Stall::Cores, _) => "Its cores wait for each other. Share the work more evenly, or meet less often.",
    }
}
