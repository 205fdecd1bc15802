//! An OAuth authorization server for demos: discovery, a key set, client credentials and sign-in.

mod oauth;
mod sign_in;
mod signer;
mod token;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{DemoError, http_task};
use sign_in::Codes;
pub use sign_in::SIGN_IN_CLIENT;
use signer::Signer;

/// A client that may ask the demo issuer for tokens.
#[derive(Clone, Debug)]
pub struct DemoClient {
    pub id: String,
    pub secret: String,
    /// What it may ask for, compared as exact strings. A request without `scope` gets them all.
    pub scopes: Vec<String>,
    /// Added to its tokens, such as `patient`, `roles` or `act`. `sub` defaults to the id.
    pub claims: Map<String, Value>,
}

/// A token issuer on loopback, with a key that lives as long as it does. It stops when dropped.
pub struct DemoIssuer {
    issuer: Arc<Issuer>,
    _serving: DropGuard,
}

struct Issuer {
    url: String,
    signer: Signer,
    clients: Vec<DemoClient>,
    codes: Codes,
}

impl DemoIssuer {
    /// Serves in a task of the current Tokio runtime. The listener must be on loopback.
    pub fn start(listener: TcpListener, clients: Vec<DemoClient>) -> Result<Self, DemoError> {
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            return Err(DemoError::NotLoopback(address));
        }
        let issuer = Arc::new(Issuer {
            url: format!("http://{address}"),
            signer: Signer::generate()?,
            clients,
            codes: Codes::default(),
        });
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/.well-known/jwks.json", get(key_set))
            .route("/jwks", get(key_set))
            .route("/authorize", get(sign_in::page).post(sign_in::pick))
            .route("/token", post(token::endpoint))
            .with_state(Arc::clone(&issuer));
        Ok(Self {
            issuer,
            _serving: http_task::spawn(listener, router, CancellationToken::new()),
        })
    }

    /// The `iss` of its tokens, `http://<address>`.
    pub fn url(&self) -> &str {
        &self.issuer.url
    }

    /// Signs exactly these claims, valid or not.
    pub fn sign(&self, claims: &Value) -> Result<String, DemoError> {
        self.issuer.signer.sign(claims)
    }
}

async fn metadata(State(issuer): State<Arc<Issuer>>) -> Json<Value> {
    let url = &issuer.url;
    Json(json!({
        "issuer": url,
        "jwks_uri": format!("{url}/jwks"),
        "token_endpoint": format!("{url}/token"),
        "authorization_endpoint": format!("{url}/authorize"),
        "grant_types_supported": ["client_credentials", "authorization_code"],
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["ES256"],
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post", "none"],
    }))
}

async fn key_set(State(issuer): State<Arc<Issuer>>) -> Json<Value> {
    Json(json!({ "keys": [issuer.signer.public_key()] }))
}
