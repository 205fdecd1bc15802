//! What `check`, `token`, `explain`, `test` and `audit` make of endpoints.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::*;

fn server(allowed: Value) -> Value {
    let mut rule = allowed;
    rule["name"] = json!("use");
    rule["effect"] = json!("allow");
    json!({ "url": "http://server.test/mcp", "path": false, "policy": { "rules": [rule] } })
}

fn tools(names: &[&str]) -> Value {
    server(json!({ "tools": names }))
}

fn write_config(env: &TestEnv, endpoint: Value, servers: Value) {
    let config = json!({
        "issuers": [{ "issuer": "https://login.test" }],
        "public_url": "https://mcp.test",
        "endpoints": { "all": endpoint },
        "servers": servers,
    });
    env.write("gateway.yaml", config.to_string());
}

async fn configured(endpoint: Value, servers: Value) -> TestEnv {
    let env = TestEnv::new(ALLOW_ALL).await;
    write_config(&env, endpoint, servers);
    env
}

fn write_pins(env: &TestEnv, names: &[&str]) {
    let mut pins = mcp_pep_policy::pins::Pins::default();
    for name in names {
        let tool = json!({ "name": name, "inputSchema": { "type": "object" } });
        pins.add(mcp_pep_policy::pins::Section::Tools, &tool.to_string())
            .unwrap();
    }
    env.write("lock.json", pins.render());
}

async fn warnings(env: &TestEnv) -> String {
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stderr
}

#[tokio::test]
async fn check_lists_each_endpoint_and_no_url_for_a_closed_path() {
    let servers = json!({ "a": tools(&["x"]), "b": tools(&["x"]) });
    let env = configured(json!({ "servers": { "a": "a", "b": "" } }), servers).await;
    assert_eq!(warnings(&env).await, "");
    let text = stdout_of(&env, &["check"]).await;
    let expected = [
        "a    no path                   1 rule  0 rate limits  0 budgets  not pinned",
        "b    no path                   1 rule  0 rate limits  0 budgets  not pinned",
        "all  https://mcp.test/all/mcp  endpoint of a, b (no prefix)",
        "ok: gateway.yaml is valid",
    ];
    assert_eq!(Vec::from_iter(text.lines()), expected);
    let lines = env.run(&["check", "--json"]).await.json_lines();
    assert_eq!(lines[0]["url"], Value::Null);
    let members = json!([{ "server": "a", "prefix": "a" }, { "server": "b", "prefix": "" }]);
    assert_eq!(
        lines[2],
        json!({ "endpoint": "all", "url": "https://mcp.test/all/mcp", "members": members })
    );
}

#[tokio::test]
async fn check_fails_on_a_collision_that_pins_reveal_and_its_advice_mends_it() {
    let mut servers = json!({ "a": tools(&["find"]), "b": tools(&["*"]) });
    servers["b"]["pins"] = json!("lock.json");
    let mut endpoint = json!({ "servers": { "a": "", "b": "" } });
    let env = configured(endpoint.clone(), servers.clone()).await;
    write_pins(&env, &["find", "other"]);
    assert_says(
        &stderr_of_failure(&env, &["check"]).await,
        &[
            "the tool `find` of `b` has the same name as one of `a`",
            "aliases: { b: { find: b_find } }",
            "1 error",
        ],
    );
    endpoint["aliases"] = json!({ "b": { "find": "b_find", "gone": "went" } });
    write_config(&env, endpoint, servers);
    let warnings = warnings(&env).await;
    assert_says(&warnings, &["`gone`, which the pins of `b` lack"]);
    assert!(!warnings.contains("find"), "{warnings}");
}

#[tokio::test]
async fn check_fails_on_a_name_that_a_prefix_or_an_alias_hides() {
    let endpoint = json!({ "servers": { "a": "a", "b": "" }, "aliases": { "a": { "x": "y" } } });
    let servers = json!({ "a": tools(&["x"]), "b": tools(&["a__z", "y"]) });
    assert_says(
        &stderr_of_failure(&configured(endpoint, servers).await, &["check"]).await,
        &[
            "the tool `a__z` of `b` is hidden, since `a__z` leads to `z` of `a`",
            "the tool `y` of `b` is hidden, since `y` leads to `x` of `a`",
            "2 errors",
        ],
    );
}

