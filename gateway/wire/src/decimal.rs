//! Exact decimal numbers, and comparisons that notice where rounding to a double would matter.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

/// An exact number of any precision: `0.<digits> × 10^exponent`, with no zero at either end of
/// `digits`. Zero has no digits.
#[derive(Clone, Debug)]
pub struct Decimal<'a> {
    negative: bool,
    /// The significant digits, borrowed as written. A decimal point among them is ignored.
    digits: Cow<'a, str>,
    exponent: i64,
    /// Whether it was written with a point or an exponent. Python reads such a number as a double,
    /// and any other exactly.
    is_float_syntax: bool,
}

/// The exponents that a double can represent. Outside them, a server reads zero or infinity.
const DOUBLE_RANGE: std::ops::RangeInclusive<i64> = -306..=308;
/// The most digits at which a double tells all numbers apart, and represents all integers exactly.
const MAX_SAFE_DIGITS: i64 = 15;
/// Beyond this many digits, rounding to a double depends only on whether another digit follows.
const MAX_ROUNDING_DIGITS: usize = 768;

impl<'a> Decimal<'a> {
    /// Reads a number in JSON's grammar. `None` for other text, and outside a double's range.
    pub fn parse(text: &'a str) -> Option<Self> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, power) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, power)) => (mantissa, power.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let is_digits =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let (whole, fraction) = match mantissa.split_once('.') {
            Some((whole, fraction)) if is_digits(fraction) => (whole, fraction),
            Some(_) => return None,
            None => (mantissa, ""),
        };
        if !is_digits(whole) || (whole.len() > 1 && whole.starts_with('0')) {
            return None;
        }
        let is_float_syntax = whole.len() < unsigned.len();
        let fraction = fraction.trim_end_matches('0');
        let (digits, point) = if whole == "0" {
            let digits = fraction.trim_start_matches('0');
            (digits, digits.len() as i64 - fraction.len() as i64)
        } else if fraction.is_empty() {
            (whole.trim_end_matches('0'), whole.len() as i64)
        } else {
            (mantissa.trim_end_matches('0'), whole.len() as i64)
        };
        let digits = Cow::Borrowed(digits);
        if digits.is_empty() {
            return Some(Self {
                negative: false,
                digits,
                exponent: 0,
                is_float_syntax,
            });
        }
        let exponent = point + i64::from(power);
        DOUBLE_RANGE.contains(&exponent).then_some(Self {
            negative,
            digits,
            exponent,
            is_float_syntax,
        })
    }

    /// Whether `test` holds of the order of two numbers. `None` if that depends on whether they are
    /// read exactly or as doubles.
    pub fn compare(&self, other: &Self, test: impl Fn(Ordering) -> bool) -> Option<bool> {
        let holds = test(self.cmp(other));
        if (self.is_short() && other.is_short()) || self.is_far_from(other) {
            return Some(holds);
        }
        // Rounding keeps the order of two numbers, unless it makes them equal.
        if self.to_double() != other.to_double() {
            return Some(holds);
        }
        let as_python_reads = match (self.is_float_syntax, other.is_float_syntax) {
            (true, false) => self.nearest_whole_double()?.cmp(other),
            (false, true) => self.cmp(&other.nearest_whole_double()?),
            _ => Ordering::Equal,
        };
        (test(Ordering::Equal) == holds && test(as_python_reads) == holds).then_some(holds)
    }

    /// Whether this is an integer such as `9007199254740993.0`, which even a server with exact
    /// integers reads as another one.
    pub fn is_rounded_integer(&self) -> bool {
        self.is_float_syntax
            && self.exponent > MAX_SAFE_DIGITS
            && self.is_integer()
            && self
                .nearest_whole_double()
                .is_none_or(|rounded| rounded != *self)
    }

    pub fn is_integer(&self) -> bool {
        self.digit_bytes().count() as i64 <= self.exponent
    }

    fn is_short(&self) -> bool {
        self.digits.len() as i64 <= MAX_SAFE_DIGITS && self.exponent <= MAX_SAFE_DIGITS
    }

    /// Whether the leading digits show that the two cannot round to one double. This spares a
    /// conversion for each element of a long list.
    fn is_far_from(&self, other: &Self) -> bool {
        if self.sign() != other.sign() {
            return true;
        }
        let scale = self.exponent.max(other.exponent);
        self.leading_digits(scale)
            .abs_diff(other.leading_digits(scale))
            > 1
    }

    /// The first [`MAX_SAFE_DIGITS`] digits as an integer, when written with the exponent `scale`.
    fn leading_digits(&self, scale: i64) -> u64 {
        let count = usize::try_from(MAX_SAFE_DIGITS - (scale - self.exponent)).unwrap_or(0);
        let padded = self.digit_bytes().chain(std::iter::repeat(b'0'));
        let mut leading = 0;
        for digit in padded.take(count) {
            leading = leading * 10 + u64::from(digit - b'0');
        }
        leading
    }

    fn to_double(&self) -> f64 {
        let mut text = String::from(if self.negative { "-0." } else { "0." });
        let mut digits = self.digit_bytes();
        text.extend(digits.by_ref().take(MAX_ROUNDING_DIGITS).map(char::from));
        // The last digit is never zero, so whatever is left makes the number larger.
        text.push(if digits.next().is_some() { '1' } else { '0' });
        format!("{text}e{}", self.exponent)
            .parse()
            .unwrap_or(f64::NAN)
    }

    /// The exact value of the nearest double, where that double is an integer.
    fn nearest_whole_double(&self) -> Option<Decimal<'static>> {
        Decimal::parse(&format!("{:.0}", self.to_double())).map(Decimal::into_owned)
    }

    pub fn into_owned(self) -> Decimal<'static> {
        Decimal {
            digits: Cow::Owned(self.digits.into_owned()),
            ..self
        }
    }

    pub fn borrowed(&self) -> Decimal<'_> {
        Decimal {
            digits: Cow::Borrowed(&self.digits),
            ..*self
        }
    }

    /// The canonical spelling: that of `Display`, or an exponent where that would be very long. An
    /// integer that its spelling rounds counts as another value.
    pub(crate) fn compact(&self) -> String {
        if (-20..=20).contains(&self.exponent) && !self.is_rounded_integer() {
            return self.to_string();
        }
        let sign = if self.negative { "-" } else { "" };
        format!("{sign}0.{}e{}", self.bare_digits(), self.exponent)
    }

    /// The text that `Display` gives. It is not copied if the number was written that way.
    pub fn spelled(self) -> Cow<'a, str> {
        let point = self.digits.bytes().position(|byte| byte == b'.');
        let point = point.unwrap_or(self.digits.len());
        if self.sign() > 0 && self.exponent == point as i64 {
            self.digits
        } else {
            self.to_string().into()
        }
    }

    fn bare_digits(&self) -> String {
        self.digits.replace('.', "")
    }

    fn digit_bytes(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(u8::is_ascii_digit)
    }

    fn sign(&self) -> i8 {
        if self.negative {
            -1
        } else {
            i8::from(!self.digits.is_empty())
        }
    }
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sign().cmp(&other.sign()).then_with(|| {
            let size = self
                .exponent
                .cmp(&other.exponent)
                .then_with(|| self.digit_bytes().cmp(other.digit_bytes()));
            if self.negative { size.reverse() } else { size }
        })
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal<'_> {}

impl PartialOrd for Decimal<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// One spelling for each value: plain digits, with no exponent and no spare zero.
impl fmt::Display for Decimal<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.negative {
            out.write_str("-")?;
        }
        let digits = self.bare_digits();
        let width = self.exponent.unsigned_abs() as usize;
        if digits.is_empty() {
            return out.write_str("0");
        }
        if self.exponent <= 0 {
            return write!(out, "0.{:0<width$}{digits}", "");
        }
        match digits.split_at_checked(width) {
            Some((whole, fraction)) if !fraction.is_empty() => write!(out, "{whole}.{fraction}"),
            _ => write!(out, "{digits:0<width$}"),
        }
    }
}
