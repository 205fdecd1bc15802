//! What approvers and operators can see and do, at `/console`.

mod act;
mod api;
mod approvals;
mod blocks;
mod browser;
mod budgets;
mod decisions;
mod operator;
mod policies;
mod store_loss;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;

use browser::Provider;
use operator::{ConsoleError, Operator};

use crate::body::{Body, text_response};
use crate::config::ConsoleConfig;
use crate::gateway::Gateway;
use crate::identity::Authenticator;
use crate::listener::Peer;
use crate::snapshot::Common;

pub(crate) const PATH: &str = "/console";
/// How long a connection may wait for an operator's request, such as a reset of very many accounts.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Console {
    pub(crate) config: ConsoleConfig,
    pub(crate) common: Arc<Common>,
    pub(crate) authenticator: Authenticator,
    /// `None` until sign-in is set up.
    provider: Option<Provider>,
}

impl Console {
    pub(crate) fn new(
        config: ConsoleConfig,
        common: Arc<Common>,
        authenticator: Authenticator,
    ) -> Self {
        Self {
            provider: config.sign_in.clone().map(Provider::new),
            config,
            common,
            authenticator,
        }
    }
}

/// Some of a list, and where the rest of it starts.
struct Paged<T> {
    items: Vec<T>,
    next: Option<String>,
}

/// `path` is what follows `/console`.
pub(crate) async fn respond(
    gateway: Arc<Gateway>,
    console: Arc<Console>,
    peer: Arc<Peer>,
    path: String,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let is_change = request.method() == Method::POST;
    request.extensions_mut().insert(peer);
    let answering = async move {
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        match segments.as_slice() {
            ["api", rest @ ..] => api::respond(gateway, console, rest, request).await,
            page => browser::respond(gateway, console, page, request).await,
        }
    };
    if !is_change {
        return answering.await;
    }
    // On a task of its own, a change is finished and recorded even if its client hangs up.
    let stopped = |_| {
        text_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "The gateway is stopping.\n",
        )
    };
    tokio::spawn(answering).await.unwrap_or_else(stopped)
}

/// Tells the listener that a known person uses this connection, so that it is not closed under them.
fn note_authenticated(head: &Parts, operator: &Operator) {
    if let Some(peer) = head.extensions.get::<Arc<Peer>>() {
        peer.note_caller(BuildHasherDefault::<DefaultHasher>::default().hash_one(&operator.user));
        peer.busy_until(Instant::now() + REQUEST_TIMEOUT);
    }
}
