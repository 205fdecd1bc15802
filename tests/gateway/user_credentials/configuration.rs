//! The settings' errors, teams' files, and the health of such a server.

use super::*;

#[tokio::test]
async fn each_mistake_in_the_settings_is_named() {
    let mut env = oauth_setup().await.env;
    let url = env.issuer.url().to_owned();
    let plain = "http://login.invalid";
    #[rustfmt::skip]
    let mistakes = [
        (json!({ "user_oauth": { "client_secret": "x" } }), "client_id"),
        (json!({ "user_oauth": { "client_id": "" } }), "`client_id` is empty"),
        (json!({ "user_oauth": { "authorization_url": url, "token_url": url } }), "client_id"),
        (json!({ "user_oauth": { "client_id": "a", "token_url": url } }), "authorization_url"),
        (json!({ "user_oauth": { "client_id": "a", "authorization_url": url } }), "token_url"),
        (json!({ "user_oauth": { "issuer": plain } }), "https"),
        (json!({ "user_oauth": { "client_id": "a", "authorization_url": url, "token_url": plain } }), "https"),
        (json!({ "user_oauth": { "scopes": ["two words"] } }), "scope"),
        (json!({ "user_oauth": { "scope": ["a"] } }), "`scopes`"),
        (json!({ "user_secret": { "header": "two words" } }), "header"),
        (json!({ "user_secret": { "header": "Host" } }), "`host`"),
        (json!({ "user_secret": { "prefix": "two\nlines" } }), "one line"),
        (json!({ "user_secret": {}, "user_oauth": {} }), "exactly one kind"),
    ];
    for (credential, expected) in mistakes {
        env.config["servers"]["s"]["credential"] = credential;
        let error = load_error(&env).await;
        // The excerpt of the file would hold most of these words too.
        let message: Vec<_> = error.lines().filter(|line| !line.contains('"')).collect();
        assert!(message.concat().contains(expected), "{expected}: {error}");
    }
}

#[tokio::test]
async fn the_rest_of_the_configuration_must_fit_a_users_credential() {
    let mut env = ConnectSetup::new(json!({ "user_secret": { "header": "X-Api-Key" } }))
        .await
        .env;
    let good = env.config.clone();
    for (changes, expected) in [
        (json!({ "pass_headers": ["x-api-key"] }), "x-api-key"),
        (json!({ "headers": { "X-Api-Key": "shared" } }), "x-api-key"),
        (json!({ "url": null, "command": ["true"] }), "`credential`"),
    ] {
        env.config["servers"]["s"] = merged(good["servers"]["s"].clone(), &changes);
        assert_says(&load_error(&env).await, &[expected]);
    }
    env.config = merged(good, &json!({ "sign_in": null }));
    assert_says(
        &load_error(&env).await,
        &["nobody can sign in", "`console.client_id`"],
    );
    env.config["console"] = json!({ "client_id": "console" });
    env.save();
    stdout_of(&env, &["check"]).await;
}

#[tokio::test]
async fn a_teams_server_is_connected_like_any_other_and_cannot_redirect_the_credential() {
    let mut setup = oauth_setup().await;
    let env = &mut setup.env;
    let policy = json!({ "rules": [{ "name": "own", "effect": "allow", "tools": ["work"] }] });
    let team = merged(
        env.config["servers"]["s"].clone(),
        &json!({ "policy": policy }),
    );
    env.config = merged(
        env.config.clone(),
        &json!({ "servers": null, "servers_dir": { "path": "teams" } }),
    );
    std::fs::create_dir(env.path("teams")).unwrap();
    let elsewhere = MockServer::start().await;
    let team_with = |changes| merged(team.clone(), &changes).to_string();
    for (settings, expected) in [
        (
            json!({ "proxy": elsewhere.origin }),
            "may not choose its own proxy",
        ),
        (
            json!({ "client_id": "a", "client_secret": "${PATH}" }),
            "may not read the gateway's environment",
        ),
    ] {
        env.write(
            "teams/s.yaml",
            team_with(json!({ "credential": { "user_oauth": settings } })),
        );
        assert_says(&load_error(env).await, &[expected]);
    }

    env.write("teams/s.yaml", team.to_string());
    let fixture = setup.start().await;
    fixture.connect("alice").await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    for changes in [
        json!({ "url": format!("{}/mcp", elsewhere.origin) }),
        json!({ "headers": { "Host": "other-site.invalid" } }),
    ] {
        fixture
            .deployment
            .env
            .write("teams/s.yaml", team_with(changes));
        fixture.deployment.gateway.reload().await.unwrap();
        assert_eq!(fixture.account_of("alice").await, "connect_required");
    }
    assert!(elsewhere.received_requests().is_empty());
}

#[tokio::test]
async fn a_server_that_wants_a_users_credential_is_healthy() {
    let mut setup = pins::pinned_setup("user_secret").await;
    setup.env.config["health_interval"] = json!("1s");
    let fixture = setup.start().await;
    let gateway = &fixture.deployment.gateway;
    fixture.paste_key("alice", "mistyped").await;
    assert_ne!(fixture.account_of("alice").await, "alice");
    gateway
        .until_metric(r#"mcp_pep_server_up{server="s"} 1"#)
        .await;
    assert!(gateway.logged("a server is down").is_empty());
    let env = &fixture.deployment.env;
    let running = stdout_of(env, &["status", "--admin", gateway.admin.as_ref().unwrap()]).await;
    assert!(!running.contains("FAULT"), "{running}");
}

#[tokio::test]
async fn status_with_no_gateway_finds_such_a_server_in_order() {
    let mut env = oauth_setup().await.env;
    env.config = merged(
        env.config,
        &json!({ "admin": null, "health_interval": "30s" }),
    );
    env.save();
    let parts = stdout_of(&env, &["status", "--json"]).await;
    let server = parts
        .lines()
        .find(|line| line.contains(r#""part":"server""#));
    assert_says(server.unwrap(), &[r#""state":"ok""#]);
}

#[tokio::test]
async fn add_reads_such_a_server_with_the_operators_token_and_does_not_keep_it() {
    let mut setup = oauth_setup().await;
    let env = &mut setup.env;
    let server = env.config["servers"]["s"].take();
    let url = string_of(&server["url"]);
    env.config["servers"] = json!({ "first": server });
    env.save();
    let arguments = ["add", "s", "--upstream", &url, "--credential", "user_oauth"];
    assert_says(
        &stderr_of_failure(env, &arguments).await,
        &["MCP_PEP_UPSTREAM_TOKEN"],
    );

    let mut command = env.command(&arguments);
    command.env(
        "MCP_PEP_UPSTREAM_TOKEN",
        setup.service.issue_key("operator"),
    );
    let output = CommandOutput::of(command).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let written = env.read("gateway.yaml");
    assert!(!written.contains(SECRET_PREFIX));
    env.config = serde_json::from_str(&written).unwrap();

    let fixture = setup.start().await;
    let agent = fixture
        .deployment
        .agent(json!({ "sub": "alice", "scope": "tools:read" }));
    assert_eq!(agent.call_reason("look").await, "connect_required");
    fixture.connect("alice").await;
    assert_eq!(
        reached_account(&agent.call("look", json!({})).await),
        "alice"
    );
}
