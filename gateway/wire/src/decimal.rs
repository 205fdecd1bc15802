use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

/// An exact number of any precision: `0.<digits> × 10^exponent`, with no zero at either end of
/// `digits`. Zero has no digits.
#[derive(Clone, Debug)]
pub struct Decimal<'a> {
    negative: bool,
    /// As they were spelled, so a point may stand among them. It means nothing.
    digits: Cow<'a, str>,
    exponent: i64,
}

/// Past this, a server that reads doubles sees zero or infinity.
const DOUBLE_RANGE: std::ops::RangeInclusive<i64> = -306..=308;

impl<'a> Decimal<'a> {
    /// Reads a number in JSON's grammar. `None` for other text, and outside a double's range.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (negative, unsigned) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let (mantissa, power) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, power)) => (mantissa, power.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let (whole, fraction) = match mantissa.split_once('.') {
            Some((whole, fraction)) => (whole, is_digits(fraction).then_some(fraction)?),
            None => (mantissa, ""),
        };
        if !is_digits(whole) || (whole.len() > 1 && whole.starts_with('0')) {
            return None;
        }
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
            return Some(Self { negative: false, digits, exponent: 0 });
        }
        let exponent = point + i64::from(power);
        DOUBLE_RANGE.contains(&exponent).then_some(Self { negative, digits, exponent })
    }

    pub fn into_owned(self) -> Decimal<'static> {
        Decimal { digits: Cow::Owned(self.digits.into_owned()), ..self }
    }

    pub fn borrowed(&self) -> Decimal<'_> {
        Decimal { digits: Cow::Borrowed(&self.digits), ..*self }
    }

    /// One spelling for each value, as `Display` gives, but never much longer than any other.
    pub(crate) fn compact(&self) -> String {
        match self.exponent {
            -20..=20 => self.to_string(),
            exponent => {
                format!("{}0.{}e{exponent}", if self.negative { "-" } else { "" }, self.bare_digits())
            }
        }
    }

    /// What `Display` gives, with no copy if it was spelled so.
    pub fn spelled(self) -> Cow<'a, str> {
        let point = self.digits.bytes().position(|byte| byte == b'.').unwrap_or(self.digits.len());
        if self.sign() > 0 && self.exponent == point as i64 { self.digits } else { self.to_string().into() }
    }

    fn bare_digits(&self) -> String {
        self.digits.replace('.', "")
    }

    fn each_digit(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(u8::is_ascii_digit)
    }

    fn sign(&self) -> i8 {
        if self.negative { -1 } else { i8::from(!self.digits.is_empty()) }
    }
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sign().cmp(&other.sign()).then_with(|| {
            let size =
                self.exponent.cmp(&other.exponent).then_with(|| self.each_digit().cmp(other.each_digit()));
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
        let (digits, width) = (self.bare_digits(), self.exponent.unsigned_abs() as usize);
        match digits.split_at_checked(width) {
            _ if digits.is_empty() => out.write_str("0"),
            _ if self.exponent <= 0 => write!(out, "0.{:0<width$}{digits}", ""),
            Some((whole, fraction)) if !fraction.is_empty() => write!(out, "{whole}.{fraction}"),
            _ => write!(out, "{digits:0<width$}"),
        }
    }
}
