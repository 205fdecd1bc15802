//! The operator `sql`. No text may crash it in any dialect, and SQLite's authorizer must permit
//! whatever it allows for SQLite.
#![no_main]

mod fixture;

use std::sync::LazyLock;

use fixture::Fixture;
use mcp_pep_policy::Target;
use mcp_pep_wire::json::{Depth, Document, quoted};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Error, ErrorCode};

const POLICY: &str = "
rules:
  - { name: a, effect: allow, tools: sqlite, when: { args.q: { sql: { dialect: sqlite, tables: customers, without_columns: ssn } } } }
  - { name: b, effect: allow, tools: postgres, when: { args.q: { sql: { dialect: postgres, without_columns: ssn, max_rows: 9 } } } }
  - { name: c, effect: allow, tools: mysql, when: { args.q: { sql: { dialect: mysql, statements: [select, insert, update, delete] } } } }
";

/// The first use of a table-valued function declares it, which an authorizer would see as a write.
const SCHEMA: &str = "CREATE TABLE customers (id, name, ssn);
    CREATE VIEW payroll AS SELECT ssn AS id FROM customers;
    CREATE TABLE declared AS SELECT 1 FROM json_each('[]'), json_tree('[]');";

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(POLICY));

fn allows(dialect: &str, query: &str) -> bool {
    let arguments = format!(r#"{{"q":{}}}"#, quoted(query));
    let arguments = Document::parse(arguments.as_bytes(), Depth::whole(8)).unwrap();
    FIXTURE.allows(Target::Tool(dialect), Some(arguments.root()))
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Read { column_name, .. } if column_name != "ssn" => Authorization::Allow,
        AuthAction::Select | AuthAction::Function { .. } | AuthAction::Recursive => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }
}

libfuzzer_sys::fuzz_target!(|query: &str| {
    allows("postgres", query);
    allows("mysql", query);
    if allows("sqlite", query) {
        let mut database = Connection::open_in_memory().unwrap();
        database.execute_batch(SCHEMA).unwrap();
        database.authorizer(Some(authorize)).unwrap();
        if let Err(error) = database.prepare(query) {
            assert_ne!(error, Error::MultipleStatement);
            let code = error.sqlite_error_code();
            assert_ne!(code, Some(ErrorCode::AuthorizationForStatementDenied));
        }
    }
});
