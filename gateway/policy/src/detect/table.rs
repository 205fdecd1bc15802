//! Finds the cells under a heading in CSV, tab-separated and Markdown tables.

use std::ops::Range;

use super::text::Text;

const MAX_HEADING_LENGTH: usize = 64;
/// How many columns of one table can be selected.
const MAX_SELECTED: usize = 16;

/// Calls `visit` with each cell of each column for whose heading `select` returns something.
pub(super) fn visit_cells<T: Copy>(
    text: Text<'_>,
    select: impl Fn(&str) -> Option<T>,
    mut visit: impl FnMut(T, Range<usize>),
) {
    let mut lines = lines(text).peekable();
    while let Some(line) = lines.next() {
        let Some(delimiter) = delimiter(text, &line) else {
            continue;
        };
        let mut selected = [None; MAX_SELECTED];
        let mut free = selected.iter_mut();
        let mut width = 0;
        let needs_rule = delimiter == b'|' && text.slice(line.clone()).contains(&b' ');
        let mut is_header = lines.peek().is_some();
        for cell in cells(text, line, delimiter) {
            let heading = text.str(cell);
            if !is_heading(heading) {
                is_header = false;
                break;
            }
            if let Some(selection) = select(heading)
                && let Some(slot) = free.next()
            {
                *slot = Some((width, selection));
            }
            width += 1;
        }
        if !is_header || selected.iter().all(Option::is_none) {
            continue;
        }
        // Without a rule under it, a line of padded bars is a later row, or a union of types in code.
        let has_rule = lines
            .next_if(|row| is_rule(text.slice(row.clone())))
            .is_some();
        if needs_rule && !has_rule {
            continue;
        }
        while let Some(row) =
            lines.next_if(|row| cells(text, row.clone(), delimiter).count() == width)
        {
            for (index, cell) in cells(text, row, delimiter).enumerate() {
                if let Some((_, selection)) = selected
                    .iter()
                    .flatten()
                    .find(|(column, _)| *column == index)
                {
                    visit(*selection, cell);
                }
            }
        }
    }
}

fn lines(text: Text<'_>) -> impl Iterator<Item = Range<usize>> {
    // A table inside a string literal has only literal `\n` between its rows.
    let escaped = memchr::memchr(b'\n', text.bytes()).is_none();
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.from(start);
        if rest.is_empty() {
            return None;
        }
        let length = if escaped {
            memchr::memmem::find(rest, b"\\n")
        } else {
            memchr::memchr(b'\n', rest)
        };
        let line = start..start + length.unwrap_or(rest.len());
        start = line.end + if escaped { 2 } else { 1 };
        Some(line)
    })
}

/// The delimiter of a line that could be a header. Lists of arguments in source code are indented
/// or end with a comma, and so are not headers.
fn delimiter(text: Text<'_>, line: &Range<usize>) -> Option<u8> {
    let bytes = text.slice(line.clone());
    if matches!(bytes.first(), Some(b' ' | b'\t')) {
        return memchr::memchr(b'|', bytes).map(|_| b'|');
    }
    let delimiter = *bytes
        .iter()
        .take(MAX_HEADING_LENGTH)
        .find(|&&byte| !is_plain(byte) && byte != b'"')?;
    let is_code = bytes.trim_ascii_end().ends_with(&[delimiter]) || bytes.starts_with(b"#define");
    (delimiter == b'|' || matches!(delimiter, b',' | b';' | b'\t') && !is_code).then_some(delimiter)
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(
            byte,
            b' ' | b'_' | b'-' | b'.' | b'/' | b'#' | b'(' | b')' | b'+' | b'*' | b'%' | 0x80..
        )
}

fn is_rule(line: &[u8]) -> bool {
    line.contains(&b'-') && line.iter().all(|byte| b"-+|: \r".contains(byte))
}

fn is_heading(cell: &str) -> bool {
    cell.len() <= MAX_HEADING_LENGTH
        && cell.contains('(') == cell.contains(')')
        && cell.bytes().all(is_plain)
        && cell.split(' ').count() <= 4
}

/// The cells of a line, without padding and quotes.
fn cells(text: Text<'_>, line: Range<usize>, delimiter: u8) -> impl Iterator<Item = Range<usize>> {
    let text = text.truncated(line.end);
    let mut next = line.start;
    std::iter::from_fn(move || {
        if next > line.end {
            return None;
        }
        let start = text.run_end(next, |byte| byte == b' ');
        let mut end = start;
        while text.byte(end) == b'"' {
            end = (text.run_end(end + 1, |byte| byte != b'"') + 1).min(line.end);
        }
        end = text.run_end(end, |byte| byte != delimiter);
        next = end + 1;
        end = text.run_start(end, end - start, |byte| matches!(byte, b' ' | b'\r'));
        let is_quoted = end - start >= 2
            && matches!(text.byte(start), b'"' | b'`')
            && text.back(end, 1) == text.byte(start);
        Some(if is_quoted {
            start + 1..end - 1
        } else {
            start..end
        })
    })
}
