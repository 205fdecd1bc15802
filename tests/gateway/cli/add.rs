//! `mcp-pep add`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

/// A live server that lists tools, and a configuration whose server `s` is not pinned.
async fn configured() -> TestEnv {
    let mut env = PinnedEnv::before_pinning(ALLOW_ALL).await.env;
    env.config["servers"]["s"]
        .as_object_mut()
        .unwrap()
        .remove("pins");
    env.save();
    env
}

async fn add(env: &TestEnv, name: &str, more: &[&str]) -> CommandOutput {
    let upstream = format!("{}/mcp", env.upstream.origin);
    env.run(&[&["add", name, "--upstream", &upstream], more].concat())
        .await
}

/// Every file's bytes, and `None` for each folder.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            all.extend(contents(&path));
        }
        all.insert(path.clone(), fs::read(path).ok());
    }
    all
}

#[tokio::test]
async fn an_added_command_is_checked_tested_and_served_after_a_reload() {
    let env = configured().await;
    fs::remove_file(env.path("gateway.yaml")).unwrap();
    let upstream = format!("{}/mcp", env.upstream.origin);
    let listen = free_address().to_string();
    stdout_of(
        &env,
        &["init", "--upstream", &upstream, "--listen", &listen],
    )
    .await;
    let gateway = GatewayProcess::start(env.command(&["run"])).await;
    let before = env.read("gateway.yaml");

    let demo = demo_server();
    let command = [
        "add",
        "bank",
        "--",
        demo.to_str().unwrap(),
        "finance",
        "--stdio",
    ];
    assert_says(
        &stdout_of(&env, &command).await,
        &[
            "wrote bank.lock.json",
            "changed gateway.yaml",
            "token --server bank",
        ],
    );
    assert!(env.read("gateway.yaml").starts_with(&before));
    assert!(env.read("bank.yaml").starts_with("# yaml-language-server"));
    assert_says(
        &stdout_of(&env, &["check"]).await,
        &["/bank/mcp", "is valid\n"],
    );
    assert_says(&stdout_of(&env, &["test"]).await, &["bank: ", " 0 failed"]);

    gateway.reload().await.unwrap();
    let token = stdout_of(
        &env,
        &["token", "--server", "bank", "--scope", "tools:read"],
    )
    .await;
    let agent = Agent {
        url: format!("{}/bank/mcp", gateway.origin),
        token: token.trim().to_owned(),
        http: http(),
    };
    assert_eq!(agent.call_reason("list_payments").await, "ok");
    assert_eq!(agent.call_reason("issue_payment").await, "policy_denied");
}

