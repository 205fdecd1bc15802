//! A `redis-server` of the test's own.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;

use super::{CommandOutput, eventually};

/// Returns a free port below those that the system hands out, so that the port is still free when
/// a server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    // Each test process starts at a range of its own.
    let first = 10_000 + std::process::id() % 40 * 500;
    loop {
        let port = (first + TAKEN.fetch_add(1, Ordering::Relaxed)) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub struct Redis {
    pub port: u16,
    pub folder: TempDir,
    settings: String,
    child: Option<Child>,
}

impl Redis {
    /// Starts a server. `settings` are lines of `redis.conf`, in which `PORT` stands for its port.
    pub async fn start(settings: &str) -> Self {
        let port = free_port();
        // With `appendfsync no`, Redis writes before each reply but never waits for the disk.
        let defaults = "bind 127.0.0.1\nport PORT\nlogfile log\nsave \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0";
        let settings = format!("{defaults}\n{settings}\n").replace("PORT", &port.to_string());
        let mut redis = Self {
            port,
            folder: TempDir::new().unwrap(),
            settings,
            child: None,
        };
        redis.launch().await;
        redis
    }

    pub async fn launch(&mut self) {
        let folder = self.folder.path();
        std::fs::write(folder.join("redis.conf"), &self.settings).unwrap();
        std::fs::write(folder.join("log"), "").unwrap();
        let mut command = Command::new("redis-server");
        command
            .arg("./redis.conf")
            .current_dir(folder)
            .stdin(Stdio::null());
        let child = self.child.insert(command.spawn().unwrap());
        eventually("redis-server to start", async || {
            let log = std::fs::read_to_string(folder.join("log")).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{log}");
            log.contains("Ready to accept connections").then_some(())
        })
        .await;
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().ok();
            child.wait().ok();
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn command(&self, words: &[&str]) -> String {
        let mut command = Command::new("redis-cli");
        command
            .args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
            .args(words);
        CommandOutput::of(command).await.stdout
    }

    pub async fn until(&self, words: &[&str], text: &str) {
        eventually(text, async || {
            self.command(words).await.contains(text).then_some(())
        })
        .await;
    }

    /// Returns the commands that clients send during `work`, except each gateway's polling of the
    /// blocks, of the store's mark and of the node's state.
    pub async fn commands_during(&self, work: impl Future<Output = ()>) -> Vec<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        socket.write_all(b"MONITOR\r\n").await.unwrap();
        let mut lines: Lines<_> = BufReader::new(socket).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "+OK");
        work.await;
        self.command(&["ECHO", "the-end"]).await;
        let mut commands = Vec::new();
        loop {
            let line = lines.next_line().await.unwrap().unwrap();
            if line.contains("the-end") {
                return commands;
            }
            let is_from_script = line.contains(" lua] ");
            let polls_blocks = line.contains(":blocks:");
            let polls_mark = line.contains(":meta:") && line.contains("\"page\"");
            let checks_node = ["\"INFO\"", "\"HEXISTS\"", "\"SETINFO\""]
                .iter()
                .any(|command| line.contains(command));
            if !(is_from_script || polls_blocks || polls_mark || checks_node) {
                commands.push(line);
            }
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
