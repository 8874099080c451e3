//! How the process ends: exit codes, faults of our own, and interrupts.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use ge_files::{Inputs, IsAnInput};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::console;

/// MLIR's parser and verifier recurse. Only the pages in use take memory.
const STACK_BYTES: usize = 64 << 20;

/// While this is set, the first interrupt only sets [`STOP_REQUESTED`].
static STOPS_BY_ITSELF: AtomicBool = AtomicBool::new(false);
static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// A mistake on the command line, which exits with 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// A failure whose message the user has seen.
#[derive(Debug)]
pub struct AlreadyShown;

impl fmt::Display for AlreadyShown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see the errors above")
    }
}

impl std::error::Error for AlreadyShown {}

/// Runs a command, reports its failure, and returns the exit code.
pub fn supervise(command: impl FnOnce() -> Result<()> + Send) -> u8 {
    let protected = || Inputs::default().protect(command);
    let Err(error) = watch_signals().and_then(|()| on_large_stack(protected)) else { return 0 };
    if !error.is::<AlreadyShown>() {
        console::complain(&format!("error: {error:#}"));
    }
    if error.is::<Usage>() || error.is::<IsAnInput>() { 2 } else { 1 }
}

/// Runs `work` on a stack that is large enough for MLIR, and turns a panic into an error.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let running = thread.spawn_scoped(scope, || ge_ir::catch_panic(work))?;
        running.join().unwrap_or_else(|_| Err(anyhow!("internal fault while ending")))
    })
}

/// For work that has something to save: the first interrupt sets the flag instead of exiting.
pub fn stop_flag() -> &'static AtomicBool {
    STOPS_BY_ITSELF.store(true, Ordering::SeqCst);
    &STOP_REQUESTED
}

/// One bit for each signal that the process was started to ignore, as `nohup` has it ignore SIGHUP.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

fn watch_signals() -> Result<()> {
    let ignored = ignored_signals().unwrap_or(0);
    let others = [SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU].into_iter();
    let others = others.filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new(others.chain([SIGINT, SIGTERM, SIGXFSZ]))?;
    std::thread::Builder::new().spawn(move || {
        // Catching SIGXFSZ is enough: the write past the size limit then fails like any other.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if STOPS_BY_ITSELF.load(Ordering::SeqCst) && !STOP_REQUESTED.swap(true, Ordering::SeqCst) {
                continue;
            }
            console::end_progress();
            ge_files::discard_unfinished();
            signal_hook::low_level::emulate_default_handler(signal).ok();
            signal_hook::low_level::exit(128 + signal);
        }
    })?;
    Ok(())
}
