//! Tells generated strings from words and identifiers.

/// A longer value is judged by this many of its first bytes.
pub(super) const JUDGED_LENGTH: usize = 256;

#[derive(Default)]
struct Counts {
    capitals: usize,
    lowercase: usize,
    digits: usize,
    vowels: usize,
    /// Places where a capital follows a lowercase letter
    humps: usize,
    /// Places where a digit and a letter meet
    digit_borders: usize,
    /// The most letters of one case in a row
    longest_run: usize,
}

impl Counts {
    fn of(value: &[u8]) -> Self {
        let mut counts = Self::default();
        let mut previous = 0_u8;
        let mut run = 0;
        for &byte in value.iter().take(JUDGED_LENGTH) {
            let is_same_case = previous.is_ascii_lowercase() && byte.is_ascii_lowercase()
                || previous.is_ascii_uppercase() && byte.is_ascii_uppercase();
            run = if is_same_case { run + 1 } else { 1 };
            counts.longest_run = counts.longest_run.max(run);
            counts.capitals += usize::from(byte.is_ascii_uppercase());
            counts.lowercase += usize::from(byte.is_ascii_lowercase());
            counts.digits += usize::from(byte.is_ascii_digit());
            counts.vowels += usize::from(matches!(
                byte.to_ascii_lowercase(),
                b'a' | b'e' | b'i' | b'o' | b'u' | b'y'
            ));
            counts.humps += usize::from(previous.is_ascii_lowercase() && byte.is_ascii_uppercase());
            counts.digit_borders += usize::from(
                previous.is_ascii_digit() && byte.is_ascii_alphabetic()
                    || previous.is_ascii_alphabetic() && byte.is_ascii_digit(),
            );
            previous = byte;
        }
        counts
    }

    fn letters(&self) -> usize {
        self.capitals + self.lowercase
    }

    /// An identifier has few capitals, or nothing else.
    fn has_balanced_case(&self) -> bool {
        self.humps >= 2
            && self.capitals * 10 >= self.letters() * 3
            && self.lowercase * 5 >= self.letters()
    }
}

pub(super) fn has_balanced_case(value: &[u8]) -> bool {
    Counts::of(value).has_balanced_case()
}

/// Whether this looks like a generated key. In words, the kind of character seldom changes, and
/// about two letters in five are vowels.
pub(super) fn looks_random(value: &[u8]) -> bool {
    if value.len() < 12 {
        return false;
    }
    let counts = Counts::of(value);
    let letters = counts.letters();
    let characters = letters + counts.digits;
    let changes = counts.humps + 2 * counts.digit_borders;
    let lacks_vowels = counts.vowels * 10 < letters * 3;
    let is_hex = letters > 0
        && characters >= 16
        && value
            .iter()
            .all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let is_too_long_for_word =
        characters >= 20 && characters == value.len() && counts.capitals == 0 && letters > 0;
    characters >= 12
        && (is_hex
            || is_too_long_for_word
            || counts.has_balanced_case()
            || changes * 3 >= characters
            || lacks_vowels && changes * 7 >= characters
            || letters >= 20 && counts.vowels * 4 < letters)
}

/// Whether this looks like a generated password, whose punctuation means nothing. Code that has as
/// much punctuation also has words.
pub(super) fn looks_scrambled(value: &[u8]) -> bool {
    let counts = Counts::of(value);
    let has_both_cases = counts.capitals.min(counts.lowercase) * 5 >= counts.letters().max(1);
    let changes = counts.humps + counts.digit_borders;
    let lacks_words = counts.longest_run <= 3
        || counts.longest_run == 4 && changes >= 2
        || changes * 4 >= value.len();
    value.len() >= 10 && has_both_cases && lacks_words && value.iter().all(u8::is_ascii_graphic)
}

/// Whether a value has more in it than a word or a number would.
pub(super) fn is_unusual(value: &[u8]) -> bool {
    let is_mixed =
        value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic);
    !value.contains(&b' ')
        && (value.len() >= 7 && is_mixed && !value.contains(&b'_') || looks_random(value))
}
