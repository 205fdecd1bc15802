//! Masking, as results and the audit trail both do it.

/// Replaces letters and digits with `*`, except the first letter of each word of three or more
/// characters.
pub fn masked(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let keeps_initial = word.trim_end().chars().count() > 2;
        for (index, character) in word.chars().enumerate() {
            let is_kept = character.is_whitespace()
                || character.is_ascii_punctuation()
                || (index == 0 && keeps_initial && character.is_alphabetic());
            out.push(if is_kept { character } else { '*' });
        }
    }
    out
}
