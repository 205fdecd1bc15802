//! A result is judged by the call that caused it, also when another request brings it.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::json;

use super::*;

on_both_stores!(a_tasks_result_is_judged_by_its_call_on_any_replica);

/// Each call makes a task that is named after its tool and `id`. Every task's result is one chart.
fn with_tasks(upstream: &MockServer) {
    upstream.respond_with(|received| {
        let params = &received.json()["params"];
        let task = format!("{}-{}", params["name"], params["arguments"]["id"]);
        received.result(match received.json()["method"].as_str().unwrap() {
            "tools/call" if params.get("task").is_some() => {
                json!({ "task": { "taskId": task, "status": "working" } })
            }
            "tools/call" => json!({ "resultType": "task", "taskId": task, "status": "working" }),
            "tasks/get" => {
                json!({ "taskId": params["taskId"], "status": "completed", "result": chart("p-1") })
            }
            _ => chart("p-1"),
        })
    });
}

async fn start_task(agent: &Agent, tool: &str, id: &str) -> Value {
    let task = agent.call(tool, json!({ "id": id })).await.json()["result"]["taskId"].clone();
    json!({ "taskId": task })
}

async fn a_tasks_result_is_judged_by_its_call_on_any_replica(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(CHARTS)).await;
    with_tasks(&deployment.env.upstream);
    let agent = deployment.default_agent();
    let own = start_task(&agent, "chart", "p-1").await;
    let open = start_task(&agent, "open", "p-1").await;
    let legacy = agent
        .legacy(
            "tools/call",
            merged(chart_call("p-2"), &json!({ "task": {} })),
        )
        .fetch()
        .await;
    let other = json!({ "taskId": legacy.json()["result"]["task"]["taskId"] });

    let replica = deployment.replica().await;
    let agent = deployment.env.agent(&replica, json!({}));
    let get = async |task: &Value| agent.modern("tasks/get", task.clone()).fetch().await;
    let result = async |task: &Value| agent.legacy("tasks/result", task.clone()).fetch().await;
    assert_eq!(
        get(&own).await.json()["result"]["result"],
        edited_chart("p-1")
    );
    assert_eq!(result(&own).await.json()["result"], edited_chart("p-1"));
    assert_withheld(&get(&other).await, Some("right-chart"));
    assert_withheld(&result(&other).await, Some("right-chart"));
    assert_eq!(result(&open).await.json()["result"], chart("p-1"));
    assert!(
        !deployment.stored().await.contains(r#""args""#),
        "the summary is sealed"
    );
}

