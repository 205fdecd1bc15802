//! Pins on a server that only some user's credential can read.

use super::*;

const TOKEN: &str = "MCP_PEP_UPSTREAM_TOKEN";
const USER: &str = "MCP_PEP_UPSTREAM_USER";

async fn pin(env: &TestEnv, options: &[&str], variables: &[(&str, &str)]) -> CommandOutput {
    let mut command = env.command(&[&["pin", "--yes"], options].concat());
    command.envs(variables.iter().copied());
    CommandOutput::of(command).await
}

fn add_pins(env: &mut TestEnv) {
    env.config["servers"]["s"]["pins"] = json!("s.lock.json");
    env.save();
}

pub(super) async fn pinned_setup(credential: &str) -> ConnectSetup {
    let mut setup = ConnectSetup::new(json!(credential)).await;
    add_pins(&mut setup.env);
    let output = pin(
        &setup.env,
        &[],
        &[(TOKEN, &setup.service.issue_key("operator"))],
    )
    .await;
    assert_eq!(output.code, Some(0), "{output:?}");
    setup
}

#[tokio::test]
async fn pin_says_which_variables_it_needs_and_sends_no_callers_token() {
    let mut setup = oauth_setup().await;
    add_pins(&mut setup.env);
    let output = pin(
        &setup.env,
        &[],
        &[("MCP_PEP_TOKEN", "a-callers"), (TOKEN, "")],
    )
    .await;
    assert_eq!(output.code, Some(1));
    assert_says(&output.stderr, &[TOKEN, USER]);
    assert!(setup.env.upstream.received_requests().is_empty());
}

#[tokio::test]
async fn pin_reads_the_server_with_the_stored_credential_of_a_named_user() {
    let mut fixture = oauth_fixture().await;
    fixture.connect("alice").await;
    let env = &mut fixture.deployment.env;
    add_pins(env);
    let unconnected = pin(env, &[], &[(USER, "bob")]).await;
    assert_eq!(unconnected.code, Some(1));
    assert_says(
        &unconnected.stderr,
        &["bob has no valid token", CONNECT_PAGE],
    );

    let output = pin(env, &[], &[(USER, "alice")]).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let lock = env.read("s.lock.json");
    assert_says(&lock, &["Does pay."]);
    assert!(!(lock + &output.stdout + &output.stderr).contains(SECRET_PREFIX));
}

#[tokio::test]
async fn pin_does_not_send_one_servers_token_to_another() {
    let mut setup = oauth_setup().await;
    let other = MockServer::start().await;
    setup.env.config["servers"]["other"] = json!({
        "url": format!("{}/mcp", other.origin),
        "policy": "policy.yaml",
        "pins": "other.lock.json",
        "credential": "user_secret",
    });
    add_pins(&mut setup.env);
    let token = setup.service.issue_key("operator") + "\n";
    let for_all = pin(&setup.env, &[], &[(TOKEN, &token)]).await;
    assert_eq!(for_all.code, Some(1));
    assert_says(&for_all.stderr, &[TOKEN, "--server"]);
    let for_one = pin(&setup.env, &["--server", "s"], &[(TOKEN, &token)]).await;
    assert_eq!(for_one.code, Some(0), "{for_one:?}");
    assert!(other.received_requests().is_empty());
}

#[tokio::test]
async fn pin_does_not_send_a_stored_credential_to_the_url_of_a_next_version() {
    let fixture = pinned_setup("user_oauth").await.start().await;
    fixture.connect("alice").await;
    let next = MockServer::start().await;
    let options = ["--next", "--upstream", &format!("{}/mcp", next.origin)];
    let output = pin(&fixture.deployment.env, &options, &[(USER, "alice")]).await;
    assert_eq!(output.code, Some(1));
    assert_says(&output.stderr, &["only to the server's own `url`"]);
    assert!(next.received_requests().is_empty());
}

#[tokio::test]
async fn one_users_missing_or_bad_credential_refuses_no_other_user() {
    let fixture = pinned_setup("user_secret").await.start().await;
    fixture
        .paste_key("alice", &fixture.service.issue_key("alice"))
        .await;
    fixture.paste_key("bob", "mistyped").await;
    let mut outcomes = Vec::new();
    for user in ["carol", "bob", "bob", "alice"] {
        outcomes.push(fixture.account_of(user).await);
    }
    assert_eq!(
        outcomes,
        [
            "connect_required",
            "connect_required",
            "connect_required",
            "alice"
        ]
    );
}

#[tokio::test]
async fn a_token_that_is_refused_during_the_comparison_is_refreshed() {
    let fixture = pinned_setup("user_oauth").await.start().await;
    fixture.connect("alice").await;
    fixture.service.state().access_tokens.clear();
    let refused = fixture.agent("alice").call("work", json!({})).await;
    assert_says(&refused.refusal_text(), &["repeat the call"]);
    assert_eq!(fixture.account_of("alice").await, "alice");
}

#[tokio::test]
async fn one_users_narrower_credential_refuses_and_hides_nothing_for_others() {
    let fixture = pinned_setup("user_oauth").await.start().await;
    fixture.connect(NARROW_ACCOUNT).await;
    fixture.connect("alice").await;
    assert_eq!(fixture.account_of(NARROW_ACCOUNT).await, NARROW_ACCOUNT);
    let narrow = fixture.agent(NARROW_ACCOUNT);
    assert_eq!(listed_names(&narrow, "tools/list", "tools").await, ["work"]);
    let prompt = json!({ "name": "greet", "arguments": { "who": "you" } });
    let uncompared = narrow.modern("prompts/get", prompt.clone()).fetch().await;
    assert_eq!(uncompared.reason(), "upstream_unavailable");

    let alice = fixture.agent("alice");
    assert_eq!(
        listed_names(&alice, "tools/list", "tools").await,
        ["look", "pay", "work"]
    );
    assert_eq!(alice.call_reason("look").await, "ok");
    assert_eq!(
        alice.modern("prompts/get", prompt).fetch().await.reason(),
        "ok"
    );
}

#[tokio::test]
async fn a_changed_definition_is_found_with_the_callers_credential() {
    let setup = pinned_setup("user_oauth").await;
    let lock = setup.env.read("s.lock.json");
    setup
        .env
        .write("s.lock.json", lock.replace("Does work.", "Did work."));
    let fixture = setup.start().await;
    fixture.connect("alice").await;
    assert_eq!(fixture.account_of("alice").await, "definition_changed");
    assert_eq!(fixture.agent("alice").call_reason("look").await, "ok");
}
