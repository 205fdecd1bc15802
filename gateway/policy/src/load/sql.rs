//! Loading the operand of `sql`.

use super::Loader;
use crate::condition::sql::{Dialect, NamePattern, SqlLimits, StatementKind};
use crate::condition::{Condition, Operator};
use crate::keys;
use crate::rule::Rule;
use crate::yaml::{Fields, Node, Problem};

keys! {
    pub(super) SQL_KEYS {
        dialect (required): Word(Dialect::NAMES), "The database that will run the query.";
        statements: List(&Word(StatementKind::NAMES)) = "[select]", "The kinds of statement that the query may be or contain.";
        tables: List(&Text), "The tables that the query may name, such as `orders` or `crm.*`. Default: all but the system's.";
        without_columns: List(&Text), "The columns that the query must not be able to read, in any table.";
        functions: List(&Text), "The functions that the query may call, besides the built-in ones that have no side effects.";
        max_rows: Count, "The outermost query must have a `LIMIT` of at most this number.";
    }
}

impl Loader {
    pub(super) fn sql_limits(&mut self, node: &Node<'_>) -> Result<SqlLimits, Problem> {
        if !node.is_map() {
            return Err(node
                .problem("expected the keys of `sql`")
                .hint("write `sql: { dialect: postgres }`"));
        }
        let fields = node.fields(&SQL_KEYS)?;
        let dialect = Dialect::named(fields.need("dialect")?.one_of("dialect", Dialect::NAMES)?);
        let kind = |item: &Node<'_>| {
            item.one_of("statement", StatementKind::NAMES)
                .map(StatementKind::named)
        };
        let mut patterns =
            |key| fields.read(key, |list| list.each(|item| self.sql_name(item, dialect)));
        Ok(SqlLimits {
            dialect,
            statements: fields.read_or_default("statements", |list| list.each(kind))?,
            tables: patterns("tables")?,
            functions: patterns("functions")?.unwrap_or_default(),
            without_columns: fields
                .read("without_columns", |list| list.each(column))?
                .unwrap_or_default(),
            max_rows: fields.optional("max_rows")?,
        })
    }

    fn sql_name(&mut self, node: &Node<'_>, dialect: Dialect) -> Result<NamePattern, Problem> {
        let text = node.text()?;
        let Some(pattern) = NamePattern::parse(text, dialect) else {
            return Err(
                node.problem("expected a name without SQL's quotes, such as orders or crm.*")
            );
        };
        if dialect == Dialect::Postgres && text.contains(|letter: char| letter.is_ascii_uppercase())
        {
            self.warn(|| {
                node.problem(format!(
                    "in PostgreSQL, `{text}` matches only a name in double quotes"
                ))
                .hint("write it in lower case, unless it was created with quotes")
            });
        }
        Ok(pattern)
    }

    /// Reports a rule that lets a call pass because `sql` is false, as it is for `DROP TABLE`.
    pub(super) fn review_sql_use(&mut self, rule: &Rule, fields: &Fields<'_, '_>) {
        if let Some(key) = fields.key("when")
            && self.review.is_some()
            && favours_false_sql(&rule.when, rule.grants())
        {
            self.warn(|| {
                key.problem("a query passes this rule if `sql` is false, as it is for `DROP` or for two statements")
                    .hint("describe what is safe: use `sql` in an allow, or under `not` in another rule")
            });
        }
    }
}

/// `favourable` is the value of `condition` that helps the caller.
fn favours_false_sql(condition: &Condition, favourable: bool) -> bool {
    match condition {
        Condition::AllOf(parts) | Condition::AnyOf(parts) => {
            parts.iter().any(|part| favours_false_sql(part, favourable))
        }
        Condition::Not(part) => favours_false_sql(part, !favourable),
        Condition::Test(test) => {
            !favourable
                && test
                    .operators
                    .iter()
                    .any(|operator| matches!(operator, Operator::Sql(_)))
        }
        Condition::OnlyArguments(_) => false,
    }
}

/// An entry of `without_columns`. One with a table or a wildcard would forbid nothing.
fn column(node: &Node<'_>) -> Result<String, Problem> {
    let text = node.text()?;
    if text.is_empty()
        || text.trim() != text
        || text.contains(['.', ',', '*', '?', '"', '\'', '`', '['])
    {
        return Err(node
            .problem("expected a column's name alone, with no table, wildcard or SQL quotes")
            .hint("a name is forbidden in every table"));
    }
    Ok(text.to_owned())
}
