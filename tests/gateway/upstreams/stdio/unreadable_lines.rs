//! A line that answers a call, and is not strict JSON.

use serde_json::json;

use crate::support::*;

/// Makes a call, has the process print `template` with the call's id for `@`, and returns the response.
async fn answered_with(agent: &Agent, server: &ScriptedServer, template: &[u8]) -> TestResponse {
    let mark = format!("call {}.", server.received_text().len());
    let call = spawn_request(agent.modern("tools/call", unanswered_call(&mark)));
    let id = server.wait_for_message(&mark).await["id"].to_string();
    let pieces: Vec<_> = template.split(|byte| *byte == b'@').collect();
    server.print_line(pieces.join(id.as_bytes()));
    call.await.unwrap()
}

/// The SDKs put the id either before the result or after it.
fn answers(result: &[u8]) -> [Vec<u8>; 2] {
    [
        [br#"{"jsonrpc":"2.0","id":@,"result":"#, result, b"}"].concat(),
        [br#"{"result":"#, result, br#","jsonrpc":"2.0","id":@}"#].concat(),
    ]
}

#[tokio::test]
async fn what_a_client_can_read_passes() {
    for withhold in [json!(null), json!(["roots"])] {
        let (env, gateway) = serve_scripted(json!({ "withhold": withhold })).await;
        let agent = env.agent(&gateway, json!({}));
        let server = ScriptedServer::of(&env, &agent).await;
        let deep = format!("{}{}", "[".repeat(600), "]".repeat(600));
        let mut cases: Vec<(&[u8], &str)> = vec![
            (b"{\"text\":\"caf\xe9\"}", "caf\u{fffd}"),
            (br#"{"a":[NaN,-Infinity]}"#, "[NaN,-Infinity]"),
            (br#"{"a":{"\ud83d":"\ud83d"}}"#, r#"{"\ud83d":"\ud83d"}"#),
            (br#"{"a":{"b":1,"b":2}}"#, r#"{"b":1,"b":2}"#),
        ];
        if withhold.is_null() {
            cases.push((deep.as_bytes(), &deep));
        }
        for (result, expected) in cases {
            for line in answers(result) {
                let response = answered_with(&agent, &server, &line).await;
                assert_says(&response.body, &[expected, r#""id":1"#]);
            }
        }
        let marked = "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":@,\"result\":{}}";
        assert_eq!(
            answered_with(&agent, &server, marked.as_bytes())
                .await
                .reason(),
            "ok"
        );
        gateway.wait_for_log("not UTF-8").await;
    }
}

#[tokio::test]
async fn any_other_answer_fails_its_call_with_the_cause_and_the_process_goes_on() {
    let mut env = scripted_env(json!({})).await;
    env.config["limits"] = json!({ "answer_size": "4KiB" });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let long = format!(r#"{{"text":"{}"}}"#, "x".repeat(200_000));
    for (result, cause) in [
        ("{\"text\":\"a\x1bb\"}", "a control character"),
        ("{\"text\":\"a\nb\"}", "invalid JSON"),
        (r#"{"a":undefined}"#, "invalid JSON"),
        (r#"{},"result":{}"#, "appears twice"),
        (r#"{"tools":[],"tools":[{"name":"a"}]}"#, "appears twice"),
        (&long, "limits.answer_size"),
    ] {
        for line in answers(result.as_bytes()) {
            let response = answered_with(&agent, &server, &line).await;
            assert_has(
                &response.refusal(),
                json!({ "reason": "upstream_unavailable", "action": "verify" }),
            );
            assert_says(&response.body, &[cause]);
        }
        gateway.wait_for_log(cause).await;
    }
    assert_eq!(ScriptedServer::of(&env, &agent).await, server);
}

#[tokio::test]
async fn an_id_that_comes_back_as_a_float_finds_its_call() {
    let (env, gateway) = serve_scripted(json!({ "timeout": "10s" })).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let line = br#"{"jsonrpc":"2.0","id":@.0,"result":{}}"#;
    assert_eq!(answered_with(&agent, &server, line).await.reason(), "ok");
}

#[tokio::test]
async fn an_answer_behind_a_log_with_no_line_break_fails_its_call_with_the_cause() {
    let (env, gateway) = serve_scripted(json!({ "timeout": "10s" })).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    for log in ["Working... ", "50%\r", "\x1b[0m"] {
        for answer in answers(b"{}") {
            let line = [log.as_bytes(), &answer].concat();
            let response = answered_with(&agent, &server, &line).await;
            assert_says(&response.body, &["upstream_unavailable", "standard error"]);
        }
    }
}

#[tokio::test]
async fn a_log_on_standard_output_fails_no_call() {
    let mut env = scripted_env(json!({})).await;
    env.config["limits"] = json!({ "answer_size": "4KiB" });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let long = "x".repeat(5000);
    let lines: [&[u8]; 8] = [
        b"caf\xe9 \x1b[0m",
        long.as_bytes(),
        br#"{"level":"info","id":@,"result":undefined}"#,
        br#"{'jsonrpc': '2.0', 'id': @, 'result': {}}"#,
        br#"sending {"jsonrpc":"2.0","id":@,"result":{}}"#,
        br#"{"jsonrpc":"2.0","id":@,"result":{"text":"cut..."#,
        b"{\n  \"jsonrpc\": \"2.0\",\n  \"id\": @,\n  \"result\": {}\n}",
        br#"{"jsonrpc":"2.0","id":@,"result":{"text":"done"}}"#,
    ];
    let response = answered_with(&agent, &server, &lines.join(&b'\n')).await;
    assert_eq!(response.json()["result"]["text"], "done");
}
