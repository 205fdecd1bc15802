//! Visiting every part of a statement.
//!
//! A node is allowed only by an arm that names it. Patterns spell out every field, so a field that
//! a later `sqlparser` adds does not compile until someone has judged it.

mod change;
mod expression;
mod function;
mod names;
mod query;
mod relation;

use sqlparser::ast::{Ident, Statement};

use super::{Failure, SqlLimits, StatementKind};
use names::Relation;

type Checked = Result<(), Failure>;

struct Walker<'a> {
    limits: &'a SqlLimits,
    /// The common table expressions that are surely visible here.
    ctes: Vec<&'a Ident>,
    /// The `FROM` items that may be visible here, with those of the innermost query last.
    relations: Vec<Relation<'a>>,
    /// Whether the source of an `INSERT` is being walked.
    is_in_insert: bool,
}

pub(super) fn check(limits: &SqlLimits, statement: &Statement) -> Checked {
    let mut walker = Walker {
        limits,
        ctes: Vec::new(),
        relations: Vec::new(),
        is_in_insert: false,
    };
    walker.statement(statement)?;
    match limits.max_rows {
        Some(max_rows) if !query::returns_at_most(statement, max_rows) => Err(Failure::violation(
            format!("its outermost query has no `LIMIT` of at most {max_rows}"),
        )),
        _ => Ok(()),
    }
}

impl<'a> Walker<'a> {
    fn statement(&mut self, statement: &'a Statement) -> Checked {
        match statement {
            Statement::Query(query) => self.subquery(query),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            _ => Err(Failure::unsupported("this kind of statement")),
        }
    }

    fn require(&self, kind: StatementKind) -> Checked {
        if self.limits.statements.contains(&kind) {
            return Ok(());
        }
        Err(Failure::violation(format!(
            "`statements` does not list `{}`",
            kind.name()
        )))
    }

    /// Runs `walk`, and then forgets the `FROM` items that it met.
    fn scoped(&mut self, walk: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = self.relations.len();
        walk(self)?;
        self.relations.truncate(outer);
        Ok(())
    }
}

/// Fails unless a node is free of the syntax that `what` describes.
fn supported(is_free: bool, what: &str) -> Checked {
    if is_free {
        Ok(())
    } else {
        Err(Failure::unsupported(what))
    }
}
