//! Each rule of timing, counted by hand. DRAM takes 32 cycles for a line here, and a move takes 4.

use ge_isa::{Access, FULL_MASK, Instr, Pipe, Space, Strided};
use ge_target::{Takes, Target};
use ge_tensor::DType;

use super::{INPUT, Program};
use crate::gm_move::Move;
use crate::roster::Roster;
use crate::script::Scribe;
use crate::{Copied, CoreRun, Event, KernelRun, L2, Stall, Trace};

const TARGET: &str =
    "base = 'ascend310p'\ndram_rate = 16\ngm_read_rate = 128\ngm_write_rate = 128\nl2_mib = 1\n";
const LINE: u64 = 512;

/// What a core does. Moves are given by their first line and their number of lines.
#[derive(Clone, Copy)]
enum Do {
    Scalar(u64),
    /// 100 cycles on V, and a latency of 24.
    Fill,
    Read(u64, u64),
    Write(u64, u64),
    Load(u64),
    Store(u64),
    Flag(Pipe, Pipe),
    Barrier(Pipe),
    SyncAll,
    Set(Pipe),
    Wait,
}
use Do::{Barrier, Fill, Flag, Load, Read, Scalar, Set, Store, SyncAll, Wait, Write};

fn instructions(action: Do) -> Vec<Instr> {
    let (dst, src, bursts, dst_stride, src_stride) = (0, 0, 1, 0, 0);
    match action {
        Fill => vec![Instr::VFill {
            dtype: DType::F32,
            dst: Strided::dense(0),
            repeats: 100,
            value: 0,
            mask: FULL_MASK,
        }],
        Read(_, lines) => vec![Instr::CopyIn {
            to: Space::Ub,
            dst,
            src,
            bursts,
            bytes: lines * LINE,
            dst_stride,
            src_stride,
        }],
        Write(_, lines) => vec![Instr::CopyOut {
            atomic: None,
            dst,
            src,
            bursts,
            bytes: lines * LINE,
            dst_stride,
            src_stride,
        }],
        Flag(from, to) => vec![Instr::SetFlag { from, to, id: 0 }, Instr::WaitFlag { from, to, id: 0 }],
        Barrier(pipe) => vec![Instr::Barrier { pipe }],
        SyncAll => vec![Instr::SyncAll {}],
        Set(pipe) => vec![Instr::CrossSet { pipe, id: 0 }],
        Wait => vec![Instr::CrossWait { id: 0 }],
        Scalar(_) | Load(_) | Store(_) => Vec::new(),
    }
}

/// Times a task with an empty L2. `keys` add to the target.
fn timed_with(keys: &str, cores: &[&[Do]]) -> KernelRun {
    let target = Target::from_toml(&format!("{TARGET}{keys}")).unwrap();
    timed_on(&target, Roster::new(&target, Takes::Vector, cores.len()), cores)
}

/// The Cube core and the two Vector cores of one group.
fn group(cores: [&[Do]; 3]) -> KernelRun {
    let target = Target::from_toml(&TARGET.replace("310p", "910b4")).unwrap();
    timed_on(&target, Roster::new(&target, Takes::Groups, 1), &cores)
}

fn timed_on(target: &Target, roster: Roster, cores: &[&[Do]]) -> KernelRun {
    let mut run = KernelRun { trace: Trace::Instructions, roster, ..KernelRun::default() };
    for actions in cores {
        let (mut scribe, mut core) = (Scribe::new(target), CoreRun::default());
        let lines = |first, count| Move::single(INPUT + first * LINE, count * LINE);
        for &action in *actions {
            for instr in instructions(action) {
                scribe.issue(&instr).unwrap();
                scribe.trace();
                core.events.push(Event { address: 0, instr, issued: 0, busy: 0..0, visible: 0 });
            }
            match action {
                Scalar(cycles) => scribe.advance(cycles),
                Read(first, count) => scribe.add_move(lines(first, count), Access::Read),
                Write(first, count) => scribe.add_move(lines(first, count), Access::Write),
                Load(line) => scribe.scalar_move(lines(line, 1), Access::Read, 150),
                Store(line) => scribe.scalar_move(lines(line, 1), Access::Write, 150),
                Fill | Flag(..) | Barrier(_) | SyncAll | Set(_) | Wait => {}
            }
        }
        run.cores.push(CoreRun { busy: scribe.busy(), ..core });
        run.scripts.push(scribe.finish());
    }
    L2::new(target).time(run)
}

fn timed(cores: &[&[Do]]) -> KernelRun {
    timed_with("", cores)
}

fn cycles(actions: &[Do]) -> u64 {
    timed(&[actions]).cycles()
}

fn ends<const N: usize>(cores: [&[Do]; N]) -> [u64; N] {
    let run = timed(&cores);
    std::array::from_fn(|core| run.cores[core].cycles)
}