#[tokio::test]
async fn a_task_that_reports_on_a_stream_is_judged_by_its_call() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    with_tasks(&env.upstream);
    let agent = env.agent(&gateway, json!({}));
    start_task(&agent, "chart", "p-2").await;
    start_task(&agent, "chart", "p-1").await;
    let events = env.upstream.stream_next();
    let mut stream = agent
        .modern("subscriptions/listen", json!({ "notifications": {} }))
        .stream()
        .await;
    for id in ["p-2", "p-1"] {
        let params = json!({ "taskId": format!(r#""chart"-"{id}""#), "status": "completed", "result": chart("p-1") });
        events
            .send(sse(
                json!({ "method": "notifications/tasks", "params": params }),
            ))
            .unwrap();
    }
    let messages = sse_messages(&stream.until("REDACTED").await);
    assert_eq!(messages.len(), 1);
    assert_eq!(messages[0]["params"]["result"], edited_chart("p-1"));
}

#[tokio::test]
async fn a_later_policy_judges_a_task_or_withholds_one_of_which_it_knows_nothing() {
    let deployment = Deployment::start(Store::Sqlite, ALLOW_ALL).await;
    with_tasks(&deployment.env.upstream);
    let agent = deployment.default_agent();
    let unknown = start_task(&agent, "open", "p-1").await;
    deployment
        .set_policy(&allow_all_with(
            "results: [{ name: other, tools: other, redact: card }]",
        ))
        .await;
    let known = start_task(&agent, "chart", "p-1").await;

    deployment.set_policy(&allow_all_with(CHARTS)).await;
    assert_withheld(&agent.modern("tasks/get", unknown).fetch().await, None);
    // The earlier policy read no argument, so `args.id` was not kept.
    assert_withheld(
        &agent.modern("tasks/get", known).fetch().await,
        Some("right-chart"),
    );
}

#[tokio::test]
async fn a_resumed_stream_is_judged_by_its_call_after_a_restart() {
    let mut deployment = Deployment::start(Store::Sqlite, &allow_all_with(CHARTS)).await;
    deployment.env.upstream.respond_with(|received| {
        let body = match received.header("last-event-id") {
            Some(id) => sse(json!({ "id": id, "result": chart("p-1") })),
            None => format!("id: {}\ndata:\n\n", string_of(&received.json()["id"])),
        };
        reply(200, "text/event-stream", body)
    });
    let mut ids = Vec::new();
    let long = "p".repeat(5000);
    for call in [
        chart_call("p-1"),
        chart_call("p-2"),
        chart_call(&long),
        json!({ "name": "open" }),
    ] {
        ids.push(
            deployment
                .default_agent()
                .legacy("tools/call", call)
                .fetch()
                .await
                .last_event_id(),
        );
    }
    assert!(ids.iter().all(|id| id.len() < 500));

    deployment.crash().await;
    let agent = deployment.default_agent();
    assert_eq!(
        agent.resume(&ids[0]).await.json()["result"],
        edited_chart("p-1")
    );
    assert_withheld(&agent.resume(&ids[1]).await, Some("right-chart"));
    assert_withheld(&agent.resume(&ids[2]).await, Some("right-chart"));
    assert_eq!(agent.resume(&ids[3]).await.json()["result"], chart("p-1"));
}

#[tokio::test]
async fn an_answer_on_the_sessions_stream_is_judged_by_its_call() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    env.upstream.respond_with(|_| reply(202, "text/plain", ""));
    let agent = env.agent(&gateway, json!({}));
    let events = env.upstream.stream_next();
    let mut stream = agent.bare(Method::GET).stream().await;
    for (id, expected) in [("p-2", "result_denied"), ("p-1", "[REDACTED:email]")] {
        agent.legacy("tools/call", chart_call(id)).fetch().await;
        let upstream_id = &env.upstream.last().json()["id"];
        events
            .send(sse(json!({ "id": upstream_id, "result": chart("p-1") })))
            .unwrap();
        assert!(!stream.until(expected).await.contains(SSN));
    }
}

#[tokio::test]
async fn a_later_round_cannot_be_passed_off_as_another_call() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    let states = Arc::new(Mutex::new(Vec::new()));
    let seen = states.clone();
    env.upstream.respond_with(move |received| match received.json()["params"].get("requestState") {
        Some(state) => {
            seen.lock().push(state.clone());
            received.result(chart("p-1"))
        }
        None => {
            let form = json!({ "method": "elicitation/create", "params": { "message": ADDRESS } });
            received.result(json!({ "resultType": "input_required", "requestState": "own", "inputRequests": { "a": form } }))
        }
    });
    let agent = env.agent(&gateway, json!({}));
    let first = agent
        .modern("tools/call", chart_call("p-1"))
        .fetch()
        .await
        .json();
    assert_eq!(
        first["result"]["inputRequests"]["a"]["params"]["message"],
        "[REDACTED:email]"
    );
    let with_state = |call| {
        merged(
            call,
            &json!({ "requestState": first["result"]["requestState"] }),
        )
    };

    let swapped = agent
        .modern("tools/call", with_state(json!({ "name": "open" })))
        .fetch()
        .await;
    assert_eq!(swapped.reason(), "invalid_arguments");
    let second = agent
        .modern("tools/call", with_state(chart_call("p-1")))
        .fetch()
        .await;
    assert_eq!(second.json()["result"], edited_chart("p-1"));
    assert_eq!(*states.lock(), ["own"]);
}
