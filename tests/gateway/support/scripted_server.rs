//! `scripted_server.sh` as the server `s`, and the test's side of each of its processes.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::*;

pub const SCRIPTED_SERVER: &str = include_str!("scripted_server.sh");

pub async fn scripted_env(settings: Value) -> TestEnv {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    std::fs::create_dir(env.path("work")).unwrap();
    env.write("work/scripted_server.sh", SCRIPTED_SERVER);
    env.config["servers"]["s"] = merged(
        json!({ "command": ["sh", "scripted_server.sh"], "cwd": "work", "policy": "policy.yaml" }),
        &settings,
    );
    env
}

pub async fn serve_scripted(settings: Value) -> (TestEnv, GatewayProcess) {
    let env = scripted_env(settings).await;
    let gateway = env.start().await;
    (env, gateway)
}

/// Returns the path of the demo server's binary, which Cargo builds beside the gateway's.
pub fn demo_server() -> PathBuf {
    let path = PathBuf::from(env!("CARGO_BIN_EXE_mcp-pep")).with_file_name("upstream-demo");
    assert!(
        path.exists(),
        "run `cargo test --workspace`, which builds {}",
        path.display()
    );
    path
}

pub fn agent_for_user(env: &TestEnv, gateway: &GatewayProcess, name: &str) -> Agent {
    env.agent(gateway, json!({ "sub": name }))
}

pub fn started_servers(env: &TestEnv) -> Vec<ScriptedServer> {
    let pids = fs::read_to_string(env.path("work/started")).unwrap_or_default();
    pids.lines()
        .map(|pid| ScriptedServer {
            folder: env.path("work"),
            pid: pid.parse().unwrap(),
        })
        .collect()
}

/// Returns the parameters of a call that the scripted server leaves for the test to answer.
pub fn unanswered_call(mark: &str) -> Value {
    json!({ "name": "wait", "arguments": { "mark": mark }, "_meta": { "progressToken": "mine" } })
}

#[derive(Debug, PartialEq, Eq)]
pub struct ScriptedServer {
    folder: PathBuf,
    pid: i32,
}

impl ScriptedServer {
    pub fn from_response(env: &TestEnv, response: &TestResponse) -> Self {
        let pid = response.json()["result"]["pid"]
            .as_i64()
            .unwrap_or_else(|| panic!("{response:?}"));
        Self {
            folder: env.path("work"),
            pid: pid.try_into().unwrap(),
        }
    }

    /// Makes a call, and returns the process that serves this caller's stateless calls.
    pub async fn of(env: &TestEnv, agent: &Agent) -> Self {
        Self::from_response(env, &agent.call("any", json!({})).await)
    }

    fn file(&self, kind: &str) -> PathBuf {
        self.folder.join(format!("{}.{kind}", self.pid))
    }

    pub fn received_text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("heard")).unwrap()).into_owned()
    }

    /// Waits for the first message that contains `text`, and returns it.
    pub async fn wait_for_message(&self, text: &str) -> Value {
        eventually(text, async || {
            let received = self.received_text();
            let line = received.lines().find(|line| line.contains(text))?;
            serde_json::from_str(line).ok()
        })
        .await
    }

    pub fn print_line(&self, line: impl AsRef<[u8]>) {
        let mut file = fs::File::options()
            .append(true)
            .open(self.file("says"))
            .unwrap();
        file.write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&self, message: Value) {
        self.print_line(merged(json!({ "jsonrpc": "2.0" }), &message).to_string());
    }

    pub fn send_result(&self, request: &Value, text: &str) {
        self.send(json!({ "id": request["id"], "result": { "text": text } }));
    }

    pub fn send_progress(&self, request: &Value, text: &str) {
        let token = &request["params"]["_meta"]["progressToken"];
        let params = json!({ "progressToken": token, "progress": 1, "message": text });
        self.send(json!({ "method": "notifications/progress", "params": params }));
    }

    pub fn is_running(&self) -> bool {
        is_running(self.pid)
    }

    /// Waits until the process and its child have both exited.
    pub async fn wait_for_exit(&self) {
        let pid_file = fs::read_to_string(self.file("child")).unwrap();
        let child = pid_file.trim().parse().unwrap();
        eventually("a process to end", async || {
            (!self.is_running() && !is_running(child)).then_some(())
        })
        .await;
    }
}

/// A zombie counts as exited, since an orphan stays one in a container that has no init.
fn is_running(pid: i32) -> bool {
    let is_zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !is_zombie && test_kill_process(Pid::from_raw(pid).unwrap()).is_ok()
}

#[derive(Clone)]
pub struct Session {
    pub agent: Agent,
    pub id: String,
}

impl Session {
    pub fn from(agent: &Agent, response: &TestResponse) -> Self {
        let id = response
            .header("mcp-session-id")
            .unwrap_or_else(|| panic!("{response:?}"));
        Self {
            agent: agent.clone(),
            id: id.to_owned(),
        }
    }

    pub async fn open(env: &TestEnv, agent: &Agent) -> (Self, ScriptedServer) {
        let response = agent.initialize(LEGACY).fetch().await;
        (
            Self::from(agent, &response),
            ScriptedServer::from_response(env, &response),
        )
    }

    pub fn request(&self, method: &str, params: Value) -> RequestBuilder {
        self.agent
            .legacy(method, params)
            .header("mcp-session-id", &self.id)
    }

    pub fn send(&self, message: Value) -> RequestBuilder {
        self.agent
            .raw(merged(json!({ "jsonrpc": "2.0" }), &message).to_string())
            .header("mcp-session-id", &self.id)
    }

    pub fn bare(&self, method: Method) -> RequestBuilder {
        self.agent.bare(method).header("mcp-session-id", &self.id)
    }

    pub async fn ping(&self) -> u16 {
        self.request("ping", json!({})).fetch().await.status
    }
}
