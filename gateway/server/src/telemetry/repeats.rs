//! A warning that comes again and again is logged a few times, and then counted.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

/// How often one warning is logged between two reports.
const MAX_REPEATS: u64 = 5;
/// Past this many different warnings, those from one place in the code count as the same.
const MAX_DISTINCT: usize = 1000;

static COUNTS: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

pub(super) struct RepeatFilter;

impl<S: Subscriber> Layer<S> for RepeatFilter {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if *metadata.level() != Level::WARN || metadata.module_path() == Some(module_path!()) {
            return true;
        }
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            }
            .ok();
        });
        let mut counts = COUNTS.lock();
        if counts.len() >= MAX_DISTINCT && !counts.contains_key(&text) {
            text = metadata.name().to_owned();
        }
        let count = counts.entry(text).or_default();
        *count += 1;
        *count <= MAX_REPEATS
    }
}

/// Logs how often each warning was left out since the last report.
pub(crate) fn report_repeats() {
    let counts = std::mem::take(&mut *COUNTS.lock());
    for (warning, count) in counts.into_iter().filter(|(_, count)| *count > MAX_REPEATS) {
        tracing::warn!(
            warning,
            times = count - MAX_REPEATS,
            "a warning was repeated"
        );
    }
}
