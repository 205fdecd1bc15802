//! `labels show` and `labels clear`, and who may use them.

use super::*;

on_both_stores!(
    a_person_sees_and_clears_their_own_labels,
    no_token_that_an_agent_holds_clears_a_label,
    an_auditor_sees_the_labels_of_another_and_only_an_admin_clears_them,
);

const TWO_LABELS: &str = "labels:
  - { name: untrusted, tools: fetch, per: [claims.job] }
  - { name: private, tools: fetch }
";

/// Starts a gateway at which `user-1` has fetched in two jobs, and so has three entries.
async fn after_fetches(store: Store) -> Deployment {
    let deployment = Deployment::of(store, two_servers(BANK, TWO_LABELS).await).await;
    for job in [1, 2] {
        fetch(&web_agent(&deployment, json!({ "job": job }))).await;
    }
    deployment
}

async fn is_refused(deployment: &Deployment, user: &str) -> bool {
    pay_to(&deployment.agent(json!({ "sub": user })), "x").await == "policy_denied"
}

async fn a_person_sees_and_clears_their_own_labels(store: Store) {
    let deployment = after_fetches(store).await;
    fetch(&web_agent(&deployment, json!({ "sub": "user-2" }))).await;
    let replica = deployment.replica().await;
    let person = deployment.console_user("user-1", &[]).at(&replica);
    let run = async |arguments: &[&str]| person.run(&deployment, arguments).await;

    let labels = run(&["labels", "show", "--json"]).await.json_lines();
    assert_eq!(
        strings_at(&json!(labels), "name"),
        ["private", "untrusted", "untrusted"]
    );
    assert_has(
        &labels[1],
        json!({ "server": "web", "target": "fetch", "per": ["claims.job"] }),
    );
    let table = run(&["labels", "show", "private"]).await.stdout;
    assert_says(&table, &["CALL ID", &string_of(&labels[0]["call_id"])]);
    assert_eq!(table.lines().count(), 2);

    assert!(is_refused(&deployment, "user-1").await);
    let cleared = run(&["labels", "clear", "untrusted", "--reason", "A new chat."]).await;
    assert_eq!(cleared.stdout, "cleared untrusted\n");
    assert!(!is_refused(&deployment, "user-1").await);
    assert!(is_refused(&deployment, "user-2").await);

    assert_eq!(run(&["labels", "clear"]).await.stdout, "cleared private\n");
    assert_eq!(
        run(&["labels", "clear"]).await.stdout,
        "You have no labels. Nothing was cleared.\n"
    );
    fetch(&web_agent(&deployment, json!({}))).await;
    assert!(is_refused(&deployment, "user-1").await);
}

async fn no_token_that_an_agent_holds_clears_a_label(store: Store) {
    let deployment = after_fetches(store).await;
    let both_audiences = [
        format!("{PUBLIC_URL}/console"),
        format!("{PUBLIC_URL}/s/mcp"),
    ];
    for (claims, status, words) in [
        (
            json!({ "aud": both_audiences[1] }),
            401,
            "needs a token for",
        ),
        (
            json!({ "aud": both_audiences }),
            403,
            "also valid for an MCP server",
        ),
        (
            json!({ "act": { "sub": "agent-1" } }),
            403,
            "acts through an agent",
        ),
        (
            json!({ "client_id": "client-1" }),
            403,
            "whose call caused the label",
        ),
        (json!({ "client_id": "user-1" }), 403, "a machine's"),
        (
            json!({ "client_id": "user-1", "roles": ["mcp-pep-admin"] }),
            403,
            "a machine's",
        ),
    ] {
        let agent = deployment.console_user_with(claims);
        for body in [json!({}), json!({ "user": "user-1" })] {
            let response = agent.post("labels/clear", body).await;
            assert_eq!(response.status, status, "{response:?}");
            assert_says(&response.body, &[words]);
        }
    }
    assert!(is_refused(&deployment, "user-1").await);
    assert!(
        deployment
            .records(&["--type", "act_begun"])
            .await
            .is_empty()
    );
}

async fn an_auditor_sees_the_labels_of_another_and_only_an_admin_clears_them(store: Store) {
    let deployment = after_fetches(store).await;
    let show = ["labels", "show", "--user", "user-1", "--json"];
    let clear = [
        "labels",
        "clear",
        "--user",
        "user-1",
        "--reason",
        "Asked to.",
    ];
    let manager = deployment.manager();
    let auditor = deployment.console_user("auditor-1", &["mcp-pep-auditor"]);
    let admin = deployment.admin();

    assert_says(
        &manager.run(&deployment, &show).await.stderr,
        &["needs the role"],
    );
    assert_eq!(auditor.run(&deployment, &show).await.json_lines().len(), 3);
    for user in [&manager, &auditor] {
        let refused = user.run(&deployment, &clear).await;
        assert_eq!(refused.code, Some(1));
        assert_says(&refused.stderr, &["needs the role mcp-pep-admin"]);
    }
    for body in [
        json!({ "user": "user-1", "issuer": "https://unknown.test" }),
        json!({ "user": "" }),
        json!({ "usr": "user-1" }),
    ] {
        assert_eq!(admin.post("labels/clear", body).await.status, 400);
    }
    assert!(is_refused(&deployment, "user-1").await);

    let cleared = admin.run(&deployment, &clear).await;
    assert_eq!(cleared.stdout, "cleared private, untrusted\n");
    assert!(!is_refused(&deployment, "user-1").await);
    let records = wait_for_records(&deployment.env, &["--type", "labels_cleared"], 1).await;
    let party = json!({ "kind": "user", "name": "user-1", "issuer": deployment.env.issuer.url() });
    assert_has(
        &records[0],
        json!({ "user": "admin-1", "party": party, "labels": ["private", "untrusted"], "why": "Asked to.", "result": "done" }),
    );
    verify_trail(&deployment.env).await;
}

#[tokio::test]
async fn the_same_name_at_another_issuer_is_another_person() {
    let other = Issuer::start().await;
    let mut env = two_servers(BANK, WEB).await;
    env.config["console"] = json!({ "issuer": env.issuer.url() });
    env.config["issuers"] = json!([{ "issuer": env.issuer.url() }, { "issuer": other.url() }]);
    for server in ["s", "web"] {
        env.config["servers"][server]["issuers"] = json!([other.url()]);
    }
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let claims = json!({ "iss": other.url(), "aud": format!("{PUBLIC_URL}/web/mcp") });
    let agent = Agent {
        token: other.key.sign(&deployment.env.claims(claims)),
        ..web_agent(&deployment, json!({}))
    };
    fetch(&agent).await;

    let namesake = deployment.console_user("user-1", &[]);
    assert!(namesake.list("labels").await.is_empty());
    let theirs = json!({ "user": "user-1", "issuer": other.url() });
    assert_eq!(
        namesake.post("labels/clear", theirs.clone()).await.status,
        403
    );
    let cleared = deployment.admin().post("labels/clear", theirs).await;
    assert_eq!(strings_at(&cleared.json(), "name"), ["untrusted"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_comes_back_empty_is_not_shown_as_no_labels() {
    let deployment = after_fetches(Store::Redis).await;
    let redis = deployment.redis.as_ref().unwrap();
    redis.command(&["FLUSHALL"]).await;
    let response = deployment.admin().get("labels?user=user-1").await;
    assert_eq!(response.status, 503);
}
