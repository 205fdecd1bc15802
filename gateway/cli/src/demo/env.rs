//! The demo's servers, issuer and files.

use std::path::PathBuf;

use anyhow::Context;
use mcp_pep_server::Running;
use mcp_pep_upstream_demo::{DemoClient, DemoIssuer, DemoServer, Domain, SIGN_IN_CLIENT, Trust};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

/// The name of the endpoint that serves both servers.
pub(super) const ENDPOINT_NAME: &str = "all";
const SECRET: &str = "demo-secret";
const POLICIES: [(&str, &str); 2] = [
    ("health.yaml", include_str!("../../policies/health.yaml")),
    ("finance.yaml", include_str!("../../policies/finance.yaml")),
];

pub(super) struct DemoEnv {
    pub(super) http: reqwest::Client,
    pub(super) gateway_url: String,
    pub(super) finance: DemoServer,
    issuer: DemoIssuer,
    folder: TempDir,
    _health: DemoServer,
}

fn clients() -> Vec<DemoClient> {
    let client = |id: &str, scopes: &[&str], claims: Value| DemoClient {
        id: id.into(),
        secret: SECRET.into(),
        scopes: scopes.iter().map(|scope| (*scope).to_owned()).collect(),
        claims: claims.as_object().cloned().unwrap_or_default(),
    };
    let clinical = [
        "patient/Patient.r",
        "patient/Patient.s",
        "patient/Observation.rs",
        "patient/Observation.c",
    ];
    vec![
        client(
            "tutor",
            &clinical,
            json!({ "sub": "synthetic-student", "patient": "p-001" }),
        ),
        client(
            "payments-agent",
            &["payments:write"],
            json!({ "sub": "synthetic-clerk" }),
        ),
        client(
            "looping-agent",
            &["payments:read"],
            json!({ "sub": "synthetic-clerk" }),
        ),
        client(
            "invoice-agent",
            &["payments:write"],
            json!({ "sub": "synthetic-bookkeeper" }),
        ),
        client(
            "manager",
            &[],
            json!({ "sub": "synthetic-manager", "roles": ["finance-manager"] }),
        ),
    ]
}

/// A minimal container image has no `/tmp`, so the current folder is the second choice.
fn temporary_folder() -> anyhow::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("mcp-pep-demo-");
    builder
        .tempdir()
        .or_else(|_| builder.tempdir_in("."))
        .context("cannot create a temporary folder; set TMPDIR to a writable folder")
}

impl DemoEnv {
    pub(super) async fn start() -> anyhow::Result<(Self, Running)> {
        let free_port = || TcpListener::bind("127.0.0.1:0");
        let issuer = DemoIssuer::start(free_port().await?, clients())?;
        let health = free_port().await?;
        let finance = free_port().await?;
        let health_url = DemoServer::url_for(&health)?;
        let finance_url = DemoServer::url_for(&finance)?;
        let config = format!(
            "listen: 127.0.0.1:0
issuers:
  - issuer: {}
console:
  client_id: {SIGN_IN_CLIENT}
endpoints:
  {}:
    servers: [health, finance]
servers:
  health:
    url: {health_url}
    policy: health.yaml
  finance:
    url: {finance_url}
    policy: finance.yaml
",
            issuer.url(),
            ENDPOINT_NAME
        );
        let folder = temporary_folder()?;
        for (name, text) in POLICIES
            .into_iter()
            .chain([("gateway.yaml", config.as_str())])
        {
            std::fs::write(folder.path().join(name), text)?;
        }
        let gateway = Running::start(&folder.path().join("gateway.yaml")).await?;
        let gateway_url = gateway.public_url();
        let trust = |audience| Trust {
            issuer: gateway_url.clone(),
            jwks_url: format!("{gateway_url}/.well-known/jwks.json"),
            audience,
        };
        let env = Self {
            // The demo uses only plain HTTP, and must run on a host with no CA certificates.
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()?,
            _health: DemoServer::start(Domain::Health, health, trust(health_url))?,
            finance: DemoServer::start(Domain::Finance, finance, trust(finance_url))?,
            gateway_url,
            issuer,
            folder,
        };
        Ok((env, gateway))
    }

    pub(super) fn url(&self, server: &str) -> String {
        format!("{}/{server}/mcp", self.gateway_url)
    }

    pub(super) fn console_url(&self) -> String {
        format!("{}/console", self.gateway_url)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) async fn token(
        &self,
        client: &str,
        server: &str,
        scope: &str,
    ) -> anyhow::Result<String> {
        self.token_for(client, &self.url(server), scope).await
    }

    pub(super) async fn token_for(
        &self,
        client: &str,
        resource: &str,
        scope: &str,
    ) -> anyhow::Result<String> {
        let form = [
            ("grant_type", "client_credentials"),
            ("scope", scope),
            ("resource", resource),
        ];
        let request = self
            .http
            .post(format!("{}/token", self.issuer.url()))
            .basic_auth(client, Some(SECRET))
            .form(&form);
        let answer: Value = request.send().await?.error_for_status()?.json().await?;
        Ok(answer
            .get("access_token")
            .and_then(Value::as_str)
            .context("the issuer gave no token")?
            .to_owned())
    }
}
