//! What outlasts `keys rotate --secret`, and what `keys drop` ends.

use serde_json::{Value, json};

use crate::support::*;

const SESSION: &str = "mcp-session-id";

on_both_stores!(
    budgets_labels_and_approvals_outlast_a_rotation_and_a_drop,
    replicas_that_get_the_file_at_different_times_refuse_nothing,
);

fn serve_sessions_and_tasks(env: &TestEnv) {
    env.upstream.respond_with(|received| {
        let response = match received.json()["method"].as_str() {
            Some("tools/call") => received.result(json!({ "resultType": "task", "taskId": "t-1" })),
            Some("tasks/get") => received.result(json!({ "taskId": "t-1" })),
            Some("tasks/list") => received.result(json!({ "tasks": [{ "taskId": "t-1" }] })),
            _ => default_response(received),
        };
        with_header(response, SESSION, "inner")
    });
}

async fn open_session(agent: &Agent) -> String {
    let opened = agent.initialize(LEGACY).fetch().await;
    opened.header(SESSION).unwrap().to_owned()
}

async fn in_session(agent: &Agent, session: &str, method: &str) -> TestResponse {
    let request = agent.legacy(method, json!({}));
    request.header(SESSION, session).fetch().await
}

async fn start_task(agent: &Agent) -> Value {
    agent.call("t", json!({})).await.json()["result"]["taskId"].take()
}

#[tokio::test]
async fn sessions_and_tasks_keep_their_ids_until_their_secret_is_dropped() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    serve_sessions_and_tasks(&env);
    let agent = env.agent(&gateway, json!({}));
    let session = open_session(&agent).await;
    let task = start_task(&agent).await;
    let poll = async |task: &Value| {
        agent
            .modern("tasks/get", json!({ "taskId": task }))
            .fetch()
            .await
    };

    rotate_secret(&env, &gateway).await;
    let listed = in_session(&agent, &session, "tasks/list").await;
    assert_eq!(listed.header(SESSION), Some(&*session));
    assert_eq!(env.upstream.last().header(SESSION), Some("inner"));
    assert_eq!(listed.json()["result"]["tasks"][0]["taskId"], task);
    assert_eq!(poll(&task).await.json()["result"]["taskId"], task);
    let new_session = open_session(&agent).await;
    let new_task = start_task(&agent).await;
    assert!(new_session != session && new_task != task);

    drop_old_secrets(&env, &gateway).await;
    assert_eq!(in_session(&agent, &session, "ping").await.status, 404);
    assert_eq!(poll(&task).await.json()["error"]["code"], -32602);
    assert_eq!(
        in_session(&agent, &new_session, "ping").await.reason(),
        "ok"
    );
    assert_eq!(poll(&new_task).await.json()["result"]["taskId"], new_task);
    assert!(gateway.logged("\"reloaded\"").is_empty());
}

