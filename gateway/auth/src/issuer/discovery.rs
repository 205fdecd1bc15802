//! Reading an issuer's discovery document (OpenID Connect Discovery, and RFC 8414).

use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::Url;

use super::{IssuerConfig, is_loopback};
use crate::oauth::{HttpClient, MetadataUrls};

impl IssuerConfig {
    /// Fetches the issuer's discovery document from the OpenID location, or else the OAuth one.
    pub async fn discover(&self, http: &HttpClient) -> Result<Value, String> {
        let url = Url::parse(&self.name).map_err(|_| "the issuer's name is not a URL")?;
        let url = self.require_https(url)?;
        let MetadataUrls { openid, oauth, .. } = MetadataUrls::of(&url);
        let document = match self.get(http, &openid).await {
            Ok(document) => document,
            Err(first_cause) => self.get(http, &oauth).await.map_err(|_| first_cause)?,
        };
        let document: Value =
            serde_json::from_slice(&document).map_err(|_| "the discovery document is not JSON")?;
        let stated_issuer = document
            .get("issuer")
            .and_then(Value::as_str)
            .unwrap_or_default();
        if stated_issuer != self.name {
            return Err(format!(
                "the discovery document is for the issuer {stated_issuer:?}, which must exactly match `issuer`"
            ));
        }
        Ok(document)
    }

    /// The URL under `name` in this issuer's discovery document.
    pub fn endpoint(&self, document: &Value, name: &str) -> Result<Url, String> {
        let text = document
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default();
        let url =
            Url::parse(text).map_err(|_| format!("the discovery document has no `{name}`"))?;
        self.require_https(url)
    }

    /// Fetches one of the issuer's documents. Any status but 200 is an error.
    pub(super) async fn get(&self, http: &HttpClient, url: &Url) -> Result<Vec<u8>, String> {
        let token = self.read_token_file()?;
        let request = |client: &Client| {
            let mut request = client.get(url.clone());
            if let Some(token) = &token {
                request = request.bearer_auth(token.trim());
            }
            request
        };
        match http.send(request).await {
            Ok((StatusCode::OK, body)) => Ok(body),
            Ok((status, _)) => Err(format!("{url} answered {status}")),
            Err(cause) => Err(format!("{url}: {cause}")),
        }
    }

    /// Reads the issuer's `token_file`. The token is not cached, since Kubernetes replaces the file.
    fn read_token_file(&self) -> Result<Option<String>, String> {
        let Some(path) = &self.token_file else {
            return Ok(None);
        };
        match std::fs::read_to_string(path) {
            Ok(token) => Ok(Some(token)),
            Err(error) => Err(format!("{}: {error}", path.display())),
        }
    }

    /// Refuses plain HTTP, unless it is allowed or both the issuer and `url` are on loopback.
    fn require_https(&self, url: Url) -> Result<Url, String> {
        let issuer_is_local = Url::parse(&self.name).is_ok_and(|name| is_loopback(&name));
        let is_local = issuer_is_local && is_loopback(&url);
        match url.scheme() {
            "https" => Ok(url),
            "http" if self.allow_http || is_local => Ok(url),
            _ => Err(format!("{url} is not served over https")),
        }
    }
}
