//! Payment card numbers (ISO/IEC 7812).

use super::number::{Groups, Reading, continues_number, ends_number};
use super::text::Text;

pub(super) const WORDS: &[&str] = &[
    "card",
    "cc",
    "ccn",
    "pan",
    "creditcard",
    "cardnumber",
    "credit",
    "debit",
    "visa",
    "mastercard",
    "maestro",
    "amex",
    "tarjeta",
    "cartao",
    "carte",
    "kreditkarte",
];

pub(super) fn read(text: Text<'_>, start: usize) -> Option<Reading> {
    let first_group = text.run_end(start, |byte| byte.is_ascii_digit()) - start;
    if !starts_card_layout(first_group) || continues_number(text, start) {
        return None;
    }
    let mut number = Groups::starting_at(text, start)?;
    // An expiry date or a security code may follow, so each number of groups is tried.
    let mut best = None;
    loop {
        if is_card_layout(number.lengths())
            && ends_number(text, number.end)
            && passes_luhn(number.digits())
        {
            if is_issued(&number) {
                best = Some(Reading::Match(start..number.end));
            } else if best.is_none() && number.value(0..6) != 0 {
                best = Some(Reading::IfLabelled(start..number.end));
            }
        }
        if number.push_next(text).is_none() {
            return best;
        }
    }
}

/// Whether some layout starts with a group of this length. Most numbers in a text are dismissed here.
fn starts_card_layout(length: usize) -> bool {
    matches!(length, 4 | 6 | 8 | 12..=19)
}

fn is_card_layout(lengths: &[u8]) -> bool {
    matches!(
        lengths,
        [12..=19]
            | [4, 4, 4..=7]
            | [4, 4, 4, 1..=7]
            | [4, 4, 4, 4, 1..=3]
            | [4, 6, 4 | 5]
            | [4, 3, 3, 3]
            | [6, 13]
            | [8, 8]
    )
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weighted =
        digits
            .iter()
            .rev()
            .enumerate()
            .map(|(place, &digit)| match (place % 2, digit) {
                (0, _) => digit,
                (_, 0..=4) => digit * 2,
                _ => digit * 2 - 9,
            });
    weighted.map(u32::from).sum::<u32>() % 10 == 0
}

/// Whether a network issues numbers with this prefix and length.
fn is_issued(number: &Groups) -> bool {
    let length = number.digits().len();
    match number.value(0..4) {
        // Visa
        4000..=4999 => matches!(length, 13 | 16 | 19),
        // Mastercard
        2221..=2720 | 5100..=5599 => length == 16,
        // American Express, and JCB's older ranges
        3400..=3499 | 3700..=3799 | 1800 | 2131 => length == 15,
        // Diners Club
        3000..=3059 | 3095 | 3600..=3699 | 3800..=3999 => matches!(length, 14 | 16 | 19),
        // Maestro's own prefixes
        5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 6761..=6763 => true,
        // Mir, JCB, and the ranges that Discover, UnionPay, Maestro, RuPay, Elo and Verve share
        2200..=2205 | 3500..=3599 | 5000..=5099 | 5600..=6999 => length >= 16,
        // RuPay, UzCard, Troy and Humo
        8100..=8299 | 8600 | 9792 | 9860 => length == 16,
        _ => false,
    }
}