fn stall(run: &KernelRun, pipe: Pipe, reason: Stall) -> u64 {
    run.cores[0].stalls[pipe as usize][reason as usize]
}

#[test]
fn pipes_overlap_until_a_flag_orders_them() {
    assert_eq!(cycles(&[Write(0, 10), Fill]), 1 + 40 + 150);
    assert_eq!(cycles(&[Write(0, 10), Flag(Pipe::Mte3, Pipe::V), Fill]), 191 + 2 + 124);
}

#[test]
fn a_barrier_waits_out_the_latency() {
    assert_eq!(cycles(&[Fill, Fill]), 1 + 200 + 24);
    let run = timed(&[&[Fill, Barrier(Pipe::V), Fill]]);
    assert_eq!((run.cycles(), stall(&run, Pipe::V, Stall::Latency)), (1 + 124 + 1 + 124, 24));
}

#[test]
fn a_full_queue_stalls_the_scalar_unit_and_starves_the_other_pipes() {
    let issued = |run: &KernelRun| run.cores[0].events.iter().map(|event| event.issued).collect::<Vec<_>>();
    assert_eq!(issued(&timed(&[&[Fill; 34]]))[31..], [31, 101, 201]);

    let run = timed_with("queue_depth = 3", &[&[Fill, Fill, Fill, Fill, Scalar(10), Write(0, 1)]]);
    assert_eq!(issued(&run), [0, 1, 2, 101, 112]);
    assert_eq!(stall(&run, Pipe::S, Stall::Queue), 98);
    assert_eq!([Stall::Queue, Stall::Scalar].map(|reason| stall(&run, Pipe::Mte3, reason)), [101, 12]);
}

#[test]
fn a_read_that_misses_holds_its_pipe_until_its_lines_arrive() {
    let run = timed(&[&[Read(0, 10)]]);
    assert_eq!((run.cycles(), run.dram_bytes), (1 + 320 + 300, 10 * LINE));
    assert_eq!((run.cores[0].busy[Pipe::Mte2 as usize], stall(&run, Pipe::Mte2, Stall::Dram)), (40, 280));
    // The second finds its lines: 160 busy cycles, and the shorter latency.
    assert_eq!(cycles(&[Read(0, 40), Read(0, 40)]), 1 + 1280 + 160 + 150);
    assert_eq!(timed_with("gm_miss_latency = 1000", &[&[Read(0, 10)]]).cycles(), 1 + 320 + 1000);
}

#[test]
fn dram_serves_moves_in_the_order_of_their_starts_and_then_of_their_cores() {
    assert_eq!(ends([&[Read(0, 10)], &[Read(10, 10)]]), [1 + 320 + 300, 1 + 640 + 300]);
    assert_eq!(ends([&[Scalar(1), Read(0, 10)], &[Read(10, 10)]]), [1 + 640 + 300, 1 + 320 + 300]);
}

#[test]
fn a_move_that_is_issued_later_may_reach_dram_first() {
    // The read starts at 127, behind the write, whose lines take until 5 + 640.
    assert_eq!(cycles(&[Fill, Flag(Pipe::V, Pipe::Mte2), Read(0, 1), Write(1, 20)]), 645 + 32 + 300);
}

#[test]
fn a_line_that_another_core_is_fetching_is_awaited_but_is_no_miss() {
    assert_eq!(ends([&[Read(0, 10)], &[Read(4, 1)]]), [1 + 320 + 300, 1 + 160 + 150]);
}

#[test]
fn only_the_end_of_the_task_waits_for_a_write() {
    let run = timed(&[&[Write(0, 100), SyncAll, Read(99, 1)]]);
    assert_eq!(run.cycles(), 1 + 400 + 150 + 800 + 1 + 4 + 150);
    assert_eq!(run.duration, 1.0 + 3200.0);
}

#[test]
fn a_scalar_access_is_a_move() {
    assert_eq!(cycles(&[Load(0), Load(0)]), 32 + 300 + 150);
    assert_eq!(cycles(&[Store(0), Load(0)]), 150 + 150);
    assert_eq!(ends([&[Read(0, 10)], &[Scalar(5), Load(9)]])[1], 1 + 320 + 150);
}

#[test]
fn the_least_recently_used_line_leaves() {
    // L2 has 2048 lines. Line 0 is used again, so the new one pushes out line 1.
    let misses =
        |last| timed(&[&[Read(0, 2048), Read(0, 1), Read(2048, 1), Read(last, 1)]]).dram_bytes / LINE;
    assert_eq!([misses(0), misses(1)], [2049, 2050]);
}

