//! `remove`, `mask`, `max_items`, `keep` and `require`, on a result whose copies agree.

use mcp_pep_policy::{Origin, Target, Uri};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{answer, both, edited, entry, judge, judge_text, passed, released, summary, texts};
use crate::support::{policy, seeded};

const OWN_PATIENTS: &str =
    "keep: { result.patients: { item.id: { eq: { ref: claims.patient } } } }";

#[test]
fn remove_finds_a_key_at_any_depth_in_any_case_and_inside_json_strings() {
    let data = json!({ "ssn": 1, "rows": [{ "SSN": "2", "a": { "Ssn": [3], "b": 4 } }], "raw": r#"{"ssn":5,"c":6}"# });
    let left = json!({ "rows": [{ "a": { "b": 4 } }], "raw": r#"{"c":6}"# });
    assert_eq!(edited("remove: [result..ssn]", data), Some(left));
}

#[test]
fn a_path_without_two_dots_takes_only_what_it_names() {
    let data = json!({ "email": "x", "rows": [{ "email": "y", "id": 1 }, { "id": 2 }] });
    let left = json!({ "email": "x", "rows": [{ "id": 1 }, { "id": 2 }] });
    assert_eq!(
        edited("remove: ['result.rows[*].email']", data.clone()),
        Some(left.clone())
    );
    assert_eq!(edited("remove: [result.rows.email]", data), Some(left));
    let lone = edited(
        "remove: ['result.rows[*].email']",
        json!({ "rows": { "email": "y", "id": 1 } }),
    );
    assert_eq!(lone, Some(json!({ "rows": { "id": 1 } })));
}

#[test]
fn mask_covers_strings_numbers_and_all_that_is_below() {
    let data = json!({ "a": "ann@example.com", "b": 1234, "c": { "d": ["Ann Lee", true, null] }, "e": "kept" });
    let masked = json!({ "a": "a**@*******.***", "b": "****", "c": { "d": ["A** L**", "*****", null] }, "e": "kept" });
    assert_eq!(
        edited("mask: [result.a, result.b, result.c]", data),
        Some(masked)
    );
}

#[test]
fn a_string_that_spells_the_key_in_another_notation_is_masked_whole() {
    let data =
        json!({ "id": 1, "debug": "row={'ssn': '078-05-1120'}", "note": "the ssn: is unknown" });
    let result = edited("remove: [result..ssn]", data).unwrap();
    assert_eq!(result["debug"], "r**={'***': '***-**-****'}");
    assert_eq!(result["note"], "the ssn: is unknown");
}

#[test]
fn a_masked_boolean_does_not_tell_which_it_was() {
    let masked = |flag: bool| edited("mask: [result.a]", json!({ "a": flag }));
    assert_eq!(masked(true), masked(false));
}

#[test]
fn a_key_that_is_the_name_of_a_pair_takes_its_value() {
    let data = json!({ "a": [
        { "name": "ssn", "value": "1" },
        { "Key": "SSN", "Value": "2" },
        { "name": "city", "value": "3" },
    ] });
    let left =
        json!({ "a": [{ "name": "ssn" }, { "Key": "SSN" }, { "name": "city", "value": "3" }] });
    assert_eq!(edited("remove: [result..ssn]", data), Some(left));
}

#[test]
fn a_string_whose_header_line_has_the_key_is_masked_whole() {
    for table in [
        "name,ssn\r\nAnn,078",
        "\"SSN\";\"name\"\n078;Ann",
        "name\tssn\nAnn\t078",
        "\n| name | ssn |\n|---|---|\n| Ann | 078 |",
    ] {
        let result = edited("remove: [result..ssn]", json!({ "rows": table })).unwrap();
        assert!(!result.to_string().contains("078"), "{result}");
    }
    for text in ["name,city\nAnn,ssn", "name, ssn", "ssn\nis a word"] {
        let data = json!({ "rows": text });
        assert_eq!(edited("remove: [result..ssn]", data.clone()), Some(data));
    }
}

#[test]
fn a_table_whose_rows_are_lists_is_withheld_if_it_has_the_column() {
    let rows = json!([["Ann", "078"]]);
    let table = json!({ "columns": ["name", "SSN"], "rows": rows });
    for keys in ["remove: [result..ssn]", "mask: ['result.rows[*].ssn']"] {
        for data in [
            table.clone(),
            json!({ "result": table.to_string() }),
            json!({ "schema": { "fields": [{ "name": "name" }, { "name": "ssn" }] }, "rows": rows }),
            json!({ "rows": [["name", "ssn"], ["Ann", "078"]] }),
        ] {
            assert_eq!(edited(keys, data.clone()), None, "{keys}: {data}");
        }
        for data in [
            json!({ "columns": ["name", "city"], "rows": rows }),
            json!({ "columns": ["name", "ssn"], "rows": [] }),
            json!({ "columns": ["name", "ssn"], "rows": [{ "name": "Ann" }] }),
            json!({ "hidden": ["ssn"], "rows": rows }),
        ] {
            assert_eq!(edited(keys, data.clone()), Some(data), "{keys}");
        }
    }
    let inside_a_string = json!({ "id": 1, "table": table.to_string() });
    assert_eq!(edited("remove: [result..ssn]", inside_a_string), None);
}

#[test]
fn max_items_cuts_and_tells_the_model() {
    let policy = entry("max_items: { result.rows: 2 }");
    let result = passed(&policy, &both(&json!({ "rows": [1, 2, 3, 4, 5] }))).unwrap();
    assert_eq!(result["structuredContent"], json!({ "rows": [1, 2] }));
    assert_eq!(
        texts(&result)[1],
        "[The gateway cut result.rows to its first 2 items, and left out 3 more.]"
    );
    let short = passed(&policy, &both(&json!({ "rows": [1, 2] }))).unwrap();
    assert_eq!(texts(&short).len(), 1);
    assert_eq!(
        edited(
            "max_items: { result.rows: 2 }",
            json!({ "rows": "1\n2\n3", "n": 3 })
        ),
        None
    );
}

#[test]
fn keep_drops_what_is_false_or_unknown_and_the_cut_does_not_count_it() {
    let data = json!({ "patients": [{ "id": "p-2" }, { "id": "p-1" }, { "ID": "p-1" }, {}, 7, { "id": "p-1" }] });
    let own = json!({ "patients": [{ "id": "p-1" }, { "id": "p-1" }] });
    assert_eq!(edited(OWN_PATIENTS, data.clone()), Some(own));
    let policy = entry(&format!(
        "{OWN_PATIENTS}, max_items: {{ result.patients: 1 }}"
    ));
    let result = passed(&policy, &both(&data)).unwrap();
    assert!(texts(&result)[1].contains("left out 1 more"), "{result}");
}

#[test]
fn keep_withholds_a_result_in_which_it_cannot_find_its_list() {
    for data in [
        json!({ "people": [{ "id": "p-2" }] }),
        json!({ "patients": { "id": "p-2" } }),
        json!({ "id": "p-2" }),
    ] {
        assert_eq!(edited(OWN_PATIENTS, data.clone()), None, "{data}");
    }
    for data in [
        json!({ "patients": [], "q": "x" }),
        json!({ "patients": null, "q": "x" }),
        json!({ "total": 0 }),
    ] {
        assert_eq!(edited(OWN_PATIENTS, data.clone()), Some(data));
    }
    let empty_bundle = json!({ "resourceType": "Bundle" });
    assert_eq!(
        edited(
            &format!("{OWN_PATIENTS}, optional: true"),
            empty_bundle.clone()
        ),
        Some(empty_bundle)
    );
}

#[test]
fn require_withholds_unless_it_is_true() {
    let require = "require: { result.id: { eq: { ref: claims.patient } } }";
    assert!(edited(require, json!({ "id": "p-1" })).is_some());
    for data in [json!({ "id": "p-2" }), json!({}), json!({ "id": ["p-1"] })] {
        assert_eq!(edited(require, data), None);
    }
    assert_eq!(passed(&entry(require), &json!({ "content": [] })), None);
    let judgement = judge(
        &entry(&format!("{require}, message: Not yours.")),
        &both(&json!({ "id": "p-2" })),
    );
    let withheld = judgement.withheld.unwrap();
    assert_eq!(
        (withheld.entry.as_deref(), withheld.message.as_str()),
        (Some("e"), "Not yours.")
    );
}

#[test]
fn conditions_see_the_result_as_it_was_sent() {
    let keys =
        format!("remove: [result..id], {OWN_PATIENTS}, require: {{ result.id: {{ eq: 7 }} }}");
    let data = json!({ "id": 7, "patients": [{ "id": "p-1", "a": 1 }, { "id": "p-2", "a": 2 }] });
    assert_eq!(
        edited(&keys, data),
        Some(json!({ "patients": [{ "a": 1 }] }))
    );
}

#[test]
fn an_entry_applies_unless_its_when_is_false() {
    let policy = entry("when: { args.full: { eq: false } }, remove: [result.a]");
    let result = both(&json!({ "a": 1 }));
    for (arguments, applies) in [
        (r#"{"full":false}"#, true),
        ("{}", true),
        (r#"{"full":"no"}"#, true),
        (r#"{"full":true}"#, false),
    ] {
        let call = summary(&policy, Target::Tool("t"), arguments);
        assert_eq!(call.needs_reading, applies, "{arguments}");
        let judgement = judge_text(&policy, Origin::Call(&call), &answer(&result));
        assert_eq!(judgement.edited.is_some(), applies, "{arguments}");
    }
}

#[test]
fn a_summary_that_has_travelled_judges_as_the_call_did() {
    let policy = entry("require: { result.id: { eq: { ref: args.id } } }");
    let call = summary(
        &policy,
        Target::Tool("t"),
        r#"{"id":"p-7","other":"not kept"}"#,
    );
    let passes = |max_bytes, id: &str| {
        let text = call.to_json(max_bytes).unwrap();
        assert!(!text.contains("not kept"));
        let restored = policy.restore_summary(text.as_bytes()).unwrap();
        let message = answer(&both(&json!({ "id": id })));
        judge_text(&policy, Origin::Call(&restored), &message)
            .withheld
            .is_none()
    };
    assert!(passes(1000, "p-7"));
    assert!(!passes(1000, "p-8"));
    assert!(
        !passes(40, "p-7"),
        "an argument that did not fit is unknown"
    );
    assert_eq!(call.to_json(5), None);
}

#[test]
fn resources_prompts_and_extensions_are_edited_too() {
    let policy = policy(
        "results: [{ name: e, resources: 'db://{id}', prompts: p, methods: x/y, remove: [result..ssn], max_items: { result.rows: 1 } }]",
    );
    let data = r#"{"ssn":"078","rows":[1,2]}"#;
    let uri = Uri::parse("db://7").unwrap();
    for (target, result, notes) in [
        (
            Target::Resource(&uri),
            json!({ "contents": [{ "uri": "db://7", "text": data }] }),
            1,
        ),
        (
            Target::Prompt("p"),
            json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": data } }] }),
            1,
        ),
        (
            Target::Method("x/y"),
            serde_json::from_str(data).unwrap(),
            0,
        ),
    ] {
        let call = summary(&policy, target, "{}");
        let got = released(
            judge_text(&policy, Origin::Call(&call), &answer(&result)),
            &result,
        )
        .unwrap()
        .to_string();
        assert!(!got.contains("078") && got.contains("[1]"), "{got}");
        assert_eq!(got.matches("left out 1 more").count(), notes, "{got}");
    }
}

#[test]
fn the_report_counts_each_entry_once_and_holds_no_value() {
    let policy = entry("remove: [result..ssn], max_items: { result.rows: 2 }");
    let judgement = judge(
        &policy,
        &both(&json!({ "rows": [{ "ssn": 1 }, { "ssn": 2 }, { "ssn": 3 }] })),
    );
    let acts: Vec<_> = judgement
        .acts
        .iter()
        .map(|act| (act.action, act.count))
        .collect();
    assert_eq!(acts, [("max_items", 1), ("remove", 2)]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i16>().prop_map(Value::from),
        "[a-c\"\\\\é]{0,3}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let members = prop::collection::btree_map("ssn|SSN|a|b", inner.clone(), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            members.prop_map(|members| json!(members))
        ]
    })
}

fn without_ssn(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_ssn).collect(),
        Value::Object(members) => {
            let kept = members
                .iter()
                .filter(|(key, _)| !key.eq_ignore_ascii_case("ssn"));
            kept.map(|(key, member)| (key.clone(), without_ssn(member)))
                .collect()
        }
        leaf => leaf.clone(),
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn remove_agrees_with_a_walk_over_the_tree(value in any_json()) {
        let data = json!({ "data": value });
        prop_assert_eq!(edited("remove: [result..ssn]", data.clone()), Some(without_ssn(&data)));
    }
}

#[test]
fn keep_compares_each_element_with_the_rest_of_the_result() {
    let keys = "keep: { result.rows: { item.id: { eq: { ref: result.owner } }, \
        not: { result.closed: { eq: true } } } }";
    let kept = |owner, closed| {
        let rows = json!([{ "id": "a" }, { "id": "b" }, { "id": "a" }]);
        let data = json!({ "owner": owner, "closed": closed, "rows": rows });
        edited(keys, data).unwrap()["rows"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(kept(json!("a"), json!(false)), 2);
    assert_eq!(kept(json!("b"), json!(false)), 1);
    assert_eq!(kept(json!("a"), json!(true)), 0);
    assert_eq!(kept(json!("a"), json!(null)), 0);
    assert_eq!(kept(json!(null), json!(false)), 0);
}

#[test]
fn a_result_that_takes_too_many_comparisons_is_withheld() {
    let policy = entry("keep: { result.rows: { item: { in: { ref: result.ids } } } }");
    let data = |count| json!({ "rows": vec![true; count], "ids": vec![true; count] });
    let judged = |result| judge(&policy, &result).withheld;
    assert_eq!(judged(json!({ "structuredContent": data(2500) })), None);
    // The copies of a result share one limit.
    for result in [
        json!({ "structuredContent": data(3500) }),
        both(&data(2500)),
    ] {
        assert!(judged(result).unwrap().message.contains("comparisons"));
    }
}
