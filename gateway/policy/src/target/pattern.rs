//! Matching globs and URI templates.

use std::borrow::Cow;
use std::ops::Range;

use mcp_pep_wire::case::fold;
use percent_encoding::percent_decode_str;

use super::Kind;
use super::host::host_parts;
use super::syntax::{self, Part};
use super::uri::authority;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    parts: Vec<Part>,
    folded: Vec<Part>,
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

    /// One name, whatever characters it holds.
    pub(crate) fn exactly(kind: Kind, name: &str) -> Self {
        Self::new(kind, name, vec![Part::Literal(name.to_owned())])
    }

    fn new(kind: Kind, text: &str, parts: Vec<Part>) -> Self {
        let fold_part = |part: &Part| match part {
            Part::Literal(text) => Part::Literal(fold(text).into_owned()),
            wildcard => wildcard.clone(),
        };
        let host = if kind == Kind::Resource {
            host_parts(&parts)
        } else {
            None
        };
        Self {
            kind,
            text: text.to_owned(),
            folded: parts.iter().map(fold_part).collect(),
            host,
            parts,
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        matches!(self.parts.as_slice(), [Part::Literal(_)])
    }

    /// The longest text that every match holds, in folded case.
    pub(crate) fn anchor(&self) -> Option<&str> {
        let literals = self.folded.iter().filter_map(|part| match part {
            Part::Literal(text) => Some(text.as_str()),
            _ => None,
        });
        literals.max_by_key(|text| text.len())
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// `any_case` is for rules that take away, which match as widely as they can.
    pub(crate) fn matches<'a>(&'a self, text: &'a str, any_case: bool) -> Option<Bindings<'a>> {
        let decoded = |span: Range<usize>| percent_decode_str(text.get(span)?).decode_utf8().ok();
        let bind = |spans: Option<Vec<Range<usize>>>| {
            self.variables()
                .zip(spans?)
                .map(|(name, span)| Some((name, decoded(span)?)))
                .collect()
        };
        if let Some(spans) = locate(&self.parts, text) {
            return (any_case || self.matches_host(text)).then(|| bind(spans));
        }
        let spans = any_case.then(|| locate(&self.folded, &fold(text)))??;
        // Outside ASCII, folding moves the offsets.
        Some(bind(
            spans.filter(|spans| spans.is_empty() || text.is_ascii()),
        ))
    }

    /// What a pattern says of the host must not be met by a URI's path or user info instead.
    fn matches_host(&self, uri: &str) -> bool {
        let Some(parts) = &self.host else { return true };
        let host = authority(uri).and_then(|authority| authority.rsplit('@').next());
        host.is_some_and(|host| locate(parts, host).is_some())
    }

    /// Whether this pattern matches every URI that `template` can stand for.
    pub(crate) fn covers(&self, template: &Self, any_case: bool) -> bool {
        // No pattern names this private character, so only a wildcard can match it.
        [("\u{e000}", ""), ("\u{e000}/\u{e000}", "\u{e000}/\u{e000}")]
            .iter()
            .all(|(spanning, any)| {
                let sample = template.parts.iter().map(|part| match part {
                    Part::Literal(text) => text.as_str(),
                    Part::One | Part::Variable { spans: false, .. } => "\u{e000}",
                    Part::Variable { spans: true, .. } => spanning,
                    Part::Any => any,
                });
                self.matches(&sample.collect::<String>(), any_case)
                    .is_some()
            })
    }

    /// Whether some text matches both patterns.
    pub(crate) fn overlaps(&self, other: &Self, any_case: bool) -> bool {
        let (left, right) = if any_case {
            (&self.folded, &other.folded)
        } else {
            (&self.parts, &other.parts)
        };
        if let (Some(Part::Literal(left)), Some(Part::Literal(right))) =
            (left.first(), right.first())
            && !(left.starts_with(right.as_str()) || right.starts_with(left.as_str()))
        {
            return false;
        }
        if let ([Part::Literal(left)], [Part::Literal(right)]) = (left.as_slice(), right.as_slice())
        {
            return left == right;
        }
        let (left, right) = (steps(left), steps(right));
        let mut seen = foldhash::HashSet::default();
        let mut open = vec![(0, 0)];
        while let Some((at_left, at_right)) = open.pop() {
            let (ours, theirs) = (left.get(at_left), right.get(at_right));
            if ours.is_none() && theirs.is_none() {
                return true;
            }
            if !seen.insert((at_left, at_right)) {
                continue;
            }
            open.extend(
                ours.filter(|step| step.repeats)
                    .map(|_| (at_left + 1, at_right)),
            );
            open.extend(
                theirs
                    .filter(|step| step.repeats)
                    .map(|_| (at_left, at_right + 1)),
            );
            if let (Some(ours), Some(theirs)) = (ours, theirs)
                && ours.intersects(theirs)
            {
                open.push((
                    at_left + usize::from(!ours.repeats),
                    at_right + usize::from(!theirs.repeats),
                ));
            }
        }
        false
    }
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b'/' | b'?' | b'#')
}

