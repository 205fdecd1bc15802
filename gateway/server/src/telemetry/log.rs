//! The log on standard error. A serving gateway writes text to a terminal, and JSON anywhere else.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use mcp_pep_common::output_queue::OutputQueue;
use prometheus_client::metrics::counter::Counter;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};

use super::repeats::RepeatFilter;

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();
static QUEUE: OnceLock<OutputQueue> = OnceLock::new();
pub(super) static DROPPED_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

/// Libraries stay silent: their debug lines can hold headers and bodies.
fn gateway_targets(level: LevelFilter) -> Targets {
    // A target is a prefix of a module's path, so this takes in all of the gateway's crates.
    Targets::new().with_target("mcp_pep_", level)
}

fn install(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let (filter, handle) = reload::Layer::new(gateway_targets(LevelFilter::INFO));
    let lines = fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if io::stderr().is_terminal() {
        lines.boxed()
    } else {
        lines.json().flatten_event(true).boxed()
    };
    if Registry::default()
        .with(filter)
        .with(RepeatFilter)
        .with(lines)
        .try_init()
        .is_ok()
    {
        FILTER.get_or_init(|| handle);
    }
}

/// The log of a command. A person reads it among the command's other output, so it has only
/// warnings and errors, as plain text, and is not queued.
pub fn init_log() {
    let lines = fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false)
        .without_time();
    Registry::default()
        .with(gateway_targets(LevelFilter::WARN))
        .with(RepeatFilter)
        .with(lines)
        .try_init()
        .ok();
}

/// The log of a gateway that serves. Writing to it never blocks.
pub fn init_serving_log() -> io::Result<ServingLog> {
    let queue = OutputQueue::start("log", io::stderr())?;
    let queue = QUEUE.get_or_init(|| queue);
    install(move || QueuedLine(queue));
    Ok(ServingLog(queue))
}

/// Dropping this gives the log's reader a moment to take the last lines.
pub struct ServingLog(&'static OutputQueue);

impl Drop for ServingLog {
    fn drop(&mut self) {
        self.0.flush();
    }
}

/// The formatter writes each line in one piece.
struct QueuedLine(&'static OutputQueue);

impl Write for QueuedLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !self.0.offer(line) {
            DROPPED_LINES.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn set_log_level(level: LevelFilter) {
    if let Some(filter) = FILTER.get() {
        filter.reload(gateway_targets(level)).ok();
    }
}
