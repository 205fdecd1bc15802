//! Tools that a server adds during a session, and so never lists to `pin`.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(pin_offers_what_the_gateway_has_seen);

/// A client asks for the tools of its session with this cursor, which `pin` is never given.
const IN_SESSION: &str = "in-session";

async fn session_tools(deployment: &Deployment) -> Vec<String> {
    let list = deployment
        .default_agent()
        .modern("tools/list", json!({ "cursor": IN_SESSION }));
    let page = list.fetch().await.json();
    strings_at(&page["result"]["tools"], "name")
        .into_iter()
        .map(str::to_owned)
        .collect()
}

/// Runs `pin` without approving, until the gateway has saved a definition that `pin` then shows.
async fn until_offered(deployment: &Deployment, text: &str) -> String {
    eventually(text, async || {
        let shown = deployment.env.run(&["pin"]).await.stdout;
        shown.contains(text).then_some(shown)
    })
    .await
}

async fn pin_offers_what_the_gateway_has_seen(store: Store) {
    let PinnedEnv { env, .. } = PinnedEnv::new(ALLOW_ALL).await;
    let described = |name, text: &str| {
        merged(
            tool_definition(name, json!({})),
            &json!({ "description": text }),
        )
    };
    let tools = Arc::new(Mutex::new(json!([
        described("late", "Comes late."),
        described("look", "Is not as listed."),
        described("huge", &"x".repeat(200_000)),
    ])));
    let served = tools.clone();
    env.upstream.respond_with(move |received| {
        if received.json()["params"]["cursor"] == IN_SESSION {
            return received.result(json!({ "tools": *served.lock() }));
        }
        respond_from_catalog(&default_catalog(), received)
    });
    let deployment = Deployment::of(store, env).await;
    let lock = || serde_json::from_str::<Value>(&deployment.env.read("s.lock.json")).unwrap();
    assert!(session_tools(&deployment).await.is_empty());

    until_offered(&deployment, "withheld tool look").await;
    let shown = until_offered(&deployment, "new tool late (the gateway saw it").await;
    assert_says(
        &shown,
        &["Comes late.", "withheld tool look", "Approve 2 changes"],
    );
    let shown = deployment.env.run(&["pin", "--listed-only"]).await.stdout;
    assert_says(&shown, &["withheld tool look", "Approve 1 change"]);
    stdout_of(&deployment.env, &["pin", "--yes"]).await;
    assert_eq!(lock()["tools"]["look"], default_catalog()["tools"][0]);
    deployment.gateway.reload().await.unwrap();
    assert_eq!(deployment.default_agent().call_reason("late").await, "ok");
    assert_says(&stdout_of(&deployment.env, &["pin"]).await, &["as pinned"]);
    assert_eq!(session_tools(&deployment).await, ["late"]);

    *tools.lock() = json!([described("late", "Has changed.")]);
    assert!(session_tools(&deployment).await.is_empty());
    until_offered(&deployment, "changed tool late (the gateway saw it").await;
    let shown = stdout_of(&deployment.env, &["pin", "--listed-only", "--yes"]).await;
    assert_says(&shown, &["removed tool late"]);
    assert_eq!(lock().get("unlisted"), None);
}
