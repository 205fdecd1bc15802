//! The progress bar of a long run over the trail.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mcp_pep_audit::reader::TrailReader;

/// A run that is shorter than this shows no bar.
const DELAY: Duration = Duration::from_millis(500);
/// The bar is updated once for each this many bytes.
const STEP_BYTES: u64 = 1 << 20;

/// A progress bar on a terminal's standard error, once a run has lasted long enough to need one.
pub(crate) struct Progress {
    started: Instant,
    total: u64,
    read: u64,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub(crate) fn new(trail: &TrailReader) -> Self {
        Self {
            started: Instant::now(),
            total: trail.size(),
            read: 0,
            bar: None,
        }
    }

    pub(crate) fn advance(&mut self, bytes: u64) {
        let step_before = self.read / STEP_BYTES;
        self.read += bytes;
        if self.read / STEP_BYTES != step_before && self.started.elapsed() > DELAY {
            let bar = self.bar.get_or_insert_with(|| new_bar(self.total));
            bar.set_position(self.read);
        }
    }

    /// Takes the bar off the screen. Call this before anything else is printed there.
    pub(crate) fn hide(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            self.started = Instant::now();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}

fn new_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style)
}
