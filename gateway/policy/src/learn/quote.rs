//! Writing a caller's text into YAML.

use mcp_pep_wire::is_invisible;

/// The text in double quotes and on one line, with an escape for each character that a reviewer
/// could not see or that YAML forbids. It is safe as a value, as a key and in a comment.
pub(super) fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        let code = u32::from(letter);
        let is_hidden = is_invisible(letter) || matches!(code, 0xfffe | 0xffff);
        match letter {
            '"' | '\\' => out.extend(['\\', letter]),
            _ if is_hidden && code > 0xffff => out.push_str(&format!("\\U{code:08x}")),
            _ if is_hidden => out.push_str(&format!("\\u{code:04x}")),
            _ => out.push(letter),
        }
    }
    out.push('"');
    out
}

/// A list in flow style.
pub(super) fn quote_all<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = texts.into_iter().map(|text| quote(text.as_ref())).collect();
    format!("[{}]", items.join(", "))
}
