//! Why a kernel took as long as it did, and what to try.

use ge_emulator::{STALLS, Stall};
use ge_isa::Pipe;
use ge_runtime::TaskRun;
use ge_target::Target;

use crate::task::{busy_share, kind};

/// A kernel that reaches this share of its roofline gains little from hiding stalls.
const NEAR_ROOFLINE: f64 = 0.75;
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
pub fn shares(target: &Target, ran: &TaskRun, pipe: Pipe) -> [f64; STALLS] {
    if ran.cores.iter().all(|core| core.busy[pipe as usize] == 0) {
        return [0.0; STALLS];
    }
    let duration = (ran.duration_us() * target.clock_mhz as f64).max(ran.cycles() as f64).max(1.0);
    Stall::ALL.map(|stall| {
        let total: u64 = ran.cores.iter().map(|core| core.stalls[pipe as usize][stall as usize]).sum();
        let last_writes = if stall == Stall::Dram { duration - ran.cycles() as f64 } else { 0.0 };
        (total as f64 / ran.cores.len() as f64 + last_writes) / duration
    })
}

/// The stalls of a kernel's busiest pipe, which are those that cost it time.
pub struct Diagnosis {
    pub pipe: Pipe,
    pub shares: [f64; STALLS],
    /// The longest of them.
    pub stall: Stall,
    pub advice: &'static str,
}

impl Diagnosis {
    /// `None` off the NPU.
    pub fn of(target: &Target, ran: &TaskRun) -> Option<Self> {
        ran.cores.first()?;
        let pipe =
            Pipe::ALL.iter().copied().max_by(|&a, &b| busy_share(ran, a).total_cmp(&busy_share(ran, b)))?;
        let shares = shares(target, ran, pipe);
        let stall = Stall::ALL
            .into_iter()
            .rev()
            .max_by(|&a, &b| shares[a as usize].total_cmp(&shares[b as usize]))?;
        let (bound, roofline) = ran.bottleneck(target);
        let advice = if target.microseconds(roofline) >= NEAR_ROOFLINE * ran.duration_us() {
            for_bound(bound, kind(&ran.task))
        } else if ran.cycles() < SHORT_CYCLES {
            "It is too short to hide any latency. Try a larger batch, or see why it was not fused."
        } else {
            for_stall(stall, kind(&ran.task) == "custom")
        };
        Some(Self { pipe, shares, stall, advice })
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
