//! Queries: `WITH`, set operations, `SELECT` and limits.

use std::mem::take;

use sqlparser::ast::{
    Cte, Distinct, Expr, Fetch, GroupByExpr, GroupByWithModifier, LimitClause,
    NamedWindowDefinition, NamedWindowExpr, OrderBy, OrderByExpr, OrderByKind, OrderByOptions,
    OrderBySort, Query, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetOperator, SetQuantifier, Statement, Value, WildcardAdditionalOptions, With,
};

use super::names::check_name;
use super::relation::check_alias;
use super::{Checked, Walker, supported};
use crate::condition::sql::{Dialect, Failure, StatementKind};

impl<'a> Walker<'a> {
    pub(super) fn subquery(&mut self, query: &'a Query) -> Checked {
        self.scoped(|walker| walker.query(query))
    }

    /// Walks a query, and leaves its `FROM` items visible: PostgreSQL gives them to an `ORDER BY`
    /// that follows the query's closing parenthesis.
    #[recursive::recursive]
    fn query(&mut self, query: &'a Query) -> Checked {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = query
        else {
            return Err(Failure::unsupported("a clause at the end of a query"));
        };
        supported(pipe_operators.is_empty(), "a pipe")?;
        if !locks.is_empty() {
            return Err(Failure::violation("it locks rows"));
        }
        let outer_ctes = self.ctes.len();
        if let Some(with) = with {
            self.with(with)?;
        }
        self.set_expression(body)?;
        if let Some(order_by) = order_by {
            self.order_by(order_by, body)?;
        }
        match limit_clause {
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) => {
                self.expressions(limit.iter().chain(limit_by))?;
                self.expressions(offset.iter().map(|offset| &offset.value))?;
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => {
                self.expressions([offset, limit])?
            }
            None => {}
        }
        self.expressions(fetch.iter().flat_map(|fetch| &fetch.quantity))?;
        self.ctes.truncate(outer_ctes);
        Ok(())
    }

    /// Within its own definition a name is still the table's, unless the `WITH` is recursive, as
    /// SQLite's always is. A name that is defined later is checked as a table, which is stricter.
    fn with(&mut self, with: &'a With) -> Checked {
        let With {
            with_token: _,
            recursive,
            cte_tables,
        } = with;
        let sees_itself = *recursive || self.limits.dialect == Dialect::Sqlite;
        // Within a nested `WITH`, MariaDB may take an outer query's name for the table's.
        let mut hidden = match self.limits.dialect {
            Dialect::MySql => take(&mut self.ctes),
            _ => Vec::new(),
        };
        for cte in cte_tables {
            let Cte {
                alias,
                query,
                from: None,
                materialized: _,
                closing_paren_token: _,
            } = cte
            else {
                return Err(Failure::unsupported("this form of `WITH`"));
            };
            check_alias(alias)?;
            if sees_itself {
                self.ctes.push(&alias.name);
                self.subquery(query)?;
            } else {
                self.subquery(query)?;
                self.ctes.push(&alias.name);
            }
        }
        hidden.append(&mut self.ctes);
        self.ctes = hidden;
        Ok(())
    }

