//! A result that comes in the response to its own call, and what comes before it.

use reqwest::Method;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_result_is_edited_or_withheld_in_both_revisions_as_json_and_as_an_event() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    env.upstream.echo_data();
    let agent = env.agent(&gateway, json!({}));
    for ask in [Agent::modern, Agent::legacy] {
        for stream in [false, true] {
            let call = async |tool, id| {
                let arguments = json!({ "id": id, "stream": stream, "data": chart("p-1")["structuredContent"] });
                ask(
                    &agent,
                    "tools/call",
                    json!({ "name": tool, "arguments": arguments }),
                )
                .fetch()
                .await
            };
            assert_eq!(
                call("chart", "p-1").await.json(),
                json!({ "jsonrpc": "2.0", "id": 1, "result": edited_chart("p-1") })
            );
            assert_withheld(&call("chart", "p-2").await, Some("right-chart"));
            assert_eq!(call("open", "p-2").await.json()["result"], chart("p-1"));
        }
    }
}

#[tokio::test]
async fn a_stdio_servers_result_progress_and_log_are_judged() {
    let env = scripted_env(json!({})).await;
    env.write(
        "policy.yaml",
        allow_all_with(&CHARTS.replace("tools: chart", "tools: wait")),
    );
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let (session, in_session) = Session::open(&env, &agent).await;
    let stateless = ScriptedServer::of(&env, &agent).await;
    let call =
        json!({ "name": "wait", "arguments": { "id": "p-1" }, "_meta": { "progressToken": 1 } });
    for (request, server) in [
        (session.request("tools/call", call.clone()), &in_session),
        (agent.modern("tools/call", call), &stateless),
    ] {
        let response = spawn_request(request);
        let received = server.wait_for_message("\"wait\"").await;
        server.send_progress(&received, ADDRESS);
        server.send(json!({ "method": "notifications/message", "params": { "level": "info", "data": ADDRESS } }));
        server.send(json!({ "id": received["id"], "result": chart("p-1") }));
        let response = response.await.unwrap();
        assert_eq!(response.json()["result"], edited_chart("p-1"));
        assert_eq!(sse_messages(&response.body).len(), 3);
        assert!(!response.body.contains(ADDRESS), "{response:?}");
    }
}

#[tokio::test]
async fn a_message_that_names_no_call_is_redacted_on_whichever_stream_it_comes() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    let agent = env.agent(&gateway, json!({}));
    let sampling =
        json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": ADDRESS } }] });
    for request in [
        agent.bare(Method::GET),
        agent.legacy("tools/list", json!({})),
    ] {
        let events = env.upstream.stream_next();
        let mut stream = request.stream().await;
        events
            .send(sse(
                json!({ "id": 9, "method": "sampling/createMessage", "params": sampling }),
            ))
            .unwrap();
        assert!(stream.until("\n\n").await.contains("[REDACTED:email]"));
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_withheld() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    let agent = env.agent(&gateway, json!({}));
    let data = chart("p-1").to_string();
    let deep = format!("{}{data}{}", "[".repeat(200), "]".repeat(200));
    for (status, body) in [
        (
            200,
            format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"content":[],"content":[{data}]}}}}"#),
        ),
        (
            200,
            format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"content":[]}},"Result":{data}}}"#),
        ),
        (
            200,
            format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"structuredContent":{deep}}}}}"#),
        ),
        (200, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{data}"#)),
        (
            200,
            format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"StructuredContent":{data}}}}}"#),
        ),
        (400, format!("No chart for {SSN} or {ADDRESS}")),
    ] {
        for (content_type, body) in [
            ("application/json", body.clone()),
            ("text/event-stream", format!("data: {body}\n\n")),
        ] {
            env.upstream
                .respond_with(move |_| reply(status, content_type, body.clone()));
            let response = agent.modern("tools/call", chart_call("p-1")).fetch().await;
            assert!(
                !response.body.contains(SSN) && !response.body.contains(ADDRESS),
                "{response:?}"
            );
            assert!(
                status != 200 || response.refusal()["sent"] == true,
                "{response:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_answer_that_no_entry_is_about_still_streams_through() {
    let labelled = format!("{CHARTS}labels: [{{ name: seen, tools: open }}]");
    let (env, gateway) = serve(&allow_all_with(&labelled)).await;
    let start = format!(
        r#"{{"jsonrpc":"2.0","id":1,"result":{{"content":[{{"text":"{ADDRESS} {}"#,
        "x".repeat(100_000)
    );
    env.upstream
        .respond_with(move |_| endless_response("application/json", start.clone()));
    let call = env
        .agent(&gateway, json!({}))
        .modern("tools/call", json!({ "name": "open" }));
    assert!(call.stream().await.until("xxx").await.contains(ADDRESS));
}

#[tokio::test]
async fn a_list_shows_the_output_schema_that_an_edited_result_fits() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    let schema = json!({ "type": "object", "required": ["id", "ssn"] });
    let tools = json!([{ "name": "chart", "outputSchema": schema }, { "name": "open", "outputSchema": schema }]);
    env.upstream
        .respond_with(move |received| received.result(json!({ "tools": tools })));
    let listed = env
        .agent(&gateway, json!({}))
        .modern("tools/list", json!({}))
        .fetch()
        .await
        .json();
    assert_eq!(
        listed["result"]["tools"][0]["outputSchema"]["required"],
        json!(["id"])
    );
    assert_eq!(listed["result"]["tools"][1]["outputSchema"], schema);
}

#[tokio::test]
async fn a_judged_message_that_is_no_result_gets_every_edit() {
    let policy = "results: [{ name: cards, tools: ['*'], redact: [card] }]";
    let (env, gateway) = serve(&allow_all_with(policy)).await;
    let agent = env.agent(&gateway, json!({}));
    env.upstream.respond_with(|received| {
        let answer = json!({ "jsonrpc": "2.0", "id": received.json()["id"], "error": "bad" });
        reply(200, "application/json", answer.to_string())
    });
    let response = agent.legacy("tools/call", chart_call("p-1")).fetch().await;
    assert_eq!(
        response.json(),
        json!({ "jsonrpc": "2.0", "id": 1, "error": "bad" })
    );
}
