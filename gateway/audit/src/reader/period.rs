//! A span of time in the trail, and times as people type them.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

/// The times from `since` on, and before `until`. They are compared as text, since all recorded
/// times have the same length and zone.
#[derive(Clone, Debug, Default)]
pub struct Period {
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
}

impl Period {
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self {
            since: since.map(as_recorded),
            until: until.map(as_recorded),
        }
    }

    pub(crate) fn contains(&self, time: &str) -> bool {
        !self.starts_after(time) && self.until.as_deref().is_none_or(|until| time < until)
    }

    pub(super) fn starts_after(&self, time: &str) -> bool {
        self.since.as_deref().is_some_and(|since| time < since)
    }
}

pub(super) fn as_recorded(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Parses a time with an offset, a UTC date or time, or an age.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || {
        text.parse::<civil::DateTime>()?
            .to_zoned_datetime(TimeZone::UTC)
            .map(|time| time.timestamp())
    };
    let ago = || {
        Timestamp::now()
            .to_zoned_datetime(TimeZone::UTC)
            .checked_sub(text.parse::<Span>()?.abs())
            .map(|time| time.timestamp())
    };
    let parsed = text.parse().or_else(|_| in_utc()).or_else(|_| ago());
    parsed.map_err(|_: jiff::Error| {
        "expected a time such as 2027-01-01 or 2027-01-01T18:00:00Z, or an age such as 2h"
    })
}
