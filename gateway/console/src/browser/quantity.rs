//! Counts, durations and the trail's times, as a page writes them.

use std::time::Duration;

/// Returns a count such as `64,954`.
pub(super) fn count(number: impl std::borrow::Borrow<u64>) -> String {
    let digits = number.borrow().to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Returns the length of a list as a [`count`].
pub(super) fn length(number: impl std::borrow::Borrow<usize>) -> String {
    count(*number.borrow() as u64)
}

/// Returns a duration such as `0.4 ms`, `25 ms` or `1.2 s`.
pub(super) fn duration(duration: Duration) -> String {
    let milliseconds = duration.as_secs_f64() * 1000.0;
    let (number, unit) = if milliseconds < 999.5 {
        (milliseconds, "ms")
    } else {
        (duration.as_secs_f64(), "s")
    };
    let decimals = if number < 9.95 { 1 } else { 0 };
    format!("{number:.decimals$} {unit}")
}

/// Returns the date of a time in the form of RFC 3339.
pub(super) fn day(time: &str) -> &str {
    time.get(..10).unwrap_or(time)
}

/// Returns its hour, minute and second.
pub(super) fn time_of_day(time: &str) -> &str {
    time.get(11..19).unwrap_or_default()
}
