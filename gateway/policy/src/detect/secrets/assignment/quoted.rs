//! Values in quotes.

use std::ops::Range;

use super::{Assignment, Operator};
use crate::detect::secrets::randomness::is_unusual;
use crate::detect::text::Text;

pub(super) fn read(assignment: &Assignment<'_>, quote: Quote) -> Option<Range<usize>> {
    let text = assignment.text;
    let is_data = |range| match assignment.operator {
        Operator::Adjacent => is_unusual(text.slice(range)),
        _ => !is_between_literals(text, &assignment.name, quote, text.slice(range)),
    };
    assignment.read_value(quote.content, |text| quote.end(text), is_data)
}

/// An opening quote.
#[derive(Clone, Copy)]
pub(super) struct Quote {
    closing: char,
    /// How many backslashes the quote has, since it is itself inside a string.
    escapes: usize,
    /// Where the quoted text starts.
    pub(super) content: usize,
}

impl Quote {
    pub(super) fn at(text: Text<'_>, start: usize) -> Option<Self> {
        let has_prefix =
            b"bBrRuf@".contains(&text.byte(start)) && matches!(text.byte(start + 1), b'"' | b'\'');
        let start = start + usize::from(has_prefix);
        let mark = text.run_end_within(start, 7, |byte| byte == b'\\');
        let opening = text.char_at(mark);
        let closing = match opening {
            '"' | '\'' | '`' => opening,
            '“' => '”',
            '‘' => '’',
            _ => return None,
        };
        let length = if text.has(mark, "\"\"\"") || text.has(mark, "'''") {
            3
        } else {
            opening.len_utf8()
        };
        Some(Self {
            closing,
            escapes: mark - start,
            content: mark + length,
        })
    }

    /// Where the quoted text ends: at the closing quote, or else with the line or with the string
    /// that the quote is itself inside.
    fn end(self, text: Text<'_>) -> usize {
        let mut backslashes = 0;
        let mut characters = text.str(self.content..text.len()).char_indices();
        while let Some((offset, c)) = characters.next() {
            let at = self.content + offset;
            if c == self.closing && backslashes % (2 * self.escapes + 2) == self.escapes {
                // SQL, YAML and CSV escape a quote by doubling it.
                let is_doubled = offset > 0 && text.char_at(at + 1) == c && !text.ends_word(at + 2);
                if !is_doubled {
                    return at - self.escapes;
                }
                characters.next();
            } else if c == self.closing && backslashes < self.escapes {
                return at - backslashes;
            } else if matches!(c, '\n' | '\r') {
                return at;
            }
            backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        }
        text.len()
    }
}

/// Whether the quote closes a literal that the name is in, as in `"password=" + password + "&"`.
fn is_between_literals(text: Text<'_>, name: &Range<usize>, quote: Quote, value: &[u8]) -> bool {
    let is_closed = text.char_at(quote.content + value.len() + quote.escapes) == quote.closing;
    let starts_like_code = matches!(
        value,
        [
            b' ' | b')' | b',' | b';' | b']' | b'}' | b'+' | b'.' | b'%',
            ..
        ]
    );
    let is_name_quoted = matches!(text.byte(name.end), b'"' | b'\'' | b'\\');
    let has_code = value.contains(&b' ')
        || value.ends_with(b"+")
        || value.ends_with(b".")
        || value.ends_with(b"(");
    starts_like_code && (!is_closed || has_code && !is_name_quoted)
}
