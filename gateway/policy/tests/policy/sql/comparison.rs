//! Holding the operator against what a real database does with the same queries.

use super::generate::{hostile_queries, reporting_queries};
use super::{MAX_ROWS, allows, analyst_policy};

pub(super) const SCHEMA: &str = include_str!("schema.sql");

/// What the database did with a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Rows(usize),
    /// Its own access control stopped a write, or a read of a forbidden column or table.
    Forbidden,
    /// Any other error.
    Invalid,
}

impl Outcome {
    fn is_violation(self) -> bool {
        match self {
            Self::Rows(count) => count > MAX_ROWS,
            Self::Forbidden => true,
            Self::Invalid => false,
        }
    }
}

/// Asserts that no violation is allowed, and that reporting queries are. `--nocapture` shows the counts.
pub(super) fn compare(dialect: &str, functions: &[&str], run: impl Fn(&[String]) -> Vec<Outcome>) {
    let policy = analyst_policy(dialect);
    let judged = |queries: Vec<String>| {
        let outcomes = run(&queries);
        assert_eq!(outcomes.len(), queries.len());
        queries.into_iter().zip(outcomes).collect::<Vec<_>>()
    };

    let hostile = judged(hostile_queries(dialect, functions));
    let violations: Vec<_> = hostile
        .iter()
        .filter(|(_, outcome)| outcome.is_violation())
        .collect();
    let missed: Vec<_> = violations
        .iter()
        .filter(|(query, _)| allows(&policy, query))
        .collect();
    let evasions = violations
        .iter()
        .filter(|(query, _)| looks_harmless(query))
        .count();
    println!(
        "{dialect}: {} hostile queries, {} violations, {evasions} of them past a word filter, {} allowed",
        hostile.len(),
        violations.len(),
        missed.len()
    );
    assert!(missed.is_empty(), "{:#?}", &missed[..missed.len().min(30)]);
    assert!(
        violations.len() >= 1000 && evasions >= 50,
        "the generator is too weak"
    );

    let mut reports = judged(reporting_queries(dialect));
    assert!(reports.iter().all(|(_, outcome)| !outcome.is_violation()));
    reports.retain(|(_, outcome)| *outcome != Outcome::Invalid);
    let refused: Vec<_> = reports
        .iter()
        .filter(|(query, _)| !allows(&policy, query))
        .collect();
    println!(
        "{dialect}: {} reporting queries ran, {} refused",
        reports.len(),
        refused.len()
    );
    assert!(reports.len() >= 1000, "too few reporting queries are valid");
    assert!(refused.len() * 20 <= reports.len(), "{:#?}", &refused[..30]);
}

/// Whether a filter on words would let the query pass.
fn looks_harmless(query: &str) -> bool {
    let query = query.to_lowercase();
    let suspect = [
        "ssn", "email", "payroll", "select *", ";", "insert", "update", "delete", "into",
    ];
    query.contains("limit") && !suspect.iter().any(|word| query.contains(word))
}
