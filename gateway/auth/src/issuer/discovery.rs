//! Reading an issuer's discovery document (OpenID Connect Discovery, and RFC 8414).

use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::Url;

use super::{IssuerConfig, is_loopback};
use crate::oauth::HttpClient;

impl IssuerConfig {
    pub async fn discover(&self, http: &HttpClient) -> Result<Value, String> {
        let url = Url::parse(&self.name).map_err(|_| "the issuer's name is not a URL")?;
        let url = self.require_https(url)?;
        let path = url.path().trim_end_matches('/');
        let mut openid = url.clone();
        openid.set_path(&format!("{path}/.well-known/openid-configuration"));
        let mut oauth = url.clone();
        oauth.set_path(&format!("/.well-known/oauth-authorization-server{path}"));

        let document = match self.get(http, &openid).await {
            Ok(document) => document,
            Err(first_cause) => self.get(http, &oauth).await.map_err(|_| first_cause)?,
        };
        let document: Value =
            serde_json::from_slice(&document).map_err(|_| "the discovery document is not JSON")?;
        let named = document
            .get("issuer")
            .and_then(Value::as_str)
            .unwrap_or_default();
        if named != self.name {
            return Err(format!(
                "the discovery document is for the issuer {named:?}, and must match letter for letter"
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

    /// The issuer's `token_file` is read for each request, since Kubernetes replaces it.
    pub(super) async fn get(&self, http: &HttpClient, url: &Url) -> Result<Vec<u8>, String> {
        let token = match &self.token_file {
            Some(path) => Some(
                std::fs::read_to_string(path)
                    .map_err(|error| format!("{}: {error}", path.display()))?,
            ),
            None => None,
        };
        let request = |client: &Client| match &token {
            Some(token) => client.get(url.clone()).bearer_auth(token.trim()),
            None => client.get(url.clone()),
        };
        match http.send(request).await {
            Ok((StatusCode::OK, body)) => Ok(body),
            Ok((status, _)) => Err(format!("{url} answered {status}")),
            Err(cause) => Err(format!("{url}: {cause}")),
        }
    }

    fn require_https(&self, url: Url) -> Result<Url, String> {
        let is_local =
            || is_loopback(&url) && Url::parse(&self.name).is_ok_and(|name| is_loopback(&name));
        match url.scheme() {
            "https" => Ok(url),
            "http" if self.allow_http || is_local() => Ok(url),
            _ => Err(format!("{url} is not served over https")),
        }
    }
}
