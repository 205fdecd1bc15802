//! The gateway as a client of authorization servers.

mod client;
mod http_client;
mod metadata;
mod public_address;
mod tokens;
mod user_credential;

pub use client::{ClientAuthentication, OAuthClient};
pub use http_client::HttpClient;
pub use metadata::{MetadataUrls, metadata_lists, wants_secret_in_form};
pub use public_address::is_public;
pub use tokens::{TokenError, Tokens};
pub use user_credential::{Application, UserCredential, UserCredentialKind, UserOAuth};