async fn budgets_labels_and_approvals_outlast_a_rotation_and_a_drop(store: Store) {
    let policy = approval_policy("approvers: { roles: [lead], same: claims.team }")
        + "  - { name: tainted, effect: deny, tools: mail, when: { caller.labels: { contains: web } } }
labels: [{ name: web, tools: fetch }]
budgets: [{ name: daily, tools: print, max: 2, window: 24h, per: [claims.team] }]";
    let mut deployment = Deployment::start(store, &policy).await;
    let claims = json!({ "team": "red" });
    let agent = deployment.agent(claims.clone());
    for tool in ["mail", "fetch", "print"] {
        assert_eq!(agent.call_reason(tool).await, "ok");
    }
    let approved = pending_approval_id(pay(&agent, 20_000).await);
    let undecided = pending_approval_id(pay(&agent, 30_000).await);

    rotate_secret(&deployment.env, &deployment.gateway).await;
    assert_eq!(pending_approval_id(pay(&agent, 20_000).await), approved);
    let lead =
        deployment.console_user_with(json!({ "sub": "lead-1", "roles": ["lead"], "team": "red" }));
    let shown = lead.get(&format!("approvals/{approved}")).await.json();
    assert_eq!(shown["arguments"], r#"{"amount":20000}"#);
    lead.approve(&approved).await;
    assert_eq!(agent.call_reason("print").await, "ok");

    drop_old_secrets(&deployment.env, &deployment.gateway).await;
    assert_eq!(lead.vote(&undecided).await, 409);
    deployment.crash().await;
    let agent = deployment.agent(claims);
    assert_eq!(pay(&agent, 20_000).await.reason(), "ok");
    assert_eq!(agent.call_reason("print").await, "budget_exhausted");
    assert_eq!(agent.call_reason("mail").await, "policy_denied");
    let accounts = deployment.admin().list("budgets?claims.team=red").await;
    assert_eq!(strings_at(&json!(accounts), "spent"), ["2"]);
}

async fn replicas_that_get_the_file_at_different_times_refuse_nothing(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    let env = &deployment.env;
    serve_sessions_and_tasks(env);
    env.write("copy.json", env.read("state/keys.json"));
    let replica = deployment
        .replica_with(json!({ "state_dir": "replica", "keys_file": "copy.json" }))
        .await;
    let agents = [deployment.default_agent(), env.agent(&replica, json!({}))];
    let exchange_sessions = async || {
        let sessions = [
            open_session(&agents[0]).await,
            open_session(&agents[1]).await,
        ];
        for agent in &agents {
            for session in &sessions {
                assert_eq!(in_session(agent, session, "ping").await.reason(), "ok");
            }
        }
        sessions
    };

    stdout_of(env, &["keys", "rotate", "--secret"]).await;
    let new = secrets_in_state(env, "waiting").await.remove(0);
    deployment.gateway.wait_for_log(&new).await;
    let before = exchange_sessions().await;
    assert_eq!(before[0], before[1]);

    env.rename_into_place("copy.json", &env.read("state/keys.json"));
    replica.wait_for_log(&new).await;
    // This stands for the first gateway's clock reaching the secret's time before the other's.
    let mut file: Value = serde_json::from_str(&env.read("state/keys.json")).unwrap();
    file["secrets"][1]["seals_from"] = json!(now());
    env.rename_into_place("state/keys.json", &file.to_string());
    wait_until_sealing(&deployment.gateway, &new).await;
    let after = exchange_sessions().await;
    assert!(after[0] != before[0] && after[1] == before[1]);
}

#[tokio::test]
async fn a_search_finds_the_pseudonyms_of_every_secret() {
    let (env, gateway) = serve(&allow_all_with("audit: { mask: [args.patient] }")).await;
    let agent = env.agent(&gateway, json!({}));
    let mut secrets = secrets_in_state(&env, "current").await;
    for is_last in [false, false, true] {
        for patient in ["p-1", "p-2"] {
            assert_eq!(
                agent
                    .call("t", json!({ "patient": patient }))
                    .await
                    .reason(),
                "ok"
            );
            let uri = format!("chart://patients/{patient}");
            agent
                .modern("resources/read", json!({ "uri": uri }))
                .fetch()
                .await;
        }
        if !is_last {
            secrets.push(rotate_secret(&env, &gateway).await);
            wait_for_records(&env, &["--type", "key_rotated"], secrets.len() - 1).await;
        }
    }
    drop_old_secrets(&env, &gateway).await;

    let by_value = wait_for_records(&env, &["--type", "decision", "--arg", "patient=p-1"], 3).await;
    assert_ne!(by_value[0]["values"], by_value[2]["values"]);
    wait_for_records(
        &env,
        &["--type", "decision", "--uri", "chart://patients/p-1"],
        3,
    )
    .await;
    let rotations = search_trail(&env, &["--type", "key_rotated"]).await;
    assert_has(
        &rotations[1],
        json!({ "kind": "secret", "from": secrets[1], "to": secrets[2] }),
    );
}

#[tokio::test]
async fn the_list_shows_no_key_and_the_secret_in_use_cannot_be_dropped() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let current = rotate_secret(&env, &gateway).await;
    let added = stdout_of(
        &env,
        &["keys", "rotate", "--secret", "--audit", "--signing"],
    )
    .await;
    assert_eq!(added.lines().count(), 3);

    let listed = stdout_of(&env, &["keys", "list"]).await;
    let kind_and_state = |line: &str| {
        line.split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        listed
            .lines()
            .map(kind_and_state)
            .collect::<Vec<_>>()
            .join(", "),
        "KIND STATE, secret old, secret current, secret waiting, audit old, audit current, ES256 current, ES256 waiting"
    );
    let file: Value = serde_json::from_str(&env.read("state/keys.json")).unwrap();
    let shown = [listed, added, gateway.log()].concat();
    for pointer in [
        "/audit",
        "/secrets/1/seal",
        "/secrets/1/pseudonym",
        "/store/fingerprint",
        "/signing/0/key",
    ] {
        assert!(!shown.contains(&string_of(file.pointer(pointer).unwrap())));
    }
    assert_says(
        &stderr_of_failure(&env, &["keys", "drop", &current]).await,
        &["is in use"],
    );
    assert_says(
        &stderr_of_failure(&env, &["keys", "drop", "x"]).await,
        &["no key has the id x"],
    );
}
