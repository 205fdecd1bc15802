//! Percentiles of durations, in a fixed amount of memory.

use std::time::Duration;

/// With this many bins for each doubling, a bin's middle is within 5% of all that it holds.
const BINS_PER_DOUBLING: f64 = 8.0;
/// The last bin starts at about an hour.
const BINS: usize = 256;

#[derive(Clone)]
pub struct Histogram(Box<[u64; BINS]>);

impl Default for Histogram {
    fn default() -> Self {
        Self(Box::new([0; BINS]))
    }
}

impl Histogram {
    pub(super) fn add(&mut self, microseconds: u64) {
        let bin = (microseconds.max(1) as f64).log2() * BINS_PER_DOUBLING;
        if let Some(count) = self.0.get_mut((bin as usize).min(BINS - 1)) {
            *count += 1;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (count, more) in self.0.iter_mut().zip(other.0.iter()) {
            *count += more;
        }
    }

    /// Returns the duration that `percent` of all do not exceed, or `None` if there are none.
    pub fn percentile(&self, percent: u64) -> Option<Duration> {
        let all: u64 = self.0.iter().sum();
        let rank = (all * percent).div_ceil(100).max(1);
        let mut seen = 0;
        let bin = self.0.iter().position(|count| {
            seen += count;
            seen >= rank
        })?;
        let microseconds = ((bin as f64 + 0.5) / BINS_PER_DOUBLING).exp2();
        Some(Duration::from_micros(microseconds as u64))
    }
}
