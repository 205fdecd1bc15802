//! Translation between the revisions with sessions and the stateless one.

use mcp_pep_wire::json::{Splices, Value};
use mcp_pep_wire::translate::{self, ClientProfile, InputRound};
use mcp_pep_wire::{Message, Method};
use proptest::prelude::*;
use serde_json::json;

use crate::generate::{json as any_json, seeded};
use crate::parse;

fn edited(text: &str, edit: impl FnOnce(Value<'_>, &mut Splices)) -> String {
    let mut splices = Splices::default();
    edit(parse(text).root(), &mut splices);
    String::from_utf8(splices.apply(text.as_bytes())).unwrap()
}

fn for_stateless_client(answer: &str, method: Method) -> String {
    edited(answer, |root, splices| {
        translate::answer_for_stateless_client(root, method, splices)
    })
}

fn for_session_client(answer: &str, method: Method) -> String {
    edited(answer, |root, splices| {
        translate::answer_for_session_client(root, method, splices)
    })
}

fn value(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

fn raw_at(text: &str, path: &[&str]) -> String {
    parse(text).root().at(path).unwrap().raw().to_owned()
}

fn profile(capabilities: serde_json::Value) -> ClientProfile {
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
    let text =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params }).to_string();
    ClientProfile::of(&Message::read(parse(&text).root()).unwrap())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn arguments_keep_their_bytes_in_both_directions(arguments in any_json()) {
        let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"t","arguments":{arguments}}}}}"#);
        let sent = raw_at(&request, &["params", "arguments"]);
        let stateless = translate::for_stateless_server(parse(&request).root(), "2", &ClientProfile::default(), Some("info"), None);
        prop_assert_eq!(&raw_at(&stateless, &["params", "arguments"]), &sent);
        let back = translate::for_session_server(parse(&stateless).root(), "1");
        prop_assert_eq!(&raw_at(&back, &["params", "arguments"]), &sent);
        prop_assert!(!back.contains("io.modelcontextprotocol/"));
    }

    #[test]
    fn results_keep_their_bytes_in_both_directions(content in any_json(), data in any_json()) {
        let answer = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"content":{content},"structuredContent":{{"data":{data}}}}}}}"#);
        let stateless = for_stateless_client(&answer, Method::ReadResource);
        let back = for_session_client(&stateless, Method::ReadResource);
        for path in [["result", "content"], ["result", "structuredContent"]] {
            prop_assert_eq!(raw_at(&stateless, &path), raw_at(&answer, &path));
            prop_assert_eq!(raw_at(&back, &path), raw_at(&answer, &path));
        }
        prop_assert_eq!(parse(&back).root().get("result").unwrap().members().count(), 2);
    }
}

#[test]
fn a_client_cannot_supply_what_the_gateway_states() {
    let request = r#"{"id":1,"method":"tools/call","params":{"task":{},"requestState":"s","inputResponses":{},
        "_meta":{"io.modelcontextprotocol\/logLevel":"debug","progressToken":7}}}"#;
    let sent = translate::for_stateless_server(
        parse(request).root(),
        "2",
        &ClientProfile::default(),
        None,
        None,
    );
    let meta = json!({
        "progressToken": 7,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "unknown", "version": "unknown" },
    });
    assert_eq!(value(&sent)["params"], json!({ "_meta": meta }));
}

#[test]
fn a_session_server_cannot_choose_the_result_type_or_a_public_cache() {
    let answer = r#"{"result":{"resultType":"input_required","cacheScope":"public"}}"#;
    let expected = json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" });
    for answer in [answer, r#"{"result":{}}"#] {
        assert_eq!(
            value(&for_stateless_client(answer, Method::ReadResource))["result"],
            expected
        );
    }
}

#[test]
fn only_a_read_turns_invalid_params_into_not_found() {
    let invalid = r#"{"error":{"code":-32602}}"#;
    let not_found = r#"{"error":{"code":-32002}}"#;
    assert_eq!(for_session_client(invalid, Method::ReadResource), not_found);
    assert_eq!(for_session_client(invalid, Method::CallTool), invalid);
    assert_eq!(
        for_stateless_client(not_found, Method::ReadResource),
        invalid
    );
}

#[test]
fn a_tool_loses_only_what_the_client_could_not_use() {
    let tool = r#"{"name":"t","execution":{},"outputSchema":{"type":"array"}}"#;
    let translated = |is_for_session| {
        value(&edited(tool, |root, splices| {
            translate::translate_tool(root, is_for_session, splices)
        }))
    };
    assert_eq!(translated(true), json!({ "name": "t" }));
    assert_eq!(
        translated(false),
        json!({ "name": "t", "outputSchema": { "type": "array" } })
    );
}

#[test]
fn a_subscription_id_is_set_replaced_and_taken_out() {
    let tagged = |text: &str, id| {
        edited(text, |root, splices| {
            translate::set_subscription_id(root, id, splices)
        })
    };
    for params in [
        "{}",
        r#"{"_meta":null}"#,
        r#"{"_meta":{"io.modelcontextprotocol/subscriptionId":"old"}}"#,
    ] {
        let with_id = tagged(&format!(r#"{{"params":{params}}}"#), Some("7"));
        assert_eq!(
            value(&with_id)["params"]["_meta"],
            json!({ translate::SUBSCRIPTION_ID: 7 })
        );
        assert_eq!(value(&tagged(&with_id, None))["params"]["_meta"], json!({}));
    }
}

#[test]
fn a_log_message_passes_from_the_least_level_up() {
    for (level, passes) in [
        ("info", false),
        ("warning", true),
        ("emergency", true),
        ("loud", false),
    ] {
        let message = json!({ "params": { "level": level } }).to_string();
        assert_eq!(
            translate::is_logged(parse(&message).root(), "warning"),
            passes,
            "{level}"
        );
    }
}

#[test]
fn a_profile_leaves_out_the_capabilities_that_do_not_fit_or_cross() {
    let profile =
        profile(json!({ "experimental": { "large": "x".repeat(2000) }, "roots": {}, "tasks": {} }));
    assert_eq!(
        value(&profile.capabilities),
        json!({ "roots": {}, "tasks": {} })
    );
    assert_eq!(
        value(&profile.without_tasks().capabilities),
        json!({ "roots": {} })
    );
    assert_eq!(profile.without_server_requests().capabilities, "{}");
}

#[test]
fn a_round_asks_each_question_and_returns_the_answers_with_the_same_state() {
    let answer = r#"{"result":{"resultType":"input_required","requestState":"\u0073","inputRequests":{
        "a":{"method":"roots/list"},"b":{"method":"elicitation/create","params":{"mode":"url"}}}}}"#;
    let round = InputRound::of(parse(answer).root()).unwrap();
    assert_eq!(
        value(&round.request(0, "x").unwrap())["method"],
        "roots/list"
    );
    assert_eq!(
        value(&round.request(1, "y").unwrap())["params"],
        json!({ "mode": "url", "elicitationId": "y" })
    );

    let next = round.answered(&["1".into(), "2".into()]);
    let request = parse(r#"{"method":"tools/call"}"#);
    let retry = translate::for_stateless_server(
        request.root(),
        "2",
        &ClientProfile::default(),
        None,
        Some(&next),
    );
    assert_eq!(
        value(&retry)["params"]["inputResponses"],
        json!({ "a": 1, "b": 2 })
    );
    assert_eq!(raw_at(&retry, &["params", "requestState"]), r#""\u0073""#);
    assert_eq!(
        InputRound::of(parse(r#"{"result":{"resultType":"complete"}}"#).root()),
        None
    );
}
