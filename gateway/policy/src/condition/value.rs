//! What conditions compare, whether it comes from a call, a token or the policy.

use std::borrow::Cow;

use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::{self, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Literal {
    Text(String),
    Number(Decimal<'static>),
    Bool(bool),
    List(Vec<Literal>),
}

impl Literal {
    pub(crate) fn value(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Number(number) => Value::Number(number.borrowed()),
            Self::Bool(flag) => Value::Bool(*flag),
            Self::List(items) => Value::List(List::Literals(items)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Text(Cow<'a, str>),
    Number(Decimal<'a>),
    Bool(bool),
    List(List<'a>),
    /// An object, a null in a list, or a number that no double can represent.
    Other(json::Value<'a>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum List<'a> {
    Json(json::Value<'a>),
    Literals(&'a [Literal]),
    Texts(&'a [String]),
}

impl<'a> Value<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text))
    }

    pub(crate) fn of_json(value: json::Value<'a>) -> Self {
        let read = match value.kind() {
            Kind::String => value.text().map(Self::Text),
            Kind::Number => Decimal::parse(value.raw()).map(Self::Number),
            Kind::Bool => Some(Self::Bool(value.raw() == "true")),
            Kind::Array => Some(Self::List(List::Json(value))),
            Kind::Null | Kind::Object => None,
        };
        read.unwrap_or(Self::Other(value))
    }

    /// A list's elements, or any other value alone.
    pub(crate) fn each(&self) -> impl Iterator<Item = Self> {
        let (json, literals, texts, alone) = match self {
            Self::List(List::Json(array)) => (Some(*array), &[][..], &[][..], None),
            Self::List(List::Literals(items)) => (None, *items, &[][..], None),
            Self::List(List::Texts(items)) => (None, &[][..], *items, None),
            _ => (None, &[][..], &[][..], Some(self.clone())),
        };
        let json = json
            .into_iter()
            .flat_map(json::Value::elements)
            .map(Self::of_json);
        json.chain(literals.iter().map(Literal::value))
            .chain(texts.iter().map(|text| Self::text(text)))
            .chain(alone)
    }

    pub(crate) fn number(&self, from_text: bool) -> Option<Decimal<'_>> {
        match self {
            Self::Number(number) => Some(number.borrowed()),
            // `parseInt` reads "1e5" as 1, so a string may not have an exponent.
            Self::Text(text) if from_text && !text.contains(['e', 'E']) => Decimal::parse(text),
            _ => None,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Text(_) => "a string",
            Self::Number(_) => "a number",
            Self::Bool(_) => "true or false",
            Self::List(_) => "a list",
            Self::Other(_) => "a string, a number, true or false",
        }
    }

    /// The type of a list's first element, or of any other value. An empty list counts as strings.
    pub(crate) fn element_type_name(&self) -> &'static str {
        self.each()
            .next()
            .map_or("a string", |item| item.type_name())
    }

    /// A string or a number as a set of known values holds it. A number that a server would round
    /// to a neighbouring integer is no such value.
    pub(crate) fn as_member(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(json::quoted(text)),
            Self::Number(number) if !number.is_rounded_integer() => Some(number.to_string()),
            _ => None,
        }
    }

    /// One spelling for each value, for keys and records.
    pub(crate) fn canonical_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.spelled(),
            Self::Bool(flag) => if flag { "true" } else { "false" }.into(),
            Self::Other(json) | Self::List(List::Json(json)) => json.raw().into(),
            list @ Self::List(_) => list
                .each()
                .map(Self::canonical_text)
                .collect::<Vec<_>>()
                .join(" ")
                .into(),
        }
    }
}