/// One character of a pattern, or a run of them.
struct Step {
    only: Option<u8>,
    spans: bool,
    repeats: bool,
}

impl Step {
    fn intersects(&self, other: &Self) -> bool {
        let takes = |step: &Self, byte| {
            step.only
                .map_or(step.spans || !is_delimiter(byte), |only| only == byte)
        };
        self.only.is_none_or(|byte| takes(other, byte))
            && other.only.is_none_or(|byte| takes(self, byte))
    }
}

fn steps(parts: &[Part]) -> Vec<Step> {
    let wild = |spans, repeats| Step {
        only: None,
        spans,
        repeats,
    };
    let mut steps = Vec::new();
    for part in parts {
        match part {
            Part::Literal(text) => steps.extend(text.bytes().map(|byte| Step {
                only: Some(byte),
                ..wild(true, false)
            })),
            Part::One => steps.push(wild(true, false)),
            Part::Any => steps.push(wild(true, true)),
            Part::Variable { spans, .. } => steps.extend([wild(*spans, false), wild(*spans, true)]),
        }
    }
    steps
}

/// If `text` matches: where its variables lie, unless that is ambiguous. Linear in the text.
fn locate(parts: &[Part], text: &str) -> Option<Option<Vec<Range<usize>>>> {
    match parts {
        [Part::Literal(whole)] => return (whole == text).then(|| Some(Vec::new())),
        [Part::Literal(start), ..] if !text.starts_with(start.as_str()) => return None,
        [Part::Literal(_), Part::Any] | [Part::Any] => return Some(Some(Vec::new())),
        _ => {}
    }
    // For each part and each place where it could end: in how many ways, and where it began.
    let width = text.len() + 1;
    let mut table = vec![(0_u8, 0_usize); width * (parts.len() + 1)];
    *table.first_mut()? = (1, 0);
    for (row, part) in parts.iter().enumerate() {
        let (before, after) = table.get_mut(row * width..)?.split_at_mut_checked(width)?;
        let mut open = (0_u8, 0);
        for (at, (ways, _)) in before.iter().copied().enumerate() {
            let rest = text.get(at..).filter(|_| ways > 0);
            let ways = if rest.is_some() { ways } else { 0 };
            let joined = (
                open.0.saturating_add(ways),
                if ways > 0 { at } else { open.1 },
            );
            let (end, entry) = match part {
                Part::Literal(literal)
                    if rest.is_some_and(|rest| rest.starts_with(literal.as_str())) =>
                {
                    (at + literal.len(), (ways, at))
                }
                Part::Literal(_) => continue,
                Part::One => match rest.and_then(|rest| rest.chars().next()) {
                    Some(letter) => (at + letter.len_utf8(), (ways, at)),
                    None => continue,
                },
                Part::Any => (at, joined),
                Part::Variable { spans, .. } => match text.as_bytes().get(at) {
                    Some(byte) if *spans || !is_delimiter(*byte) => (at + 1, joined),
                    Some(_) => (at + 1, (0, 0)),
                    None => continue,
                },
            };
            open = entry;
            *after.get_mut(end)? = entry;
        }
    }
    let (ways, _) = *table.last().filter(|(ways, _)| *ways > 0)?;
    let (mut spans, mut end) = (Vec::new(), text.len());
    for (row, part) in parts.iter().enumerate().rev() {
        let (_, start) = *table.get((row + 1) * width + end)?;
        if matches!(part, Part::Variable { .. }) {
            spans.insert(0, start..end);
        }
        end = start;
    }
    Some((ways == 1 || spans.is_empty()).then_some(spans))
}
