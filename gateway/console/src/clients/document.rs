//! Client ID Metadata Documents: a client whose id is the URL of its own description.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp_pep_auth::jwk::{Jwk, read_key_set};
use mcp_pep_auth::oauth::{HttpClient, metadata_lists};
use mcp_pep_auth::redirect_uri::has_credentials_or_fragment;
use mcp_pep_auth::tls::ClientTls;
use mcp_pep_common::text::truncated;
use serde_json::Value;
use url::{Position, Url};

use super::{Client, ClientError, Clients, stated_name};
use crate::error::ConsoleError;
use crate::settings::AuthorizationServerConfig;

const MAX_URL_BYTES: usize = 256;
const MAX_KEYS: usize = 10;
const CACHE_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// Makes the HTTP client that fetches documents. A listed name may not lead to a private address,
/// since others control what it resolves to. A listed address is the operator's own choice.
pub(super) fn http_client(config: &AuthorizationServerConfig) -> HttpClient {
    let mut listed_addresses = Vec::new();
    for host in &config.client_hosts {
        if let Ok(url) = Url::parse(&format!("https://{host}"))
            && url.domain().is_none()
        {
            listed_addresses.extend(url.host_str().map(str::to_owned));
        }
    }
    HttpClient::new(ClientTls::default(), config.proxy.clone()).with_private_hosts(listed_addresses)
}

impl Clients {
    pub(super) async fn find_by_document(
        &self,
        id: &str,
        may_fetch: impl FnOnce() -> Result<(), ConsoleError>,
    ) -> Result<Arc<Client>, ClientError> {
        let url = self.listed_url(id).map_err(ClientError::Unknown)?;
        // Parsing resolves dot segments and the like, and the id may have none.
        if url.as_str() != id || url.path() == "/" {
            let message = "A client's id must be a URL in its plain form, with a path.";
            return Err(ClientError::Unknown(message.into()));
        }
        if let Some((fetched, client)) = self.documents.get(id)
            && fetched.elapsed() < CACHE_LIFETIME
        {
            return Ok(client);
        }
        may_fetch().map_err(ClientError::Unavailable)?;
        let client = Arc::new(self.fetch_client(&url).await?);
        self.documents
            .insert(id.to_owned(), (Instant::now(), client.clone()));
        Ok(client)
    }

    fn listed_url(&self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "https" && !has_credentials_or_fragment(url));
        let Some(url) = url.filter(|_| text.len() <= MAX_URL_BYTES) else {
            return Err(format!(
                "A client's documents need https URLs of at most {MAX_URL_BYTES} bytes, with no user name or fragment."
            ));
        };
        let host = host_and_port(&url);
        if !self.document_hosts.iter().any(|listed| listed == host) {
            return Err(format!(
                "Clients from {host} may not sign in. An operator can add that host to `sign_in.client_hosts`."
            ));
        }
        Ok(url)
    }

    /// Fetches and checks a client's document. Members that the gateway does not use, such as
    /// `grant_types`, are not checked.
    async fn fetch_client(&self, url: &Url) -> Result<Client, ClientError> {
        let document = self.fetch(url).await?;
        let text = |name| document.get(name).and_then(Value::as_str);
        let refuse = |message: &str| Err(ClientError::Unknown(message.into()));
        if text("client_id") != Some(url.as_str()) {
            return refuse(
                "The `client_id` in the client's metadata document is not that document's URL.",
            );
        }
        if text("client_name").is_none() {
            return refuse("The client's metadata document has no `client_name`.");
        }
        let may_be_public = text("token_endpoint_auth_method")
            .is_none_or(|method| method == "none")
            || metadata_lists(&document, "token_endpoint_auth_methods_supported", "none");
        let keys = self.keys_of(&document).await?;
        if !may_be_public && keys.is_empty() {
            return refuse(
                "This client is not public, so it needs `private_key_jwt`, with keys in its document or on a listed host.",
            );
        }
        Ok(Client {
            id: url.to_string(),
            name: stated_name(&document),
            redirect_uris: self.permitted_redirects(&document),
            publisher: Some(host_and_port(url).to_owned()),
            keys,
            must_authenticate: !may_be_public,
        })
    }

    /// Returns the keys at the document's `jwks_uri` if that is on a listed host, and otherwise
    /// those in its `jwks`.
    async fn keys_of(&self, document: &Value) -> Result<Vec<Jwk>, ClientError> {
        let location = document.get("jwks_uri").and_then(Value::as_str);
        let key_set = match location.and_then(|text| self.listed_url(text).ok()) {
            Some(url) => self.fetch(&url).await?,
            None => document.get("jwks").cloned().unwrap_or_default(),
        };
        let mut keys = read_key_set(key_set.to_string().as_bytes()).unwrap_or_default();
        keys.truncate(MAX_KEYS);
        Ok(keys)
    }

    /// The cause of a failure goes only to the log, since the visitor is not known.
    async fn fetch(&self, url: &Url) -> Result<Value, ClientError> {
        self.http.get_json(url).await.map_err(|cause| {
            tracing::warn!(cause = %truncated(&cause), "a client's metadata cannot be fetched");
            let cause = "cannot fetch this client's metadata, and its log says why";
            ClientError::Unavailable(ConsoleError::unavailable(cause))
        })
    }
}

fn host_and_port(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
