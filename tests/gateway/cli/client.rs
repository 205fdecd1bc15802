//! `mcp-pep client`. tests/peers gives its output to real applications.

use serde_json::{Value, json};

use crate::support::*;

const URL: &str = "https://gateway.test/s/mcp";

async fn printed(env: &TestEnv, arguments: &[&str]) -> Value {
    serde_json::from_str(&stdout_of(env, &[&["client"], arguments].concat()).await).unwrap()
}

#[tokio::test]
async fn each_application_gets_its_own_format_with_a_token_and_without() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.save();
    let bearer =
        |reference| json!({ "headers": { "Authorization": format!("Bearer {reference}") } });
    let bridge = [
        "-y",
        "mcp-remote@0.18.3",
        URL,
        "--header",
        "Authorization:${AUTH_HEADER}",
    ];
    let bridged = json!({ "args": bridge, "env": { "AUTH_HEADER": "Bearer PASTE_TOKEN_HERE" } });
    let typed = json!({ "type": "http", "url": URL });
    for (name, section, bare, token) in [
        (
            "claude-desktop",
            "mcpServers",
            json!({ "command": "npx", "args": bridge[..3] }),
            bridged,
        ),
        (
            "claude-code",
            "mcpServers",
            typed.clone(),
            bearer("${MCP_PEP_TOKEN_S}"),
        ),
        ("vscode", "servers", typed, bearer("${input:mcp-pep-s}")),
        (
            "cursor",
            "mcpServers",
            json!({ "url": URL }),
            bearer("${env:MCP_PEP_TOKEN_S}"),
        ),
        (
            "gemini-cli",
            "mcpServers",
            json!({ "httpUrl": URL }),
            bearer("${MCP_PEP_TOKEN_S}"),
        ),
    ] {
        assert_eq!(
            printed(&env, &[name, "--sign-in"]).await,
            json!({ section: { "s": bare } })
        );
        assert_eq!(
            printed(&env, &[name]).await[section],
            json!({ "s": merged(bare, &token) })
        );
    }
    assert_has(
        &printed(&env, &["vscode"]).await["inputs"][0],
        json!({ "id": "mcp-pep-s", "type": "promptString", "password": true }),
    );

    let codex = env.run(&["client", "codex"]).await;
    let mut lines: Vec<_> = codex.stdout.lines().collect();
    lines[1..].sort_unstable();
    let url = format!("url = \"{URL}\"");
    assert_eq!(
        lines,
        [
            "[mcp_servers.s]",
            "bearer_token_env_var = \"MCP_PEP_TOKEN_S\"",
            &url
        ]
    );
    assert_says(
        &codex.stderr,
        &[
            "config.toml",
            env.issuer.url(),
            "for the audience https://gateway.test/s/mcp",
        ],
    );
    let codex = env.run(&["client", "codex", "--sign-in"]).await;
    assert_eq!(codex.stdout, format!("[mcp_servers.s]\n{url}\n"));
    assert_says(&codex.stderr, &["codex mcp login s"]);
}

#[tokio::test]
async fn an_endpoint_stands_for_its_members_unless_one_is_named() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let server = env.config["servers"]["s"].clone();
    env.config["servers"]["hidden"] = merged(server.clone(), &json!({ "path": false }));
    env.config["servers"]["eu.files"] = server.clone();
    env.config["endpoints"] = json!({ "all": { "servers": ["s", "hidden"] } });
    env.save();
    assert_eq!(
        printed(&env, &["cursor", "--sign-in"]).await["mcpServers"],
        json!({
            "all": { "url": "https://gateway.test/all/mcp" },
            "eu-files": { "url": "https://gateway.test/eu.files/mcp" },
        })
    );
    assert_eq!(
        printed(&env, &["cursor", "--sign-in", "--server", "s"]).await["mcpServers"],
        json!({ "s": { "url": URL } })
    );
    let error = stderr_of_failure(&env, &["client", "cursor", "--server", "hidden"]).await;
    assert_says(&error, &["use --endpoint all"]);

    env.config["servers"]["eu_files"] = server;
    env.save();
    assert_says(
        &stderr_of_failure(&env, &["client", "cursor"]).await,
        &["could not tell"],
    );
}

#[tokio::test]
async fn with_sign_in_an_application_gets_only_the_url_unless_a_token_is_asked_for() {
    let env = PinnedEnv::before_pinning("").await.env;
    let upstream = format!("{}/mcp", env.upstream.origin);
    let listen = free_address().to_string();
    let init = [
        "init",
        "--dir",
        "new",
        "--upstream",
        &upstream,
        "--listen",
        &listen,
    ];
    stdout_of(&env, &init).await;

    let client = ["cursor", "--config", "new/gateway.yaml"];
    assert_eq!(
        printed(&env, &client).await["mcpServers"]["server"],
        json!({ "url": format!("http://{listen}/server/mcp") })
    );
    let output = env
        .run(&[&["client", "--token"], &client[..]].concat())
        .await;
    assert_says(&output.stdout, &["${env:MCP_PEP_TOKEN_SERVER}"]);
    assert_says(&output.stderr, &["`mcp-pep token --server server"]);
}
