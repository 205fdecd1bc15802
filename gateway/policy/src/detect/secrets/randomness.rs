//! Tells generated strings from words and identifiers.

use crate::detect::bytes::{all_bytes, any_byte};

/// A longer value is judged by this many of its first bytes.
pub(super) const JUDGED_LENGTH: usize = 256;

struct Counts {
    capitals: usize,
    lowercase: usize,
    digits: usize,
    vowels: usize,
    /// Places where a capital follows a lowercase letter
    humps: usize,
    /// Places where a digit and a letter meet
    digit_borders: usize,
}

fn judged_part(value: &[u8]) -> &[u8] {
    value.get(..JUDGED_LENGTH).unwrap_or(value)
}

/// Counts the passes among at most [`JUDGED_LENGTH`] tests. A narrow sum with no branch compiles to
/// vector instructions, and crafted text spends most of its time here.
fn count(tests: impl Iterator<Item = bool>) -> usize {
    let sum = tests.fold(0_u16, |sum, passes| sum.wrapping_add(passes.into()));
    sum.into()
}

impl Counts {
    fn of(value: &[u8]) -> Self {
        let value = judged_part(value);
        let neighbours = || value.iter().zip(value.get(1..).unwrap_or_default());
        let is_vowel = |byte: &u8| {
            let letter = byte.to_ascii_lowercase();
            b"aeiouy"
                .iter()
                .fold(false, |any, vowel| any | (letter == *vowel))
        };
        let is_hump =
            |(left, right): (&u8, &u8)| left.is_ascii_lowercase() & right.is_ascii_uppercase();
        let is_digit_border = |(left, right): (&u8, &u8)| {
            (left.is_ascii_digit() & right.is_ascii_alphabetic())
                | (left.is_ascii_alphabetic() & right.is_ascii_digit())
        };
        Self {
            capitals: count(value.iter().map(u8::is_ascii_uppercase)),
            lowercase: count(value.iter().map(u8::is_ascii_lowercase)),
            digits: count(value.iter().map(u8::is_ascii_digit)),
            vowels: count(value.iter().map(is_vowel)),
            humps: count(neighbours().map(is_hump)),
            digit_borders: count(neighbours().map(is_digit_border)),
        }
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
    if value.len() < 10 || !all_bytes(value, u8::is_ascii_graphic) {
        return false;
    }
    let counts = Counts::of(value);
    let has_both_cases = counts.capitals.min(counts.lowercase) * 5 >= counts.letters().max(1);
    let changes = counts.humps + counts.digit_borders;
    let longest_allowed_run = if changes >= 2 { 4 } else { 3 };
    has_both_cases
        && (changes * 4 >= value.len() || !has_run_of_one_case(value, longest_allowed_run + 1))
}

fn has_run_of_one_case(value: &[u8], length: usize) -> bool {
    judged_part(value)
        .windows(length)
        .any(|run| run.iter().all(u8::is_ascii_lowercase) || run.iter().all(u8::is_ascii_uppercase))
}

/// Whether a value has more in it than a word or a number would.
pub(super) fn is_unusual(value: &[u8]) -> bool {
    let is_mixed = any_byte(value, u8::is_ascii_digit) && any_byte(value, u8::is_ascii_alphabetic);
    !value.contains(&b' ')
        && (value.len() >= 7 && is_mixed && !value.contains(&b'_') || looks_random(value))
}
