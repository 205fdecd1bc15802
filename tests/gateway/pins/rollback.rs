//! A server that takes a change back. `pin` never says "as pinned" while gateways refuse something.

use serde_json::json;

use crate::support::*;

const CHANGED: &str = "definition_changed";

on_both_stores!(pin_offers_what_gateways_still_refuse);

/// Runs `pin` without approving, until the gateway has saved the finding that it then shows.
async fn until_shown(env: &TestEnv, arguments: &[&str], text: &str) -> CommandOutput {
    eventually(text, async || {
        let output = env.run(arguments).await;
        output.stdout.contains(text).then_some(output)
    })
    .await
}

async fn pin_offers_what_gateways_still_refuse(store: Store) {
    let PinnedEnv { env, catalog } = PinnedEnv::new(ALLOW_ALL).await;
    let deployment = Deployment::of(store, env).await;
    let env = &deployment.env;
    let agent = deployment.default_agent();
    let first_lock = env.read("s.lock.json");
    catalog.lock()["tools"][0]["description"] = json!("Changed.");
    // The store keeps the name of a definition this large, and not its text.
    catalog.lock()["tools"][2]["description"] = json!("x".repeat(200_000));
    assert_eq!(listed_names(&agent, "tools/list", "tools").await, ["pay"]);
    *catalog.lock() = default_catalog();

    for arguments in [&["pin"][..], &["pin", "--listed-only"], &["pin", "--next"]] {
        let output = until_shown(env, arguments, "withheld 2 tools: look, work").await;
        assert_eq!(output.code, Some(1));
        assert!(!output.stdout.contains("as pinned"), "{output:?}");
    }

    stdout_of(env, &["pin", "--yes", "--tool", "work"]).await;
    deployment.gateway.reload().await.unwrap();
    assert_eq!(
        listed_names(&agent, "tools/list", "tools").await,
        ["pay", "work"]
    );
    assert_eq!(agent.call_reason("look").await, CHANGED);
    stdout_of(env, &["pin", "--yes"]).await;
    deployment.gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("look").await, "ok");
    assert_eq!(
        stdout_of(env, &["pin"]).await,
        "s: as pinned in s.lock.json\n"
    );

    // A rollback of the lock file brings back the findings against it.
    env.write("s.lock.json", first_lock);
    assert_says(&env.run(&["pin"]).await.stdout, &["withheld 2 tools"]);
}

#[tokio::test]
async fn a_template_that_came_and_went_is_offered_too() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    let (gateway, agent) = pinned.serve().await;
    let read = async || {
        agent
            .modern("resources/read", json!({ "uri": "memo://1" }))
            .fetch()
            .await
    };
    pinned.add(
        "resourceTemplates",
        json!({ "name": "memo", "uriTemplate": "memo://{id}" }),
    );
    listed_names(&agent, "resources/templates/list", "resourceTemplates").await;
    pinned.set("", default_catalog());
    assert_eq!(read().await.reason(), CHANGED);

    until_shown(
        &pinned.env,
        &["pin", "--listed-only"],
        "withheld template memo://{id}",
    )
    .await;
    stdout_of(&pinned.env, &["pin", "--listed-only", "--yes"]).await;
    gateway.reload().await.unwrap();
    assert_eq!(read().await.reason(), "ok");
}

#[tokio::test]
async fn dropping_a_version_forgives_no_finding() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    pinned.set("/instructions", json!("Be kind."));
    stdout_of(&pinned.env, &["pin", "--next", "--yes"]).await;
    let (gateway, agent) = pinned.serve().await;
    pinned.set("/tools/0/description", json!("Changed."));
    listed_names(&agent, "tools/list", "tools").await;
    pinned.set("", default_catalog());
    until_shown(&pinned.env, &["pin"], "withheld tool look").await;

    let shown = stdout_of(&pinned.env, &["pin", "--drop-next", "--yes"]).await;
    assert_says(&shown, &["The tool look is refused"]);
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("look").await, CHANGED);
}

#[tokio::test]
async fn without_the_store_pin_says_what_it_cannot_know_and_each_renewal_is_new() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    assert_says(
        &pinned.env.run(&["pin"]).await.stderr,
        &["the gateway is refusing, because there is no store"],
    );
    let mut texts = Vec::new();
    for _ in 0..3 {
        stdout_of(&pinned.env, &["pin", "--renew", "--yes"]).await;
        assert!(!texts.contains(&pinned.lock_text()));
        texts.push(pinned.lock_text());
    }
}
