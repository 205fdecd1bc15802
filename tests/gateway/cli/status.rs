//! `mcp-pep status`.

use serde_json::{Value, json};

use crate::support::*;

/// Runs `status --json`, and returns its exit status and each part.
async fn status(env: &TestEnv, options: &[&str]) -> (i32, Vec<Value>) {
    let output = env.run(&[&["status", "--json"], options].concat()).await;
    let lines = output.stdout.lines();
    let parts = lines.map(|line| serde_json::from_str(line).unwrap());
    (output.code.unwrap(), parts.collect())
}

/// Each part's kind and state, as in `server ok`.
fn states(parts: &[Value]) -> Vec<String> {
    let state =
        |part: &Value| format!("{} {}", string_of(&part["part"]), string_of(&part["state"]));
    parts.iter().map(state).collect()
}

/// Waits until the running gateway reports a fault in this kind of part, and returns its detail.
async fn wait_for_fault(env: &TestEnv, gateway: &GatewayProcess, kind: &str) -> String {
    eventually(kind, async || {
        let (code, parts) = status(env, &["--admin", gateway.admin.as_ref().unwrap()]).await;
        let is_wanted = |part: &&Value| part["part"] == kind && part["state"] == "fault";
        let part = parts.iter().find(is_wanted)?;
        assert_eq!(code, 1);
        Some(string_of(&part["detail"]))
    })
    .await
}

#[tokio::test]
async fn a_healthy_gateway_is_found_by_its_configuration_even_if_that_is_broken() {
    let mut env = scripted_env(json!({ "health_interval": "30s" })).await;
    env.config["admin"]["listen"] = json!(free_address());
    let gateway = env.start().await;
    let all_ok = ["gateway", "reload", "server", "issuer", "store", "trail"]
        .map(|kind| format!("{kind} ok"));
    eventually("the first checks", async || {
        let (code, parts) = status(&env, &[]).await;
        (code == 0 && states(&parts) == all_ok).then_some(())
    })
    .await;
    ScriptedServer::of(&env, &env.agent(&gateway, json!({}))).await;
    gateway.reload().await.unwrap();
    assert_says(
        &stdout_of(&env, &["status"]).await,
        &[
            "up since 20",
            "not pinned; processes: 1",
            "succeeded at 20",
            "keys: 1",
        ],
    );
    assert_eq!(
        http()
            .get(format!("{}/status", gateway.origin))
            .fetch()
            .await
            .status,
        404
    );

    env.config["servers"]["s"]["policy"] = json!("${NOT_SET}");
    env.save();
    assert_says(
        &wait_for_fault(&env, &gateway, "reload").await,
        &["wait for a reload"],
    );
    gateway.reload().await.unwrap_err();
    let output = env.run(&["status"]).await;
    assert_eq!(
        (output.code, output.stderr.as_str()),
        (Some(1), "1 fault\n")
    );
    assert_says(&output.stdout, &["FAULT  reload", "failed at 20"]);
}

#[tokio::test]
async fn a_server_an_issuer_a_store_and_a_trail_that_fail_are_faults() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["health_interval"] = json!("1s");
    env.config["issuers"][0]["refresh"] = json!("1s");
    let mut deployment = Deployment::of(Store::Redis, env).await;
    let agent = deployment.default_agent();
    assert_eq!(agent.call_reason("any").await, "ok");
    let Deployment {
        env,
        gateway,
        redis,
    } = &mut deployment;

    env.upstream.respond_with(|_| reply(404, "text/plain", ""));
    assert_says(
        &wait_for_fault(env, gateway, "server").await,
        &["down since", "404"],
    );
    env.issuer
        .mock
        .respond_with(|_| reply(500, "text/plain", ""));
    assert_says(
        &wait_for_fault(env, gateway, "issuer").await,
        &["last good keys", "500"],
    );
    redis.as_mut().unwrap().kill();
    assert_eq!(
        wait_for_fault(env, gateway, "store").await,
        "it does not answer, or cannot be used; the log says why"
    );

    std::fs::rename(env.path("state/audit"), env.path("moved")).unwrap();
    env.write("state/audit", "");
    eventually("the trail to fail", async || {
        agent.call("any", json!({})).await;
        (gateway.get_admin("/readyz").await.status == 503).then_some(())
    })
    .await;
    assert_says(
        &wait_for_fault(env, gateway, "trail").await,
        &["cannot be written"],
    );
}

