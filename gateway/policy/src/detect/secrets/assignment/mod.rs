//! Values that are assigned to a secret's name, in configuration, source code and logs.

mod code;
mod operator;
mod quoted;
mod unquoted;

use std::ops::Range;

use super::name::{self, SecretKind};
use super::randomness::JUDGED_LENGTH;
use super::{authorization, value};
use crate::detect::text::Text;
use operator::Operator;
use quoted::Quote;

/// A secret's name and its operator, in a text.
struct Assignment<'a> {
    text: Text<'a>,
    name: Range<usize>,
    kind: SecretKind,
    operator: Operator,
}

/// Reads the secret that is assigned to `name`, if there is one.
pub(super) fn read(text: Text<'_>, name: Range<usize>) -> Option<Range<usize>> {
    let (operator, start) = operator::read(text, &name)?;
    let kind = name::classify_in(text, &name)?;
    let quote = Quote::at(text, start);
    let start = quote.map_or(start, |quote| quote.content);
    let assignment = Assignment {
        text,
        name,
        kind,
        operator,
    };
    read_after_scheme(text, start, kind).or_else(|| match quote {
        Some(quote) => quoted::read(&assignment, quote),
        None => unquoted::read(&assignment, start),
    })
}

/// Judges a value whose bounds are known: that of a JSON member or a cell.
pub(super) fn read_whole(
    text: Text<'_>,
    range: Range<usize>,
    kind: SecretKind,
) -> Option<Range<usize>> {
    let end = text.run_start(range.end, range.len(), |byte| matches!(byte, b'\n' | b'\r'));
    let range = range.start..end;
    read_after_scheme(text.truncated(end), range.start, kind)
        .or_else(|| value::is_secret(text.slice(range.clone()), kind).then_some(range))
}

/// Reads a value such as `Bearer ...`, whose first word is not secret.
fn read_after_scheme(text: Text<'_>, start: usize, kind: SecretKind) -> Option<Range<usize>> {
    if kind == SecretKind::Password {
        return None;
    }
    authorization::read_credentials(text, start, Some(kind))
}

impl Assignment<'_> {
    fn name(&self) -> &[u8] {
        self.text.slice(self.name.clone())
    }

    /// Whether `value` only spells the name or its end again, as in `CLIENT_SECRET = "clientSecret"`.
    fn repeats_name(&self, value: &[u8]) -> bool {
        fn spelling(name: &[u8]) -> impl Iterator<Item = u8> {
            name.iter()
                .rev()
                .filter(|byte| byte.is_ascii_alphanumeric())
                .map(u8::to_ascii_lowercase)
        }
        let mut in_name = spelling(self.name());
        spelling(value).next().is_some() && spelling(value).all(|byte| in_name.next() == Some(byte))
    }

    /// Reads the value at `start`, if `is_data` accepts it and it is a secret. Only then is it
    /// followed to its end, which keeps the search linear.
    fn read_value(
        &self,
        start: usize,
        end_in: impl Fn(Text<'_>) -> usize,
        is_data: impl Fn(Range<usize>) -> bool,
    ) -> Option<Range<usize>> {
        let judged = start..end_in(self.text.truncated(start + JUDGED_LENGTH));
        let value = self.text.slice(judged.clone());
        let is_secret =
            is_data(judged) && !self.repeats_name(value) && value::is_secret(value, self.kind);
        is_secret.then(|| start..end_in(self.text))
    }
}
