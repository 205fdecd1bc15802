//! The gateway's binary, run as a command or as a server.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::eventually;

/// Builds a command for the binary, with no environment variable but `PATH`.
pub fn mcp_pep(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-pep"));
    command.current_dir(folder).env_clear().stdin(Stdio::null());
    if let Some(path) = std::env::var_os("PATH") {
        command.env("PATH", path);
    }
    command
}

#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs a command to its end, while the test's mocks go on serving.
    pub async fn of(mut command: Command) -> Self {
        let output = tokio::task::spawn_blocking(move || command.output().unwrap())
            .await
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn json_lines(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// A running `mcp-pep run`, which is killed when this is dropped.
pub struct GatewayProcess {
    pub child: Child,
    /// The gateway's origin, `http://127.0.0.1:PORT`.
    pub origin: String,
    pub admin: Option<String>,
    log: Arc<Mutex<Vec<String>>>,
}

impl GatewayProcess {
    pub async fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = Arc::<Mutex<Vec<String>>>::default();
        let stderr = child.stderr.take().unwrap();
        let lines = log.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                lines.lock().push(line);
            }
        });
        let mut process = Self {
            child,
            origin: String::new(),
            admin: None,
            log,
        };
        let line = eventually("the gateway to listen", async || {
            assert!(
                !process.log().starts_with("error:"),
                "the gateway did not start"
            );
            process.logged("\"listening\"").pop()
        })
        .await;
        process.read_addresses(&line);
        process
    }

    /// Wraps a gateway whose log the test reads by itself. `line` is the log's `listening` line.
    pub fn listening(child: Child, line: &str) -> Self {
        let mut process = Self {
            child,
            origin: String::new(),
            admin: None,
            log: Arc::default(),
        };
        process.read_addresses(line);
        process
    }

    fn read_addresses(&mut self, line: &str) {
        let listening: Value = serde_json::from_str(line).unwrap();
        self.origin = format!("http://{}", listening["listen"].as_str().unwrap());
        self.admin = listening["admin"]
            .as_str()
            .map(|address| format!("http://{address}"));
    }

    pub fn log(&self) -> String {
        self.log.lock().join("\n")
    }

    pub fn logged(&self, text: &str) -> Vec<String> {
        self.log
            .lock()
            .iter()
            .filter(|line| line.contains(text))
            .cloned()
            .collect()
    }

    pub async fn wait_for_log(&self, text: &str) -> String {
        eventually(text, async || self.logged(text).pop()).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGHUP and waits for the reload. If the reload fails, the error is its line in the log.
    pub async fn reload(&self) -> Result<(), String> {
        let successes_before = self.logged("\"reloaded\"").len();
        let failures_before = self.logged("reload failed").len();
        self.signal(Signal::HUP);
        eventually("the reload", async || {
            if let Some(line) = self.logged("reload failed").get(failures_before) {
                return Some(Err(line.clone()));
            }
            if self.logged("\"reloaded\"").len() > successes_before {
                return Some(Ok(()));
            }
            None
        })
        .await
    }

    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("the gateway to exit", async || {
            self.child.try_wait().unwrap()
        })
        .await
    }
}

impl Drop for GatewayProcess {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- the gateway's log ---\n{}", self.log());
        }
    }
}

pub async fn stop_cleanly(gateway: &mut GatewayProcess) {
    assert!(gateway.stop(Signal::TERM).await.success());
}
