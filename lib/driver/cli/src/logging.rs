//! Warnings and the log, on standard error. `GE_LOG` chooses what is shown.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::console;

const WARNING: &str = "warning: ";

/// Where warnings go instead of standard error, while someone collects them.
static COLLECTED: Mutex<Option<Vec<String>>> = Mutex::new(None);

fn collected() -> MutexGuard<'static, Option<Vec<String>>> {
    COLLECTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the warnings of `work` instead of printing them.
pub fn collect_warnings<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    *collected() = Some(Vec::new());
    (work(), collected().take().unwrap_or_default())
}

/// `level` is used unless `GE_LOG` is set.
pub fn start(level: Option<&str>) -> Result<()> {
    let chosen = std::env::var("GE_LOG").ok().filter(|text| !text.trim().is_empty());
    let text = chosen.as_deref().or(level).unwrap_or("warn");
    let filter =
        directives(text).and_then(|directives| EnvFilter::try_new(directives).ok()).ok_or_else(|| {
            anyhow!(
                "GE_LOG is \"{text}\"\n  help: use a level such as debug, or a list such as warn,PASS=trace"
            )
        })?;
    // A process that runs several commands keeps its first subscriber.
    tracing_subscriber::fmt()
        .event_format(Plain)
        .with_env_filter(filter)
        .with_writer(Line::default)
        .try_init()
        .ok();
    Ok(())
}

/// A name stands both for a pass and for a target, such as `run`.
fn directives(text: &str) -> Option<String> {
    let is_level = |word: &str| word.trim().parse::<LevelFilter>().is_ok();
    let directive = |item: &str| match item.split_once('=').unwrap_or((item, "debug")) {
        _ if is_level(item) => Some(item.to_owned()),
        (name, level) if is_level(level) => {
            let (name, level) = (name.trim(), level.trim());
            Some(format!("{name}={level},[pass{{name={name}}}]={level}"))
        }
        _ => None,
    };
    let text = text.to_lowercase().replace("warning", "warn");
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    Some(format!("warn,{}", items.map(directive).collect::<Option<Vec<_>>>()?.iter().join(",")))
}

/// `warning: text`, and for lower levels also the pass that is running.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::WARN => writer.write_str(WARNING)?,
            level => {
                write!(writer, "{}: ", level.as_str().to_lowercase())?;
                let span = context.lookup_current();
                if let Some(fields) = span
                    .as_ref()
                    .map(|span| span.extensions())
                    .as_ref()
                    .and_then(|all| all.get::<FormattedFields<N>>())
                {
                    write!(writer, "{}: ", fields.trim_start_matches("name=").trim_matches('"'))?;
                }
            }
        }
        context.format_fields(writer, event)
    }
}

/// One event's text, which goes through the console so that it does not tear the spinner.
#[derive(Default)]
struct Line(Vec<u8>);

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let line = String::from_utf8_lossy(&self.0);
        match (line.strip_prefix(WARNING), collected().as_mut()) {
            (Some(warning), Some(warnings)) => warnings.push(warning.into()),
            _ => console::complain(&line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_and_passes_become_directives() {
        assert_eq!(directives(" INFO, cse = trace").unwrap(), "warn,info,cse=trace,[pass{name=cse}]=trace");
        assert_eq!(directives("cse=loud"), None);
    }
}
