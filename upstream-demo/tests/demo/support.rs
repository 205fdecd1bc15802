//! Helpers that start and call the demo servers.

use std::process::Stdio;

use mcp_pep_upstream_demo::{DemoIssuer, DemoServer, Domain, Trust};
use rmcp::{
    RoleClient,
    model::{
        CallToolRequestParams, CallToolResult, ClientConfig, ProtocolVersion,
        ReadResourceRequestParams,
    },
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    process::{Child, Command},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Era {
    Modern,
    Legacy,
}

/// Makes four tests of each `async fn(&Client)`: both eras, over HTTP and stdio.
macro_rules! on_every_transport {
    ($domain:ident: $($check:ident),+ $(,)?) => {$(
        mod $check {
            crate::support::on_every_transport!(@one $domain $check modern_http Modern over_http);
            crate::support::on_every_transport!(@one $domain $check legacy_http Legacy over_http);
            crate::support::on_every_transport!(@one $domain $check modern_stdio Modern over_stdio);
            crate::support::on_every_transport!(@one $domain $check legacy_stdio Legacy over_stdio);
        }
    )+};
    (@one $domain:ident $check:ident $name:ident $era:ident $connect:ident) => {
        #[tokio::test]
        async fn $name() {
            let domain = mcp_pep_upstream_demo::Domain::$domain;
            let (client, _server) = crate::support::$connect(domain, crate::support::Era::$era).await;
            super::$check(&client).await;
        }
    };
}
pub(crate) use on_every_transport;

pub(crate) async fn over_http(domain: Domain, era: Era) -> (Client, Deployment) {
    let deployment = Deployment::start(domain).await;
    (
        Client::http(deployment.server.url(), &deployment.token(), era).await,
        deployment,
    )
}

pub(crate) async fn over_stdio(domain: Domain, era: Era) -> (Client, Child) {
    let mut child = binary(&[&format!("{domain:?}").to_lowercase(), "--stdio"])
        .spawn()
        .unwrap();
    let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
    (Client::connect(pipes, era).await, child)
}

pub(crate) fn binary(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_upstream-demo"));
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

pub(crate) async fn loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

pub(crate) fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub(crate) fn valid_claims(issuer: &str, audience: &str) -> Value {
    json!({ "iss": issuer, "aud": audience, "sub": "synthetic-user", "exp": jsonwebtoken::get_current_timestamp() + 3600 })
}

/// A legacy `initialize`, to be sent as it is or with more headers.
pub(crate) fn initialize(url: &str) -> reqwest::RequestBuilder {
    let client_info = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info });
    post(
        url,
        &json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params }),
    )
}

pub(crate) fn post(url: &str, message: &Value) -> reqwest::RequestBuilder {
    http_client()
        .post(url)
        .header("accept", "application/json, text/event-stream")
        .json(message)
}

/// The string at `key` in each element of a JSON array.
pub(crate) fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[key].as_str().unwrap())
        .collect()
}

/// A server, and the issuer that it trusts.
pub(crate) struct Deployment {
    pub issuer: DemoIssuer,
    pub server: DemoServer,
}

impl Deployment {
    pub(crate) async fn start(domain: Domain) -> Self {
        let issuer = DemoIssuer::start(loopback().await, Vec::new()).unwrap();
        Self {
            server: server_trusting(domain, issuer.url()).await,
            issuer,
        }
    }

    pub(crate) fn claims(&self) -> Value {
        valid_claims(self.issuer.url(), self.server.url())
    }

    pub(crate) fn token(&self) -> String {
        self.issuer.sign(&self.claims()).unwrap()
    }
}

pub(crate) async fn server_trusting(domain: Domain, issuer: &str) -> DemoServer {
    let listener = loopback().await;
    let audience = DemoServer::url_for(&listener).unwrap();
    let trust = Trust {
        issuer: issuer.to_owned(),
        jwks_url: format!("{issuer}/jwks"),
        audience,
    };
    DemoServer::start(domain, listener, trust).unwrap()
}

pub(crate) struct Client {
    pub mcp: RunningService<RoleClient, ClientConfig>,
    pub era: Era,
}

impl Client {
    pub(crate) async fn http(url: &str, token: &str, era: Era) -> Self {
        let config = StreamableHttpClientTransportConfig::with_uri(url).auth_header(token);
        Self::connect(
            StreamableHttpClientTransport::with_client(http_client(), config),
            era,
        )
        .await
    }

    async fn connect<E, A>(transport: impl IntoTransport<RoleClient, E, A>, era: Era) -> Self
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let version = match era {
            Era::Modern => ProtocolVersion::V_2026_07_28,
            Era::Legacy => ProtocolVersion::V_2025_11_25,
        };
        let lifecycle = match era {
            Era::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![version.clone()],
            },
            Era::Legacy => ClientLifecycleMode::Initialize,
        };
        let config = ClientConfig::default().with_protocol_version(version.clone());
        let mcp = config
            .serve_with_lifecycle(transport, lifecycle)
            .await
            .unwrap();
        assert_eq!(mcp.peer_info().unwrap().protocol_version, version);
        Self { mcp, era }
    }

    async fn call_tool(&self, tool: &'static str, arguments: Value) -> CallToolResult {
        let request =
            CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone());
        self.mcp.call_tool(request).await.unwrap()
    }

    pub(crate) async fn call(&self, tool: &'static str, arguments: Value) -> Value {
        let result = self.call_tool(tool, arguments).await;
        assert_ne!(result.is_error, Some(true), "{result:?}");
        result.structured_content.unwrap()
    }

    pub(crate) async fn assert_tool_error(
        &self,
        tool: &'static str,
        arguments: Value,
        expected: &str,
    ) {
        let result = self.call_tool(tool, arguments.clone()).await;
        assert_eq!(
            result.is_error,
            Some(true),
            "{tool} {arguments}: {result:?}"
        );
        let message = &result.content[0].as_text().unwrap().text;
        assert!(message.contains(expected), "{tool} {arguments}: {message}");
    }

    pub(crate) async fn tools(&self) -> Value {
        json!(self.mcp.list_all_tools().await.unwrap())
    }

    /// The resource's MIME type and text.
    pub(crate) async fn read(&self, uri: &str) -> (String, String) {
        let result = self
            .mcp
            .read_resource(ReadResourceRequestParams::new(uri))
            .await
            .unwrap();
        let contents = json!(result.contents);
        assert_eq!(column(&contents, "uri"), [uri]);
        (
            column(&contents, "mimeType").concat(),
            column(&contents, "text").concat(),
        )
    }

    pub(crate) async fn read_json(&self, uri: &str) -> Value {
        serde_json::from_str(&self.read(uri).await.1).unwrap()
    }
}
