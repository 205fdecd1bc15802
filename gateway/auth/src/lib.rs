//! Keys, TLS, token verification, and the gateway's one OAuth client.

pub mod caller;
pub mod issuer;
pub mod jwk;
pub mod keys;
pub mod oauth;
pub mod outgoing;
pub mod redirect_uri;
pub mod tls;
pub mod token;