    #[recursive::recursive]
    fn set_expression(&mut self, body: &'a SetExpr) -> Checked {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union | SetOperator::Except | SetOperator::Intersect,
                set_quantifier: SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None,
                right,
            } => {
                self.scoped(|walker| walker.set_expression(left))?;
                self.scoped(|walker| walker.set_expression(right))
            }
            SetExpr::Values(values) => {
                // The rows of an `INSERT` are a part of it, and need no `select`.
                if !self.is_in_insert {
                    self.require(StatementKind::Select)?;
                }
                self.expressions(values.rows.iter().flat_map(|row| &row.content))
            }
            SetExpr::Insert(statement)
            | SetExpr::Update(statement)
            | SetExpr::Delete(statement) => self.statement(statement),
            _ => Err(Failure::unsupported("this kind of query")),
        }
    }

    fn select(&mut self, select: &'a Select) -> Checked {
        let Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers: None,
            top: None,
            top_before_distinct: _,
            projection,
            exclude: None,
            into,
            from,
            lateral_views,
            prewhere: None,
            selection,
            connect_by,
            group_by: GroupByExpr::Expressions(groups, group_modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify: None,
            window_before_qualify: _,
            value_table_mode: None,
            flavor: SelectFlavor::Standard,
        } = select
        else {
            return Err(Failure::unsupported("a clause of this `SELECT`"));
        };
        let is_standard = optimizer_hints.is_empty()
            && lateral_views.is_empty()
            && connect_by.is_empty()
            && cluster_by.is_empty()
            && distribute_by.is_empty()
            && sort_by.is_empty()
            && matches!(
                group_modifiers.as_slice(),
                [] | [GroupByWithModifier::Rollup]
            );
        supported(is_standard, "a clause of this `SELECT`")?;
        self.require(StatementKind::Select)?;
        if into.is_some() {
            return Err(Failure::violation("`SELECT INTO` writes"));
        }
        let first_relation = self.relations.len();
        self.from(from)?;
        self.outputs(projection, first_relation)?;
        if let Some(Distinct::On(keys)) = distinct {
            self.expressions(keys)?;
        }
        self.expressions(selection.iter().chain(groups).chain(having))?;
        for NamedWindowDefinition(name, window) in named_window {
            check_name(name)?;
            match window {
                NamedWindowExpr::NamedWindow(other) => check_name(other)?,
                NamedWindowExpr::WindowSpec(window) => self.window(window)?,
            }
        }
        Ok(())
    }

    /// Walks the list of a `SELECT` or a `RETURNING`, whose `FROM` items start at `first_relation`.
    pub(super) fn outputs(&mut self, items: &'a [SelectItem], first_relation: usize) -> Checked {
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => self.expression(expr)?,
                SelectItem::ExprWithAlias { expr, alias } => {
                    // MySQL and SQLite take a string for an alias.
                    if alias.quote_style.is_none() {
                        check_name(alias)?;
                    }
                    self.expression(expr)?;
                }
                SelectItem::Wildcard(options) if is_plain_wildcard(options) => {
                    self.all_columns(first_relation)?
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) if is_plain_wildcard(options) => self.all_columns_of(name)?,
                _ => return Err(Failure::unsupported("an item of this select list")),
            }
        }
        Ok(())
    }

    fn order_by(&mut self, order_by: &'a OrderBy, body: &SetExpr) -> Checked {
        let OrderBy {
            kind: OrderByKind::Expressions(keys),
            interpolate: None,
        } = order_by
        else {
            return Err(Failure::unsupported("this form of `ORDER BY`"));
        };
        for key in keys {
            // An output's alias comes before a table's name, as in `count(*) AS orders … ORDER BY orders`.
            if !self.is_output_alias(sort_key(key)?, body) {
                self.expression(&key.expr)?;
            }
        }
        Ok(())
    }

    fn is_output_alias(&self, key: &Expr, body: &SetExpr) -> bool {
        let (Expr::Identifier(name), SetExpr::Select(select)) = (key, body) else {
            return false;
        };
        let dialect = self.limits.dialect;
        let name = dialect.canonical(name);
        let has_alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias, .. } => dialect.canonical(alias) == name,
            _ => false,
        };
        name.is_ascii() && select.projection.iter().any(has_alias)
    }

    pub(super) fn sort_keys(&mut self, keys: &'a [OrderByExpr]) -> Checked {
        keys.iter()
            .try_for_each(|key| self.expression(sort_key(key)?))
    }
}

fn sort_key(key: &OrderByExpr) -> Result<&Expr, Failure> {
    match key {
        OrderByExpr {
            expr,
            options:
                OrderByOptions {
                    sort: None | Some(OrderBySort::Asc | OrderBySort::Desc),
                    nulls_first: _,
                },
            with_fill: None,
        } => Ok(expr),
        _ => Err(Failure::unsupported("this form of `ORDER BY`")),
    }
}

fn is_plain_wildcard(options: &WildcardAdditionalOptions) -> bool {
    *options == WildcardAdditionalOptions::default()
}

/// Whether a statement that has been walked returns no rows, or has a limit of at most `max_rows`.
pub(super) fn returns_at_most(statement: &Statement, max_rows: usize) -> bool {
    match statement {
        Statement::Insert(insert) => insert.returning.is_none(),
        Statement::Update(update) => update.returning.is_none(),
        Statement::Delete(delete) => delete.returning.is_none(),
        Statement::Query(query) => match &*query.body {
            SetExpr::Insert(change) | SetExpr::Update(change) | SetExpr::Delete(change) => {
                returns_at_most(change, max_rows)
            }
            _ => row_limit(query).is_some_and(|limit| limit <= max_rows),
        },
        _ => false,
    }
}

/// The query's own limit, if it is a plain whole number. SQLite takes a negative one for none.
fn row_limit(query: &Query) -> Option<usize> {
    let limit = match (&query.limit_clause, &query.fetch) {
        (
            Some(
                LimitClause::LimitOffset {
                    limit: Some(limit), ..
                }
                | LimitClause::OffsetCommaLimit { limit, .. },
            ),
            None,
        ) => limit,
        (
            None | Some(LimitClause::LimitOffset { limit: None, .. }),
            Some(Fetch {
                with_ties: false,
                percent: false,
                quantity,
            }),
        ) => match quantity {
            Some(quantity) => quantity,
            None => return Some(1),
        },
        _ => return None,
    };
    match limit {
        Expr::Value(literal) => match &literal.value {
            Value::Number(digits, _) => digits.parse().ok(),
            _ => None,
        },
        _ => None,
    }
}
