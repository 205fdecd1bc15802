//! Telephone numbers, by their shape. No country's numbering plan is consulted.

use super::number::{Groups, Reading, continues_number, ends_number, separator};
use super::text::Text;

pub(super) const WORDS: &[&str] = &[
    "phone",
    "telephone",
    "tel",
    "mobile",
    "cell",
    "cellphone",
    "phonenumber",
    "landline",
    "fax",
    "call",
    "dial",
    "hotline",
    "sms",
    "whatsapp",
    "msisdn",
    "telefon",
    "telefone",
    "telefono",
    "celular",
];

/// The most digits that a number has (E.164).
const MAX_DIGITS: usize = 15;

/// A number, and the punctuation that it was written with.
struct Written {
    number: Groups,
    has_plus: bool,
    has_parentheses: bool,
    has_dot: bool,
    has_dash: bool,
}

pub(super) fn read(text: Text<'_>, digit: usize) -> Option<Reading> {
    let mut start = digit;
    let has_plus = text.back(start, 1) == b'+';
    start -= usize::from(has_plus);
    let mut number = Groups::starting_at(text, digit)?;
    let mut has_parentheses = text.back(start, 1) == b'(' && text.byte(number.end) == b')';
    if has_parentheses && number.digits().len() <= 5 {
        start -= 1;
        number.push(text, after_separator(text, number.end + 1))?;
    } else {
        has_parentheses = false;
    }
    let is_sum = has_plus && matches!(text.back(start, 1), b')' | b']');
    if !text.starts_word(start) || continues_number(text, start) || is_sum {
        return None;
    }
    let mut written = Written {
        number,
        has_plus,
        has_parentheses,
        has_dot: false,
        has_dash: false,
    };
    while written.push_next(text).is_some() {}

    let end = extension_end(text, written.number.end);
    let is_time = text.byte(end) == b':' && text.byte(end + 1).is_ascii_digit();
    if !(7..=MAX_DIGITS).contains(&written.number.digits().len())
        || !ends_number(text, end)
        || is_time
        || written.is_other_number()
    {
        return None;
    }
    let follows_number = text.back(start, 1) == b' ' && text.back(start, 2).is_ascii_digit();
    let is_distinctive = written.is_international()
        || written.is_north_american()
        || written.has_area_code_in_parentheses()
        || written.has_trunk_prefix() && !follows_number;
    Some(if is_distinctive {
        Reading::Match(start..end)
    } else {
        Reading::IfLabelled(start..end)
    })
}

fn after_separator(text: Text<'_>, at: usize) -> usize {
    separator(text, at).map_or(at, |(_, next)| next)
}

/// The end of an extension such as `x12` or ` ext. 12`, or `end` if there is none.
fn extension_end(text: Text<'_>, end: usize) -> usize {
    let start = end + usize::from(text.byte(end) == b' ');
    let markers = ["x", "ext. ", "ext.", "ext ", "ext"];
    let Some(marker) = markers
        .iter()
        .find(|marker| text.has_any_case(start, marker))
    else {
        return end;
    };
    let digits = start + marker.len();
    let last = text.run_end_within(digits, 6, |byte| byte.is_ascii_digit());
    if last > digits { last } else { end }
}

impl Written {
    fn push_next(&mut self, text: Text<'_>) -> Option<()> {
        let end = self.number.end;
        let (kind, start) = separator(text, end).unwrap_or((0, end));
        let count = self.number.digits().len();
        if text.byte(start) == b'(' && count <= 4 && !self.has_parentheses {
            let close = text.run_end_within(start + 1, 5, |byte| byte.is_ascii_digit());
            let next = after_separator(text, close + 1);
            if text.byte(close) != b')' || !text.byte(next).is_ascii_digit() {
                return None;
            }
            self.has_parentheses = true;
            self.number.push(text, start + 1)?;
            return self.number.push(text, next);
        }
        if kind == b' ' && count >= 7 {
            // A space may also stand between this number and an unrelated one.
            let next_end = text.run_end_within(start, MAX_DIGITS, |byte| byte.is_ascii_digit());
            let is_complete = self.is_north_american()
                || count >= 10 && (self.has_dash || self.number.lengths().len() == 1);
            let starts_other = !text.ends_word(next_end)
                && extension_end(text, next_end) == next_end
                || matches!(text.byte(next_end), b':' | b'/')
                    && text.byte(next_end + 1).is_ascii_digit();
            if is_complete || starts_other || self.has_plus && count + next_end - start > MAX_DIGITS
            {
                return None;
            }
        }
        self.number.push(text, start)?;
        self.has_dot |= kind == b'.';
        self.has_dash |= kind == b'-';
        Some(())
    }

    /// Whether this is a date, a decimal fraction, an IP address or a Social Security number.
    fn is_other_number(&self) -> bool {
        let is_year = |at: usize| (1900..2100).contains(&self.number.value(at..at + 4));
        match *self.number.lengths() {
            [4, 2, 2, ..] if is_year(0) && self.number.value(4..6) <= 12 => true,
            [day @ (1 | 2), month @ (1 | 2), 4, ..] if !self.has_plus => {
                is_year(usize::from(day + month))
            }
            // Domain registries write `+1.2025550100`.
            [1..=3, 9 | 10] if self.has_plus => false,
            [_, _] => self.has_dot && !self.has_parentheses,
            [1..=3, 1..=3, 1..=3, 1..=3] => self.has_dot && !self.has_plus,
            [3, 2, 4] => self.has_dash && !self.has_plus && !self.has_parentheses,
            _ => false,
        }
    }

    fn is_international(&self) -> bool {
        let is_grouped = self.number.lengths().len() > 2;
        match self.number.digits() {
            [1 | 7, rest @ ..] if self.has_plus => rest.len() == 10,
            [2..=9, rest @ ..] if self.has_plus => rest.len() >= if is_grouped { 7 } else { 9 },
            [0, 0, 1..=9, rest @ ..] => is_grouped && rest.len() >= 8 && self.has_no_lone_digits(2),
            _ => false,
        }
    }

    fn is_north_american(&self) -> bool {
        let area = match (self.number.lengths(), self.number.digits()) {
            ([3, 3, 4], [area, ..]) if !self.has_plus => area,
            ([1, 3, 3, 4], [1, area, ..]) | ([3, 3, 3, 4], [0, 0, 1, area, ..]) => area,
            _ => return false,
        };
        *area >= 2 || self.has_dash
    }

    fn has_area_code_in_parentheses(&self) -> bool {
        // A citation has the same shape: `(2019) 123-145`.
        let is_citation =
            matches!(self.number.lengths(), [4, ..] | [_, 4, _, _]) && self.number.value(0..1) != 0;
        self.has_parentheses
            && !is_citation
            && (8..=12).contains(&self.number.digits().len())
            && self.has_no_lone_digits(1)
    }

    /// Whether this is a national number with a leading 0, as most countries write them.
    fn has_trunk_prefix(&self) -> bool {
        // `02134-1234` is a ZIP code.
        matches!(self.number.digits(), [0, 1..=9, rest @ ..] if (8..=9).contains(&rest.len()))
            && matches!(self.number.lengths(), [2..=5, _, ..])
            && self.has_no_lone_digits(0)
    }

    fn has_no_lone_digits(&self, skipped_groups: usize) -> bool {
        self.number
            .lengths()
            .iter()
            .skip(skipped_groups)
            .all(|&length| length > 1)
    }
}
