//! Serves a demo server over Streamable HTTP or stdio.

use std::sync::Arc;

use axum::{Router, middleware};
use rmcp::{
    ServerHandler, ServiceExt,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, stdio,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;
use url::Url;

use crate::{
    DemoError, Trust,
    finance::Finance,
    guard::{Guard, require_token},
    health::Health,
    http_task,
};

const PATH: &str = "/mcp";

/// Which of the demo's MCP servers to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Health,
    Finance,
}

/// An MCP server on Streamable HTTP, with or without sessions. It stops when dropped.
pub struct DemoServer {
    url: String,
    guard: Arc<Guard>,
    _serving: DropGuard,
}

impl DemoServer {
    /// Serves `/mcp` in a task of the current Tokio runtime.
    pub fn start(domain: Domain, listener: TcpListener, trust: Trust) -> Result<Self, DemoError> {
        let url = Self::url_for(&listener)?;
        let mut config = StreamableHttpServerConfig::default().enforce_origin_validation();
        // Besides loopback, answer to the names this server goes by, such as a container's.
        config.allowed_hosts.extend(
            [&url, &trust.audience]
                .into_iter()
                .filter_map(|url| host_of(url)),
        );
        let stop = config.cancellation_token.clone();
        let guard = Arc::new(Guard::new(trust)?);
        let router = match domain {
            Domain::Health => mcp_route(Health::new(), config),
            Domain::Finance => mcp_route(Finance::new(), config),
        };
        let router = router.route_layer(middleware::from_fn_with_state(
            Arc::clone(&guard),
            require_token,
        ));
        Ok(Self {
            url,
            guard,
            _serving: http_task::spawn(listener, router, stop),
        })
    }

    /// The URL that a server on `listener` will have: the usual [`Trust::audience`].
    pub fn url_for(listener: &TcpListener) -> Result<String, DemoError> {
        Ok(format!("http://{}{PATH}", listener.local_addr()?))
    }

    /// The MCP endpoint, `http://<address>/mcp`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The claims of the last token that was accepted.
    pub fn last_claims(&self) -> Option<Value> {
        self.guard.last_claims()
    }
}

/// Serves one client on standard input and output, in any revision, until the input ends.
pub async fn serve_stdio(domain: Domain) -> Result<(), DemoError> {
    match domain {
        Domain::Health => run_on_stdio(Health::new()).await,
        Domain::Finance => run_on_stdio(Finance::new()).await,
    }
}

async fn run_on_stdio(handler: impl ServerHandler) -> Result<(), DemoError> {
    let service = handler.serve(stdio()).await.map_err(Box::new)?;
    service.waiting().await?;
    Ok(())
}

/// The MCP endpoint. Clones of a handler share its data, so every session sees the same records.
fn mcp_route(handler: impl ServerHandler + Clone, config: StreamableHttpServerConfig) -> Router {
    let sessions = Arc::new(LocalSessionManager::default());
    Router::new().route_service(
        PATH,
        StreamableHttpService::new(move || Ok(handler.clone()), sessions, config),
    )
}

fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.to_owned())
}
