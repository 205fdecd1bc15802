//! The gateway's own HTTP calls, such as those to issuers. None follows a redirect or uses a proxy.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use crate::config::{IssuerConfig, is_loopback};
use crate::encoding::{causes, unique_id};
use crate::keys::Signer;
use crate::tls::{ClientTls, HTTP1};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// The gateway as a client of an authorization server.
pub(crate) struct OAuthClient {
    pub(crate) id: String,
    pub(crate) proof: ClientProof,
}

pub(crate) enum ClientProof {
    Basic(String),
    Form(String),
    /// RFC 7523, as SMART Backend Services uses it.
    Assertion(Box<Signer>),
}

pub(crate) struct WebClient {
    tls: ClientTls,
    client: OnceCell<Client>,
}

impl WebClient {
    pub(crate) fn new(tls: ClientTls) -> Self {
        Self {
            tls,
            client: OnceCell::new(),
        }
    }

    pub(crate) async fn send(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let build = || async {
            let tls = self.tls.config(&[HTTP1]).map_err(|error| causes(&error))?;
            let builder = Client::builder()
                .tls_backend_preconfigured(tls)
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none());
            let builder = builder
                .timeout(TIMEOUT)
                .pool_idle_timeout(Duration::from_secs(1))
                .user_agent("mcp-pep");
            builder.build().map_err(|error| causes(&error))
        };
        let failed = |error: reqwest::Error| causes(&error.without_url());
        let mut response = request(self.client.get_or_try_init(build).await?)
            .send()
            .await
            .map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err("the answer is larger than 1 MiB".into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }

    /// The issuer's `token_file` is read each time, since Kubernetes replaces it.
    pub(crate) async fn get(&self, issuer: &IssuerConfig, url: &Url) -> Result<Vec<u8>, String> {
        let read = |path: &std::path::PathBuf| {
            std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
        };
        let token = issuer.token_file.as_ref().map(read).transpose()?;
        let request = |client: &Client| {
            token
                .iter()
                .fold(client.get(url.clone()), |request, token| {
                    request.bearer_auth(token.trim())
                })
        };
        match self.send(request).await {
            Ok((StatusCode::OK, body)) => Ok(body),
            Ok((status, _)) => Err(format!("{url} answered {status}")),
            Err(cause) => Err(format!("{url}: {cause}")),
        }
    }

    pub(crate) async fn post_as(
        &self,
        client: &OAuthClient,
        url: &Url,
        form: Vec<(&str, &str)>,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let assertion;
        let mut form = form;
        match &client.proof {
            ClientProof::Basic(_) => {}
            ClientProof::Form(secret) => {
                form.extend([("client_id", client.id.as_str()), ("client_secret", secret)])
            }
            ClientProof::Assertion(signer) => {
                let now = jiff::Timestamp::now().as_second();
                let claims = serde_json::json!({ "iss": client.id, "sub": client.id, "aud": url.as_str(), "jti": *unique_id(), "iat": now, "exp": now + 60 });
                assertion = signer
                    .sign("JWT", &claims.to_string())
                    .ok_or("the assertion cannot be signed")?;
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.extend([
                    ("client_id", client.id.as_str()),
                    ("client_assertion_type", kind),
                    ("client_assertion", &assertion),
                ]);
            }
        }
        let encoded =
            |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        self.send(|http| {
            let request = http
                .post(url.clone())
                .header("accept", "application/json")
                .form(&form);
            match &client.proof {
                ClientProof::Basic(secret) => {
                    request.basic_auth(encoded(&client.id), Some(encoded(secret)))
                }
                _ => request,
            }
        })
        .await
    }

    /// The issuer's discovery document.
    pub(crate) async fn discover(&self, issuer: &IssuerConfig) -> Result<Value, String> {
        let url = Url::parse(&issuer.name).map_err(|_| "the issuer's name is not a URL")?;
        let url = protected(issuer, url)?;
        let path = url.path().trim_end_matches('/');
        let (mut openid, mut oauth) = (url.clone(), url.clone());
        openid.set_path(&format!("{path}/.well-known/openid-configuration"));
        oauth.set_path(&format!("/.well-known/oauth-authorization-server{path}"));
        let document = match self.get(issuer, &openid).await {
            Ok(document) => document,
            Err(first_cause) => self.get(issuer, &oauth).await.map_err(|_| first_cause)?,
        };
        let document: Value =
            serde_json::from_slice(&document).map_err(|_| "the discovery document is not JSON")?;
        match document
            .get("issuer")
            .and_then(Value::as_str)
            .unwrap_or_default()
        {
            named if named == issuer.name => Ok(document),
            named => Err(format!(
                "the discovery document is for the issuer {named:?}, and must match letter for letter"
            )),
        }
    }
}

/// The URL under `name` in the issuer's discovery document.
pub(crate) fn endpoint(issuer: &IssuerConfig, document: &Value, name: &str) -> Result<Url, String> {
    let url = document
        .get(name)
        .and_then(Value::as_str)
        .and_then(|text| Url::parse(text).ok());
    protected(
        issuer,
        url.ok_or_else(|| format!("the discovery document has no `{name}`"))?,
    )
}

fn protected(issuer: &IssuerConfig, url: Url) -> Result<Url, String> {
    let is_local =
        || is_loopback(&url) && Url::parse(&issuer.name).is_ok_and(|name| is_loopback(&name));
    match url.scheme() {
        "https" => Ok(url),
        "http" if issuer.allow_http || is_local() => Ok(url),
        _ => Err(format!("{url} is not served over https")),
    }
}