#[tokio::test]
async fn check_warns_above_48_characters_and_fails_above_64() {
    for (length, code, finding) in [
        (48, 0, ""),
        (49, 0, "warning"),
        (64, 0, "warning"),
        (65, 1, "error"),
    ] {
        let name = "n".repeat(length - "a__".len());
        let env = configured(json!({ "servers": "*" }), json!({ "a": tools(&[&name]) })).await;
        let output = env.run(&["check"]).await;
        assert_eq!(output.code, Some(code), "{output:?}");
        assert_eq!(output.stderr.split(':').next(), Some(finding));
        let advice = format!("{name}: a_{} }}", "n".repeat(46));
        assert_eq!(output.stderr.contains(&advice), length > 48, "{output:?}");
    }
}

#[tokio::test]
async fn check_warns_of_shared_uris_and_of_servers_that_nobody_reaches() {
    let mut servers = json!({
        "a": server(json!({ "resources": ["note://a/*"] })),
        "b": server(json!({ "resources": ["note://b/*"] })),
        "c": server(json!({ "resources": ["note://b/{id}"] })),
        "d": tools(&["x"]),
    });
    for name in ["a", "b", "c", "d"] {
        servers[name]["issuers"] = json!(["https://login.test"]);
    }
    servers["a"]["issuers"] = json!(["https://other.test"]);
    servers["b"]["dpop"] = json!("required");
    let config = json!({
        "issuers": [{ "issuer": "https://login.test" }, { "issuer": "https://other.test" }],
        "endpoints": { "all": { "servers": ["a", "b", "c"], "issuers": ["https://login.test"] } },
        "servers": servers,
    });
    let env = TestEnv::new(ALLOW_ALL).await;
    env.write("gateway.yaml", config.to_string());
    let warnings = warnings(&env).await;
    assert_says(
        &warnings,
        &[
            "`a` trusts none of the endpoint's issuers",
            "`b` requires DPoP",
            "`b` allows `note://b/*` and `c` allows `note://b/{id}`",
            "no client can reach `d`",
        ],
    );
    assert_eq!(warnings.matches("warning:").count(), 4, "{warnings}");
}

#[tokio::test]
async fn token_is_for_the_only_served_path_and_never_for_a_closed_one() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let key = rcgen::KeyPair::generate().unwrap();
    env.write("dev-key.pem", key.serialize_pem());
    let mut config = json!({
        "issuers": [{ "issuer": "https://login.test", "dev_key_file": "dev-key.pem" }],
        "listen": "127.0.0.1:8080",
        "endpoints": { "all": { "servers": "*" } },
        "servers": { "a": tools(&["x"]), "b": tools(&["x"]) },
    });
    env.write("gateway.yaml", config.to_string());
    for words in [&["token"][..], &["token", "--endpoint", "all"]] {
        let token = stdout_of(&env, words).await;
        let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
        let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
        assert_eq!(claims["aud"], "http://127.0.0.1:8080/all/mcp");
    }
    let closed = stderr_of_failure(&env, &["token", "--server", "a"]).await;
    assert_says(&closed, &["`path: false`", "--endpoint all"]);
    config["servers"]["b"]["path"] = json!("/b");
    env.write("gateway.yaml", config.to_string());
    let several = stderr_of_failure(&env, &["token"]).await;
    assert_says(&several, &["--server: b", "--endpoint: all"]);
}

async fn routed_env() -> TestEnv {
    let endpoint = json!({
        "servers": { "a": "a", "b": "", "c": "" },
        "aliases": { "a": { "long": "short" } },
    });
    let servers = json!({
        "a": server(json!({ "tools": ["x", "long"], "resources": ["note://a/*"], "scopes": ["a"] })),
        "b": server(json!({ "tools": ["mine", "both"], "resources": ["note://both/*"] })),
        "c": server(json!({ "tools": ["both"], "resources": ["note://both/*"] })),
    });
    configured(endpoint, servers).await
}

