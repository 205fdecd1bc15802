//! Detectors, which find secrets and personal data in a string.
//!
//! Each detector looks for a cheap anchor, such as a digit or an `@`, and then reads what surrounds
//! it. A reading either has a bounded length or moves the search past what it read, so the time is
//! linear in the length of the text.

mod bytes;
mod card;
mod context;
mod email;
mod iban;
mod ip;
mod national_id;
mod number;
mod phone;
mod secrets;
mod table;
mod text;
mod top_level_domain;
mod url;

use std::ops::Range;

use text::Text;

/// A longer word of letters could be a token or an IBAN.
const MAX_PLAIN_WORD_LENGTH: usize = 14;

/// A kind of value that can be found in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detector {
    Secrets,
    Card,
    Iban,
    UsSsn,
    Cpf,
    Email,
    Phone,
    Ip,
    Url,
}

impl Detector {
    pub const ALL: [Self; 9] = [
        Self::Secrets,
        Self::Card,
        Self::Iban,
        Self::UsSsn,
        Self::Cpf,
        Self::Email,
        Self::Phone,
        Self::Ip,
        Self::Url,
    ];

    /// The names that a policy uses, in the order of [`Self::ALL`].
    pub const NAMES: [&'static str; 9] = [
        "secrets", "card", "iban", "us_ssn", "cpf", "email", "phone", "ip", "url",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).copied().unwrap_or_default()
    }

    /// Appends the byte range of each match, in order, on character boundaries, not overlapping.
    ///
    /// `key` is the name of the JSON member whose value `text` is, if any. It makes
    /// `{"password": "..."}` an assignment, and tells what the digits in `{"ssn": "..."}` are.
    pub fn find(self, text: &str, key: Option<&str>, found: &mut Vec<Range<usize>>) {
        if text.len() < self.shortest_match() {
            return;
        }
        let text = Text::new(text);
        let first = found.len();
        match self {
            Self::Secrets => secrets::find(text, key, found),
            Self::Card => number::find(text, key, card::WORDS, card::read, found),
            Self::Iban => iban::find(text, found),
            Self::UsSsn => number::find(
                text,
                key,
                national_id::SSN_WORDS,
                national_id::read_ssn,
                found,
            ),
            Self::Cpf => number::find(text, key, &[], national_id::read_cpf, found),
            Self::Email => email::find(text, found),
            Self::Phone => number::find(text, key, phone::WORDS, phone::read, found),
            Self::Ip => ip::find(text, found),
            Self::Url => url::find(text, found),
        }
        if found.len() > first + 1 {
            merge_overlaps(found, first);
        }
    }

    /// Whether `text` is a short word that `key` does not call a secret. No detector finds anything
    /// in such a word. Most keys of JSON and many values are of this kind.
    pub fn can_skip(text: &str, key: Option<&str>) -> bool {
        let is_letter = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_';
        text.len() <= MAX_PLAIN_WORD_LENGTH
            && text.bytes().all(is_letter)
            && !key.is_some_and(secrets::may_name_secret)
    }

    fn shortest_match(self) -> usize {
        match self {
            Self::Secrets | Self::Ip => 3,
            Self::Url => 4,
            Self::Email => 6,
            Self::Phone => 7,
            Self::UsSsn => 9,
            Self::Cpf => 11,
            Self::Card => 12,
            Self::Iban => 15,
        }
    }
}

/// Sorts the ranges from index `first` on, and joins those that overlap.
fn merge_overlaps(found: &mut Vec<Range<usize>>, first: usize) {
    let mut ranges = found.split_off(first);
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found.append(&mut ranges);
}
