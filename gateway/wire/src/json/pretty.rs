//! Indented JSON, for lock files and for people.

use super::{Kind, Value, quoted};
use crate::is_invisible;

/// JSON for people to review: keys sorted, one value to a line, invisible characters as escapes.
pub fn pretty(value: Value<'_>) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

fn write(out: &mut String, value: Value<'_>, depth: usize) {
    let (brackets, items) = match value.kind() {
        Kind::Object => {
            let mut members: Vec<_> = value
                .members()
                .map(|(key, member)| (Some(key), member))
                .collect();
            members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            (['{', '}'], members)
        }
        Kind::Array => (
            ['[', ']'],
            value.elements().map(|element| (None, element)).collect(),
        ),
        Kind::String => return write_text(out, &value.text().unwrap_or_default()),
        Kind::Number | Kind::Bool | Kind::Null => return out.push_str(value.raw()),
    };
    let [opener, closer] = brackets;
    out.push(opener);
    for (at, (key, item)) in items.iter().enumerate() {
        if at > 0 {
            out.push(',');
        }
        start_line(out, depth + 1);
        if let Some(key) = key {
            write_text(out, key);
            out.push_str(": ");
        }
        write(out, *item, depth + 1);
    }
    if !items.is_empty() {
        start_line(out, depth);
    }
    out.push(closer);
}

fn start_line(out: &mut String, depth: usize) {
    out.push('\n');
    out.push_str(&"  ".repeat(depth));
}

fn write_text(out: &mut String, text: &str) {
    for letter in quoted(text).chars() {
        if is_invisible(letter) {
            for unit in letter.encode_utf16(&mut [0; 2]) {
                out.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            out.push(letter);
        }
    }
}
