//! The crate's error type.

use std::net::SocketAddr;

/// Why a demo server or the demo issuer could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("the demo issuer listens on loopback only, not on {0}")]
    NotLoopback(SocketAddr),
    #[error("the key set URL `{0}` is not valid: {1}")]
    KeySetUrl(String, url::ParseError),
    #[error("cannot build the HTTP client: {0}")]
    HttpClient(#[from] reqwest::Error),
    #[error("cannot generate a signing key")]
    KeyGeneration(#[from] aws_lc_rs::error::Unspecified),
    #[error("cannot sign: {0}")]
    Signing(#[from] jsonwebtoken::errors::Error),
    #[error("the client's first messages were not an MCP handshake: {0}")]
    Handshake(#[from] Box<rmcp::service::ServerInitializeError>),
    #[error("the server task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