#[tokio::test]
async fn the_file_keeps_its_comments_line_ends_mode_and_link() {
    let env = configured().await;
    let head = format!(
        "\u{feff}# Ours\r\nlisten: 127.0.0.1:0\r\nservers:   # all\r\n    s:\r\n        url: {}/mcp\r\n        policy: policy.yaml\r\n        # timeout: 1m\r\n",
        env.upstream.origin
    );
    let tail = "\r\n# Who may call\r\nissuers: [{ issuer: 'https://login.test' }]\r\nendpoints: { all: { servers: '*' } }";
    fs::remove_file(env.path("gateway.yaml")).unwrap();
    env.write("real.yaml", format!("{head}{tail}"));
    fs::set_permissions(env.path("real.yaml"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.yaml", env.path("gateway.yaml")).unwrap();

    assert_says(&add(&env, "t", &[]).await.stdout, &["`all` serves it too"]);
    let text = env.read("real.yaml");
    let added = text
        .strip_prefix(&head)
        .unwrap()
        .strip_suffix(tail)
        .unwrap();
    assert!(
        added.starts_with("    t:") && added.contains("\r\n        policy: t.yaml\r\n"),
        "{added}"
    );
    assert!(!added.replace("\r\n", "").contains('\n'), "{added}");
    assert!(env.path("gateway.yaml").is_symlink());
    assert_eq!(
        env.path("real.yaml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    assert!(!env.read("t.yaml").contains("$schema"));
}

#[tokio::test]
async fn a_file_of_json_in_another_folder_stays_json_and_names_the_chosen_issuer() {
    let mut env = configured().await;
    env.config["issuers"] = json!([{ "issuer": "https://a.test" }, { "issuer": "https://b.test" }]);
    env.config["servers"]["s"]["issuers"] = json!(["https://a.test"]);
    fs::create_dir(env.path("etc")).unwrap();
    env.write("etc/policy.yaml", ALLOW_ALL);
    env.write("etc/pep.json", format!("{:#}", env.config));

    let refused = add(&env, "t", &["--config", "etc/pep.json"]).await;
    assert_says(
        &refused.stderr,
        &["with --issuer: https://a.test, https://b.test"],
    );
    let output = add(
        &env,
        "t",
        &["--config", "etc/pep.json", "--issuer", "https://b.test"],
    )
    .await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let mut after: Value = serde_json::from_str(&env.read("etc/pep.json")).unwrap();
    let added = after["servers"]
        .as_object_mut()
        .unwrap()
        .remove("t")
        .unwrap();
    assert_has(
        &added,
        json!({ "issuers": ["https://b.test"], "pins": "t.lock.json" }),
    );
    assert_eq!(after, env.config);
    assert!(env.path("etc/t.lock.json").exists());
}

#[tokio::test]
async fn a_failure_leaves_every_file_as_it_was() {
    let mut env = configured().await;
    env.config["servers"]["s"]["path"] = json!("/taken/mcp");
    // The first policy of `clash` is written, and only then found to repeat this limit's name.
    env.config["baseline"] = json!({ "rate_limits": [{ "name": "per-agent", "rate": "1/s" }] });
    env.save();
    env.write("mine.test.yaml", "# Somebody's own");
    let live = format!("{}/mcp", env.upstream.origin);
    let closed = format!("http://{}/mcp", free_address());
    let before = contents(env.folder.path());
    for (arguments, cause) in [
        (&["s", "--upstream", &live][..], "a server `s` already"),
        (&["../t", "--upstream", &live], "letters, digits"),
        (&["taken", "--upstream", &live], "same path"),
        (
            &["mine", "--upstream", &live],
            "mine.test.yaml is already there",
        ),
        (
            &["gateway", "--upstream", &live],
            "gateway.yaml is already there",
        ),
        (&["clash", "--upstream", &live], "per-agent"),
        (&["t", "--upstream", &closed], "refused"),
        (&["t", "--upstream", "ftp://files.test"], "http"),
        (&["t", "--", "no-such-program"], "was not found"),
        (
            &["t", "--config", "none.yaml", "--", "true"],
            "`mcp-pep init` writes",
        ),
    ] {
        let error = stderr_of_failure(&env, &[&["add"], arguments].concat()).await;
        assert_says(&error, &[cause]);
        assert_eq!(contents(env.folder.path()), before, "{arguments:?}");
    }
}

#[tokio::test]
async fn what_a_dying_child_printed_is_shown_once_and_made_safe() {
    let env = configured().await;
    let script =
        r"seq 50000 >&2; sleep 1; echo usage: $0; printf 'no \033[2JAPI_KEY\n' >&2; exit 2";
    for command in [
        &["add", "t"][..],
        &["init", "--dir", "new", "--listen", "127.0.0.1:0"],
    ] {
        let arguments = [command, &["--", "sh", "-c", script, "server"]].concat();
        let error = stderr_of_failure(&env, &arguments).await;
        assert_says(
            &error,
            &["exited at start", "It printed:", "\n  usage: server"],
        );
        assert_eq!(error.matches(r"no \u{1b}[2JAPI_KEY").count(), 1, "{error}");
        assert!(error.len() < 10_000 && !error.contains('\u{1b}'), "{error}");
    }
}
