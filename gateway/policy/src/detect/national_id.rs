//! The United States' Social Security numbers and Brazil's CPF numbers.

use super::number::{Groups, Reading, continues_number, ends_number};
use super::text::Text;

pub(super) const SSN_WORDS: &[&str] = &[
    "ssn",
    "ss",
    "social",
    "socialsecurity",
    "tin",
    "taxpayer",
    "tax_id",
    "taxid",
];

pub(super) fn read_ssn(text: Text<'_>, start: usize) -> Option<Reading> {
    let mut number = Groups::starting_at(text, start)?;
    let is_distinctive = match number.lengths() {
        [9] => false,
        [3] => match (number.push_next(text)?, number.push_next(text)?) {
            _ if number.lengths() != [3, 2, 4] => return None,
            (b'-', b'-') => true,
            (b' ', b' ') => !is_in_row_of_numbers(text, start, number.end),
            _ => false,
        },
        _ => return None,
    };
    let is_assignable = !matches!(number.value(0..3), 0 | 666 | 900..)
        && number.value(3..5) != 0
        && number.value(5..9) != 0;
    if !is_assignable || continues_number(text, start) || !ends_number(text, number.end) {
        return None;
    }
    let range = start..number.end;
    Some(if is_distinctive {
        Reading::Match(range)
    } else {
        Reading::IfLabelled(range)
    })
}

fn is_in_row_of_numbers(text: Text<'_>, start: usize, end: usize) -> bool {
    text.back(start, 1) == b' ' && text.back(start, 2).is_ascii_digit()
        || text.byte(end) == b' ' && text.byte(end + 1).is_ascii_digit()
}

pub(super) fn read_cpf(text: Text<'_>, start: usize) -> Option<Reading> {
    let mut number = Groups::starting_at(text, start)?;
    loop {
        match number.lengths() {
            [11] | [9, 2] | [3, 3, 3, 2] => break,
            [9] | [3] | [3, 3] | [3, 3, 3] => number.push_next(text)?,
            _ => return None,
        };
    }
    let digits = number.digits();
    let has_check_digit = |place: usize| {
        let weighted = digits.iter().zip((2..=place + 1).rev());
        let sum: usize = weighted
            .map(|(&digit, weight)| usize::from(digit) * weight)
            .sum();
        digits
            .get(place)
            .is_some_and(|&digit| usize::from(digit) == sum * 10 % 11 % 10)
    };
    // One digit repeated passes the check, but is never issued.
    let is_valid =
        has_check_digit(9) && has_check_digit(10) && digits.iter().min() != digits.iter().max();
    let stands_alone = !continues_number(text, start) && ends_number(text, number.end);
    (is_valid && stands_alone).then_some(Reading::Match(start..number.end))
}
