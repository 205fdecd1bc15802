//! `puppet.sh` as the server `s`, and the test's side of each of its processes.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::*;

pub async fn world_with(settings: Value) -> World {
    let mut world = World::new(ALLOW_ALL).await;
    std::fs::create_dir(world.path("work")).unwrap();
    world.write("work/puppet.sh", include_str!("puppet.sh"));
    world.config["servers"]["s"] = merged(
        json!({ "command": ["sh", "puppet.sh"], "cwd": "work", "policy": "policy.yaml" }),
        &settings,
    );
    world
}

pub async fn serve_puppet(settings: Value) -> (World, Process) {
    let world = world_with(settings).await;
    let gateway = world.start().await;
    (world, gateway)
}

/// Cargo builds it beside the gateway.
pub fn demo_server() -> PathBuf {
    let path = PathBuf::from(env!("CARGO_BIN_EXE_mcp-pep")).with_file_name("upstream-demo");
    assert!(
        path.exists(),
        "run `cargo test --workspace`, which builds {}",
        path.display()
    );
    path
}

pub fn user(world: &World, gateway: &Process, name: &str) -> Agent {
    world.agent(gateway, json!({ "sub": name }))
}

pub fn started(world: &World) -> Vec<Puppet> {
    let pids = fs::read_to_string(world.path("work/started")).unwrap_or_default();
    pids.lines()
        .map(|pid| Puppet {
            folder: world.path("work"),
            pid: pid.parse().unwrap(),
        })
        .collect()
}

/// Sends the request while the test goes on.
pub fn begin(request: RequestBuilder) -> JoinHandle<Answer> {
    tokio::spawn(request.answer())
}

/// A call that the puppet leaves for the test to answer.
pub fn waiting(mark: &str) -> Value {
    json!({ "name": "wait", "arguments": { "mark": mark }, "_meta": { "progressToken": "mine" } })
}

pub fn events(body: &str) -> Vec<Value> {
    body.lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
        .collect()
}

#[derive(Debug, PartialEq, Eq)]
pub struct Puppet {
    folder: PathBuf,
    pid: i32,
}

impl Puppet {
    pub fn that_gave(world: &World, answer: &Answer) -> Self {
        let pid = answer.json()["result"]["pid"]
            .as_i64()
            .unwrap_or_else(|| panic!("{answer:?}"));
        Self {
            folder: world.path("work"),
            pid: pid.try_into().unwrap(),
        }
    }

    /// The process of this caller's stateless calls.
    pub async fn of(world: &World, agent: &Agent) -> Self {
        Self::that_gave(world, &agent.call("any", json!({})).await)
    }

    fn file(&self, kind: &str) -> PathBuf {
        self.folder.join(format!("{}.{kind}", self.pid))
    }

    pub fn heard(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("heard")).unwrap()).into_owned()
    }

    /// The first message that holds `text`, once it has come.
    pub async fn hears(&self, text: &str) -> Value {
        let find = async || {
            serde_json::from_str(self.heard().lines().find(|line| line.contains(text))?).ok()
        };
        eventually(text, find).await
    }

    pub fn prints(&self, line: &str) {
        let mut file = fs::File::options()
            .append(true)
            .open(self.file("says"))
            .unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn says(&self, message: Value) {
        self.prints(&merged(json!({ "jsonrpc": "2.0" }), &message).to_string());
    }

    pub fn answers(&self, request: &Value, text: &str) {
        self.says(json!({ "id": request["id"], "result": { "text": text } }));
    }

    pub fn reports(&self, request: &Value, text: &str) {
        let token = &request["params"]["_meta"]["progressToken"];
        let params = json!({ "progressToken": token, "progress": 1, "message": text });
        self.says(json!({ "method": "notifications/progress", "params": params }));
    }

    pub fn is_running(&self) -> bool {
        is_running(self.pid)
    }

    /// Waits until neither it nor its child is left.
    pub async fn ends(&self) {
        let child = fs::read_to_string(self.file("child"))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        eventually("a process to end", async || {
            (!self.is_running() && !is_running(child)).then_some(())
        })
        .await;
    }
}

/// An orphan stays a zombie in a container that has no init.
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
    pub fn from(agent: &Agent, answer: &Answer) -> Self {
        let id = answer
            .header("mcp-session-id")
            .unwrap_or_else(|| panic!("{answer:?}"));
        Self {
            agent: agent.clone(),
            id: id.to_owned(),
        }
    }

    pub async fn open(world: &World, agent: &Agent) -> (Self, Puppet) {
        let answer = agent.initialize(LEGACY).answer().await;
        (
            Self::from(agent, &answer),
            Puppet::that_gave(world, &answer),
        )
    }

    pub fn ask(&self, method: &str, params: Value) -> RequestBuilder {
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
        self.ask("ping", json!({})).answer().await.status
    }
}
