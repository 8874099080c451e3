//! The host threads that share a task's cores.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::fault::Outcome;

/// How long a thread that has run out of cores waits for the others before it may sleep.
const LONGEST_WAKEFUL_WAIT: Duration = Duration::from_millis(5);
pub(crate) const POISONED: &str = "another core has panicked";

pub(crate) struct Threads {
    /// Those beside the caller's own.
    helpers: Option<ThreadPool>,
}

impl Threads {
    /// If the host refuses more threads, the caller's does all the work.
    pub fn new(count: usize) -> Self {
        let pool = || ThreadPoolBuilder::new().num_threads(count - 1).build().ok();
        Self { helpers: if count > 1 { pool() } else { None } }
    }

    /// Applies `work` to each item. Items are taken in order, so the first one that faults always runs.
    pub fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Outcome<R> + Sync,
    ) -> Outcome<Vec<R>> {
        let threads = self.helpers.as_ref().map_or(1, |pool| pool.current_num_threads() + 1).min(items.len());
        let (left, results) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
        let working = AtomicUsize::new(threads.max(1));
        let job = || {
            for (index, item) in std::iter::from_fn(|| left.lock().expect(POISONED).next()) {
                let result = work(item);
                if result.is_err() {
                    left.lock().expect(POISONED).by_ref().for_each(drop);
                }
                results.lock().expect(POISONED).push((index, result));
            }
            working.fetch_sub(1, Ordering::Relaxed);
            stay_awake(&working);
        };
        match &self.helpers {
            Some(pool) if threads > 1 => pool.in_place_scope(|scope| {
                (1..threads).for_each(|_| scope.spawn(|_| job()));
                job();
                // Lets the helpers leave first, since the scope would sleep until they have.
                std::thread::yield_now();
            }),
            _ => job(),
        }
        let mut results = results.into_inner().expect(POISONED);
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Waits a while for the other threads. Waking a thread can take as long as a small task does, and the
/// next task follows at once.
fn stay_awake(working: &AtomicUsize) {
    let start = Instant::now();
    while working.load(Ordering::Relaxed) > 0 && start.elapsed() < LONGEST_WAKEFUL_WAIT {
        std::thread::yield_now();
    }
}
