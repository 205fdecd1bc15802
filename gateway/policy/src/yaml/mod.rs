//! YAML as a tree in which every value remembers its place and its spelling, so that an error can
//! underline it and a number stays exact.

mod edit;
mod fields;
mod keys;
mod problem;
mod scalar;
mod schema;
mod tree;

use std::borrow::Cow;
use std::ops::Range;

pub use fields::{Fields, Setting};
pub use keys::{Key, Shape, Table};
pub use problem::{Problem, Problems, closest};
pub(crate) use scalar::unit_of_time;

/// A file's name, as errors show it, and its text.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn parse(&self) -> Result<Node<'_>, Problem> {
        tree::build(self)
    }

    pub(crate) fn body(&self) -> &str {
        self.text.strip_prefix('\u{feff}').unwrap_or(&self.text)
    }
}

#[derive(Clone, Debug)]
pub struct Node<'s> {
    source: &'s Source,
    span: Range<usize>,
    /// The offset past the value's closing bracket, which `span` leaves out.
    end: usize,
    content: Content<'s>,
}

#[derive(Clone, Debug)]
enum Content<'s> {
    Null,
    Scalar { text: Cow<'s, str>, quoted: bool },
    List(Vec<Node<'s>>),
    Map(Vec<(Node<'s>, Node<'s>)>),
}

impl<'s> Node<'s> {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::at(self.source, self.span.clone(), message.into())
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    fn expected(&self, what: &str) -> Problem {
        let found = match self.content {
            Content::Null => "nothing",
            Content::Scalar { .. } => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a mapping",
        };
        self.problem(format!("expected {what}, found {found}"))
    }

    /// This value as a file of its own, on the same lines, with all around it blanked out.
    pub fn to_source(&self) -> Source {
        let text = self.source.body();
        let blank = |letter| if letter == '\n' { letter } else { ' ' };
        let before: String = text
            .get(..self.span.start)
            .unwrap_or_default()
            .chars()
            .map(blank)
            .collect();
        let before = match before.rsplit_once('\n') {
            Some((lines, last)) => format!("{}\n{last}", lines.replace(' ', "")),
            None => before,
        };
        Source {
            name: self.source.name.clone(),
            text: before + text.get(self.span.start..self.end).unwrap_or_default(),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn text(&self) -> Result<&str, Problem> {
        match &self.content {
            Content::Scalar { text, .. } => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    /// A list's items. A lone value stands for a list of one.
    pub fn items(&self) -> Result<&[Self], Problem> {
        match &self.content {
            Content::List(items) => Ok(items),
            Content::Scalar { .. } => Ok(std::slice::from_ref(self)),
            Content::Map(_) => Err(self.expected("a list").hint("start each item with `- `")),
            Content::Null => Err(self.expected("a list")),
        }
    }

    /// Reads each item of a list that may not be empty.
    pub fn each<'n, T>(
        &'n self,
        read: impl FnMut(&'n Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        match self.items()? {
            [] => Err(self.problem("this list is empty")),
            items => items.iter().map(read).collect(),
        }
    }

    pub fn entries(&self) -> Result<&[(Self, Self)], Problem> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ => Err(self.expected("`key: value` pairs")),
        }
    }

    /// The text, if it is one of `known`; else an error that suggests the closest.
    pub fn one_of<'k>(&self, what: &str, known: &[&'k str]) -> Result<&'k str, Problem> {
        let text = self.text()?;
        if let Some(name) = known.iter().find(|name| **name == text) {
            return Ok(name);
        }
        let problem = self.problem(format!("unknown {what} `{text}`"));
        if what == "key" && text.starts_with(|letter: char| letter.is_ascii_digit()) {
            Err(problem.hint("a comma ends a value here: write numbers as 10000 or 10_000"))
        } else if what == "key" && text.contains(':') {
            Err(problem.hint("put a space after the colon"))
        } else {
            Err(problem.suggest(text, known.iter().copied()))
        }
    }

    /// Rewrites every value (not the keys) for which `rewrite` has a replacement.
    pub fn rewrite_values(
        &mut self,
        rewrite: &impl Fn(&str) -> Result<Option<String>, String>,
    ) -> Result<(), Problem> {
        match &mut self.content {
            Content::Null => {}
            Content::List(items) => {
                for item in items {
                    item.rewrite_values(rewrite)?;
                }
            }
            Content::Map(entries) => {
                for (_, value) in entries {
                    value.rewrite_values(rewrite)?;
                }
            }
            Content::Scalar { text, .. } => match rewrite(text) {
                Ok(Some(replacement)) => *text = Cow::Owned(replacement),
                Ok(None) => {}
                Err(message) => return Err(self.problem(message)),
            },
        }
        Ok(())
    }
}
