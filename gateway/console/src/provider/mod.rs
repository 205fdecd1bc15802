//! The gateway as a client of its OpenID provider.

mod person;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use mcp_pep_auth::keys::Signer;
use mcp_pep_auth::oauth::{
    HttpClient, OAuthClient, TokenError, Tokens, metadata_lists, wants_secret_in_form,
};
use serde_json::json;
use tokio::sync::Mutex;
use url::Url;

use crate::secret::code_challenge;
use crate::settings::SignInConfig;

pub(crate) use person::{Person, PersonError, unverified_claims};

/// How long a failed discovery is remembered. Anyone can start a sign-in, and must not be able to
/// flood the provider that way.
const RETRY_DELAY: Duration = Duration::from_secs(1);
const DEVELOPMENT_CODE_SECONDS: i64 = 60;

pub(crate) struct Provider {
    pub(crate) config: SignInConfig,
    client: HttpClient,
    last_discovery: Mutex<Option<Discovery>>,
}

struct Discovery {
    finished: Instant,
    result: Result<Endpoints, String>,
}

#[derive(Clone)]
struct Endpoints {
    authorization: Url,
    token: Url,
    wants_secret_in_form: bool,
    offers_offline_access: bool,
}

/// What the provider is asked when a browser is sent there.
pub(crate) struct ProviderRequest<'a> {
    pub(crate) redirect_uri: &'a str,
    pub(crate) scope: &'a str,
    pub(crate) state: &'a str,
    pub(crate) nonce: &'a str,
    pub(crate) verifier: &'a str,
    pub(crate) parameters: &'a [(String, String)],
}

impl Provider {
    pub(crate) fn new(config: SignInConfig) -> Self {
        Self {
            client: HttpClient::new(config.issuer.tls.clone(), config.issuer.proxy.clone()),
            config,
            last_discovery: Mutex::default(),
        }
    }

    /// Returns the development key, if the issuer is one. The gateway then stands in for a provider,
    /// and a visitor chooses who they are.
    pub(crate) fn development_key(&self) -> Option<&Signer> {
        self.config.issuer.development_key.as_ref()
    }

    /// Returns the code of a sign-in with the development key, which is the ID token itself.
    pub(crate) fn development_code(
        &self,
        user: &str,
        roles: &[&str],
        nonce: &str,
    ) -> Option<String> {
        let claims = json!({
            "iss": self.config.issuer.name,
            "aud": self.config.client_id,
            "exp": Timestamp::now().as_second() + DEVELOPMENT_CODE_SECONDS,
            "sub": user,
            "roles": roles,
            "nonce": nonce,
        });
        self.development_key()?.sign("JWT", &claims.to_string())
    }

    /// Returns the `scope` to ask for. Some providers refuse `offline_access`, so it is added only
    /// where it is advertised.
    pub(crate) async fn scope(&self, wants_refresh_token: bool) -> Result<String, String> {
        let mut scopes: Vec<_> = self.config.scopes.iter().map(String::as_str).collect();
        if wants_refresh_token
            && self.development_key().is_none()
            && !scopes.contains(&"offline_access")
            && self.endpoints().await?.offers_offline_access
        {
            scopes.push("offline_access");
        }
        Ok(scopes.join(" "))
    }

    /// Returns where to send the browser. The URL has no `resource`, since some providers refuse any
    /// that they do not know.
    pub(crate) async fn authorization_url(
        &self,
        request: &ProviderRequest<'_>,
    ) -> Result<Url, String> {
        let mut url = self.endpoints().await?.authorization;
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &self.config.client_id),
                ("redirect_uri", request.redirect_uri),
                ("scope", request.scope),
                ("state", request.state),
                ("nonce", request.nonce),
                ("code_challenge", &code_challenge(request.verifier)),
                ("code_challenge_method", "S256"),
            ])
            .extend_pairs(request.parameters);
        Ok(url)
    }

    pub(crate) async fn exchange_code(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Tokens, TokenError> {
        if self.development_key().is_some() {
            return Ok(Tokens {
                id_token: Some(code.to_owned()),
                ..Tokens::default()
            });
        }
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        self.request_tokens(form).await
    }

    /// Redeems a refresh token. `scope` is always sent, since Entra narrows a refresh without one.
    pub(crate) async fn refresh(
        &self,
        refresh_token: &str,
        scope: &str,
    ) -> Result<Tokens, TokenError> {
        let form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("scope", scope),
        ];
        self.request_tokens(form).await
    }

    async fn request_tokens(&self, form: Vec<(&str, &str)>) -> Result<Tokens, TokenError> {
        let endpoints = self.endpoints().await.map_err(TokenError::Unavailable)?;
        let secret = self.config.client_secret.as_deref();
        let client = OAuthClient::with_secret(
            &self.config.client_id,
            secret,
            endpoints.wants_secret_in_form,
        );
        client
            .request_tokens(&self.client, &endpoints.token, form)
            .await
    }

    /// Returns the provider's endpoints, from the last discovery while that is fresh.
    async fn endpoints(&self) -> Result<Endpoints, String> {
        let mut last_discovery = self.last_discovery.lock().await;
        if let Some(last) = last_discovery.as_ref() {
            let max_age = match last.result {
                Ok(_) => self.config.issuer.refresh,
                Err(_) => RETRY_DELAY,
            };
            if last.finished.elapsed() < max_age {
                return last.result.clone();
            }
        }
        let result = self.discover().await;
        *last_discovery = Some(Discovery {
            finished: Instant::now(),
            result: result.clone(),
        });
        result
    }

    async fn discover(&self) -> Result<Endpoints, String> {
        let issuer = &self.config.issuer;
        let document = issuer.discover(&self.client).await?;
        Ok(Endpoints {
            authorization: issuer.endpoint(&document, "authorization_endpoint")?,
            token: issuer.endpoint(&document, "token_endpoint")?,
            wants_secret_in_form: wants_secret_in_form(&document),
            offers_offline_access: metadata_lists(&document, "scopes_supported", "offline_access"),
        })
    }
}
