//! Diagnostics that quote and underline a place in a file.

use std::fmt;
use std::ops::Range;

use super::Source;

/// The number of errors after which a load stops looking for more.
const MAX_PROBLEMS: usize = 20;
const MAX_EXCERPT_CHARS: usize = 160;

/// Something wrong in a file: what, where, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub hint: Option<String>,
    place: Option<Box<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    file: String,
    line: usize,
    column: usize,
    excerpt: String,
    underline: Range<usize>,
}

impl Problem {
    /// A problem with no line to point at.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: None,
            place: None,
        }
    }

    pub(crate) fn at(source: &Source, span: Range<usize>, message: String) -> Self {
        let (before, after) = source
            .body()
            .split_at_checked(span.start)
            .unwrap_or((source.body(), ""));
        let line_start = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let line_rest = after.split(['\n', '\r']).next().unwrap_or_default();
        let column = line_start.chars().count();
        let skipped = column.saturating_sub(MAX_EXCERPT_CHARS / 2);
        let width = line_rest
            .get(..span.len())
            .unwrap_or(line_rest)
            .trim_end()
            .chars()
            .count();
        let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
        let underline_start = column - skipped;
        let underline_end = (underline_start + width.max(1)).min(MAX_EXCERPT_CHARS);
        let place = Place {
            file: source.name.clone(),
            line: before.matches(['\n', '\r']).count() - before.matches("\r\n").count() + 1,
            column: column + 1,
            excerpt: without_passwords(&[line_start, line_rest].concat())
                .chars()
                .skip(skipped)
                .take(MAX_EXCERPT_CHARS)
                .map(printable)
                .collect(),
            underline: underline_start..underline_end,
        };
        Self {
            message,
            hint: None,
            place: Some(Box::new(place)),
        }
    }

    /// Whether it points into `source`, which may be one of several policies written in one file.
    pub fn is_in(&self, source: &Source) -> bool {
        let has_line = |line: usize| {
            source
                .body()
                .lines()
                .nth(line - 1)
                .is_some_and(|text| !text.trim().is_empty())
        };
        self.place
            .as_ref()
            .is_some_and(|place| place.file == source.name && has_line(place.line))
    }

    /// Whether both point at one place, or with no place say the same.
    pub fn is_at(&self, other: &Self) -> bool {
        self.place == other.place && (self.place.is_some() || self.message == other.message)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// Hides the underlined text and the rest of its line, for a value that may hold a secret.
    #[must_use]
    pub fn concealed(mut self) -> Self {
        if let Some(place) = &mut self.place {
            let before = place.excerpt.chars().take(place.underline.start);
            place.excerpt = before.chain(place.underline.clone().map(|_| '*')).collect();
        }
        self
    }

    /// Hints at the name that `typed` is closest to, or else at all of them.
    #[must_use]
    pub fn suggest<'k>(self, typed: &str, known: impl Iterator<Item = &'k str> + Clone) -> Self {
        match closest(typed, known.clone()) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None if known.clone().next().is_none() => self,
            None => {
                let names: Vec<_> = known.take(30).map(|name| format!("`{name}`")).collect();
                self.hint(format!("expected one of {}", names.join(", ")))
            }
        }
    }
}

/// Replaces each character of a URL's password with `*`, since errors reach logs.
fn without_passwords(line: &str) -> String {
    let mut shown = String::new();
    for word in line.split_inclusive(' ') {
        if let Some((scheme, rest)) = word.split_once("://")
            && let Some((user_info, host)) = rest.rsplit_once('@')
            && let Some((user, password)) = user_info.split_once(':')
        {
            let stars = "*".repeat(password.chars().count());
            shown.extend([scheme, "://", user, ":", &stars, "@", host]);
        } else {
            shown.push_str(word);
        }
    }
    shown
}

/// The known name that `typed` is most likely a misspelling of.
pub fn closest<'k>(typed: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let typed = typed.to_lowercase();
    known
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, name)| name)
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        let mut gutter = " ".to_owned();
        if let Some(place) = &self.place {
            let Place {
                file,
                line,
                column,
                excerpt,
                underline,
            } = &**place;
            gutter = " ".repeat(line.to_string().len());
            let indent = " ".repeat(underline.start);
            let carets = "^".repeat(underline.len());
            write!(out, "\n{gutter}--> {file}:{line}:{column}")?;
            write!(out, "\n{gutter} |")?;
            write!(out, "\n{line} | {excerpt}")?;
            write!(out, "\n{gutter} | {indent}{carets}")?;
        }
        if let Some(hint) = &self.hint {
            write!(out, "\n{gutter} = hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// Everything found wrong in one load.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Runs one step of a load and keeps its errors, so that the load can go on to find more.
    pub fn attempt<T, E: Into<Self>>(&mut self, step: impl FnOnce() -> Result<T, E>) -> Option<T> {
        if self.0.len() >= MAX_PROBLEMS {
            return None;
        }
        let found = match step() {
            Ok(loaded) => return Some(loaded),
            Err(found) => found.into(),
        };
        for problem in found.0 {
            if !self.0.contains(&problem) {
                self.0.push(problem);
            }
        }
        None
    }

    /// Each message with its place and hint. The files' lines are left out, since one may hold a
    /// secret.
    pub fn without_excerpts(&self) -> String {
        let mut lines = Vec::new();
        for problem in &self.0 {
            lines.push(match problem.place.as_deref() {
                Some(Place {
                    file, line, column, ..
                }) => format!("{file}:{line}:{column}: {}", problem.message),
                None => problem.message.clone(),
            });
            lines.extend(problem.hint.iter().map(|hint| format!("  hint: {hint}")));
        }
        lines.join("\n")
    }

    /// `loaded`, if no problem was found.
    pub fn or<T>(self, loaded: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(loaded)
        } else {
            Err(self)
        }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        out.write_str(&rendered.join("\n\nerror: "))
    }
}

impl std::error::Error for Problems {}
