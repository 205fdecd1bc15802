//! A `redis-server` of the test's own.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;

use super::{CommandOutput, eventually};

/// Below the ports that the system hands out, so that it is still free after a restart.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 10_000 + (std::process::id() % 40 * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) as u16;
    std::iter::repeat_with(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub struct Redis {
    pub port: u16,
    pub folder: TempDir,
    settings: String,
    child: Option<Child>,
}

impl Redis {
    /// `settings` are lines of `redis.conf`, in which `PORT` stands for the server's port.
    pub async fn start(settings: &str) -> Self {
        let port = free_port();
        // With no sync of its own, it writes before each reply, and never waits for the disk.
        let usual = "bind 127.0.0.1\nport PORT\nlogfile log\nsave \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0";
        let settings = format!("{usual}\n{settings}\n").replace("PORT", &port.to_string());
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
        let child = self.child.insert(
            command
                .arg("./redis.conf")
                .current_dir(folder)
                .stdin(Stdio::null())
                .spawn()
                .unwrap(),
        );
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

    /// The commands that clients send during `work`, but for each gateway's steady look at the blocks and the store's mark.
    pub async fn commands_during(&self, work: impl Future<Output = ()>) -> Vec<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        socket.write_all(b"MONITOR\r\n").await.unwrap();
        let mut lines: Lines<_> = BufReader::new(socket).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "+OK");
        work.await;
        self.command(&["ECHO", "the-end"]).await;
        let mut commands = Vec::new();
        loop {
            match lines.next_line().await.unwrap().unwrap() {
                line if line.contains("the-end") => return commands,
                line if line.contains(" lua] ") || line.contains(":blocks:") => {}
                line if line.contains(":meta:") && line.contains("\"page\"") => {}
                line => commands.push(line),
            }
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
