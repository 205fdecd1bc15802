//! Lines in, and HTTP answers out.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[tokio::test]
async fn a_body_stays_one_line_for_any_line_reader() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let (session, server) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
    let inner = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let params = json!({ "name": "any", "arguments": { "text": "a\u{2028}b\u{2029}c\u{85}d\ne é", "inner": inner } });
    let message =
        json!({ "jsonrpc": "2.0", "id": "call", "method": "tools/call", "params": params });
    let body = serde_json::to_string_pretty(&message)
        .unwrap()
        .replace('\n', "\r\n");
    assert!(body.contains('\u{2028}'));
    let response = session
        .agent
        .raw(body)
        .header("mcp-session-id", &session.id)
        .fetch()
        .await;
    assert_eq!(
        (response.reason().as_str(), &response.json()["id"]),
        ("ok", &json!("call"))
    );
    assert_eq!(
        server.wait_for_message("tools/call").await["params"],
        params
    );
    assert_eq!(
        server
            .received_text()
            .matches(['\n', '\r', '\u{2028}', '\u{2029}', '\u{85}'])
            .count(),
        2
    );
}

#[tokio::test]
async fn lines_that_are_not_messages_are_dropped_and_the_answer_passes_as_written() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let call = spawn_request(agent.modern("tools/call", unanswered_call("call")));
    let id = server.wait_for_message("\"wait\"").await["id"].clone();
    for line in [
        "",
        "v1.2 ready",
        "[1]",
        r#"{"level":"info"}"#,
        "{cut",
        r#"{"jsonrpc":"2.0","id":999,"result":{}}"#,
    ] {
        server.print_line(line);
    }
    // JavaScript writes half a surrogate pair where it cuts a text short.
    let result = r#"{"n":1.50,"text":"cut \ud83d"}"#;
    server.print_line(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\r"
    ));
    let body = call.await.unwrap().body;
    let message = body
        .trim()
        .trim_start_matches("event: message\ndata:")
        .trim();
    assert_eq!(
        message,
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)
    );
    gateway.wait_for_log("not strict JSON").await;
}

#[tokio::test]
async fn a_handshakes_error_gets_the_status_of_its_era() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    for (code, status) in [(-32601, 404), (-32022, 400), (-32603, 200)] {
        let mark = format!("code{code}");
        let call = spawn_request(agent.modern("server/discover", json!({ "wait": mark })));
        server.send(
            json!({ "id": server.wait_for_message(&mark).await["id"], "error": { "code": code, "message": "No." } }),
        );
        let response = call.await.unwrap();
        assert_eq!(
            (response.status, &response.json()["error"]["code"]),
            (status, &json!(code))
        );
    }
}

#[tokio::test]
async fn hanging_up_cancels_each_stateless_call_and_no_other() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let kept = spawn_request(agent.modern("tools/call", unanswered_call("kept")));
    let marks: Vec<_> = (0..40).map(|number| format!("call {number}.")).collect();
    let calls: Vec<_> = marks
        .iter()
        .map(|mark| spawn_request(agent.modern("tools/call", unanswered_call(mark))))
        .collect();
    let mut ids = Vec::new();
    for mark in &marks {
        ids.push(server.wait_for_message(mark).await["id"].clone());
    }
    calls.iter().for_each(|call| call.abort());
    for id in ids {
        assert_eq!(
            server
                .wait_for_message(&format!("\"requestId\":{id}}}"))
                .await["method"],
            "notifications/cancelled"
        );
    }
    server.send_result(&server.wait_for_message("kept").await, "done");
    assert_eq!(kept.await.unwrap().reason(), "ok");
    assert_eq!(
        server
            .received_text()
            .matches("notifications/cancelled")
            .count(),
        marks.len()
    );
}

#[tokio::test]
async fn a_session_cancels_by_notification_also_after_it_hung_up() {
    for hangs_up in [false, true] {
        let (env, gateway) = serve_scripted(json!({})).await;
        let (session, server) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
        let call = session.send(
            json!({ "id": "mine", "method": "tools/call", "params": unanswered_call("call") }),
        );
        let stream = Some(call.stream().await).filter(|_| !hangs_up);
        if hangs_up {
            gateway.until_metric("mcp_pep_open_streams 0").await;
        }
        assert_eq!(session.ping().await, 200);
        assert!(!server.received_text().contains("cancelled"));

        let cancel =
            json!({ "method": "notifications/cancelled", "params": { "requestId": "mine" } });
        assert_eq!(session.send(cancel).fetch().await.status, 202);
        assert_eq!(
            server.wait_for_message("cancelled").await["params"]["requestId"],
            server.wait_for_message("\"wait\"").await["id"]
        );
        if let Some(stream) = stream {
            assert!(sse_messages(&stream.rest().await).is_empty());
        }
    }
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let short_deadline_call = || {
        agent
            .modern("tools/call", unanswered_call("call"))
            .header("x-request-timeout-ms", "300")
    };
    let sent = async || {
        Some(short_deadline_call().fetch().await.refusal())
            .filter(|refusal| refusal["sent"] == true)
    };
    assert_eq!(
        eventually("a call to be sent", sent).await["reason"],
        "upstream_timeout"
    );
    assert_eq!(
        server.wait_for_message("cancelled").await["params"]["requestId"],
        server.wait_for_message("\"wait\"").await["id"]
    );
}

#[tokio::test]
async fn subscriptions_with_equal_ids_each_get_their_own_updates() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let uris = ["note://first", "note://second"];
    let mut streams = Vec::new();
    for uri in uris {
        let params = json!({ "notifications": { "resourceSubscriptions": [uri] }, "wait": true });
        streams.push(agent.modern("subscriptions/listen", params).stream().await);
    }
    for uri in uris {
        let params = json!({ "uri": uri, "_meta": { SUBSCRIPTION: server.wait_for_message(uri).await["id"] } });
        server.send(json!({ "method": "notifications/resources/updated", "params": params }));
    }
    for (stream, uri) in streams.into_iter().zip(uris) {
        let id = server.wait_for_message(uri).await["id"].clone();
        server.send(json!({ "id": id, "result": { "_meta": { SUBSCRIPTION: id } } }));
        let params = json!({ "uri": uri, "_meta": { SUBSCRIPTION: 1 } });
        let expected = [
            json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": params }),
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "_meta": { SUBSCRIPTION: 1 } } }),
        ];
        assert_eq!(sse_messages(&stream.rest().await), expected);
    }
}

#[tokio::test]
async fn a_servers_request_reaches_its_session_and_the_reply_comes_back() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let (session, server) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
    let ask = |id| server.send(json!({ "id": id, "method": "roots/list" }));

    let mut call = session
        .request("tools/call", unanswered_call("call"))
        .stream()
        .await;
    ask("on the call");
    call.until("on the call").await;
    let reply = json!({ "jsonrpc": "2.0", "id": "on the call", "result": { "roots": [] } });
    assert_eq!(session.send(reply.clone()).fetch().await.status, 202);
    assert_eq!(server.wait_for_message("on the call").await, reply);

    server.send_result(&server.wait_for_message("\"wait\"").await, "done");
    ask("with no stream");
    assert!(!call.rest().await.contains("with no stream"));
    let mut stream = session.bare(Method::GET).stream().await;
    stream.until("with no stream").await;
    ask("on the stream");
    stream.until("on the stream").await;
}
