//! What the user sees: results on standard output, and progress on a terminal.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Shows what is going on, until the next output. Does nothing unless standard error is a terminal.
pub fn progress(message: &str) {
    if !io::stderr().is_terminal() {
        return;
    }
    let mut spinner = SPINNER.lock().unwrap_or_else(PoisonError::into_inner);
    let spinner = spinner.get_or_insert_with(|| {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("a valid template");
        let spinner = ProgressBar::new_spinner().with_style(style);
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner
    });
    spinner.set_message(printable(message));
}

pub fn end_progress() {
    if let Some(spinner) = SPINNER.lock().unwrap_or_else(PoisonError::into_inner).take() {
        spinner.finish_and_clear();
    }
}

pub fn print(text: &str) -> Result<()> {
    write_standard_output(printable(text).as_bytes())
}

/// Whether a file's name stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Writes a tool's only result, unchanged, to a file or to standard output.
pub fn write_result(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_standard_stream(path) { write_standard_output(bytes) } else { ge_files::write(path, bytes) }
}

/// A reader that has stopped listening, as `head` does, is no failure.
fn write_standard_output(bytes: &[u8]) -> Result<()> {
    end_progress();
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error, where nothing can be done about a failure.
pub fn complain(line: &str) {
    end_progress();
    writeln!(io::stderr(), "{}", printable(line)).ok();
}

/// Names come from the user's model, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

/// Indented columns. Those whose heading starts with `>` are aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = std::iter::once(titles).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    });
    let line = |row: &[String; N]| {
        let mut cells = itertools::izip!(row, headings, widths).map(|(cell, heading, width)| {
            if heading.starts_with('>') { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        format!("  {}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// `1 kernel`, `2 kernels`
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y').filter(|stem| stem.ends_with('p'))) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        (_, None) => format!("{count} {noun}s"),
    }
}
