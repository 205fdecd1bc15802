//! An entry under `results` that names an authorizer.

use super::*;

const ENTRY: &str = "results: [{ name: may-see, tools: chart, authorizer: pdp, redact: [email] }]";

fn is_own_chart(request: &Value) -> bool {
    request["resource"]["properties"]["result"]["structuredContent"]["owner"]
        == request["subject"]["id"]
}

#[tokio::test]
async fn a_result_is_released_only_if_it_is_permitted() {
    let (deployment, authorizer) = start(&allow_all_with(ENTRY)).await;
    deployment.env.upstream.echo_data();
    let agent = deployment.default_agent();
    for stream in [false, true] {
        let chart = |owner| json!({ "stream": stream, "data": { "owner": owner, "note": "ann@example.com" } });
        authorizer.decide_by(is_own_chart);
        let released = agent.call("chart", chart("user-1")).await;
        assert_eq!(
            released.json()["result"]["structuredContent"]["note"],
            "[REDACTED:email]"
        );
        let request = authorizer.last().json();
        assert_eq!(request["action"]["name"], "release_result");
        assert_has(
            &request["resource"]["properties"],
            json!({ "arguments": chart("user-1"), "result": tool_result(&chart("user-1")["data"]) }),
        );

        let withheld = agent.call("chart", chart("user-2")).await;
        assert_has(
            &withheld.refusal(),
            json!({ "reason": "result_denied", "rule": "may-see", "sent": true }),
        );
        assert!(!withheld.body.contains("user-2"));

        authorizer.respond_with(|_| reply(503, "text/plain", ""));
        let failed = agent.call("chart", chart("user-1")).await;
        assert_has(
            &failed.refusal(),
            json!({ "reason": "authorizer_unavailable", "sent": true, "action": "verify" }),
        );
        assert!(!failed.body.contains("owner"));
    }
    for answer in ["allow", "deny", "unavailable"] {
        let member = format!(r#""authorizers":[{{"name":"pdp","answer":"{answer}""#);
        let count = || deployment.env.trail_text().matches(&member).count();
        eventually(&member, async || (count() == 2).then_some(())).await;
    }
    assert_eq!(agent.call_reason("other").await, "ok");
    assert_eq!(authorizer.received_requests().len(), 6);
}

#[tokio::test]
async fn a_tasks_result_is_asked_about_with_its_calls_arguments() {
    let (deployment, authorizer) = start(&allow_all_with(ENTRY)).await;
    deployment.env.upstream.respond_with(|received| {
        let request = received.json();
        received.result(match request["method"].as_str().unwrap() {
            "tools/call" => json!({ "resultType": "task", "taskId": request["params"]["arguments"]["id"], "status": "working" }),
            _ => json!({ "taskId": request["params"]["taskId"], "status": "completed", "result": tool_result(&json!({ "owner": "user-1" })) }),
        })
    });
    authorizer.decide_by(|request| request["resource"]["properties"]["arguments"]["id"] != "other");
    let agent = deployment.default_agent();
    for (arguments, reason) in [
        (json!({ "id": "own" }), "ok"),
        (json!({ "id": "other" }), "result_denied"),
        // These are too large to be stored with the task.
        (
            json!({ "id": "large", "padding": "x".repeat(100_000) }),
            "result_denied",
        ),
    ] {
        let task = agent.call("chart", arguments).await.json()["result"]["taskId"].clone();
        let response = agent
            .modern("tasks/get", json!({ "taskId": task }))
            .fetch()
            .await;
        assert_eq!(response.reason(), reason);
    }
    assert_eq!(authorizer.received_requests().len(), 2);
}
