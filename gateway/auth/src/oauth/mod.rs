//! The gateway as a client of authorization servers.

mod client;
mod http_client;

pub use client::{ClientAuthentication, OAuthClient};
pub use http_client::HttpClient;
