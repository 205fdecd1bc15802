//! The operator `sql`. A query passes three steps, and each refuses what it does not list:
//!
//! 1. `lexer` takes only the spellings that every setting of the database splits into the same tokens.
//! 2. `parser` builds a tree with `sqlparser`, within bounds on time and depth.
//! 3. `walk` visits every part of that tree.

mod builtins;
mod dialect;
mod failure;
mod lexer;
mod parser;
mod pattern;
mod walk;

use std::fmt;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

pub(crate) use dialect::Dialect;
pub(super) use failure::Failure;
pub(crate) use pattern::NamePattern;

pub(super) const QUERY: &str = "a string of SQL";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatementKind {
    Select,
    Insert,
    Update,
    Delete,
}

impl StatementKind {
    pub(crate) const NAMES: &[&str] = &["select", "insert", "update", "delete"];

    pub(crate) fn named(name: &str) -> Self {
        match name {
            "insert" => Self::Insert,
            "update" => Self::Update,
            "delete" => Self::Delete,
            _ => Self::Select,
        }
    }

    fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).copied().unwrap_or_default()
    }
}

/// What a query may do.
#[derive(Clone, Debug)]
pub(crate) struct SqlLimits {
    pub(crate) dialect: Dialect,
    pub(crate) statements: Vec<StatementKind>,
    /// With `None`, any table but the system's catalogs.
    pub(crate) tables: Option<Vec<NamePattern>>,
    pub(crate) without_columns: Vec<String>,
    pub(crate) functions: Vec<NamePattern>,
    pub(crate) max_rows: Option<usize>,
}

impl SqlLimits {
    pub(super) fn check(&self, query: &str) -> Result<(), Failure> {
        let mut tokens = lexer::tokenize(query, self.dialect)?;
        if tokens.last() == Some(&Token::SemiColon) {
            tokens.pop();
        }
        check_one_data_statement(&tokens)?;
        self.check_column_names(&tokens)?;
        parser::with_statement(tokens, self.dialect, |statement| {
            walk::check(self, statement)
        })
    }

    /// Looks for the forbidden columns among the tokens, so that it does not matter what role the
    /// parser gives to a word.
    fn check_column_names(&self, tokens: &[Token]) -> Result<(), Failure> {
        if self.without_columns.is_empty() {
            return Ok(());
        }
        for token in tokens {
            let Token::Word(word) = token else {
                continue;
            };
            let name = word.value.trim_end();
            let is_named = |column: &&String| mcp_pep_wire::case::eq_ignore_case(column, name);
            if let Some(column) = self.without_columns.iter().find(is_named) {
                return Err(Failure::violation(format!(
                    "it names the column `{column}`"
                )));
            }
            if self.dialect.is_key_alias(name) {
                return Err(Failure::violation(format!(
                    "`{name}` can stand for a forbidden column"
                )));
            }
            // MySQL can look a column up by a collation that ignores accents.
            if self.dialect == Dialect::MySql && !name.is_ascii() {
                return Err(Failure::ambiguous(
                    "SQL whose names are ASCII, with text in single quotes",
                ));
            }
        }
        Ok(())
    }
}

/// Refuses several statements, and kinds that no rule can list, before the parser sees them.
fn check_one_data_statement(tokens: &[Token]) -> Result<(), Failure> {
    use Keyword::{DELETE, INSERT, REPLACE, SELECT, UPDATE, VALUES, WITH};
    if tokens.contains(&Token::SemiColon) {
        return Err(Failure::violation("it has more than one statement"));
    }
    match tokens.first() {
        Some(Token::Word(word))
            if !matches!(
                word.keyword,
                SELECT | WITH | VALUES | INSERT | REPLACE | UPDATE | DELETE
            ) =>
        {
            Err(Failure::violation(format!("it starts with `{word}`")))
        }
        _ => Ok(()),
    }
}

impl fmt::Display for SqlLimits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |patterns: &[NamePattern]| {
            let texts: Vec<_> = patterns.iter().map(NamePattern::to_string).collect();
            texts.join(", ")
        };
        let statements: Vec<_> = self.statements.iter().map(|kind| kind.name()).collect();
        write!(
            out,
            "sql {} [{}]",
            self.dialect.name(),
            statements.join(", ")
        )?;
        if let Some(tables) = &self.tables {
            write!(out, " tables [{}]", listed(tables))?;
        }
        if !self.without_columns.is_empty() {
            write!(
                out,
                " without_columns [{}]",
                self.without_columns.join(", ")
            )?;
        }
        if !self.functions.is_empty() {
            write!(out, " functions [{}]", listed(&self.functions))?;
        }
        if let Some(max_rows) = self.max_rows {
            write!(out, " max_rows {max_rows}")?;
        }
        Ok(())
    }
}
