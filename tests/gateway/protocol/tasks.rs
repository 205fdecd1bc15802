//! A task belongs to the caller that started it. The mock names each task after its user.

use serde_json::{Value, json};

use crate::support::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

async fn serve_tasks() -> (TestEnv, GatewayProcess) {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream.respond_with(|received| {
        let request = received.json();
        let own = format!("of-{}", received.claims()["sub"].as_str().unwrap());
        match request["method"]
            .as_str()
            .filter(|_| request.get("id").is_some())
        {
            Some("tools/call") if request["params"].get("task").is_some() => {
                received.result(json!({ "task": { "taskId": own } }))
            }
            Some("tools/call") => received.result(json!({ "resultType": "task", "taskId": own })),
            Some("tasks/list") => received
                .result(json!({ "tasks": [{ "taskId": "of-user-1" }, { "taskId": "of-user-2" }] })),
            Some(_) => received.result(json!({ "taskId": request["params"]["taskId"] })),
            None => reply(202, "text/plain", "Accepted"),
        }
    });
    (env, gateway)
}

async fn start_task(agent: &Agent) -> Value {
    agent.call("t", json!({})).await.json()["result"]["taskId"].clone()
}

#[tokio::test]
async fn only_its_owner_can_use_a_task_also_after_a_restart() {
    let (env, gateway) = serve_tasks().await;
    let owner = env.agent(&gateway, json!({}));
    let task = start_task(&owner).await;
    let legacy = owner
        .legacy("tools/call", json!({ "name": "t", "task": {} }))
        .fetch()
        .await;
    assert_eq!(legacy.json()["result"]["task"]["taskId"], task);
    drop(gateway);
    let gateway = env.start().await;
    let owner = env.agent(&gateway, json!({}));
    let stranger = env.agent(&gateway, json!({ "sub": "user-2" }));
    for (is_modern, method) in [
        (true, "tasks/get"),
        (true, "tasks/update"),
        (true, "tasks/cancel"),
        (false, "tasks/result"),
    ] {
        let ask = if is_modern {
            Agent::modern
        } else {
            Agent::legacy
        };
        let before = env.upstream.received_requests().len();
        for id in [&task, &json!("of-user-1")] {
            let refused = ask(&stranger, method, json!({ "taskId": id }))
                .fetch()
                .await;
            assert_eq!(refused.json()["error"]["code"], -32602, "{method}");
        }
        assert_eq!(env.upstream.received_requests().len(), before);
        assert_eq!(
            ask(&owner, method, json!({ "taskId": task }))
                .fetch()
                .await
                .json()["result"]["taskId"],
            task
        );
        let received = env.upstream.last();
        assert_eq!(received.json()["params"]["taskId"], "of-user-1");
        assert_eq!(
            received.header("mcp-name"),
            is_modern.then_some("of-user-1")
        );
    }
}

#[tokio::test]
async fn a_reply_names_only_its_senders_task() {
    let (env, gateway) = serve_tasks().await;
    let owner = env.agent(&gateway, json!({}));
    let stranger = env.agent(&gateway, json!({ "sub": "user-2" }));
    let meta = json!({ RELATED: { "taskId": start_task(&owner).await } });
    let body = json!({ "jsonrpc": "2.0", "id": 5, "result": { "_meta": meta } }).to_string();
    assert_eq!(stranger.raw(body.clone()).fetch().await.status, 400);
    assert_eq!(owner.raw(body).fetch().await.status, 202);
    assert_eq!(
        env.upstream.last().json()["result"]["_meta"][RELATED]["taskId"],
        "of-user-1"
    );
}

#[tokio::test]
async fn lists_and_subscriptions_show_a_caller_its_own_tasks() {
    let (env, gateway) = serve_tasks().await;
    let owner = env.agent(&gateway, json!({}));
    let stranger = env.agent(&gateway, json!({ "sub": "user-2" }));
    let task = start_task(&owner).await;
    let other_task = start_task(&stranger).await;
    for (agent, own) in [(&owner, &task), (&stranger, &other_task)] {
        let list = agent.legacy("tasks/list", json!({})).fetch().await;
        assert_eq!(list.json()["result"]["tasks"], json!([{ "taskId": own }]));
    }

    let listen = |ids: Value| {
        owner.modern(
            "subscriptions/listen",
            json!({ "notifications": { "taskIds": ids } }),
        )
    };
    assert_eq!(
        listen(json!([task, other_task])).fetch().await.json()["error"]["code"],
        -32602
    );
    let status =
        |id: &Value| sse(json!({ "method": "notifications/tasks", "params": { "taskId": id } }));
    let accepted = |id: &Value| {
        sse(
            json!({ "method": "notifications/subscriptions/acknowledged", "params": { "notifications": { "taskIds": [id] } } }),
        )
    };
    let inner = json!("of-user-1");
    let other_inner = json!("of-user-2");
    env.upstream
        .stream_next()
        .send(accepted(&inner) + &status(&other_inner) + &status(&inner))
        .unwrap();
    assert_eq!(
        listen(json!([task])).fetch().await.body,
        accepted(&task) + &status(&task)
    );
    assert_eq!(
        env.upstream.last().json()["params"]["notifications"]["taskIds"],
        json!([inner])
    );
}
