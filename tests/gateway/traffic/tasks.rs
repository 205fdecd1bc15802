//! A task belongs to the caller that started it. The mock names each task after its user.

use serde_json::{Value, json};

use crate::support::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

async fn serve_tasks() -> (World, Process) {
    let (world, gateway) = serve(ALLOW_ALL).await;
    world.upstream.answer(|seen| {
        let (request, own) = (
            seen.json(),
            format!("of-{}", seen.claims()["sub"].as_str().unwrap()),
        );
        match request["method"]
            .as_str()
            .filter(|_| request.get("id").is_some())
        {
            Some("tools/call") if request["params"].get("task").is_some() => {
                seen.result(json!({ "task": { "taskId": own } }))
            }
            Some("tools/call") => seen.result(json!({ "resultType": "task", "taskId": own })),
            Some("tasks/list") => seen
                .result(json!({ "tasks": [{ "taskId": "of-user-1" }, { "taskId": "of-user-2" }] })),
            Some(_) => seen.result(json!({ "taskId": request["params"]["taskId"] })),
            None => reply(202, "text/plain", "Accepted"),
        }
    });
    (world, gateway)
}

async fn start_task(agent: &Agent) -> Value {
    agent.call("t", json!({})).await.json()["result"]["taskId"].clone()
}

#[tokio::test]
async fn only_its_owner_can_use_a_task_also_after_a_restart() {
    let (world, gateway) = serve_tasks().await;
    let owner = world.agent(&gateway, json!({}));
    let task = start_task(&owner).await;
    let legacy = owner
        .legacy("tools/call", json!({ "name": "t", "task": {} }))
        .answer()
        .await;
    assert_eq!(legacy.json()["result"]["task"]["taskId"], task);
    drop(gateway);
    let gateway = world.start().await;
    let (owner, stranger) = (
        world.agent(&gateway, json!({})),
        world.agent(&gateway, json!({ "sub": "user-2" })),
    );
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
        let before = world.upstream.seen().len();
        for id in [&task, &json!("of-user-1")] {
            let refused = ask(&stranger, method, json!({ "taskId": id }))
                .answer()
                .await;
            assert_eq!(refused.json()["error"]["code"], -32602, "{method}");
        }
        assert_eq!(world.upstream.seen().len(), before);
        assert_eq!(
            ask(&owner, method, json!({ "taskId": task }))
                .answer()
                .await
                .json()["result"]["taskId"],
            task
        );
        let seen = world.upstream.last();
        assert_eq!(seen.json()["params"]["taskId"], "of-user-1");
        assert_eq!(seen.header("mcp-name"), is_modern.then_some("of-user-1"));
    }
}

#[tokio::test]
async fn a_reply_names_only_its_senders_task() {
    let (world, gateway) = serve_tasks().await;
    let (owner, stranger) = (
        world.agent(&gateway, json!({})),
        world.agent(&gateway, json!({ "sub": "user-2" })),
    );
    let meta = json!({ RELATED: { "taskId": start_task(&owner).await } });
    let body = json!({ "jsonrpc": "2.0", "id": 5, "result": { "_meta": meta } }).to_string();
    assert_eq!(stranger.raw(body.clone()).answer().await.status, 400);
    assert_eq!(owner.raw(body).answer().await.status, 202);
    assert_eq!(
        world.upstream.last().json()["result"]["_meta"][RELATED]["taskId"],
        "of-user-1"
    );
}

#[tokio::test]
async fn lists_and_subscriptions_show_a_caller_its_own_tasks() {
    let (world, gateway) = serve_tasks().await;
    let (owner, stranger) = (
        world.agent(&gateway, json!({})),
        world.agent(&gateway, json!({ "sub": "user-2" })),
    );
    let (task, other_task) = (start_task(&owner).await, start_task(&stranger).await);
    for (agent, own) in [(&owner, &task), (&stranger, &other_task)] {
        let list = agent.legacy("tasks/list", json!({})).answer().await;
        assert_eq!(list.json()["result"]["tasks"], json!([{ "taskId": own }]));
    }

    let listen = |ids: Value| {
        owner.modern(
            "subscriptions/listen",
            json!({ "notifications": { "taskIds": ids } }),
        )
    };
    assert_eq!(
        listen(json!([task, other_task])).answer().await.json()["error"]["code"],
        -32602
    );
    let status =
        |id: &Value| sse(json!({ "method": "notifications/tasks", "params": { "taskId": id } }));
    let accepted = |id: &Value| {
        sse(
            json!({ "method": "notifications/subscriptions/acknowledged", "params": { "notifications": { "taskIds": [id] } } }),
        )
    };
    let (inner, other_inner) = (json!("of-user-1"), json!("of-user-2"));
    world
        .upstream
        .stream_next()
        .send(accepted(&inner) + &status(&other_inner) + &status(&inner))
        .unwrap();
    assert_eq!(
        listen(json!([task])).answer().await.body,
        accepted(&task) + &status(&task)
    );
    assert_eq!(
        world.upstream.last().json()["params"]["notifications"]["taskIds"],
        json!([inner])
    );
}
