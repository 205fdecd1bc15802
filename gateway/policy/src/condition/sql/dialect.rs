//! The databases, and how each reads a name.

use std::borrow::Cow;

use sqlparser::ast::Ident;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub(crate) const NAMES: &[&str] = &["postgres", "mysql", "sqlite"];

    pub(crate) fn named(name: &str) -> Self {
        match name {
            "mysql" => Self::MySql,
            "sqlite" => Self::Sqlite,
            _ => Self::Postgres,
        }
    }

    pub(super) fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).copied().unwrap_or_default()
    }

    /// A table's name in a form in which equal names surely mean one table. Whether MySQL ignores
    /// letter case depends on its file system, so there it counts.
    pub(super) fn canonical(self, name: &Ident) -> Cow<'_, str> {
        match (self, name.quote_style) {
            (Self::Postgres, None) | (Self::Sqlite, _) => name.value.to_ascii_lowercase().into(),
            _ => Cow::Borrowed(&name.value),
        }
    }

    /// Whether the name reads a table's integer primary key, whatever that column is called.
    pub(super) fn is_key_alias(self, name: &str) -> bool {
        let aliases: &[&str] = match self {
            Self::Postgres => &[],
            Self::MySql => &["_rowid"],
            Self::Sqlite => &["rowid", "oid", "_rowid_"],
        };
        aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name))
    }

    /// Whether a schema or a table with this name belongs to the system. Its statistics, pages and
    /// logs hold values from other tables, and SQLite's `pragma_optimize` writes.
    pub(super) fn is_catalog(self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        match self {
            Self::Postgres => name.starts_with("pg_") || name == "information_schema",
            Self::MySql => matches!(
                &*name,
                "information_schema" | "performance_schema" | "mysql" | "sys"
            ),
            Self::Sqlite => {
                name.starts_with("sqlite_") || name.starts_with("pragma_") || name == "dbstat"
            }
        }
    }
}
