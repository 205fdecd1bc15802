//! Older servers that exit on `server/discover`, or ignore it.

use serde_json::json;

use crate::support::*;

/// A server of the 2025 revisions with one tool. It runs `$1` on any message before `initialize`.
const OLDER_SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[!0-9]*}" "$1"; }
while IFS= read -r line; do
    id=${line#*\"id\":}
    case $ready$line in
    *'"initialize"'*) ready=yes; answer '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    yes*'"tools/list"'*) answer '"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}' ;;
    yes*'"id"'*) answer '"result":{}' ;;
    yes*) ;;
    *) eval "$1" ;;
    esac
done
"#;
const EXITS: &str = "exit 1";
const COMPLAINS_AND_EXITS: &str = r#"answer '"error":{"code":-32601,"message":"No."}'; exit 1"#;
const IGNORES: &str = "true";

/// Connects as a client does that knows both eras, and calls the tool.
async fn connect_and_call(agent: &Agent) {
    let probe = agent.modern("server/discover", json!({})).fetch().await;
    assert_eq!(
        json!([
            probe.status,
            probe.json()["id"],
            probe.json()["error"]["code"]
        ]),
        json!([404, 1, -32601])
    );
    let session = Session::from(agent, &agent.initialize(LEGACY).fetch().await);
    let call = session.request("tools/call", json!({ "name": "echo" }));
    assert_eq!(call.fetch().await.reason(), "ok");
}

#[tokio::test]
async fn a_client_falls_back_to_initialize_each_time() {
    for reaction in [EXITS, COMPLAINS_AND_EXITS, IGNORES] {
        let env = scripted_env(json!({ "command": ["sh", "older.sh", reaction] })).await;
        env.write("work/older.sh", OLDER_SERVER);
        let gateway = env.start().await;
        for _ in 0..4 {
            connect_and_call(&env.agent(&gateway, json!({}))).await;
        }
    }
}

#[tokio::test]
async fn init_and_pin_read_such_a_server_and_its_pinned_tool_is_called() {
    let check = async |reaction| {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.write("older.sh", OLDER_SERVER);
        let script = env.path("older.sh");
        let command = ["sh", script.to_str().unwrap(), reaction];
        let folder = tempfile::tempdir().unwrap();
        let mut init = mcp_pep(folder.path());
        init.args(["init", "--name", "s", "--"]).args(command);
        let output = CommandOutput::of(init).await;
        assert!(
            output.code == Some(0) && !output.stderr.contains("process ended"),
            "{output:?}"
        );

        env.config["servers"]["s"] =
            json!({ "command": command, "policy": "policy.yaml", "pins": "s.lock.json" });
        env.save();
        stdout_of(&env, &["pin", "--yes", "--by", "synthetic-reviewer"]).await;
        assert_says(&env.read("s.lock.json"), &["echo"]);
        let gateway = env.start().await;
        connect_and_call(&env.agent(&gateway, json!({}))).await;
    };
    tokio::join!(check(EXITS), check(IGNORES));
}

#[tokio::test]
async fn a_server_that_has_answered_it_is_never_taken_for_an_older_one() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let discover = async |params| agent.modern("server/discover", params).fetch().await.status;
    assert_eq!(discover(json!({})).await, 200);
    assert_eq!(discover(json!({ "crash": true })).await, 502);
}
