//! A disk that stalls or fills up, and other programs that handle the trail's files.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::*;

/// Makes each write to a `.jsonl` file wait for as long as the file `stall` exists.
const STALLING_WRITE: &str = r#"
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t write(int file, const void *bytes, size_t count) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".jsonl"))
        while (access("stall", F_OK) == 0) usleep(10000);
    return syscall(SYS_write, file, bytes, count);
}
"#;

#[tokio::test]
async fn while_the_disk_stalls_calls_are_refused_and_probes_answer() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let mut gateway = env.start_with_library(STALLING_WRITE).await;
    let agent = env.agent(&gateway, json!({}));

    env.write("stall", "");
    let short_deadline_calls = (0..16).map(|_| {
        agent
            .modern("tools/list", json!({}))
            .header("x-request-timeout-ms", 500)
            .fetch()
    });
    for response in futures_util::future::join_all(short_deadline_calls).await {
        assert_eq!(response.reason(), "gateway_unavailable");
    }
    assert_eq!(agent.call_reason("patient").await, "gateway_unavailable");
    gateway.until_metric("mcp_pep_audit_healthy 0").await;
    assert_eq!(
        [
            gateway.get("/healthz").await.status,
            gateway.get("/readyz").await.status
        ],
        [200, 503]
    );
    assert!(env.upstream.received_requests().is_empty());

    std::fs::remove_file(env.path("stall")).unwrap();
    agent.until_reason("after", "ok").await;
    stop_cleanly(&mut gateway).await;
    verify_trail(&env).await;
}

#[tokio::test]
async fn what_logrotate_does_to_the_open_file_is_noticed_before_the_next_record() {
    for how in ["truncated", "moved"] {
        let (env, mut gateway) = serve(ALLOW_ALL).await;
        let agent = env.agent(&gateway, json!({}));
        make_calls(&agent, 1).await;
        wait_for_records(&env, &["--tool", "work"], 2).await;
        let open = trail_files(&env).pop().unwrap();
        let copy = env.path("rotated");
        if how == "truncated" {
            std::fs::copy(&open, &copy).unwrap();
            std::fs::File::create(&open).unwrap();
        } else {
            std::fs::rename(&open, &copy).unwrap();
        }
        let taken = std::fs::read(&copy).unwrap();
        for _ in 0..20 {
            assert_eq!(agent.call_reason("after").await, "ok");
        }
        assert_says(&gateway.wait_for_log("logrotate").await, &[how]);
        gateway
            .until_metric("mcp_pep_audit_files_displaced_total 1")
            .await;
        stop_cleanly(&mut gateway).await;
        wait_for_records(&env, &["--tool", "after"], 40).await;
        assert_has(
            &wait_for_records(&env, &["--type", "file_displaced"], 1).await[0],
            json!({ "how": how, "file": 1 }),
        );

        // The manual's way to put the file back.
        std::fs::write(
            &open,
            [taken, std::fs::read(&open).unwrap_or_default()].concat(),
        )
        .unwrap();
        verify_trail(&env).await;
    }
}

/// A process in whose own mount namespace `state` is a disk of 16 MiB.
struct SmallDisk(std::process::Child);

impl SmallDisk {
    async fn mount(env: &TestEnv) -> Self {
        let script =
            "mkdir state && mount -t tmpfs -o size=16m tmpfs state && : >mounted && read -r _";
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", script])
            .current_dir(env.folder.path());
        let disk = Self(command.stdin(Stdio::piped()).spawn().unwrap());
        eventually("the mount", async || {
            env.path("mounted").exists().then_some(())
        })
        .await;
        disk
    }

    async fn start(&self, env: &TestEnv) -> GatewayProcess {
        env.save();
        let mut command = Command::new("nsenter");
        command.args([
            "--target",
            &self.0.id().to_string(),
            "--user",
            "--mount",
            "--wd",
            "--preserve-credentials",
        ]);
        command
            .args([env!("CARGO_BIN_EXE_mcp-pep"), "run"])
            .stdin(Stdio::null());
        GatewayProcess::start(command).await
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/cwd/state/{name}", self.0.id())
    }

    fn fill(&self) {
        let mut file = std::fs::OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.path("filler"))
            .unwrap();
        while file.write_all(&[0; 4096]).is_ok() {}
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn on_a_full_disk_an_agent_can_be_blocked_and_the_gateway_started() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let disk = SmallDisk::mount(&env).await;
    let mut deployment = Deployment {
        gateway: disk.start(&env).await,
        env,
        redis: None,
    };
    disk.fill();
    deployment
        .default_agent()
        .until_reason("t", "gateway_unavailable")
        .await;
    deployment
        .gateway
        .until_metric("mcp_pep_audit_free_bytes 0")
        .await;
    assert_eq!(
        deployment
            .admin()
            .post("blocks", json!({ "kind": "user", "name": "user-1" }))
            .await
            .status,
        200
    );
    assert_eq!(
        deployment.default_agent().call_reason("t").await,
        "policy_denied"
    );

    stop_cleanly(&mut deployment.gateway).await;
    disk.fill();
    deployment.gateway = disk.start(&deployment.env).await;
    assert_eq!(deployment.admin().list("blocks").await.len(), 1);
    assert_eq!(
        deployment
            .agent(json!({ "sub": "user-2" }))
            .call_reason("t")
            .await,
        "gateway_unavailable"
    );

    std::fs::remove_file(disk.path("filler")).unwrap();
    deployment
        .agent(json!({ "sub": "user-2" }))
        .until_reason("t", "ok")
        .await;
    assert_eq!(
        deployment
            .records(&["--dir", &disk.path("audit"), "--type", "block"])
            .await
            .len(),
        1
    );
}
