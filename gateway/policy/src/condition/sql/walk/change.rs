//! `INSERT`, `UPDATE` and `DELETE`.

use std::mem::{replace, take};

use sqlparser::ast::{
    Assignment, AssignmentTarget, ConflictTarget, Delete, DoUpdate, FromTable, Insert, OnConflict,
    OnConflictAction, OnInsert, SelectItem, SqliteOnConflict, TableObject, TableWithJoins, Update,
    UpdateTableFromKind,
};

use super::names::{Relation, Source, check_name, name_parts};
use super::relation::own_name;
use super::{Checked, Walker, supported};
use crate::condition::sql::{Failure, StatementKind};

impl<'a> Walker<'a> {
    pub(super) fn insert(&mut self, insert: &'a Insert) -> Checked {
        let Insert {
            insert_token: _,
            optimizer_hints,
            or,
            ignore: _,
            into: _,
            table: TableObject::TableName(table),
            table_alias,
            columns,
            by_name: false,
            overwrite: false,
            source,
            assignments,
            partitioned: None,
            after_columns,
            overriding: None,
            has_table_keyword: false,
            on,
            returning,
            output: None,
            replace_into,
            priority: None,
            insert_alias: None,
            settings: None,
            format_clause: None,
            multi_table_insert_type: None,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause: None,
        } = insert
        else {
            return Err(Failure::unsupported("a clause of this `INSERT`"));
        };
        let is_standard = optimizer_hints.is_empty()
            && assignments.is_empty()
            && after_columns.is_empty()
            && multi_table_into_clauses.is_empty()
            && multi_table_when_clauses.is_empty();
        supported(is_standard, "a clause of this `INSERT`")?;
        self.require(StatementKind::Insert)?;
        if *replace_into || *or == Some(SqliteOnConflict::Replace) {
            self.require(StatementKind::Delete)?;
        }
        let parts = name_parts(table)?;
        self.check_table(table, &parts)?;
        for column in columns {
            name_parts(column)?;
        }
        if let Some(source) = source {
            let was_in_insert = replace(&mut self.is_in_insert, true);
            self.subquery(source)?;
            self.is_in_insert = was_in_insert;
        }
        let first_relation = self.relations.len();
        self.add_table(own_name(&parts));
        if let Some(alias) = table_alias {
            check_name(&alias.alias)?;
            self.add_table(&alias.alias.value);
        }
        if let Some(on) = on {
            self.on_conflict(on)?;
        }
        self.returning(returning.as_deref(), first_relation)
    }

    fn on_conflict(&mut self, on: &'a OnInsert) -> Checked {
        let (target, action) = match on {
            OnInsert::DuplicateKeyUpdate(assignments) => return self.assignments(assignments),
            OnInsert::OnConflict(OnConflict {
                conflict_target,
                action,
            }) => (conflict_target, action),
            _ => return Err(Failure::unsupported("this `ON` clause")),
        };
        self.add_table("excluded");
        match target {
            Some(ConflictTarget::Columns { columns, predicate }) => {
                columns.iter().try_for_each(check_name)?;
                self.expressions(predicate)?;
            }
            Some(ConflictTarget::OnConstraint(_)) => {
                self.reads_unnamed_columns("`ON CONSTRAINT`")?
            }
            None => {}
        }
        match action {
            OnConflictAction::DoNothing => Ok(()),
            OnConflictAction::DoUpdate(DoUpdate {
                assignments,
                selection,
            }) => {
                self.assignments(assignments)?;
                self.expressions(selection)
            }
        }
    }

    pub(super) fn update(&mut self, update: &'a Update) -> Checked {
        let Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster: None,
            assignments,
            from,
            selection,
            returning,
            output: None,
            or,
            order_by,
            limit,
            settings: None,
        } = update
        else {
            return Err(Failure::unsupported("a clause of this `UPDATE`"));
        };
        supported(optimizer_hints.is_empty(), "a hint")?;
        if *or == Some(SqliteOnConflict::Replace) {
            self.require(StatementKind::Delete)?;
        }
        let first_relation = self.relations.len();
        self.target(table)?;
        match from {
            Some(UpdateTableFromKind::AfterSet(from)) => self.from(from)?,
            Some(UpdateTableFromKind::BeforeSet(_)) => {
                return Err(Failure::unsupported("`FROM` before `SET`"));
            }
            None => {}
        }
        self.assignments(assignments)?;
        self.expressions(selection.iter().chain(limit))?;
        self.sort_keys(order_by)?;
        self.returning(returning.as_deref(), first_relation)
    }

    pub(super) fn delete(&mut self, delete: &'a Delete) -> Checked {
        let Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from: FromTable::WithFromKeyword(targets),
            on_cluster: None,
            using,
            selection,
            returning,
            output: None,
            order_by,
            limit,
            settings: None,
        } = delete
        else {
            return Err(Failure::unsupported("a clause of this `DELETE`"));
        };
        supported(
            optimizer_hints.is_empty() && tables.is_empty(),
            "a clause of this `DELETE`",
        )?;
        self.require(StatementKind::Delete)?;
        let first_relation = self.relations.len();
        targets.iter().try_for_each(|target| self.target(target))?;
        self.from(using.as_deref().unwrap_or_default())?;
        self.expressions(selection.iter().chain(limit))?;
        self.sort_keys(order_by)?;
        self.returning(returning.as_deref(), first_relation)
    }

    /// What a statement changes is a table, even if a common table expression has its name.
    fn target(&mut self, target: &'a TableWithJoins) -> Checked {
        let ctes = take(&mut self.ctes);
        self.joined(target)?;
        self.ctes = ctes;
        Ok(())
    }

    fn assignments(&mut self, assignments: &'a [Assignment]) -> Checked {
        self.require(StatementKind::Update)?;
        for Assignment { target, value } in assignments {
            let columns = match target {
                AssignmentTarget::ColumnName(column) => std::slice::from_ref(column),
                AssignmentTarget::Tuple(columns) => columns,
            };
            for column in columns {
                name_parts(column)?;
            }
            self.expression(value)?;
        }
        Ok(())
    }

    fn returning(&mut self, items: Option<&'a [SelectItem]>, first_relation: usize) -> Checked {
        // PostgreSQL 18 gives these names to the row before and after the change.
        self.add_table("old");
        self.add_table("new");
        self.outputs(items.unwrap_or_default(), first_relation)
    }

    fn add_table(&mut self, name: &'a str) {
        self.relations.push(Relation {
            name,
            source: Source::Table,
        });
    }
}
