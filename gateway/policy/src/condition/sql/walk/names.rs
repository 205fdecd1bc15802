//! What a name in a query can refer to.

use mcp_pep_wire::case::eq_ignore_case;
use sqlparser::ast::{Ident, ObjectName, TableAliasColumnDef};

use super::{Checked, Walker, supported};
use crate::condition::sql::builtins::{is_reserved, is_row_function};
use crate::condition::sql::{Dialect, Failure};

/// One item of a `FROM`.
pub(super) struct Relation<'a> {
    /// Its alias, or else its own name.
    pub(super) name: &'a str,
    pub(super) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// Stored rows, whose columns the gateway does not know.
    Table,
    /// A subquery or a common table expression, each of whose columns has been checked.
    Query,
    /// A pure function, with the columns that its alias declares.
    Function(&'a [TableAliasColumnDef]),
}

/// The columns of the pure functions that return rows, such as `json_each`.
const FUNCTION_COLUMNS: [&str; 3] = ["key", "value", "ordinality"];

/// Checks that the database, too, takes this for a name.
pub(super) fn check_name(name: &Ident) -> Checked {
    let is_name = match name.quote_style {
        None => !is_reserved(&name.value),
        Some(quote) => quote != '\'',
    };
    if is_name {
        return Ok(());
    }
    Err(Failure::unsupported(&format!("`{name}` as a name")))
}

/// The checked parts of a name such as `crm.orders`.
pub(super) fn name_parts(name: &ObjectName) -> Result<Vec<&Ident>, Failure> {
    let mut parts = Vec::new();
    for part in &name.0 {
        let part = part
            .as_ident()
            .ok_or_else(|| Failure::unsupported("a computed name"))?;
        check_name(part)?;
        parts.push(part);
    }
    Ok(parts)
}

impl<'a> Walker<'a> {
    pub(super) fn is_cte(&self, name: &[&Ident]) -> bool {
        let dialect = self.limits.dialect;
        let [name] = name else { return false };
        let is_same = |cte: &&Ident| dialect.canonical(cte) == dialect.canonical(name);
        // Beyond ASCII, how PostgreSQL folds a name depends on the database's encoding.
        name.value.is_ascii() && self.ctes.iter().any(is_same)
    }

    pub(super) fn check_table(&self, name: &ObjectName, parts: &[&Ident]) -> Checked {
        let dialect = self.limits.dialect;
        let is_allowed = match &self.limits.tables {
            Some(tables) => tables.iter().any(|table| table.matches(parts, dialect)),
            None => !parts.iter().any(|part| dialect.is_catalog(&part.value)),
        };
        if is_allowed {
            return Ok(());
        }
        Err(Failure::violation(format!(
            "`tables` does not list `{name}`"
        )))
    }

    /// Refuses a construct that reads columns without naming them, if some are forbidden.
    pub(super) fn reads_unnamed_columns(&self, construct: &str) -> Checked {
        if self.limits.without_columns.is_empty() {
            return Ok(());
        }
        Err(Failure::violation(format!(
            "{construct} can read a forbidden column"
        )))
    }

    /// Each source that `name` may refer to. In a single-byte encoding, PostgreSQL also folds the
    /// case of letters beyond ASCII.
    fn sources(&self, name: &Ident) -> impl Iterator<Item = Source<'a>> {
        self.relations
            .iter()
            .filter(|relation| eq_ignore_case(relation.name, &name.value))
            .map(|relation| relation.source)
    }

    fn may_be_table(&self, name: &Ident) -> bool {
        self.sources(name)
            .any(|source| matches!(source, Source::Table))
    }

    /// Checks a bare `*`. The items of its own `FROM` start at `first_relation`.
    pub(super) fn all_columns(&self, first_relation: usize) -> Checked {
        let mut own = self.relations.iter().skip(first_relation);
        if own.any(|relation| matches!(relation.source, Source::Table)) {
            return self.reads_unnamed_columns("`*`");
        }
        Ok(())
    }

    /// Checks `name.*`.
    pub(super) fn all_columns_of(&self, name: &ObjectName) -> Checked {
        match name_parts(name)?.as_slice() {
            [only] if !self.may_be_table(only) && self.sources(only).next().is_some() => Ok(()),
            _ => self.reads_unnamed_columns(&format!("`{name}.*`")),
        }
    }

    /// Checks what looks like a reference to a column.
    pub(super) fn column(&self, parts: &[&Ident]) -> Checked {
        parts.iter().copied().try_for_each(check_name)?;
        match (self.limits.dialect, parts) {
            (Dialect::Postgres, [name]) if self.may_be_table(name) => {
                self.reads_unnamed_columns(&format!("`{name}`, as a whole row,"))
            }
            (Dialect::Postgres, [.., relation, name]) => self.column_or_call(relation, name),
            // In MariaDB's Oracle mode, this advances a sequence.
            (Dialect::MySql, [.., _, name]) => {
                supported(!name.value.eq_ignore_ascii_case("nextval"), "`nextval`")
            }
            _ => Ok(()),
        }
    }

    /// PostgreSQL reads `t.f` as `f(t)` if `t` has no such column. Where `t` is a function's one
    /// value, `f` can be any function, such as `pg_read_file`.
    fn column_or_call(&self, relation: &Ident, name: &Ident) -> Checked {
        let canonical = Dialect::Postgres.canonical(name);
        let is_declared =
            |column: &TableAliasColumnDef| Dialect::Postgres.canonical(&column.name) == canonical;
        for source in self.sources(relation) {
            match source {
                Source::Table if is_row_function(&name.value) => {
                    self.reads_unnamed_columns(&format!(
                        "`{relation}.{name}`, as a function of the whole row,"
                    ))?;
                }
                Source::Function(columns)
                    if !columns.iter().any(is_declared)
                        && !FUNCTION_COLUMNS.contains(&&*canonical) =>
                {
                    return Err(Failure::unsupported(&format!(
                        "`{relation}.{name}`, which may call a function"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
