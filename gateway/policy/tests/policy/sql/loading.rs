//! What an operator is told about a rule with `sql`.

use mcp_pep_policy::Target;
use mcp_pep_wire::json::quoted;

use super::{analyst_policy, decision};
use crate::support::{caller, context, findings, json, load_error, rules_text};

fn rule(effect: &str, when: &str) -> String {
    rules_text(&[format!(
        "name: a, effect: {effect}, tools: t, when: {{ {when} }}"
    )])
}

#[test]
fn an_operand_that_would_guard_nothing_does_not_load() {
    for (operand, error) in [
        ("postgres", "expected the keys of `sql`"),
        ("{ tables: a }", "`dialect` is missing"),
        ("{ dialect: postgresql }", "unknown dialect"),
        ("{ dialect: mysql, statements: drop }", "unknown statement"),
        ("{ dialect: mysql, tables: [] }", "empty"),
        ("{ dialect: mysql, tables: '`a`' }", "without SQL's quotes"),
        (
            "{ dialect: mysql, without_columns: customers.ssn }",
            "name alone",
        ),
        ("{ dialect: mysql, without_columns: '*_ssn' }", "name alone"),
    ] {
        let message = load_error(&rule("allow", &format!("args.x: {{ sql: {operand} }}")));
        assert!(message.contains(error), "{operand}: {message}");
    }
}

#[test]
fn likely_mistakes_are_questioned() {
    let test = "args.x: { sql: { dialect: postgres } }";
    let negated = format!("not: {{ {test} }}");
    assert!(findings(&rule("allow", test)).is_empty());
    assert!(findings(&rule("deny", &negated)).is_empty());
    assert!(findings(&rule("deny", test))[0].contains("if `sql` is false"));
    assert!(findings(&rule("allow", &negated))[0].contains("if `sql` is false"));
    let capitals = "args.x: { sql: { dialect: postgres, tables: Orders } }";
    assert!(findings(&rule("allow", capitals))[0].contains("double quotes"));
}

#[test]
fn an_explanation_names_the_cause_and_a_refusal_quotes_nothing() {
    let policy = analyst_policy("postgres");
    for (query, cause) in [
        ("SELECT SSN FROM customers", "it names the column `ssn`"),
        ("SELECT 1 FROM hidden", "`tables` does not list `hidden`"),
        (
            "SELECT hidden(1)",
            "`hidden` is not a pure built-in function",
        ),
        ("SELECT id FROM orders", "no `LIMIT` of at most 20"),
        ("SELECT 1 a hidden", "found: hidden"),
    ] {
        let arguments = json(&format!(r#"{{"x":{}}}"#, quoted(query)));
        let selection = policy.select(Target::Tool("t"), Some(arguments.root()));
        let explained = &selection.explain(&context(&caller("")))[0].conditions[0];
        assert!(explained.because.contains(cause), "{explained:?}");
        assert!(!decision(&policy, query).contains("hidden"));
    }
}
