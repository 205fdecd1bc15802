//! Matching globs and URI templates.

use std::borrow::Cow;
use std::ops::Range;

use mcp_pep_wire::case::fold;
use percent_encoding::percent_decode_str;

use super::encoded_slash::{are_admitted, folded_with_plain_slashes};
use super::host::host_parts;
use super::matcher::locate;
use super::overlap::overlap;
use super::syntax::{self, Part};
use super::uri::{ENCODED_SLASH, authority, has_encoded_slash};
use super::{Kind, Target};

/// A private-use character. No pattern names it, so only a wildcard can match it.
const UNNAMED: &str = "\u{e000}";
const UNNAMED_PATH: &str = "\u{e000}/\u{e000}";

/// A glob or a URI template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    parts: Vec<Part>,
    folded: Vec<Part>,
    /// This is `folded` with `/` for `%2F`, where a URI pattern has one.
    with_plain_slashes: Option<Vec<Part>>,
    host: Option<Vec<Part>>,
}

/// The variables of a matched template; `None` where there is more than one way to read them.
pub(crate) type Bindings<'a> = Option<Vec<(&'a str, Cow<'a, str>)>>;

impl Pattern {
    pub(crate) fn parse(kind: Kind, text: &str) -> Result<Self, String> {
        let parts = if kind == Kind::Resource {
            syntax::resource(text)?
        } else {
            syntax::glob(text)?
        };
        Ok(Self::new(kind, text, parts))
    }

    /// A server's template, in which any expression of RFC 6570 may stand.
    pub(crate) fn of_server_template(text: &str) -> Option<Self> {
        Some(Self::new(
            Kind::Resource,
            text,
            syntax::server_template(text)?,
        ))
    }

    /// One name, whatever characters it has.
    pub(crate) fn exactly(kind: Kind, name: &str) -> Self {
        Self::new(kind, name, vec![Part::Literal(name.to_owned())])
    }

    fn new(kind: Kind, text: &str, parts: Vec<Part>) -> Self {
        let fold_part = |part: &Part| match part {
            Part::Literal(text) => Part::Literal(fold(text).into_owned()),
            wildcard => wildcard.clone(),
        };
        let mut host = None;
        let mut with_plain_slashes = None;
        if kind == Kind::Resource {
            host = host_parts(&parts);
            with_plain_slashes = folded_with_plain_slashes(&parts);
        }
        Self {
            kind,
            text: text.to_owned(),
            folded: parts.iter().map(fold_part).collect(),
            with_plain_slashes,
            host,
            parts,
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        matches!(self.parts.as_slice(), [Part::Literal(_)])
    }

    /// The longest text that every match contains, in folded case.
    pub(crate) fn anchor(&self) -> Option<&str> {
        let literals = self.folded.iter().filter_map(|part| match part {
            Part::Literal(text) => Some(text.as_str()),
            _ => None,
        });
        if self.with_plain_slashes.is_some() {
            return literals
                .flat_map(|text| text.split("%2f"))
                .max_by_key(|text| text.len());
        }
        literals.max_by_key(|text| text.len())
    }

    /// Whether every match, in folded case, is the anchor itself.
    pub(super) fn is_only_anchor(&self) -> bool {
        self.is_exact() && self.with_plain_slashes.is_none()
    }

    pub(crate) fn has_variables(&self) -> bool {
        self.variables().next().is_some()
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The variables' values, if `text` matches. `any_case` is for restricting rules, which match
    /// as widely as they can.
    pub(crate) fn matches<'a>(&'a self, text: &'a str, any_case: bool) -> Option<Bindings<'a>> {
        if let Some(spans) = locate(&self.parts, text) {
            let is_match = any_case
                || (self.matches_host(text) && self.admits_slashes(text, spans.as_deref()));
            return is_match.then(|| self.bind(text, spans));
        }
        if !any_case {
            return None;
        }
        let folded = fold(text);
        let spans = locate(&self.folded, &folded)
            .or_else(|| locate(self.with_plain_slashes.as_ref()?, &folded))?;
        // Outside ASCII, folding moves the offsets.
        let spans = spans.filter(|spans| spans.is_empty() || text.is_ascii());
        Some(self.bind(text, spans))
    }

    /// Whether some spelling of the target's name matches, in any letter case.
    pub(crate) fn matches_any_spelling(&self, target: Target<'_>) -> bool {
        target
            .spellings()
            .any(|name| self.matches(name, true).is_some())
    }

    /// Pairs each variable with the decoded text of its span.
    fn bind<'a>(&'a self, text: &'a str, spans: Option<Vec<Range<usize>>>) -> Bindings<'a> {
        let mut bindings = Vec::new();
        for (name, span) in self.variables().zip(spans?) {
            let value = percent_decode_str(text.get(span)?).decode_utf8().ok()?;
            bindings.push((name, value));
        }
        Some(bindings)
    }

    /// Whether the URI's host alone matches the pattern's. Its path or user info must not do so
    /// instead.
    fn matches_host(&self, uri: &str) -> bool {
        let Some(parts) = &self.host else { return true };
        // Once decoded, a slash would end the host early.
        let host = authority(uri)
            .filter(|authority| !authority.contains(ENCODED_SLASH))
            .and_then(|authority| authority.rsplit('@').next());
        host.is_some_and(|host| locate(parts, host).is_some())
    }

    /// `variables` is `None` where they can be read in more than one way.
    fn admits_slashes(&self, text: &str, variables: Option<&[Range<usize>]>) -> bool {
        self.kind != Kind::Resource
            || !has_encoded_slash(text)
            || are_admitted(&self.parts, text, variables.unwrap_or_default())
    }

    /// Whether this pattern matches every URI that `template` can stand for.
    pub(crate) fn covers(&self, template: &Self, any_case: bool) -> bool {
        let matches = |sample: String| self.matches(&sample, any_case).is_some();
        matches(template.sample(UNNAMED, UNNAMED, ""))
            && matches(template.sample(UNNAMED, UNNAMED_PATH, UNNAMED_PATH))
    }

    /// A readable text that this pattern matches.
    pub(crate) fn example(&self) -> String {
        self.sample("x", "example", "example")
    }

    /// A text that this pattern matches, with `single` for each `?` and `{name}`, `spanning` for
    /// each `{+name}`, and `any` for each `*`.
    fn sample(&self, single: &str, spanning: &str, any: &str) -> String {
        let texts = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text.as_str(),
            Part::One
            | Part::Variable {
                crosses_slashes: false,
                ..
            } => single,
            Part::Variable {
                crosses_slashes: true,
                ..
            } => spanning,
            Part::Any => any,
        });
        texts.collect()
    }

    /// Whether some text matches both patterns.
    pub(crate) fn overlaps(&self, other: &Self, any_case: bool) -> bool {
        if any_case {
            overlap(&self.folded, &other.folded)
        } else {
            overlap(&self.parts, &other.parts)
        }
    }
}
