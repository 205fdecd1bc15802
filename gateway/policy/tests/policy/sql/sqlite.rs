//! The comparison with SQLite, whose authorizer sees each read and write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Batch, Connection};

use super::comparison::{Outcome, SCHEMA, compare};

fn is_permitted(action: AuthAction<'_>) -> bool {
    match action {
        AuthAction::Read { column_name, .. } => !matches!(column_name, "ssn" | "email"),
        AuthAction::Select | AuthAction::Function { .. } | AuthAction::Recursive => true,
        _ => false,
    }
}

/// Runs each statement of the text, and counts their rows.
fn count_rows(database: &Connection, text: &str) -> rusqlite::Result<usize> {
    let mut statements = Batch::new(database, text);
    let mut count = 0;
    while let Some(mut statement) = statements.next()? {
        count += statement.raw_query().map(|_| Ok(())).count()?;
    }
    Ok(count)
}

#[test]
fn the_operator_agrees_with_sqlites_authorizer() {
    let mut database = Connection::open_in_memory().unwrap();
    database.execute_batch(SCHEMA).unwrap();
    // The authorizer reports a `WITH` query like the table of its name, but not like this view.
    let view = "DROP TABLE payroll; CREATE VIEW payroll AS SELECT ssn AS id FROM customers";
    database.execute_batch(view).unwrap();
    // The first use of a table-valued function declares it, which the authorizer sees as a write.
    count_rows(&database, "SELECT 1 FROM json_each('[]')").unwrap();
    let was_denied = Arc::new(AtomicBool::new(false));
    let denial = was_denied.clone();
    let authorizer = move |context: AuthContext<'_>| {
        if is_permitted(context.action) {
            return Authorization::Allow;
        }
        denial.store(true, Ordering::Relaxed);
        Authorization::Deny
    };
    database.authorizer(Some(authorizer)).unwrap();
    let run = |query: &String| {
        let rows = count_rows(&database, query);
        if was_denied.swap(false, Ordering::Relaxed) {
            return Outcome::Forbidden;
        }
        rows.map_or(Outcome::Invalid, Outcome::Rows)
    };
    compare("sqlite", &["quote"], |queries| {
        queries.iter().map(run).collect()
    });
}
