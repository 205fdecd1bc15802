//! The items of a `FROM`, and their joins.

use sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor,
    TableFunctionArgs, TableWithJoins,
};

use super::function::Callee;
use super::names::{Relation, Source, check_name, name_parts};
use super::{Checked, Walker, supported};
use crate::condition::sql::{Dialect, Failure};

pub(super) fn check_alias(alias: &TableAlias) -> Checked {
    let TableAlias {
        explicit: _,
        name,
        columns,
        at,
    } = alias;
    supported(at.is_none(), "this form of alias")?;
    for column in columns {
        supported(column.data_type.is_none(), "a type in an alias")?;
        check_name(&column.name)?;
    }
    check_name(name)
}

impl<'a> Walker<'a> {
    pub(super) fn from(&mut self, items: &'a [TableWithJoins]) -> Checked {
        items.iter().try_for_each(|item| self.joined(item))
    }

    #[recursive::recursive]
    pub(super) fn joined(&mut self, item: &'a TableWithJoins) -> Checked {
        self.relation(&item.relation)?;
        for join in &item.joins {
            let Join {
                relation,
                global: false,
                join_operator:
                    JoinOperator::Join(constraint)
                    | JoinOperator::Inner(constraint)
                    | JoinOperator::Left(constraint)
                    | JoinOperator::LeftOuter(constraint)
                    | JoinOperator::Right(constraint)
                    | JoinOperator::RightOuter(constraint)
                    | JoinOperator::FullOuter(constraint)
                    | JoinOperator::CrossJoin(constraint),
            } = join
            else {
                return Err(Failure::unsupported("this kind of join"));
            };
            self.relation(relation)?;
            match constraint {
                JoinConstraint::On(condition) => self.expression(condition)?,
                JoinConstraint::Using(columns) => columns
                    .iter()
                    .try_for_each(|column| name_parts(column).map(drop))?,
                JoinConstraint::Natural => self.reads_unnamed_columns("a natural join")?,
                JoinConstraint::None => {}
                JoinConstraint::UsingAlias(..) => {
                    return Err(Failure::unsupported("an alias of a join"));
                }
            }
        }
        Ok(())
    }

    fn relation(&mut self, relation: &'a TableFactor) -> Checked {
        match relation {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: _,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: None,
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => {
                match args {
                    None => self.named_relation(name, alias.as_ref()),
                    Some(TableFunctionArgs {
                        args,
                        settings: None,
                    }) => {
                        self.arguments(args)?;
                        self.function_relation(name, alias.as_ref())
                    }
                    Some(_) => Err(Failure::unsupported("a function's settings")),
                }
            }
            TableFactor::Function {
                lateral: _,
                name,
                args,
                with_ordinality: _,
                alias,
            } => {
                self.arguments(args)?;
                self.function_relation(name, alias.as_ref())
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality: _,
            } if self.limits.dialect == Dialect::Postgres => {
                self.expressions(array_exprs)?;
                self.add_relation("unnest", alias.as_ref(), function_source(alias.as_ref()))
            }
            TableFactor::Derived {
                lateral: _,
                subquery,
                alias,
                sample: None,
            } => {
                self.subquery(subquery)?;
                self.add_relation("", alias.as_ref(), Source::Query)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => self.joined(table_with_joins),
            _ => Err(Failure::unsupported("an item of this `FROM`")),
        }
    }

    fn named_relation(&mut self, name: &'a ObjectName, alias: Option<&'a TableAlias>) -> Checked {
        let parts = name_parts(name)?;
        if self.is_cte(&parts) {
            return self.add_relation(own_name(&parts), alias, Source::Query);
        }
        self.check_table(name, &parts)?;
        self.add_relation(own_name(&parts), alias, Source::Table)
    }

    fn function_relation(
        &mut self,
        name: &'a ObjectName,
        alias: Option<&'a TableAlias>,
    ) -> Checked {
        let callee = self.callee(name)?;
        let own_name = own_name(&name_parts(name)?);
        // SQLite reads `t(1)` as a search of `t`, if that is a virtual table.
        if self.limits.dialect == Dialect::Sqlite && callee == Callee::BuiltIn {
            supported(
                matches!(&*own_name.to_ascii_lowercase(), "json_each" | "json_tree"),
                "this function in `FROM`",
            )?;
        }
        self.add_relation(own_name, alias, function_source(alias))?;
        // A listed function may also return a table's rows.
        if callee == Callee::Listed {
            self.add_relation(own_name, alias, Source::Table)?;
        }
        Ok(())
    }

    fn add_relation(
        &mut self,
        own_name: &'a str,
        alias: Option<&'a TableAlias>,
        source: Source<'a>,
    ) -> Checked {
        let mut name = own_name;
        if let Some(alias) = alias {
            check_alias(alias)?;
            if matches!(source, Source::Table) && !alias.columns.is_empty() {
                self.reads_unnamed_columns("a list of column aliases")?;
            }
            name = &alias.name.value;
        }
        self.relations.push(Relation { name, source });
        Ok(())
    }
}

pub(super) fn own_name<'a>(parts: &[&'a Ident]) -> &'a str {
    parts.last().map_or("", |part| &part.value)
}

fn function_source(alias: Option<&TableAlias>) -> Source<'_> {
    Source::Function(alias.map_or(&[], |alias| &alias.columns))
}
