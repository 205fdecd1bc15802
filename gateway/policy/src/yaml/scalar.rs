//! Single values, as people type them. Where a spelling has two readings, it is an error.

use std::time::Duration;

use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::{Depth, Document, quoted};

use super::{Content, Node, Problem};

const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

impl Node<'_> {
    /// The text, if it stands without quotes.
    pub(crate) fn unquoted(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar {
                text,
                quoted: false,
            } => Some(text),
            _ => None,
        }
    }

    /// The value as JSON. A number that JSON can spell keeps its spelling.
    pub fn to_json(&self) -> Result<String, Problem> {
        match &self.content {
            Content::Null => Ok("null".to_owned()),
            Content::Scalar { text, quoted: true } => Ok(quoted(text)),
            Content::Scalar { text, .. } => Ok(unquoted_to_json(text)),
            Content::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_json).collect::<Result<_, _>>()?;
                Ok(format!("[{}]", items.join(",")))
            }
            Content::Map(entries) => {
                let mut members = Vec::new();
                for (key, value) in entries {
                    members.push(format!("{}:{}", quoted(key.text()?), value.to_json()?));
                }
                Ok(format!("{{{}}}", members.join(",")))
            }
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            Ok("true") => Ok(true),
            Ok("false") => Ok(false),
            _ => Err(self.problem("expected `true` or `false`")),
        }
    }

    pub fn number(&self) -> Result<Decimal<'static>, Problem> {
        let text = self.text().map_err(|_| self.expected("a number"))?;
        number(text).ok_or_else(|| {
            self.problem(format!("`{text}` is not a number"))
                .hint("write digits with no leading zero, comma or unit: 10000, 10_000 or 0.25")
        })
    }

    /// A whole number above zero.
    pub fn count<T: TryFrom<u64>>(&self) -> Result<T, Problem> {
        let Ok(count @ 1..) = self.number()?.to_string().parse::<u64>() else {
            return Err(self.problem("expected a whole number above zero"));
        };
        T::try_from(count).map_err(|_| self.problem("this number is too large"))
    }

    pub fn duration(&self) -> Result<Duration, Problem> {
        duration(self.text()?).ok_or_else(|| {
            self.problem("expected a time above zero")
                .hint("write 500ms, 30s, 5m, 24h or 90d")
        })
    }

    pub fn size(&self) -> Result<usize, Problem> {
        size(self.text()?).ok_or_else(|| {
            self.problem("expected a size above zero")
                .hint("write 512KiB, 16MiB or 1GiB")
        })
    }
}

fn unquoted_to_json(text: &str) -> String {
    if Document::parse(text.as_bytes(), Depth::whole(0)).is_ok() {
        text.to_owned()
    } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        text.to_lowercase()
    } else if let Some(number) = number(text) {
        number.to_string()
    } else {
        quoted(text)
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (amount, unit) = split_quantity(text)?;
    let seconds = amount * unit_of_time(unit)?.as_secs_f64();
    let duration = Duration::try_from_secs_f64(seconds).ok()?;
    (!duration.is_zero() && duration <= MAX_DURATION).then_some(duration)
}

fn size(text: &str) -> Option<usize> {
    let (amount, unit) = split_quantity(text)?;
    let unit: u32 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" | "ki" => 1 << 10,
        "mib" | "mi" => 1 << 20,
        "gib" | "gi" => 1 << 30,
        _ => return None,
    };
    let bytes = amount * f64::from(unit);
    (1.0..=1e15).contains(&bytes).then_some(bytes as usize)
}

/// A number as YAML spells it: JSON's grammar, and also `+1`, `.5` and `10_000`.
fn number(text: &str) -> Option<Decimal<'static>> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    if unsigned.starts_with(['_', '-']) {
        return None;
    }
    let zero = if unsigned.starts_with('.') { "0" } else { "" };
    Decimal::parse(&[sign, zero, &unsigned.replace('_', "")].concat()).map(Decimal::into_owned)
}

/// An amount and its unit: `1.5 h`.
fn split_quantity(text: &str) -> Option<(f64, &str)> {
    let (amount, unit) =
        text.split_at_checked(text.find(char::is_alphabetic).unwrap_or(text.len()))?;
    Some((number(amount.trim())?.to_string().parse().ok()?, unit))
}

pub(crate) fn unit_of_time(unit: &str) -> Option<Duration> {
    let seconds = match unit {
        "ms" => return Some(Duration::from_millis(1)),
        "s" | "sec" | "secs" | "second" | "seconds" => 1,
        "m" | "min" | "mins" | "minute" | "minutes" => 60,
        "h" | "hr" | "hour" | "hours" => 3_600,
        "d" | "day" | "days" => 86_400,
        "w" | "week" | "weeks" => 7 * 86_400,
        _ => return None,
    };
    Some(Duration::from_secs(seconds))
}