#[test]
fn dram_is_not_rounded_to_whole_cycles() {
    let target = Target::from_toml("base = 'ascend910'").unwrap();
    let mut l2 = L2::new(&target);
    let served = [0, 1, 2].map(|line| l2.transfer(line * LINE..line * LINE + 1, Access::Read, 0.0).served_at);
    assert_eq!(served, [0.5, 1.0, 1.5]);
}

#[test]
fn a_sync_all_waits_for_the_slowest_pipe_of_the_slowest_core() {
    let run = timed(&[&[SyncAll, Fill], &[Read(0, 10), SyncAll]]);
    assert_eq!([run.cores[0].cycles, run.cores[1].cycles], [621 + 800 + 125, 621 + 800]);
    assert_eq!(stall(&run, Pipe::V, Stall::Cores), 621 + 800);
}

#[test]
fn a_wait_for_a_flag_blames_dram_for_what_the_miss_added() {
    let run = timed(&[&[Read(0, 10), Flag(Pipe::Mte2, Pipe::V), Fill]]);
    // With a hit, the flag would have come after 1 + 40 + 150 + 1.
    assert_eq!([Stall::Dram, Stall::Flag].map(|reason| stall(&run, Pipe::V, reason)), [280 + 150, 192]);
    assert_eq!(run.cores[0].gaps[Pipe::V as usize], [Stall::Dram]);
}

#[test]
fn long_scalar_work_is_counted_in_full() {
    assert_eq!(cycles(&[Scalar(5 << 32), Fill, Scalar(70_000)]), (5 << 32) + 1 + 70_000);
}

#[test]
fn a_copy_goes_through_l2() {
    let target = Target::from_toml(TARGET).unwrap();
    let copy = |index| {
        KernelRun::of_copy(&target, &[Copied { from: INPUT, to: 2 * INPUT, bytes: 10 * LINE }], index)
    };
    let mut l2 = L2::new(&target);
    assert_eq!(l2.time(copy(None)).duration, f64::from(1 + 320 + 300 + 2 + 320));
    assert_eq!(l2.time(copy(None)).duration, f64::from(1 + 40 + 150 + 2 + 40 + 150));
    assert_eq!(l2.time(copy(Some(3 * INPUT..3 * INPUT + 8))).duration, f64::from(32 + 300 + 383));
}

#[test]
fn cores_share_lines_in_l2() {
    let (_, run) = Program::default().copy_in(Space::Ub, 0, INPUT + 500, 1024).run(4, &[0; 2048], 0).unwrap();
    assert_eq!(run.gm_bytes, 4 * 1024);
    let mut l2 = L2::new(&Target::default());
    assert_eq!([l2.replay(&run), l2.replay(&run)], [3 * 512, 0]);
}

#[test]
fn a_counter_changes_150_cycles_after_its_pipe_has_drained() {
    let run = group([&[Read(0, 10), Set(Pipe::Mte2)], &[Wait, Fill], &[Scalar(1000), Wait]]);
    let cycles = [0, 1, 2].map(|core| run.cores[core].cycles);
    assert_eq!(cycles, [621 + 151, 621 + 151 + 1 + 125, 1000 + 1]);
    assert_eq!(run.cores[1].stalls[Pipe::V as usize][Stall::Cores as usize], 772);
    // Start-up is 1.2 µs, and 0.1 µs for each of three cores.
    assert_eq!(run.duration, 2475.0 + 1001.0);
}

#[test]
fn a_cube_core_waits_for_both_of_its_vector_cores() {
    let run = group([&[Wait, Read(0, 1)], &[Set(Pipe::S)], &[Fill, Set(Pipe::V)]]);
    assert_eq!(run.cores[0].cycles, 125 + 151 + 1 + 1 + 32 + 300);
}

#[test]
fn a_move_that_a_counter_releases_takes_its_turn_at_dram() {
    // The second Vector core reads at 153, before the Cube core's own read at 1001.
    let run = group([&[Set(Pipe::S), Scalar(999), Read(100, 1)], &[], &[Wait, Read(0, 100)]]);
    assert_eq!(run.cores[0].cycles, 153 + 3200 + 32 + 300);
}

#[test]
fn a_count_is_judged_in_modelled_time() {
    let overflows = |delay| {
        let late = [&[Scalar(delay)][..], &[Wait; 16]].concat();
        group([&[Set(Pipe::S); 16], &[Wait; 16], &late]).late_trap.map(|trap| trap.to_string())
    };
    // The 16th set arrives at 16 + 150.
    assert_eq!(overflows(166), None);
    assert!(
        overflows(167)
            .unwrap()
            .contains("cube core 0: its cross_set takes counter 0 of vector core 2 above 15")
    );
}

#[test]
fn a_sync_all_joins_both_kinds_of_core() {
    let run = group([&[SyncAll], &[Fill, SyncAll], &[SyncAll]]);
    assert!(run.cores.iter().all(|core| core.cycles == 125 + 400));
}
