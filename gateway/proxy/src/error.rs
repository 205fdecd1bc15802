//! The errors of a backend.

use mcp_pep_state::error::StoreError;

use crate::not_mcp::NotMcp;

/// Why a call did not get a response from its server. The cause is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BackendError {
    /// `sent` says whether the server may have seen the call.
    Unavailable {
        sent: bool,
    },
    NotMcp(NotMcp),
    /// The server, or the authorization server, refused the gateway's credential.
    CredentialRefused,
    CredentialUnavailable,
    Store(StoreError),
}

/// Why an endpoint or a backend cannot be built from its settings.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the url of `{0}` cannot be used in a request")]
    Url(String),
    #[error("{0}: {1}")]
    ServerName(String, rustls::pki_types::InvalidDnsNameError),
    #[error(transparent)]
    Proxy(#[from] mcp_pep_auth::outgoing::InvalidVariable),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Keys(#[from] mcp_pep_auth::keys::KeysError),
}
