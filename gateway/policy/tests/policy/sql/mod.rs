//! The operator `sql`.

mod comparison;
mod generate;
mod limits;
mod loading;
mod mariadb;
mod postgres;
mod reading;
mod server;
mod sqlite;

use mcp_pep_policy::Policy;
use mcp_pep_wire::json::quoted;

use crate::support::{allow_when, call};

const DIALECTS: [&str; 3] = ["postgres", "mysql", "sqlite"];
const MAX_ROWS: usize = 20;

/// The policy that the databases of these tests enforce by their own means.
fn analyst_policy(dialect: &str) -> Policy {
    allow_when(&format!(
        "args.x: {{ sql: {{ dialect: {dialect}, tables: [customers, orders, products], \
         without_columns: [ssn, email], max_rows: {MAX_ROWS} }} }}"
    ))
}

fn decision(policy: &Policy, query: &str) -> String {
    call(policy, "", &format!(r#"{{"x":{}}}"#, quoted(query)))
}

fn allows(policy: &Policy, query: &str) -> bool {
    decision(policy, query) == "allowed by a"
}
