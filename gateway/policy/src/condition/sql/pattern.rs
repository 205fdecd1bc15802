//! The entries of `tables` and `functions`.

use std::fmt;

use sqlparser::ast::Ident;

use super::Dialect;
use crate::condition::wildcard::matches_name;

/// A name such as `orders` or `crm.*`. A wildcard stays within its part.
#[derive(Clone, Debug)]
pub(crate) struct NamePattern(Vec<String>);

impl NamePattern {
    pub(crate) fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        if text.contains(['"', '`', '[', '(']) || text.split('.').any(str::is_empty) {
            return None;
        }
        let canonical = |part: &str| match dialect {
            Dialect::Sqlite => part.to_ascii_lowercase(),
            _ => part.to_owned(),
        };
        Some(Self(text.split('.').map(canonical).collect()))
    }

    /// Whether a name with as many parts matches. No wildcard stands for the system's own names.
    pub(super) fn matches(&self, name: &[&Ident], dialect: Dialect) -> bool {
        self.0.len() == name.len()
            && self.0.iter().zip(name).all(|(pattern, part)| {
                let part = dialect.canonical(part);
                *pattern == part || (!dialect.is_catalog(&part) && matches_name(pattern, &part))
            })
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join("."))
    }
}
