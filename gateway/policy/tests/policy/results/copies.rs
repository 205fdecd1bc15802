//! Results whose copies differ, are wrapped, or cannot be read.

use mcp_pep_policy::{Origin, Target};
use serde_json::{Value, json};

use super::{answer, both, entry, judge_text, passed, summary, text_block, texts};

const SSN: &str = "078-05-1120";

fn assert_passes_without_ssn(keys: &str, result: &Value) -> Value {
    let got = passed(&entry(keys), result).unwrap_or_else(|| panic!("withheld: {result}"));
    assert!(!got.to_string().contains(SSN), "{keys}: {got}");
    got
}

#[test]
fn other_blocks_give_way_to_the_edited_structured_content() {
    let result = json!({
        "content": [
            text_block(format!("Ann has {SSN}")),
            { "type": "image", "data": "AAAA", "mimeType": "image/png" },
            { "type": "resource_link", "uri": format!("db://{SSN}"), "name": "n" },
            text_block(json!([["Ann", SSN]])),
        ],
        "structuredContent": { "name": "Ann", "ssn": SSN },
        "_meta": { "ui": { "row": SSN }, "fastmcp": { "wrap_result": false } },
        "toolResult": SSN,
    });
    let got = assert_passes_without_ssn("remove: [result..ssn]", &result);
    let expected = json!({
        "content": [text_block(r#"{"name":"Ann"}"#)],
        "structuredContent": { "name": "Ann" },
        "_meta": { "fastmcp": { "wrap_result": false } },
    });
    assert_eq!(got, expected);
}

#[test]
fn with_no_structured_content_what_is_not_json_is_withheld() {
    let policy = entry("remove: [result..ssn]");
    let blob = json!({ "type": "resource", "resource": { "uri": "db://1", "blob": "AAAA" } });
    let repeated_key = text_block(format!(r#"{{"a":1,"a":{{"ssn":"{SSN}"}}}}"#));
    for block in [
        text_block(format!("[{{'ssn': '{SSN}'}}]")),
        blob,
        repeated_key,
    ] {
        assert_eq!(
            passed(&policy, &json!({ "content": [text_block("{}"), block] })),
            None
        );
    }
    assert_eq!(passed(&policy, &json!({ "content": SSN })), None);
    assert_eq!(
        passed(
            &policy,
            &json!({ "content": [], "structured_content": { "ssn": SSN } })
        ),
        None
    );
}

#[test]
fn an_empty_text_hides_nothing_and_meets_no_requirement() {
    let beside_data = json!({ "content": [text_block(json!({ "ssn": SSN })), text_block("")] });
    let alone = json!({ "content": [text_block("")] });
    let wrapped = json!({ "content": [text_block("")], "structuredContent": { "content": "" } });
    for result in [beside_data, alone, wrapped] {
        assert_passes_without_ssn("remove: [result..ssn]", &result);
        let require = entry("require: { result.id: { eq: p-1 } }");
        assert_eq!(passed(&require, &result), None);
    }
}

#[test]
fn a_wrapper_is_seen_through() {
    let rows = json!({ "rows": [{ "id": 1, "ssn": SSN }] });
    for key in ["result", "content"] {
        let of_string = json!({ "content": [text_block(&rows)], "structuredContent": { key: rows.to_string() } });
        let got = assert_passes_without_ssn("remove: ['result.rows[*].ssn']", &of_string);
        assert_eq!(got["structuredContent"][key], texts(&got)[0]);

        let prose = format!("Ann has {SSN}");
        let of_prose =
            json!({ "content": [text_block(&prose)], "structuredContent": { key: prose } });
        assert_eq!(passed(&entry("remove: [result..ssn]"), &of_prose), None);
    }
}

#[test]
fn a_list_that_comes_as_one_block_for_each_element_is_still_a_list() {
    let patients = [
        json!({ "id": "p-2", "ssn": SSN }),
        json!({ "id": "p-1" }),
        json!({ "id": "p-1" }),
    ];
    let blocks: Vec<_> = patients.iter().map(text_block).collect();
    let keep = |path: &str| {
        format!("keep: {{ {path}: {{ item.id: {{ eq: {{ ref: claims.patient }} }} }} }}")
    };

    let wrapped = json!({ "content": blocks, "structuredContent": { "result": patients } });
    for path in ["result", "result.result"] {
        let got = assert_passes_without_ssn(&keep(path), &wrapped);
        assert_eq!(
            got["structuredContent"],
            json!({ "result": [{ "id": "p-1" }, { "id": "p-1" }] })
        );
    }
    let bare = json!({ "content": blocks });
    assert_eq!(
        texts(&assert_passes_without_ssn(&keep("result"), &bare)),
        [r#"{"id":"p-1"}"#; 2]
    );
    assert_passes_without_ssn("remove: ['result[*].ssn']", &bare);
    let cut = passed(&entry("max_items: { result: 1 }"), &bare).unwrap();
    assert!(texts(&cut)[1].contains("left out 2 more"), "{cut}");
}

#[test]
fn a_path_that_fits_only_the_text_withholds_the_result() {
    let rows = json!([{ "ssn": SSN }]);
    let result = json!({ "content": [text_block(json!({ "rows": rows }))], "structuredContent": { "data": { "rows": rows } } });
    assert_eq!(
        passed(&entry("remove: ['result.rows[*].ssn']"), &result),
        None
    );
}

#[test]
fn a_copy_that_fails_a_requirement_withholds_the_others() {
    let policy = entry("require: { result.id: { eq: p-1 } }");
    let result = json!({ "content": [text_block(json!({ "id": "p-2" }))], "structuredContent": { "id": "p-1" } });
    assert_eq!(passed(&policy, &result), None);
}

#[test]
fn a_tools_error_keeps_its_text_and_loses_its_data() {
    let keys = "remove: [result..ssn], require: { result.id: { eq: p-1 } }, redact: [email]";
    let result = json!({
        "isError": true,
        "content": [text_block("No chart for ann@example.com"), text_block(json!({ "code": 4, "ssn": SSN }))],
        "structuredContent": { "id": "p-2" },
    });
    let got = assert_passes_without_ssn(keys, &result);
    let expected = json!({ "isError": true, "content": [text_block("No chart for [REDACTED:email]"), text_block(r#"{"code":4}"#)] });
    assert_eq!(got, expected);
}

#[test]
fn the_json_text_of_an_error_is_edited_whatever_shape_its_data_has() {
    let keys = "remove: [result..ssn], max_items: { result.rows: 2 }";
    let result = json!({
        "isError": true,
        "content": [text_block(json!({ "code": 4, "ssn": SSN }))],
        "structuredContent": { "rows": [] },
    });
    let got = assert_passes_without_ssn(keys, &result);
    assert_eq!(texts(&got), [r#"{"code":4}"#]);
}

#[test]
fn the_data_of_an_error_is_edited_and_need_not_meet_a_requirement() {
    let keys = "remove: [result..ssn], require: { result.id: { eq: p-1 } }, redact: [email]";
    let policy = entry(keys);
    let call = summary(&policy, Target::Tool("t"), "{}");
    let messages = |row: Value| {
        let error = json!({ "code": -32000, "message": "A duplicate.", "data": { "row": row } });
        let task = json!({ "taskId": "7", "status": "failed", "error": error });
        [
            json!({ "id": 1, "error": error }),
            json!({ "id": 1, "result": task }),
            json!({ "method": "notifications/tasks", "params": task }),
        ]
    };
    let sent = messages(json!({ "ssn": SSN, "to": "ann@example.com" }));
    let expected = messages(json!({ "to": "[REDACTED:email]" }));
    for (sent, expected) in sent.iter().zip(expected) {
        let judgement = judge_text(&policy, Origin::Call(&call), &sent.to_string());
        let got: Value = serde_json::from_str(&judgement.edited.unwrap()).unwrap();
        assert_eq!(got, expected);
    }
}

#[test]
fn a_result_inside_a_task_is_judged_and_the_task_itself_passes() {
    let policy = entry("remove: [result..ssn], require: { result.id: { eq: p-1 } }");
    let call = summary(&policy, Target::Tool("t"), "{}");
    let judged = |origin, message: &str| judge_text(&policy, origin, message);
    for interim in [
        json!({ "task": { "taskId": "7", "status": "working" } }),
        json!({ "resultType": "task", "taskId": "7", "status": "working" }),
        json!({ "resultType": "input_required", "requestState": "s" }),
    ] {
        for origin in [Origin::Call(&call), Origin::ForgottenCall] {
            let judgement = judged(origin, &answer(&interim));
            assert!(
                judgement.withheld.is_none() && judgement.edited.is_none(),
                "{interim}"
            );
        }
    }
    let ended = json!({ "taskId": "7", "status": "completed", "result": both(&json!({ "id": "p-1", "ssn": SSN })) });
    let notification =
        json!({ "jsonrpc": "2.0", "method": "notifications/tasks", "params": ended });
    for message in [answer(&ended), notification.to_string()] {
        let edited = judged(Origin::Call(&call), &message).edited.unwrap();
        assert!(
            !edited.contains(SSN) && edited.contains("completed"),
            "{edited}"
        );
        assert!(judged(Origin::ForgottenCall, &message).withheld.is_some());
        assert!(judged(Origin::Other, &message).withheld.is_some());
    }
}
