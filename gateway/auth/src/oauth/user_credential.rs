//! The settings of a server that each user reaches with a credential of their own.

use http::{HeaderName, HeaderValue};
use mcp_pep_common::encoding::{base64, sha256};
use serde_json::json;
use url::Url;

use super::HttpClient;

pub struct UserCredential {
    pub server: String,
    pub url: Url,
    /// The `Host` under the server's `headers`, which picks a site at the URL's address.
    pub host_header: Option<HeaderValue>,
    /// The header that carries the credential, and what goes before the credential in it.
    pub header: HeaderName,
    pub prefix: String,
    pub kind: UserCredentialKind,
}

pub enum UserCredentialKind {
    OAuth(Box<UserOAuth>),
    /// A key that the user pastes. `help` tells them where to get one.
    Secret {
        help: Option<String>,
    },
}

pub struct UserOAuth {
    /// With no application, the gateway registers a client for each connection.
    pub application: Option<Application>,
    /// With `None`, the gateway asks for the scopes that the server names.
    pub scopes: Option<Vec<String>>,
    /// The authorization server, where the operator has named it.
    pub issuer: Option<String>,
    /// The authorization and token endpoints of a server that has no discovery.
    pub endpoints: Option<(Url, Url)>,
    pub allow_http: bool,
    /// This calls the server itself, for its metadata.
    pub server_http: HttpClient,
    /// This calls the authorization server.
    pub http: HttpClient,
}

/// A client that the operator has registered at an authorization server.
#[derive(Clone)]
pub struct Application {
    pub id: String,
    pub secret: Option<String>,
}

impl UserCredential {
    pub fn oauth(&self) -> Option<&UserOAuth> {
        match &self.kind {
            UserCredentialKind::OAuth(oauth) => Some(oauth),
            UserCredentialKind::Secret { .. } => None,
        }
    }

    /// A digest of the settings that say where secrets go. A stored credential serves only while
    /// this stays the same, so that a changed `url` cannot lead it elsewhere.
    pub fn destination(&self) -> String {
        let oauth = self.oauth().map(|oauth| {
            let application = oauth
                .application
                .as_ref()
                .map(|application| &application.id);
            let token_url = oauth.endpoints.as_ref().map(|(_, token)| token.as_str());
            json!([application, oauth.issuer, token_url])
        });
        let url = &self.url[..url::Position::AfterPath];
        let host = self.host_header.as_ref().map(HeaderValue::as_bytes);
        base64(sha256(json!([url, host, oauth]).to_string()))
    }
}
