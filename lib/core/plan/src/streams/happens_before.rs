//! The order that streams and events impose on tasks, kept as vector clocks.

/// Where a task runs, and what it waits for besides the task before it on its stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub stream: usize,
    /// Earlier tasks, each of which records an event.
    pub waits: Vec<usize>,
}

/// Answers whether one task has surely ended when another starts.
pub struct HappensBefore {
    slots: Vec<Slot>,
    /// The tasks of each stream.
    streams: Vec<Vec<usize>>,
    /// `clocks[task][stream]`: that stream's tasks below this number end before `task` starts.
    clocks: Vec<Vec<usize>>,
}

/// The time that a set of tasks takes up, as clocks.
pub(crate) struct Span {
    /// What has ended before any of the tasks starts.
    start: Vec<usize>,
    /// What has to end for all of them to have ended.
    end: Vec<usize>,
}

impl Span {
    pub(crate) fn precedes(&self, later: &Span) -> bool {
        self.is_over_at(&later.start)
    }

    fn is_over_at(&self, clock: &[usize]) -> bool {
        self.end.iter().zip(clock).all(|(end, now)| end <= now)
    }
}

impl HappensBefore {
    /// Orders each task after the earlier tasks in its `waits`, with the fewest events: a wait is
    /// dropped if the task's stream or its other waits already imply it.
    pub fn with_fewest_events(mut slots: Vec<Slot>) -> Self {
        let stream_count = slots.iter().map(|slot| slot.stream + 1).max().unwrap_or(0);
        let mut streams: Vec<Vec<usize>> = vec![Vec::new(); stream_count];
        let mut clocks: Vec<Vec<usize>> = Vec::with_capacity(slots.len());
        for task in 0..slots.len() {
            let stream = slots[task].stream;
            let mut wanted = std::mem::take(&mut slots[task].waits);
            wanted.extend(streams[stream].last());
            wanted.sort_unstable();
            let mut clock = vec![0; stream_count];
            // Only a later task can imply an earlier one, so the latest goes first.
            for &earlier in wanted.iter().rev() {
                let its_stream = slots[earlier].stream;
                if earlier < clock[its_stream] {
                    continue;
                }
                for (mine, &theirs) in clock.iter_mut().zip(&clocks[earlier]) {
                    *mine = theirs.max(*mine);
                }
                clock[its_stream] = earlier + 1;
                if its_stream != stream {
                    slots[task].waits.insert(0, earlier);
                }
            }
            streams[stream].push(task);
            clocks.push(clock);
        }
        Self { slots, streams, clocks }
    }

    /// Each task's stream, and the waits that are needed.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Whether `earlier` always ends before `later` starts.
    pub fn precedes(&self, earlier: usize, later: usize) -> bool {
        earlier < self.clocks[later][self.slots[earlier].stream]
    }

    pub(crate) fn span(&self, tasks: &[usize]) -> Span {
        let mut span = Span { start: vec![usize::MAX; self.streams.len()], end: vec![0; self.streams.len()] };
        for &task in tasks {
            for (start, &clock) in span.start.iter_mut().zip(&self.clocks[task]) {
                *start = clock.min(*start);
            }
            let end = &mut span.end[self.slots[task].stream];
            *end = (task + 1).max(*end);
        }
        span
    }

    /// The last task in the list that may start before `span` is over.
    pub(crate) fn last_task_not_after(&self, span: &Span) -> usize {
        let last_on = |tasks: &Vec<usize>| {
            let count = tasks.partition_point(|&task| !span.is_over_at(&self.clocks[task]));
            tasks[..count].last().copied()
        };
        self.streams.iter().filter_map(last_on).max().unwrap_or(0)
    }
}