#[tokio::test]
async fn explain_says_which_member_and_own_name_a_shown_name_leads_to() {
    let env = routed_env().await;
    for (words, expected) in [
        ("--tool a__x --scope a", json!(["a", "x", "allow"])),
        ("--tool short --scope a", json!(["a", "long", "allow"])),
        ("--tool a__mine", json!(["a", "mine", "policy_denied"])),
        ("--tool mine", json!(["b", "mine", "allow"])),
        ("--tool x --scope a", json!([null, null, "policy_denied"])),
        ("--tool both", json!([null, null, "policy_denied"])),
        (
            "--resource note://a/1",
            json!(["a", "note://a/1", "insufficient_scope"]),
        ),
        (
            "--resource note://both/1",
            json!([null, null, "policy_denied"]),
        ),
        (
            "--resource note://a/../1",
            json!([null, null, "invalid_arguments"]),
        ),
    ] {
        let mut command = vec!["explain", "--json", "--endpoint", "all"];
        command.extend(words.split(' '));
        let line = &env.run(&command).await.json_lines()[0];
        let got = json!([line["server"], line["own_name"], line["decision"]]);
        assert_eq!(got, expected, "{words}");
    }
    let text = stdout_of(&env, &["explain", "--endpoint", "all", "--tool", "short"]).await;
    assert_says(&text, &["This leads to the tool long of the server a."]);
    let text = stdout_of(&env, &["explain", "--endpoint", "all", "--tool", "both"]).await;
    assert_says(&text, &["could answer this (b, c)"]);
}

#[tokio::test]
async fn a_case_may_name_an_endpoint_and_use_shown_names() {
    let env = routed_env().await;
    let cases = "cases:
  - { endpoint: all, tool: short, caller: { scopes: [a] }, expect: allow, rule: use }
  - endpoint: all
    calls:
      - { tool: mine, expect: allow }
      - { tool: both, expect: policy_denied }
      - { server: c, tool: both, expect: allow }
";
    env.write("a.test.yaml", cases);
    let output = stdout_of(&env, &["test", "--server", "a"]).await;
    assert_eq!(output, "a: 2 cases\n\n2 passed, 0 failed\n");
    for (keys, error) in [
        ("endpoint: al", "no such endpoint; there are: all"),
        ("endpoint: all, server: a", "not both"),
    ] {
        let cases = format!("cases: [{{ {keys}, tool: x, expect: deny }}]");
        env.write("a.test.yaml", cases);
        assert_says(&stderr_of_failure(&env, &["test"]).await, &[error]);
    }
}

#[tokio::test]
async fn the_audit_commands_show_the_endpoint_and_no_policy_for_its_own_records() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["endpoints"] = json!({ "all": { "servers": "*" } });
    env.write(
        "policy.yaml",
        "rules: [{ name: read, effect: allow, tools: [read] }]",
    );
    let gateway = env.start().await;
    let direct = env.agent(&gateway, json!({}));
    let mut agent = env.agent(&gateway, json!({ "aud": format!("{PUBLIC_URL}/all/mcp") }));
    agent.url = format!("{}/all/mcp", gateway.origin);
    direct.call("direct", json!({})).await;
    let of_member = agent.call("s__write", json!({})).await.refusal();
    let of_endpoint = agent.call("unknown", json!({})).await.refusal();

    wait_for_records(&env, &["--decision", "deny"], 3).await;
    let records = search_trail(&env, &["--endpoint", "all", "--decision", "deny"]).await;
    let servers: Vec<_> = records.iter().map(|record| &record["server"]).collect();
    assert_eq!(servers, ["s", "all"]);
    let table = stdout_of(&env, &["audit", "search", "--tool", "write"]).await;
    assert_says(&table, &["endpoint=all"]);
    let show = async |refusal: &Value| {
        stdout_of(
            &env,
            &["audit", "show", refusal["call_id"].as_str().unwrap()],
        )
        .await
    };
    assert_says(&show(&of_member).await, &["Endpoint      all", "Its text"]);
    let own = show(&of_endpoint).await;
    assert!(
        !own.contains("Policy") && !own.contains("Its text"),
        "{own}"
    );
    verify_trail(&env).await;
}
