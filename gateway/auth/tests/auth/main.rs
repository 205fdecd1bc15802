//! The auth crate, through its public API.
#![cfg(test)]

mod caller;
mod dpop;
mod introspection;
mod issuer;
mod jwk;
mod keys_file;
mod metadata;
mod mock_server;
mod oauth_client;
mod public_address;
mod redirect_uri;
mod rotation;
mod seal;
mod secrets;
mod support;
mod tls;
mod tokens;
