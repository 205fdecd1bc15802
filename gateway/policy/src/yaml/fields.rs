//! Reading a mapping through its [`Table`], which gives each key's type and default.
//!
//! A loader that disagrees with its table gets an error whether or not the file has that key, so
//! any test that runs the loader finds the mistake.

use std::time::Duration;

use super::{Key, Node, Problem, Shape, Source, Table};

/// A mapping whose keys are all known.
pub struct Fields<'n, 's> {
    /// This is `None` for a section that the file leaves out.
    node: Option<&'n Node<'s>>,
    table: Table,
}

type Parser<T> = fn(&Node<'_>) -> Result<T, Problem>;

/// A type that a setting can have.
pub trait Setting: Sized {
    /// The parser for values of `shape`, if they have this type.
    fn parser(shape: Shape) -> Option<Parser<Self>>;
}

impl Setting for bool {
    fn parser(shape: Shape) -> Option<Parser<Self>> {
        match shape {
            Shape::Flag => Some(|node| node.flag()),
            _ => None,
        }
    }
}

impl Setting for usize {
    fn parser(shape: Shape) -> Option<Parser<Self>> {
        match shape {
            Shape::Count => Some(|node| node.count()),
            Shape::Size => Some(|node| node.size()),
            _ => None,
        }
    }
}

impl Setting for Duration {
    fn parser(shape: Shape) -> Option<Parser<Self>> {
        match shape {
            Shape::Duration => Some(|node| node.duration()),
            _ => None,
        }
    }
}

impl Setting for String {
    fn parser(shape: Shape) -> Option<Parser<Self>> {
        match shape {
            Shape::Text => Some(|node| node.text().map(str::to_owned)),
            _ => None,
        }
    }
}

impl Setting for Vec<String> {
    fn parser(shape: Shape) -> Option<Parser<Self>> {
        match shape {
            Shape::List(Shape::Text) => {
                Some(|node| node.each(|item| item.text().map(str::to_owned)))
            }
            _ => None,
        }
    }
}

impl<'s> Node<'s> {
    pub fn fields(&self, table: &Table) -> Result<Fields<'_, 's>, Problem> {
        for (key, _) in self.entries()? {
            if table.key(key.text()?).is_none() {
                key.one_of("key", &table.names())?;
            }
        }
        Ok(Fields {
            node: Some(self),
            table: *table,
        })
    }
}

impl<'n, 's> Fields<'n, 's> {
    /// A section that the file leaves out, in which every key has its default.
    pub fn absent(table: &Table) -> Self {
        Self {
            node: None,
            table: *table,
        }
    }

    pub fn is_absent(&self) -> bool {
        self.node.is_none()
    }

    /// The mapping under `name`, whether or not the file has it.
    pub fn section(&self, name: &str) -> Result<Self, Problem> {
        let Shape::Map(table) = self.declared(name)?.shape else {
            return Err(self.loader_bug(name, "is not a section"));
        };
        match self.get(name) {
            Some(node) => node.fields(table),
            None => Ok(Self::absent(table)),
        }
    }

    /// The value of a key that has a default.
    pub fn value<T: Setting>(&self, name: &str) -> Result<T, Problem> {
        self.read_or_default(name, self.parser(name)?)
    }

    /// Like [`Self::value`], but a value that is not valid is an error with this message.
    pub fn checked_value<T: Setting>(
        &self,
        name: &str,
        is_valid: impl FnOnce(&T) -> bool,
        message: &str,
    ) -> Result<T, Problem> {
        let parse = self.parser(name)?;
        self.read_or_default(name, |node| {
            let value = parse(node)?;
            if is_valid(&value) {
                Ok(value)
            } else {
                Err(node.problem(message))
            }
        })
    }

    /// The value of a key that has no default.
    pub fn optional<T: Setting>(&self, name: &str) -> Result<Option<T>, Problem> {
        let parse = self.parser(name)?;
        self.read(name, parse)
    }

    /// A flag that is off unless the file sets it.
    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    /// One of the words that the table lists, or the default. An error calls the word a `what`.
    pub fn word(&self, name: &str, what: &str) -> Result<&'static str, Problem> {
        let Shape::Word(words) = self.declared(name)?.shape else {
            return Err(self.loader_bug(name, "has another type"));
        };
        self.read_or_default(name, |node| node.one_of(what, words))
    }

    /// Gives `read` the value under `name`, or else the table's default, as if the file had that.
    pub fn read_or_default<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Node<'_>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let Some(default) = self.declared(name)?.default else {
            return Err(self.loader_bug(name, "has no default"));
        };
        if let Some(node) = self.get(name) {
            return read(node);
        }
        let source = Source {
            name: format!("the default of `{name}`"),
            text: default.to_owned(),
        };
        read(&source.parse()?)
    }

    /// Reads the value of a key that has no default, if the file has one.
    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'n Node<'s>) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        if self.declared(name)?.default.is_some() {
            return Err(self.loader_bug(name, "has a default, which the loader ignores"));
        }
        self.get(name).map(read).transpose()
    }

    /// The items under `name`; none if the key is absent.
    pub fn list(&self, name: &str) -> Result<&'n [Node<'s>], Problem> {
        Ok(self.read(name, Node::items)?.unwrap_or_default())
    }

    pub fn need(&self, name: &str) -> Result<&'n Node<'s>, Problem> {
        self.find(name)?.ok_or_else(|| {
            let message = format!("`{name}` is missing here");
            match self.node {
                Some(node) => node.problem(message),
                None => Problem::new(message),
            }
        })
    }

    /// The value that the file has under `name`.
    pub fn find(&self, name: &str) -> Result<Option<&'n Node<'s>>, Problem> {
        self.declared(name)?;
        Ok(self.get(name))
    }

    /// The key itself, for an error to underline.
    pub fn find_key(&self, name: &str) -> Result<Option<&'n Node<'s>>, Problem> {
        self.declared(name)?;
        Ok(self.key(name))
    }

    /// Like [`Self::find`], for a name that the table need not have.
    pub fn get(&self, name: &str) -> Option<&'n Node<'s>> {
        self.entry(name).map(|(_, value)| value)
    }

    /// Like [`Self::find_key`], for a name that the table need not have.
    pub fn key(&self, name: &str) -> Option<&'n Node<'s>> {
        self.entry(name).map(|(key, _)| key)
    }

    fn entry(&self, name: &str) -> Option<&'n (Node<'s>, Node<'s>)> {
        let entries = self.node?.entries().ok()?;
        entries
            .iter()
            .find(|(key, _)| key.text().is_ok_and(|key| key == name))
    }

    fn declared(&self, name: &str) -> Result<&'static Key, Problem> {
        self.table
            .key(name)
            .ok_or_else(|| self.loader_bug(name, "is not declared"))
    }

    fn parser<T: Setting>(&self, name: &str) -> Result<Parser<T>, Problem> {
        T::parser(self.declared(name)?.shape)
            .ok_or_else(|| self.loader_bug(name, "has another type"))
    }

    fn loader_bug(&self, name: &str, fault: &str) -> Problem {
        Problem::new(format!(
            "a bug in mcp-pep: `{name}` of {} {fault}",
            self.table.name
        ))
    }
}