#[tokio::test]
async fn a_definition_that_is_not_as_pinned_is_a_fault() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    pinned.add("tools", tool_definition("new", json!({})));
    let gateway = pinned.env.start().await;
    assert_says(
        &wait_for_fault(&pinned.env, &gateway, "server").await,
        &["not as pinned: 1"],
    );
}

#[tokio::test]
async fn with_no_gateway_the_command_tries_each_part_and_creates_no_state() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let mut redis = Redis::start("").await;
    env.config["store"] = json!(redis.url());
    env.config["health_interval"] = json!("30s");
    env.config["admin"]["listen"] = json!(free_address());
    let servers = &mut env.config["servers"];
    servers["t"] = json!({ "command": ["no-such-program"], "policy": "policy.yaml" });
    servers["u"] =
        json!({ "url": format!("http://{}/mcp", free_address()), "policy": "policy.yaml" });
    env.save();
    let (code, parts) = status(&env, &[]).await;
    assert_eq!(code, 1);
    assert_eq!(
        states(&parts),
        [
            "gateway fault",
            "server ok",
            "server fault",
            "server fault",
            "issuer ok",
            "store ok",
            "trail unknown"
        ]
    );
    assert_says(
        &string_of(&parts[2]["detail"]),
        &["`no-such-program` cannot start"],
    );
    assert_says(&string_of(&parts[3]["detail"]), &["refused"]);
    assert!(!env.path("state").exists());
    assert_eq!(
        redis
            .command(&["DBSIZE"])
            .await
            .trim_matches(|letter: char| !letter.is_ascii_digit()),
        "0"
    );

    redis.kill();
    env.issuer
        .mock
        .respond_with(|_| reply(500, "text/plain", ""));
    let (_, parts) = status(&env, &[]).await;
    assert_eq!(states(&parts[4..6]), ["issuer fault", "store fault"]);
}

#[tokio::test]
async fn a_gateway_with_no_admin_listener_passes_only_while_it_runs() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let changes = json!({ "admin": null, "health_interval": null, "listen": free_address() });
    env.config = merged(env.config.clone(), &changes);
    let mut gateway = env.start().await;
    let (code, parts) = status(&env, &[]).await;
    assert_eq!(code, 0);
    assert_eq!(
        states(&parts),
        [
            "gateway unknown",
            "server ok",
            "issuer ok",
            "store ok",
            "trail ok"
        ]
    );

    stop_cleanly(&mut gateway).await;
    let (code, parts) = status(&env, &[]).await;
    assert_eq!(
        (code, &parts[0]["detail"]),
        (1, &json!("it is not running"))
    );
}

#[tokio::test]
async fn an_address_that_is_no_admin_listener_is_an_error() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.upstream.respond_with(|_| json_reply(200, json!([])));
    for url in [
        env.upstream.origin.clone(),
        format!("http://{}", free_address()),
    ] {
        let error = stderr_of_failure(&env, &["status", "--admin", &url]).await;
        assert_says(&error, &["no gateway answers at"]);
    }
}

#[tokio::test]
async fn with_no_gateway_to_ask_it_says_that_pins_were_not_compared() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    let (_, parts) = status(&pinned.env, &[]).await;
    let server = parts.iter().find(|part| part["part"] == "server").unwrap();
    assert_says(
        &string_of(&server["detail"]),
        &["its pins were not compared"],
    );
}
