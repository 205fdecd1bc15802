//! The console as a client of its OpenID provider.

use std::time::{Duration, Instant};

use mcp_pep_auth::oauth::{ClientAuthentication, HttpClient, OAuthClient};
use mcp_pep_common::text::truncated;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use crate::settings::SignInConfig;

/// Anyone can start a sign-in, so even a failed discovery is remembered for a moment.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Provider {
    pub(crate) config: SignInConfig,
    client: HttpClient,
    discovered: Mutex<Option<(Instant, Result<Endpoints, String>)>>,
}

#[derive(Clone)]
pub(crate) struct Endpoints {
    pub(crate) authorization: Url,
    token: Url,
    wants_secret_in_form: bool,
}

#[derive(Deserialize)]
pub(crate) struct Tokens {
    pub(crate) id_token: String,
    pub(crate) access_token: Option<String>,
}

impl Provider {
    pub(crate) fn new(config: SignInConfig) -> Self {
        Self {
            client: HttpClient::new(config.issuer.tls.clone()),
            config,
            discovered: Mutex::default(),
        }
    }

    pub(crate) async fn endpoints(&self) -> Result<Endpoints, String> {
        let mut discovered = self.discovered.lock().await;
        if let Some((since, known)) = discovered.as_ref()
            && since.elapsed()
                < if known.is_ok() {
                    self.config.issuer.refresh
                } else {
                    RETRY_DELAY
                }
        {
            return known.clone();
        }
        let fresh = self.discover().await;
        *discovered = Some((Instant::now(), fresh.clone()));
        fresh
    }

    async fn discover(&self) -> Result<Endpoints, String> {
        let document = self.config.issuer.discover(&self.client).await?;
        let methods = document
            .get("token_endpoint_auth_methods_supported")
            .and_then(Value::as_array);
        let offers = |method: &str| {
            methods.is_some_and(|methods| methods.iter().any(|offered| offered == method))
        };
        Ok(Endpoints {
            authorization: self
                .config
                .issuer
                .endpoint(&document, "authorization_endpoint")?,
            token: self.config.issuer.endpoint(&document, "token_endpoint")?,
            wants_secret_in_form: offers("client_secret_post") && !offers("client_secret_basic"),
        })
    }

    pub(crate) async fn exchange_code(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Tokens, String> {
        let endpoints = self.endpoints().await?;
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        let authentication = match self.config.client_secret.clone() {
            None => ClientAuthentication::None,
            Some(secret) if endpoints.wants_secret_in_form => ClientAuthentication::Form(secret),
            Some(secret) => ClientAuthentication::Basic(secret),
        };
        let client = OAuthClient {
            id: self.config.client_id.clone(),
            authentication,
        };
        let (status, body) = client.post(&self.client, &endpoints.token, form).await?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map_err(|_| "the token endpoint gave no `id_token`".into());
        }
        let error_response: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = error_response
            .get("error")
            .and_then(Value::as_str)
            .unwrap_or_default();
        Err(format!(
            "the token endpoint answered {status} {}",
            truncated(error)
        ))
    }
}
