//! Edits to a JSON text.

use mcp_pep_wire::json::Splices;
use proptest::prelude::*;

use crate::{generate, parse};

fn applied(splices: Splices, text: &str) -> String {
    String::from_utf8(splices.apply(text.as_bytes())).unwrap()
}

#[test]
fn edits_leave_other_bytes_alone() {
    let text = r#" { "a" : 1.10, "scope" : "public" } "#;
    let document = parse(text);
    let mut splices = Splices::default();
    assert!(splices.is_empty());
    splices.replace(document.root().get("scope").unwrap(), r#""private""#.into());
    splices.insert(document.root(), r#""x":1"#.into());
    assert_eq!(
        applied(splices, text),
        r#" {"x":1, "a" : 1.10, "scope" : "private" } "#
    );
}

#[test]
fn two_insertions_make_valid_json() {
    for (text, expected) in [
        ("{ }", r#"{"x":1,"y":2 }"#),
        (r#"{"a":0}"#, r#"{"x":1,"y":2,"a":0}"#),
    ] {
        let document = parse(text);
        let mut splices = Splices::default();
        splices.insert(document.root(), r#""x":1"#.into());
        splices.insert(document.root(), r#""y":2"#.into());
        assert_eq!(applied(splices, text), expected);
    }
}

#[test]
fn an_edited_element_can_still_be_cut() {
    let text = "[1,2,3]";
    let document = parse(text);
    let mut splices = Splices::default();
    splices.retain(document.root(), |splices, element| {
        splices.replace(element, format!("{}0", element.raw()));
        element.raw() == "2"
    });
    assert_eq!(applied(splices, text), "[20]");
}

#[test]
fn an_edit_inside_a_replaced_value_is_dropped() {
    let text = r#"{"a":{"b":1}}"#;
    let document = parse(text);
    let mut splices = Splices::default();
    splices.replace(document.root().at(&["a", "b"]).unwrap(), "2".into());
    splices.replace(document.root().get("a").unwrap(), "null".into());
    assert_eq!(applied(splices, text), r#"{"a":null}"#);
}

proptest! {
    #![proptest_config(generate::seeded(600))]

    #[test]
    fn retain_keeps_elements_byte_for_byte(list in generate::array(generate::json()), keep: [bool; 5]) {
        let text = format!(r#"{{"tools":{list},"nextCursor":""}}"#);
        let document = parse(&text);
        let mut splices = Splices::default();
        let mut keep = keep.into_iter();
        let mut kept = Vec::new();
        splices.retain(document.root().get("tools").unwrap(), |_, element| {
            let keep = keep.next().unwrap();
            kept.extend(keep.then(|| element.raw()));
            keep
        });
        let edited = applied(splices, &text);
        let json: serde_json::Value = serde_json::from_str(&edited).unwrap();
        prop_assert_eq!(&json["nextCursor"], "");
        let edited = parse(&edited);
        let left: Vec<_> = edited.root().get("tools").unwrap().elements().map(|item| item.raw()).collect();
        prop_assert_eq!(left, kept);
    }
}
