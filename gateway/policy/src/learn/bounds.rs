//! The narrowest conditions that all the seen values of an argument meet.

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_wire::Decimal;

use super::quote::{quote, quote_all};
use crate::Path;
use crate::condition::absolute_segments;
use crate::pins::Pin;

/// An argument with more distinct strings than this is taken for free text.
const MAX_LISTED_STRINGS: usize = 8;
/// Servers round a longer integer in different ways, so its comparison with a bound may be unknown.
const MAX_WHOLE_DIGITS: usize = 15;

/// A revealed argument of one call.
#[derive(Clone, Copy, Debug)]
pub enum SeenValue<'a> {
    Absent,
    String(&'a str),
    /// A number in plain digits.
    Number(&'a str),
    Boolean(bool),
    /// A value that no bound describes, such as a list, or a string that the trail cut short.
    Other,
}

/// The bounds of one target's arguments, by their paths. This has `None` before the first call.
#[derive(Debug, Default)]
pub(super) struct Bounds(Option<BTreeMap<String, Bound>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Bound {
    /// This is `None` if the argument was never sent.
    values: Option<Values>,
    was_absent: bool,
    /// Whether every call had the argument although its pinned schema does not require it.
    is_required_by_rule: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Values {
    Numbers {
        min: Decimal<'static>,
        max: Decimal<'static>,
    },
    Booleans(BTreeSet<bool>),
    Strings(Strings),
}

#[derive(Clone, Debug, PartialEq)]
struct Strings {
    /// The first distinct strings. It has one more than [`MAX_LISTED_STRINGS`] if there were more.
    listed: BTreeSet<String>,
    /// The segments of the deepest folder that has them all, if all are absolute paths.
    folder: Option<Vec<String>>,
    max_length: usize,
}

/// A value for a case.
#[derive(Clone, Debug)]
pub(super) enum Example {
    Text(String),
    /// JSON that YAML reads alike.
    Json(String),
}

impl Bounds {
    /// Drops the bound of each argument that the call does not reveal, since that could be anything.
    pub(super) fn widen(&mut self, arguments: &[(&str, SeenValue<'_>)]) {
        let bounds = self.0.get_or_insert_with(|| {
            let paths = arguments.iter().map(|(path, _)| (*path).to_owned());
            paths.map(|path| (path, Bound::default())).collect()
        });
        bounds.retain(|path, bound| {
            let seen = arguments.iter().find(|(name, _)| name == path);
            seen.is_some_and(|(_, value)| bound.widen(*value))
        });
    }

    /// Drops the bounds that `check` would reject, given each pinned version of the target.
    pub(super) fn fit_to(&mut self, pin: Option<Pin<'_>>) {
        self.0.get_or_insert_default().retain(|text, bound| {
            let Some(path) = Path::of_argument_text(text) else {
                return false;
            };
            let type_name = bound.values.as_ref().map(Values::type_name);
            let mut definitions = pin.into_iter().flat_map(Pin::definitions);
            definitions.all(|definition| {
                let Ok(declared) = definition.schema().find(&path.steps) else {
                    return false;
                };
                bound.is_required_by_rule |= !bound.was_absent && !declared.required;
                declared.may_be_one_of(type_name.as_slice())
            })
        });
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Bound)> {
        let bounds = self.0.iter().flatten();
        bounds.map(|(path, bound)| (path.as_str(), bound))
    }

    /// Whether these bounds admit all that `other` admits.
    pub(super) fn cover(&self, other: &Self) -> bool {
        self.iter().all(|(path, ours)| {
            let theirs = other.0.as_ref().and_then(|bounds| bounds.get(path));
            theirs.is_some_and(|theirs| ours.covers(theirs))
        })
    }

    /// The lines of `when`.
    pub(super) fn conditions(&self) -> Vec<String> {
        let line = |(path, bound): (&str, &Bound)| {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
            let key = if path.chars().all(is_plain) {
                path.to_owned()
            } else {
                quote(path)
            };
            format!("{key}: {{ {} }}", bound.operators())
        };
        self.iter().map(line).collect()
    }
}

impl Bound {
    /// Returns false if no bound admits the value too.
    fn widen(&mut self, value: SeenValue<'_>) -> bool {
        if matches!(value, SeenValue::Absent) {
            self.was_absent = true;
            return true;
        }
        match (&mut self.values, Values::only(value)) {
            (_, None) => false,
            (Some(values), Some(more)) => values.merge(more),
            (None, first) => {
                self.values = first;
                true
            }
        }
    }

    fn covers(&self, other: &Self) -> bool {
        let covers_values = match (&self.values, &other.values) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(ours), Some(theirs)) => ours.cover(theirs),
        };
        covers_values && (self.was_absent || !other.was_absent)
    }

    fn operators(&self) -> String {
        let Some(values) = &self.values else {
            return "exists: false".to_owned();
        };
        let mut operators = values.operators();
        if self.was_absent {
            operators.push_str(", optional: true");
        } else if self.is_required_by_rule {
            operators.push_str(", exists: true");
        }
        operators
    }

    /// A value that was seen, if any was.
    pub(super) fn example_inside(&self) -> Option<Example> {
        Some(match self.values.as_ref()? {
            Values::Numbers { max, .. } => Example::Json(max.to_string()),
            Values::Booleans(seen) => Example::Json(seen.first()?.to_string()),
            Values::Strings(strings) => Example::Text(strings.listed.first()?.clone()),
        })
    }

    /// A value that the bound is unlikely to admit.
    pub(super) fn example_outside(&self) -> Option<Example> {
        Some(match &self.values {
            None => Example::Text("never sent".to_owned()),
            Some(Values::Numbers { max, .. }) => {
                let max: f64 = max.to_string().parse().ok()?;
                Example::Json(((max.floor() + 1.0) as i64).to_string())
            }
            Some(Values::Booleans(seen)) => Example::Json((!seen.first()?).to_string()),
            Some(Values::Strings(strings)) if strings.are_listed() => {
                Example::Text("never sent".to_owned())
            }
            Some(Values::Strings(strings)) => Example::Text(match strings.common_folder() {
                Some(_) => "/never/sent".to_owned(),
                None => "x".repeat(strings.max_length + 1),
            }),
        })
    }
}

impl Values {
    fn only(value: SeenValue<'_>) -> Option<Self> {
        match value {
            SeenValue::Absent | SeenValue::Other => None,
            SeenValue::Boolean(flag) => Some(Self::Booleans(BTreeSet::from([flag]))),
            SeenValue::Number(text) => {
                let number = Decimal::parse(text)?.into_owned();
                let digits = number.to_string();
                let whole = digits.trim_start_matches('-').split('.').next()?;
                (whole.len() <= MAX_WHOLE_DIGITS).then(|| Self::Numbers {
                    min: number.clone(),
                    max: number,
                })
            }
            SeenValue::String(text) => Some(Self::Strings(Strings {
                listed: BTreeSet::from([text.to_owned()]),
                folder: absolute_segments(text)
                    .map(|path| path.into_iter().map(str::to_owned).collect()),
                max_length: text.chars().count(),
            })),
        }
    }

    /// Returns false if the two have different types.
    fn merge(&mut self, other: Self) -> bool {
        match (self, other) {
            (
                Self::Numbers { min, max },
                Self::Numbers {
                    min: low,
                    max: high,
                },
            ) => {
                if low < *min {
                    *min = low;
                }
                if high > *max {
                    *max = high;
                }
            }
            (Self::Booleans(ours), Self::Booleans(theirs)) => ours.extend(theirs),
            (Self::Strings(ours), Self::Strings(theirs)) => ours.merge(theirs),
            _ => return false,
        }
        true
    }

    fn cover(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Numbers { min, max },
                Self::Numbers {
                    min: low,
                    max: high,
                },
            ) => min <= low && high <= max,
            (Self::Booleans(ours), Self::Booleans(theirs)) => theirs.is_subset(ours),
            (Self::Strings(ours), Self::Strings(theirs)) => {
                theirs.are_listed() && theirs.listed.is_subset(&ours.listed)
            }
            _ => false,
        }
    }

    /// The type as a JSON Schema names it.
    fn type_name(&self) -> &'static str {
        match self {
            Self::Numbers { .. } => "number",
            Self::Booleans(_) => "boolean",
            Self::Strings(_) => "string",
        }
    }

    fn operators(&self) -> String {
        match self {
            Self::Numbers { min, max } => format!("gte: {min}, lte: {max}"),
            Self::Booleans(seen) => {
                let words: Vec<_> = seen.iter().map(bool::to_string).collect();
                format!("in: [{}]", words.join(", "))
            }
            Self::Strings(strings) if strings.are_listed() => {
                format!("in: {}", quote_all(&strings.listed))
            }
            Self::Strings(strings) => match strings.common_folder() {
                Some(path) => format!("under: {}", quote(&path)),
                None => format!("max_length: {}", strings.max_length),
            },
        }
    }
}

impl Strings {
    fn merge(&mut self, other: Self) {
        if self.are_listed() {
            self.listed.extend(other.listed);
        }
        self.max_length = self.max_length.max(other.max_length);
        self.folder = self.folder.take().zip(other.folder).map(|(ours, theirs)| {
            let shared = ours.into_iter().zip(theirs);
            let shared = shared.take_while(|(left, right)| left == right);
            shared.map(|(segment, _)| segment).collect()
        });
    }

    fn are_listed(&self) -> bool {
        self.listed.len() <= MAX_LISTED_STRINGS
    }

    /// The folder, if `under` takes it as it is spelled.
    fn common_folder(&self) -> Option<String> {
        let path = format!("/{}", self.folder.as_ref()?.join("/"));
        (absolute_segments(&path).is_some() && !path.contains('*')).then_some(path)
    }
}
