//! Text for records and the log.

use std::borrow::Cow;

/// The most bytes of a text that [`truncated`] leaves.
pub const MAX_TEXT_BYTES: usize = 256;

/// Cuts a text to [`MAX_TEXT_BYTES`] and marks the cut with an ellipsis, so that text which a
/// caller chose cannot swell the audit trail.
pub fn truncated(text: &str) -> Cow<'_, str> {
    truncated_to(text, MAX_TEXT_BYTES)
}

/// The same, with another bound.
pub fn truncated_to(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(max_bytes);
    let prefix = text.get(..end).unwrap_or_default();
    Cow::Owned(format!("{prefix}…"))
}

/// Whether [`truncated`] may have cut this text.
pub fn is_truncated(text: &str) -> bool {
    text.len() >= MAX_TEXT_BYTES && text.ends_with('…')
}

/// Formats an error and all of its causes on one line.
pub fn error_chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        text.push_str(": ");
        text.push_str(&cause.to_string());
        source = cause.source();
    }
    text
}
