//! Counted by hand, on a chip whose cycle is a microsecond. Its cores take 1 for a line, and DRAM 16.

use ge_collective::RankStep;
use ge_emulator::{Copied, KernelRun};
use ge_target::Target;

use super::{Collective, Job, Span, Timeline, Work};

const TARGET: &str =
    "base = 'ascend310p'\nclock_mhz = 1\ndram_rate = 32\ngm_read_rate = 512\ngm_write_rate = 512";

fn target() -> Target {
    Target::from_toml(TARGET).unwrap()
}

fn job(stream: usize, after: &[usize], work: Work) -> (Job, Work) {
    (Job { stream, after: after.to_vec(), by_host: false }, work)
}

fn pause(microseconds: f64) -> Work {
    Work::Pause { microseconds }
}

/// Copies `lines` lines from line `first` on. Each 64 take a core.
fn copy(first: u64, lines: u64) -> Work {
    let copied = Copied { from: 512 * first, to: 512 * (first + 4096), bytes: 512 * lines };
    Work::Cores(Box::new(KernelRun::of_copy(&target(), &[copied], None)))
}

fn play(sink: bool, tasks: impl IntoIterator<Item = (Job, Work)>) -> Vec<Span> {
    play_on(&target(), sink, tasks)
}

fn play_on(target: &Target, sink: bool, tasks: impl IntoIterator<Item = (Job, Work)>) -> Vec<Span> {
    let (jobs, works): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
    let mut timeline = Timeline::new(target, sink);
    timeline.open(&jobs);
    works.into_iter().for_each(|work| timeline.supply(work));
    timeline.meet(0.0)
}

fn times(spans: &[Span]) -> Vec<(f64, f64)> {
    spans.iter().map(|span| (span.start_us, span.end_us)).collect()
}

#[test]
fn a_sunk_run_has_one_dispatch() {
    let tasks = || [job(0, &[], pause(1.0)), job(0, &[0], pause(1.0))];
    assert_eq!(times(&play(true, tasks())), [(14.0, 15.0), (17.0, 18.0)]);
    assert_eq!(times(&play(false, tasks())), [(14.0, 15.0), (26.0, 27.0)]);
}

#[test]
fn host_work_ends_a_run_only_for_what_needs_it() {
    let mut tasks = [
        job(0, &[], pause(1.0)),
        job(1, &[0], pause(5.0)),
        job(0, &[0], pause(1.0)),
        job(0, &[1, 2], pause(1.0)),
    ];
    tasks[1].0.by_host = true;
    assert_eq!(times(&play(true, tasks)), [(14.0, 15.0), (17.0, 22.0), (17.0, 18.0), (36.0, 37.0)]);
}

#[test]
fn tasks_take_the_lowest_free_cores_in_the_order_in_which_they_become_ready() {
    let spans =
        play(true, [job(0, &[], copy(0, 320)), job(1, &[], copy(320, 384)), job(2, &[], copy(704, 64))]);
    assert!(spans.iter().map(|span| span.placed_on.clone()).eq([0..5, 0..6, 6..7].map(Vec::from_iter)));
    // The third would have fitted beside the first.
    assert_eq!([spans[1].start_us, spans[2].start_us], [spans[0].end_us; 2]);
}

#[test]
fn streams_share_dram_and_the_lower_one_wins_a_tie() {
    // Both read at 15. The lines of stream 0 arrive at 175, and those of stream 1 at 335. Each starts
    // to write 302 later, and DRAM takes 160 for that.
    let spans = play(true, [job(1, &[], copy(0, 10)), job(0, &[], copy(10, 10))]);
    assert_eq!(times(&spans), [(14.0, 335.0 + 302.0 + 160.0), (14.0, 175.0 + 302.0 + 160.0)]);
}

#[test]
fn a_step_of_a_collective_takes_the_longer_of_its_link_and_dram() {
    let lines = |first: usize, end: usize| std::iter::once(512 * first..512 * end).collect();
    let steps = vec![
        RankStep { link_us: 50.0, reads: lines(0, 4), writes: lines(4, 6) },
        RankStep { link_us: 50.0, reads: lines(4, 6), writes: lines(6, 7) },
    ];
    let spans = play(true, [job(0, &[], Work::Collective(Collective { address: 0, steps }))]);
    assert_eq!(times(&spans), [(14.0, 14.0 + 10.0 + 6.0 * 16.0 + 50.0)]);
    assert_eq!(spans[0].dram_bytes, 7 * 512);
}

fn split(keys: &str) -> Target {
    let slow = "startup_ns = 12000\nstartup_core_ns = 1000";
    Target::from_toml(&format!("{}\n{slow}\n{keys}", TARGET.replace("310p", "910b4"))).unwrap()
}

#[test]
fn a_task_holds_its_cores_through_its_start_up() {
    let target = split("cores = 1");
    let copy = |lines: u64| {
        let copied = Copied { from: 0, to: 1 << 30, bytes: 512 * lines };
        Work::Cores(Box::new(KernelRun::of_copy(&target, &[copied], None)))
    };
    let spans = play_on(&target, true, [job(0, &[], copy(10)), job(1, &[], copy(128))]);
    assert_eq!(times(&spans)[0], (14.0, 14.0 + 13.0 + 161.0 + 302.0 + 160.0));
    assert_eq!((spans[1].start_us, &spans[1].placed_on[..]), (spans[0].end_us, &[1, 2][..]));
}

#[test]
fn a_prefetch_reads_in_moves_that_each_wait_for_the_last() {
    let prefetch = || Work::Prefetch(0..80 * 512);
    let spans = play_on(&split(""), true, [job(0, &[], prefetch()), job(0, &[0], prefetch())]);
    // Cold, DRAM sets the pace. Warm, a core's rate does.
    assert_eq!(times(&spans), [(14.0, 14.0 + 80.0 * 16.0), (1296.0, 1296.0 + 80.0)]);
    assert_eq!([spans[0].dram_bytes, spans[1].dram_bytes], [80 * 512, 0]);

    // Two take turns, 32 lines at a time.
    let spans = play_on(
        &split(""),
        true,
        [job(0, &[], prefetch()), job(1, &[], Work::Prefetch(1 << 20..(1 << 20) + 32 * 512))],
    );
    assert_eq!(times(&spans), [(14.0, 14.0 + 112.0 * 16.0), (14.0, 14.0 + 64.0 * 16.0)]);
}
