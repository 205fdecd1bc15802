//! Text for records and the log.

use std::borrow::Cow;

/// Text that a caller chose is cut to this length.
pub const MAX_TEXT_BYTES: usize = 256;

/// Text that a caller chose, cut to a length that cannot swell the trail.
pub fn truncated(text: &str) -> Cow<'_, str> {
    match text.get(..text.floor_char_boundary(MAX_TEXT_BYTES)) {
        Some(start) if start.len() < text.len() => format!("{start}…").into(),
        _ => text.into(),
    }
}

/// An error with all of its causes, on one line.
pub fn error_chain(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
