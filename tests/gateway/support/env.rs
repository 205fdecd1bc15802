//! The environment that a test runs a gateway in.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Agent, CommandOutput, GatewayProcess, Issuer, MockServer, http, mcp_pep, merged, now};

/// The gateway's public URL. Tokens name it, so they stay valid when a gateway restarts on
/// another port.
pub const PUBLIC_URL: &str = "https://gateway.test";
pub const ALLOW_ALL: &str =
    r#"rules: [{ name: all, effect: allow, tools: ["*"], prompts: ["*"], resources: ["*"] }]"#;

/// An issuer, an upstream, and a folder with `gateway.yaml` and `policy.yaml` for the server `s`.
pub struct TestEnv {
    pub issuer: Issuer,
    pub upstream: MockServer,
    /// The gateway's configuration. `save` writes it to `gateway.yaml` (JSON is YAML), and `start`
    /// calls `save`.
    pub config: Value,
    pub folder: TempDir,
}

/// Makes an environment with this policy, and starts a gateway in it.
pub async fn serve(policy: &str) -> (TestEnv, GatewayProcess) {
    let env = TestEnv::new(policy).await;
    let gateway = env.start().await;
    (env, gateway)
}

impl TestEnv {
    pub async fn new(policy: &str) -> Self {
        let issuer = Issuer::start().await;
        let upstream = MockServer::start().await;
        let config = json!({
            "listen": "127.0.0.1:0",
            "public_url": PUBLIC_URL,
            "admin": { "listen": "127.0.0.1:0" },
            // Tests count the requests and processes that their own calls cause.
            "health_interval": "never",
            "issuers": [{ "issuer": issuer.url() }],
            "servers": { "s": { "url": format!("{}/mcp", upstream.origin), "policy": "policy.yaml" } },
        });
        let env = Self {
            issuer,
            upstream,
            config,
            folder: TempDir::new().unwrap(),
        };
        env.write("policy.yaml", policy);
        env
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces a file in one step, so that a watcher never sees half of it.
    pub fn rename_into_place(&self, name: &str, text: &str) {
        self.write("draft", text);
        std::fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn save(&self) {
        self.write(
            "gateway.yaml",
            serde_json::to_string_pretty(&self.config).unwrap(),
        );
    }

    /// Builds `mcp-pep ARGUMENTS` to run in the folder, where it finds `gateway.yaml`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = mcp_pep(self.folder.path());
        command.args(arguments);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::of(self.command(arguments)).await
    }

    pub async fn start(&self) -> GatewayProcess {
        self.save();
        GatewayProcess::start(self.command(&["run"])).await
    }

    /// Starts a gateway in which this C source replaces functions of the C library.
    pub async fn start_with_library(&self, source: &str) -> GatewayProcess {
        self.save();
        self.write("library.c", source);
        let mut compile = Command::new("cc");
        compile
            .args(["-shared", "-fPIC", "-o", "library.so", "library.c"])
            .current_dir(self.folder.path());
        let compiled = CommandOutput::of(compile).await;
        assert_eq!(compiled.code, Some(0), "{compiled:?}");
        let mut command = self.command(&["run"]);
        command.env("LD_PRELOAD", self.path("library.so"));
        GatewayProcess::start(command).await
    }

    /// Returns the claims of a valid token for `s`, with `changes`.
    pub fn claims(&self, changes: Value) -> Value {
        let audience = format!("{PUBLIC_URL}/s/mcp");
        merged(
            json!({ "iss": self.issuer.url(), "aud": audience, "sub": "user-1", "client_id": "client-1", "exp": now() + 3600 }),
            &changes,
        )
    }

    pub fn agent(&self, gateway: &GatewayProcess, changes: Value) -> Agent {
        Agent {
            url: format!("{}/s/mcp", gateway.origin),
            token: self.issuer.key.sign(&self.claims(changes)),
            http: http(),
        }
    }
}
