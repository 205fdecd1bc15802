//! The MCP clients that may sign in. Nothing is stored about one: its id either holds its
//! registration, or is the URL of its metadata document.

mod document;
mod redirect;
mod registration;

use std::sync::Arc;
use std::time::Instant;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::jwk::Jwk;
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::oauth::HttpClient;
use mcp_pep_auth::redirect_uri::is_loopback_redirect;
use mcp_pep_common::encoding::{base64, sha256, sha256_array};
use mcp_pep_common::text::truncated_to;
use quick_cache::sync::Cache;
use serde_json::Value;
use url::Url;

use crate::error::ConsoleError;
use crate::settings::{AuthorizationServerConfig, ConsoleContext};

const MAX_NAME_BYTES: usize = 100;
const MAX_CACHED_DOCUMENTS: usize = 256;

pub(crate) struct Clients {
    keys: Arc<Keys>,
    /// A registration holds at one `public_url`, since gateways may share keys.
    owner: Owner,
    listed_redirects: Vec<String>,
    document_hosts: Vec<String>,
    http: HttpClient,
    /// The clients whose documents were fetched, each with the time of that.
    documents: Cache<String, (Instant, Arc<Client>)>,
}

pub(crate) struct Client {
    pub(crate) id: String,
    /// The name is the client's own word, and no decision depends on it.
    pub(crate) name: String,
    redirect_uris: Vec<String>,
    /// The host that published the client's metadata document, if it has one.
    pub(crate) publisher: Option<String>,
    /// The keys for `private_key_jwt`.
    pub(crate) keys: Vec<Jwk>,
    pub(crate) must_authenticate: bool,
}

pub(crate) enum ClientError {
    /// The text is whole sentences that say why the client is not accepted.
    Unknown(String),
    /// The client may be good, and another try may work.
    Unavailable(ConsoleError),
}

impl Clients {
    pub(crate) fn new(config: &AuthorizationServerConfig, context: &ConsoleContext) -> Self {
        Self {
            keys: context.keys.clone(),
            owner: Owner(sha256_array(&context.public_url)),
            listed_redirects: config.redirect_uris.clone(),
            document_hosts: config.client_hosts.clone(),
            http: document::http_client(config),
            documents: Cache::new(MAX_CACHED_DOCUMENTS),
        }
    }

    /// Finds the client with this id. `may_fetch` is asked before a request goes to another host.
    pub(crate) async fn find(
        &self,
        id: &str,
        may_fetch: impl FnOnce() -> Result<(), ConsoleError>,
    ) -> Result<Arc<Client>, ClientError> {
        if id.starts_with("https://") {
            return self.find_by_document(id, may_fetch).await;
        }
        self.registered(id).map(Arc::new).ok_or_else(|| {
            ClientError::Unknown(
                "This client is not registered here. It must register again.".into(),
            )
        })
    }
}

impl Client {
    /// What rules see as `caller.client`. It is never something that a client can merely claim: it
    /// is the URL of its metadata document, or else the address to which its code went.
    pub(crate) fn verified_name(&self, redirect_uri: Option<&Url>) -> String {
        match redirect_uri {
            _ if self.publisher.is_some() => self.id.clone(),
            Some(uri) if is_loopback_redirect(uri) => "http://localhost".into(),
            Some(uri) => uri.to_string(),
            // The provider has named this very client in an ID-JAG.
            None => id_digest(&self.id),
        }
    }
}

/// Stands for a client's id where that would be too long to keep.
pub(crate) fn id_digest(id: &str) -> String {
    base64(sha256(id))
}

/// The `client_name` of a registration or a metadata document.
fn stated_name(metadata: &Value) -> String {
    let name = metadata.get("client_name").and_then(Value::as_str);
    let name = name.map(str::trim).filter(|name| !name.is_empty());
    truncated_to(name.unwrap_or("Unnamed client"), MAX_NAME_BYTES).into_owned()
}
