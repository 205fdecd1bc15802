//! The console as a client of its OpenID provider.

use std::time::{Duration, Instant};

use mcp_pep_auth::oauth::{ClientAuthentication, HttpClient, OAuthClient};
use mcp_pep_common::text::truncated;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use crate::settings::SignInConfig;

/// How long a failed discovery is remembered. Anyone can start a sign-in, and must not be able to
/// flood the provider that way.
const RETRY_DELAY: Duration = Duration::from_secs(1);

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
            client: HttpClient::new(config.issuer.tls.clone(), config.issuer.proxy.clone()),
            config,
            last_discovery: Mutex::default(),
        }
    }

    /// Returns the provider's endpoints, from the last discovery while that is fresh.
    pub(crate) async fn endpoints(&self) -> Result<Endpoints, String> {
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
        let offers_form = offers_auth_method(&document, "client_secret_post");
        let offers_basic = offers_auth_method(&document, "client_secret_basic");
        Ok(Endpoints {
            authorization: issuer.endpoint(&document, "authorization_endpoint")?,
            token: issuer.endpoint(&document, "token_endpoint")?,
            wants_secret_in_form: offers_form && !offers_basic,
        })
    }

    /// Exchanges an authorization code for tokens. The error is for the log.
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

fn offers_auth_method(discovery_document: &Value, method: &str) -> bool {
    match discovery_document.get("token_endpoint_auth_methods_supported") {
        Some(Value::Array(methods)) => methods.iter().any(|offered| offered == method),
        _ => false,
    }
}
