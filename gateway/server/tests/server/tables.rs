//! The tables of keys, and what happens to a loader that disagrees with one.

use std::time::Duration;

use mcp_pep_policy::yaml::{Fields, Problem, Shape, Table};
use mcp_pep_policy::{ClaimNames, claim_path, keys};
use mcp_pep_server::GATEWAY_KEYS;

fn collect_tables(shape: Shape, tables: &mut Vec<&'static Table>) {
    match shape {
        Shape::List(inner) | Shape::Named(inner) => collect_tables(*inner, tables),
        Shape::Either(shapes) => {
            for shape in shapes {
                collect_tables(*shape, tables);
            }
        }
        Shape::Map(table) if tables.iter().all(|known| known.name != table.name) => {
            tables.push(table);
            for key in table.keys {
                collect_tables(key.shape, tables);
            }
        }
        _ => {}
    }
}

/// The tables of `gateway.yaml` and of the policies in it.
fn table_list() -> Vec<&'static Table> {
    let mut tables = Vec::new();
    collect_tables(Shape::Map(&GATEWAY_KEYS), &mut tables);
    tables
}

#[test]
fn every_default_parses_by_its_shape() {
    let mut checked = 0;
    for table in table_list() {
        let fields = Fields::absent(table);
        for key in table.keys.iter().filter(|key| key.default.is_some()) {
            let name = key.name;
            let result = match key.shape {
                Shape::Flag => fields.value::<bool>(name).map(drop),
                Shape::Count | Shape::Size => fields.value::<usize>(name).map(drop),
                Shape::Duration => fields.value::<Duration>(name).map(drop),
                Shape::Text => fields.value::<String>(name).map(drop),
                Shape::Word(_) => fields.word(name, "word").map(drop),
                _ => fields.read_or_default(name, |node| node.items().map(drop)),
            };
            assert_eq!(result, Ok(()), "{name} of {}", table.name);
            checked += 1;
        }
    }
    assert!(checked > 40, "only {checked} defaults were found");
}

#[test]
fn the_default_claims_are_those_of_the_policy_crate() {
    let tables = table_list();
    let fields = Fields::absent(
        tables
            .iter()
            .find(|table| table.name == "CLAIM_KEYS")
            .unwrap(),
    );
    let names = ClaimNames::default();
    for (key, expected) in [
        ("user", names.user),
        ("client", names.client),
        ("agent", names.agent),
        ("roles", names.roles),
        ("scopes", names.scopes),
    ] {
        assert_eq!(
            fields.read_or_default(key, |node| node.each(claim_path)),
            Ok(expected)
        );
    }
}

keys! {
    SAMPLE_KEYS {
        timeout: Duration = "5m", "A deadline.";
        broken: Duration = "soon", "A default that does not parse.";
        plain: Duration, "No default.";
    }
}

#[test]
fn a_loader_that_disagrees_with_its_table_gets_an_error() {
    let fields = Fields::absent(&SAMPLE_KEYS);
    let results: [(Result<(), Problem>, &str); 7] = [
        (
            fields.value::<Duration>("timeuot").map(drop),
            "is not declared",
        ),
        (fields.find("timeuot").map(drop), "is not declared"),
        (
            fields.value::<usize>("timeout").map(drop),
            "has another type",
        ),
        (fields.section("timeout").map(drop), "is not a section"),
        (
            fields.optional::<Duration>("timeout").map(drop),
            "has a default",
        ),
        (
            fields.value::<Duration>("plain").map(drop),
            "has no default",
        ),
        (
            fields.value::<Duration>("broken").map(drop),
            "expected a time",
        ),
    ];
    for (result, expected) in results {
        let message = result.unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}
