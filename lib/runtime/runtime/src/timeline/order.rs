//! Turns streams and events into "this job comes after those".

use std::collections::HashMap;

/// The jobs are those issued since all streams last met, numbered from 0.
#[derive(Default)]
pub struct Order {
    streams: HashMap<usize, Point>,
    events: HashMap<usize, Point>,
}

/// A point on a stream.
#[derive(Clone, Default)]
struct Point {
    /// The jobs that it directly follows.
    after: Vec<usize>,
    /// For each stream, the last job known to have ended.
    ended: Clock,
}

#[derive(Clone, Default)]
pub struct Clock(HashMap<usize, usize>);

impl Clock {
    pub fn has_ended(&self, stream: usize, job: usize) -> bool {
        self.0.get(&stream).is_some_and(|&last| job <= last)
    }

    fn advance(&mut self, stream: usize, job: usize) {
        let last = self.0.entry(stream).or_insert(job);
        *last = job.max(*last);
    }
}

impl Order {
    /// Puts `job` on `stream`, and returns the jobs that it directly follows.
    pub fn issue(&mut self, stream: usize, job: usize) -> Vec<usize> {
        let point = self.streams.entry(stream).or_default();
        point.ended.advance(stream, job);
        std::mem::replace(&mut point.after, vec![job])
    }

    /// What has ended before anything issued next on `stream`.
    pub fn clock(&mut self, stream: usize) -> &Clock {
        &self.streams.entry(stream).or_default().ended
    }

    pub fn record(&mut self, stream: usize, event: usize) {
        let point = self.streams.entry(stream).or_default().clone();
        self.events.insert(event, point);
    }

    /// An event from before the streams last met has happened already.
    pub fn wait(&mut self, stream: usize, event: usize) {
        let Some(recorded) = self.events.get(&event) else { return };
        let point = self.streams.entry(stream).or_default();
        point.after.extend(&recorded.after);
        point.after.sort_unstable();
        point.after.dedup();
        for (&other, &job) in &recorded.ended.0 {
            point.ended.advance(other, job);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_passes_through_a_stream_without_tasks() {
        let mut order = Order::default();
        order.issue(0, 0);
        order.record(0, 7);
        order.issue(0, 1);
        order.wait(1, 7);
        order.record(1, 8);
        order.wait(2, 8);
        assert!(order.clock(2).has_ended(0, 0) && !order.clock(2).has_ended(0, 1));
        assert_eq!(order.issue(2, 2), [0]);
    }
}
