//! `mcp-pep check`, and what `gateway.yaml` may say.

use serde_json::json;

use crate::support::*;

const ISSUERS: &str = "issuers: [{ issuer: https://login.test }]\n";
const SERVERS: &str = "servers: { s: { url: http://server.test/mcp, policy: policy.yaml } }\n";

#[tokio::test]
async fn a_good_configuration_passes_offline_from_any_folder_and_leaves_nothing() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let elsewhere = tempfile::tempdir().unwrap();
    env.save();
    let mut command = mcp_pep(elsewhere.path());
    command
        .args(["check", "--json", "--config"])
        .arg(env.path("gateway.yaml"));
    assert_eq!(
        CommandOutput::of(command).await.json_lines()[0]["url"],
        format!("{PUBLIC_URL}/s/mcp")
    );
    assert_eq!(
        env.issuer.mock.received_requests().len() + env.upstream.received_requests().len(),
        0
    );
    assert!(!env.path("state").exists());
}

#[tokio::test]
async fn an_error_shows_the_file_the_line_the_text_underlined_and_a_hint() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.write(
        "gateway.yaml",
        format!("{ISSUERS}servers:\n  s:\n    url: http://server.test\n    polcy: policy.yaml\n"),
    );
    for command in ["check", "run"] {
        let output = env.run(&[command]).await;
        assert_eq!(output.code, Some(1));
        for part in [
            "gateway.yaml:5:5",
            "5 |     polcy: policy.yaml\n  |     ^^^^^\n",
            "did you mean `policy`?",
        ] {
            assert!(output.stderr.contains(part), "{}", output.stderr);
        }
    }
}

#[tokio::test]
async fn each_mistake_is_an_error_that_names_it() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.write(
        "broken.yaml",
        format!("{ALLOW_ALL}\nrate_limits: [{{ name: l }}]"),
    );
    let top = |line: &str| format!("{ISSUERS}{SERVERS}{line}");
    let server = |keys: &str| {
        format!(
            "{ISSUERS}servers: {{ s: {{ url: http://server.test, policy: policy.yaml, {keys} }} }}"
        )
    };
    let issuers = |list: &str| format!("issuers: [{list}]\n{SERVERS}");
    for (text, told) in [
        (top("lisen: 127.0.0.1:1"), "did you mean `listen`?"),
        (top("listen: 8080"), "127.0.0.1:8080"),
        (top("listen: 0.0.0.0:8080"), "public_url"),
        (top("public_url: mcp.test"), "https://"),
        (top("allowed_origins: ['*']"), "gateway.yaml:3"),
        (top("allowed_origins: [https://app.test/page]"), "no path"),
        (top("limits: { request_size: lots }"), "16MiB"),
        (top("limits: { connections: 0 }"), "above zero"),
        (
            top("tls: { cert_file: policy.yaml, key_file: policy.yaml }"),
            "PEM",
        ),
        (top("state_dir: ${NOT_SET}"), "NOT_SET"),
        (top(SERVERS), "servers"),
        (SERVERS.into(), "issuers"),
        (ISSUERS.into(), "servers"),
        (issuers(""), "gateway.yaml:1"),
        (issuers("{ issuer: http://login.test }"), "allow_http"),
        (
            issuers("{ issuer: https://a.test, jwks_url: http://a.test/keys }"),
            "allow_http",
        ),
        (
            issuers("{ issuer: https://a.test }, { issuer: https://b.test }"),
            "several issuers",
        ),
        (
            server("issuers: [https://logn.test]"),
            "did you mean `https://login.test`?",
        ),
        (server("audiences: []"), "gateway.yaml:2"),
        (server("timeout: 30"), "30s"),
        (server("path: /.well-known/x"), "own path"),
        (
            server("pass_headers: [Authorization]"),
            "never goes upstream",
        ),
        (server("pass_headers: [Cookie]"), "never goes upstream"),
        (
            server("headers: { Authorization: Bearer x }"),
            "credential: none",
        ),
        (server("protocol_versions: [2025-11-05]"), "2025-11-25"),
        (
            server("path: /x }, t: { url: http://server.test, policy: policy.yaml, path: /x/"),
            "same path",
        ),
        (top("").replace("policy.yaml", "absent.yaml"), "absent.yaml"),
        (
            top("").replace("policy.yaml", "broken.yaml"),
            "broken.yaml:2",
        ),
    ] {
        env.write("gateway.yaml", &text);
        let output = env.run(&["check"]).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(told),
            "{text}\n{output:?}"
        );
    }
}

#[tokio::test]
async fn a_variable_fills_one_value_and_is_never_read_as_yaml() {
    let mut env = TestEnv::new(
        "rules: [{ name: r, effect: allow, tools: [t], when: { args.x: { eq: '${KEY}' } } }]",
    )
    .await;
    env.config["servers"]["s"]["url"] = json!("${UPSTREAM}/mcp");
    env.config["servers"]["s"]["headers"] =
        json!({ "x-key": "${KEY}", "x-plain": "${ABSENT:-usual} $${KEY}" });
    env.save();
    let key = r#"a", "b": ${UPSTREAM} # c"#;
    let mut command = env.command(&["run"]);
    command
        .env("UPSTREAM", &env.upstream.origin)
        .env("KEY", key);
    let gateway = GatewayProcess::start(command).await;
    assert_eq!(
        env.agent(&gateway, json!({}))
            .call("t", json!({ "x": "${KEY}" }))
            .await
            .reason(),
        "ok"
    );
    let received = env.upstream.last();
    assert_eq!(
        (received.header("x-key"), received.header("x-plain")),
        (Some(key), Some("usual ${KEY}"))
    );
}

#[tokio::test]
async fn a_file_in_another_encoding_is_named_with_the_remedy() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.save();
    env.write("policy.yaml", b"# Z\xfcrich\nrules: []");
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert!(
        output.stderr.contains("policy.yaml") && output.stderr.contains("save it as UTF-8"),
        "{}",
        output.stderr
    );
}
