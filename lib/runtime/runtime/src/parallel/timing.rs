//! Brings the ranks' timelines together, and measures how much communication they hide.

use crate::run::{Communication, RankSpan};
use crate::{Run, TaskRun};

impl RankSpan {
    pub(crate) fn of(ran: &TaskRun) -> Self {
        let &TaskRun { start_us, end_us, .. } = ran;
        Self {
            name: ran.task.name.clone(),
            stream: ran.task.stream,
            is_collective: is_collective(ran),
            start_us,
            end_us,
        }
    }
}

fn is_collective(ran: &TaskRun) -> bool {
    matches!(ran.task.action, ge_model::Action::AllReduce { .. })
}

impl Communication {
    pub(crate) fn of(run: &Run, ranks: usize, timing_only: bool) -> Self {
        let (collectives, others): (Vec<_>, Vec<_>) = run.tasks.iter().partition(|ran| is_collective(ran));
        let work_ends_us = others.iter().map(|ran| ran.end_us).fold(0.0, f64::max);
        let hidden = |ran: &&TaskRun| (ran.end_us.min(work_ends_us) - ran.start_us).max(0.0);
        Self {
            ranks,
            timing_only,
            total_us: collectives.iter().fold(0.0, |sum, ran| sum + ran.duration_us()),
            hidden_us: collectives.iter().map(hidden).fold(0.0, |sum, hidden| sum + hidden),
        }
    }
}

/// Each rank was timed by itself, but a collective starts only when the slowest rank is ready.
/// No kernel waits for a collective, so moving the collectives is enough. `run` is rank 0's.
pub fn align(run: &mut Run, mut timelines: Vec<Vec<RankSpan>>) {
    let mut collectives: Vec<Vec<_>> = timelines
        .iter_mut()
        .map(|spans| spans.iter_mut().filter(|span| span.is_collective).collect())
        .collect();
    // The slowest rank's own timeline already has each collective after the one before it.
    for index in 0..collectives.iter().map(Vec::len).min().unwrap_or(0) {
        let latest = |time: fn(&RankSpan) -> f64| {
            collectives.iter().map(|spans| time(spans[index])).fold(0.0, f64::max)
        };
        let times = (latest(|span| span.start_us), latest(|span| span.end_us));
        for spans in &mut collectives {
            (spans[index].start_us, spans[index].end_us) = times;
        }
    }
    run.time_us = timelines.iter().flatten().map(|span| span.end_us).fold(run.time_us, f64::max);
    let mut timelines = timelines.into_iter();
    for (ran, span) in run.tasks.iter_mut().zip(timelines.next().unwrap_or_default()) {
        (ran.start_us, ran.end_us) = (span.start_us, span.end_us);
    }
    run.other_ranks = timelines.collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collective_waits_for_the_slowest_rank() {
        let span = |is_collective, start_us, end_us| RankSpan {
            name: String::new(),
            stream: 0,
            is_collective,
            start_us,
            end_us,
        };
        let timeline =
            |ready_us| vec![span(false, 0.0, ready_us), span(true, ready_us + 2.0, ready_us + 12.0)];
        let mut run = Run::default();
        align(&mut run, vec![timeline(9.0), timeline(5.0)]);
        assert_eq!(run.other_ranks, [[span(false, 0.0, 5.0), span(true, 11.0, 21.0)]]);
        assert_eq!(run.time_us, 21.0);
    }
}
