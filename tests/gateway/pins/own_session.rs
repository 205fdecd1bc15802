//! Servers that ask more of a client than a handshake and a list, when `pin` or the gateway reads them.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::Response;
use serde_json::json;

use crate::support::*;

/// A stdio server with a tool and a template. It runs `$1` on `initialize`, `$2` before it lists its
/// tools, and `$3` on a request that it does not know.
const SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[!0-9]*}" "$1"; }
refuse() { answer '"error":{"code":-32602,"message":"No."}'; }
unknown() { answer '"error":{"code":-32601,"message":"No."}'; }
ask() {
    printf '{"jsonrpc":"2.0","id":"q","method":"%s"}\n' "$1"
    IFS= read -r reply
    case $reply in *"$2"*) ;; *) exit 1 ;; esac
}
while IFS= read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*)
        eval "$1"
        answer '"result":{"protocolVersion":"2025-03-26","capabilities":{"tools":{},"resources":{}}}' ;;
    *'"tools/list"'*)
        eval "$2"
        answer '"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}' ;;
    *'"resources/templates/list"'*)
        answer '"result":{"resourceTemplates":[{"name":"note","uriTemplate":"note://{id}"}]}' ;;
    *'"tools/call"'*) answer '"result":{}' ;;
    *'"id"'*) eval "$3" ;;
    esac
done
"#;

/// Pins the server, calls its tool through the gateway, and returns what `pin` printed.
async fn pin_and_call(on_initialize: &str, on_list: &str, on_unknown: &str) -> String {
    let command = ["sh", "server.sh", on_initialize, on_list, on_unknown];
    let env = scripted_env(json!({ "command": command, "pins": "s.lock.json" })).await;
    env.write("work/server.sh", SERVER);
    env.save();
    let shown = stdout_of(&env, &["pin", "--yes", "--by", "synthetic-reviewer"]).await;
    assert_says(&env.read("s.lock.json"), &["echo", "note://{id}"]);

    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let session = Session::from(&agent, &agent.initialize("2025-03-26").fetch().await);
    let call = session.request("tools/call", json!({ "name": "echo" }));
    assert_eq!(call.fetch().await.reason(), "ok");
    shown
}

#[tokio::test]
async fn a_server_that_waits_for_a_reply_before_it_lists_gets_one() {
    for question in [
        r#"ask ping '"result":{}'"#,
        r#"ask roots/list '"roots":[]'"#,
        "ask elicitation/create -32601",
    ] {
        pin_and_call("true", question, "unknown").await;
    }
}

#[tokio::test]
async fn a_server_that_rejects_newer_features_or_revisions_is_offered_older_ones() {
    for check in [
        "case $line in *tasks*) refuse; continue ;; esac",
        "case $line in *2025-03-26*) ;; *) refuse; continue ;; esac",
    ] {
        let shown = pin_and_call(check, "true", "unknown").await;
        assert_says(&shown, &["no client feature"]);
    }
}

#[tokio::test]
async fn an_exit_on_a_list_that_is_not_announced_costs_no_other_list() {
    pin_and_call("true", "true", "exit 1").await;
}

/// While `holding` exists, the gateway's own handshake waits until the file `held.PID` is removed.
const HOLD_CHECK: &str = "case $line in *mcp-pep*) [ -e holding ] && : >held.$$; while [ -e held.$$ ]; do sleep 0.02; done ;; esac";

/// Waits for a check's process other than `known`, and returns its id.
async fn held_check(env: &TestEnv, known: &str) -> String {
    eventually("a check of the pins", async || {
        let files = std::fs::read_dir(env.path("work")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        let mut ids = names.filter_map(|name| Some(name.strip_prefix("held.")?.to_owned()));
        ids.find(|id| id != known)
    })
    .await
}

#[tokio::test]
async fn a_reload_during_a_check_fails_neither_that_check_nor_the_next() {
    for changes_command in [true, false] {
        let command = ["sh", "server.sh", HOLD_CHECK, "", "unknown"];
        let settings = json!({ "command": command, "pins": "s.lock.json", "protocol_versions": ["2025-03-26"] });
        let mut env = scripted_env(settings).await;
        env.write("work/server.sh", SERVER);
        env.save();
        stdout_of(&env, &["pin", "--yes"]).await;
        env.write("work/holding", "");
        let gateway = env.start().await;
        let first = held_check(&env, "").await;

        if changes_command {
            env.config["servers"]["s"]["command"][3] = json!(":");
            env.save();
        } else {
            env.write("s.lock.json", env.read("s.lock.json") + "\n");
        }
        gateway.reload().await.unwrap();
        let second = held_check(&env, &first).await;
        for process in [first, second] {
            std::fs::remove_file(env.path(&format!("work/held.{process}"))).unwrap();
            let has_exited =
                async || (!std::fs::exists(format!("/proc/{process}")).unwrap()).then_some(());
            eventually("the check to end", has_exited).await;
        }
        let log = gateway.log();
        assert!(!log.contains("cannot compare"), "{log}");
    }
}

fn endless_stream() -> Response {
    let chunks = futures_util::stream::pending::<Result<String, Infallible>>();
    reply(200, "text/event-stream", Body::from_stream(chunks))
}

#[tokio::test]
async fn an_http_server_with_an_untidy_session_is_pinned() {
    type Quirk = fn(&ReceivedRequest) -> Option<Response>;
    let quirks: [Quirk; 4] = [
        |received| {
            let is_notification = received.json()["method"] == "notifications/initialized";
            is_notification.then(endless_stream)
        },
        |received| {
            let body = futures_util::stream::pending::<Result<String, Infallible>>();
            (received.method == "DELETE").then(|| reply(200, "text/plain", Body::from_stream(body)))
        },
        |received| (received.json()["id"] == 0).then(|| reply(202, "text/plain", "")),
        |received| {
            if received.json()["method"] == "server/discover" {
                let capabilities = json!({ "tools": {} });
                let result = json!({ "supportedVersions": [LEGACY], "capabilities": capabilities });
                return Some(received.result(result));
            }
            let is_modern = received.header("mcp-protocol-version") == Some(MODERN);
            is_modern.then(|| reply(400, "text/plain", "not this version"))
        },
    ];
    for quirk in quirks {
        let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
        pinned.env.upstream.respond_with(move |received| {
            let mut catalog = default_catalog();
            catalog["eras"] = json!([LEGACY]);
            let usual = respond_from_catalog(&catalog, received);
            quirk(received).unwrap_or(with_header(usual, "mcp-session-id", "one"))
        });
        pinned.pin().await;
        let gateway = pinned.env.start().await;
        let agent = pinned.env.agent(&gateway, json!({}));
        let call = agent.legacy("tools/call", json!({ "name": "work" }));
        assert_eq!(call.fetch().await.reason(), "ok");
    }
}
