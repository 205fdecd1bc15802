//! International bank account numbers (ISO 13616).

use std::ops::Range;

use super::number::separator;
use super::text::Text;

pub(super) fn find(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    let mut at = 2;
    while let Some(digit) = text.next_digit(at) {
        at = text.run_end(digit, |byte| byte.is_ascii_digit());
        if at - digit >= 2
            && let Some(end) = read(text, digit - 2)
        {
            found.push(digit - 2..end);
            at = end;
        }
    }
}

fn read(text: Text<'_>, start: usize) -> Option<usize> {
    let country = [text.byte(start), text.byte(start + 1)].map(|byte| byte.to_ascii_uppercase());
    let length = length_in(country)?;
    if !text.starts_word(start) && !text.has(start.wrapping_sub(4), "IBAN") {
        return None;
    }
    let mut end = start + 4;
    let mut remainder = 0;
    let mut has_dash = false;
    for _ in 4..length {
        if let Some((kind, next)) = separator(text, end) {
            has_dash |= kind == b'-';
            end = next;
        }
        remainder = append(remainder, text.byte(end))?;
        end += 1;
    }
    // The country and the check digits count last.
    for &byte in text.slice(start..start + 4) {
        remainder = append(remainder, byte)?;
    }
    // One in 97 stretches of a UUID or of Base64 has the right remainder.
    let is_in_uuid = has_dash && (text.back(start, 1) == b'-' || text.byte(end) == b'-');
    let has_letter = |test: fn(&u8) -> bool| text.slice(start + 4..end).iter().any(test);
    let has_both_cases = || {
        has_letter(u8::is_ascii_uppercase)
            && has_letter(u8::is_ascii_lowercase)
            && text.slice(start..end).iter().all(u8::is_ascii_alphanumeric)
    };
    (remainder == 1 && text.ends_word(end) && !is_in_uuid && !has_both_cases()).then_some(end)
}

/// The remainder modulo 97 after one more character. The letters count from 10 to 35.
fn append(remainder: u32, byte: u8) -> Option<u32> {
    let value = char::from(byte).to_digit(36)?;
    let shift = if value < 10 { 10 } else { 100 };
    Some((remainder * shift + value) % 97)
}

fn length_in(country: [u8; 2]) -> Option<usize> {
    Some(match &country {
        b"NO" => 15,
        b"BE" => 16,
        b"DK" | b"FI" | b"FK" | b"FO" | b"GL" | b"NL" | b"SD" => 18,
        b"MK" | b"SI" => 19,
        b"AT" | b"BA" | b"EE" | b"KZ" | b"LT" | b"LU" | b"MN" | b"XK" => 20,
        b"CH" | b"HR" | b"LI" | b"LV" => 21,
        b"BG" | b"BH" | b"CR" | b"DE" | b"GB" | b"GE" | b"IE" | b"ME" | b"RS" | b"VA" => 22,
        b"AE" | b"GI" | b"IL" | b"IQ" | b"OM" | b"SO" | b"TL" => 23,
        b"AD" | b"CZ" | b"ES" | b"MD" | b"PK" | b"RO" | b"SA" | b"SE" | b"SK" | b"TN" | b"VG" => 24,
        b"LY" | b"PT" | b"ST" => 25,
        b"IS" | b"TR" => 26,
        b"BI" | b"DJ" | b"FR" | b"GR" | b"IT" | b"MC" | b"MR" | b"SM" => 27,
        b"AL" | b"AZ" | b"BY" | b"CY" | b"DO" | b"GT" | b"HN" | b"HU" | b"LB" | b"NI" | b"PL"
        | b"SV" => 28,
        b"BR" | b"EG" | b"PS" | b"QA" | b"UA" => 29,
        b"JO" | b"KW" | b"MU" | b"YE" => 30,
        b"MT" | b"SC" => 31,
        b"LC" => 32,
        b"RU" => 33,
        _ => return None,
    })
}
