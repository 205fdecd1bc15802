//! The console as a client of its OpenID provider.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::audit::truncated;
use crate::config::SignInConfig;
use crate::web::{WebClient, endpoint};

/// Anyone can start a sign-in, so even a failed discovery is remembered for a moment.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Provider {
    pub(super) config: SignInConfig,
    client: WebClient,
    discovered: Mutex<Option<(Instant, Result<Endpoints, String>)>>,
}

#[derive(Clone)]
pub(super) struct Endpoints {
    pub(super) authorization: Url,
    token: Url,
    wants_secret_in_form: bool,
}

#[derive(Deserialize)]
pub(super) struct Tokens {
    pub(super) id_token: String,
    pub(super) access_token: Option<String>,
}

impl Provider {
    pub(crate) fn new(config: SignInConfig) -> Self {
        Self {
            client: WebClient::new(config.issuer.tls.clone()),
            config,
            discovered: Mutex::default(),
        }
    }

    pub(super) async fn endpoints(&self) -> Result<Endpoints, String> {
        let mut discovered = self.discovered.lock().await;
        if let Some((since, known)) = discovered.as_ref()
            && since.elapsed()
                < if known.is_ok() {
                    self.config.issuer.refresh
                } else {
                    RETRY_AFTER
                }
        {
            return known.clone();
        }
        let fresh = self.discover().await;
        *discovered = Some((Instant::now(), fresh.clone()));
        fresh
    }

    async fn discover(&self) -> Result<Endpoints, String> {
        let document = self.client.discover(&self.config.issuer).await?;
        let methods = document
            .get("token_endpoint_auth_methods_supported")
            .and_then(Value::as_array);
        let offers = |method: &str| {
            methods.is_some_and(|methods| methods.iter().any(|offered| offered == method))
        };
        Ok(Endpoints {
            authorization: endpoint(&self.config.issuer, &document, "authorization_endpoint")?,
            token: endpoint(&self.config.issuer, &document, "token_endpoint")?,
            wants_secret_in_form: offers("client_secret_post") && !offers("client_secret_basic"),
        })
    }

    pub(super) async fn redeem(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Tokens, String> {
        let (endpoints, id) = (self.endpoints().await?, self.config.client_id.as_str());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        let request = |client: &reqwest::Client| {
            let request = client
                .post(endpoints.token)
                .header("accept", "application/json");
            match self.config.client_secret.as_deref() {
                Some(secret) if !endpoints.wants_secret_in_form => {
                    // RFC 6749, section 2.3.1.
                    let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                    request
                        .basic_auth(encoded(id), Some(encoded(secret)))
                        .form(&form)
                }
                secret => {
                    form.push(("client_id", id));
                    form.extend(secret.map(|secret| ("client_secret", secret)));
                    request.form(&form)
                }
            }
        };
        let (status, body) = self.client.send(request).await?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map_err(|_| "the token endpoint gave no `id_token`".into());
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = answer
            .get("error")
            .and_then(Value::as_str)
            .unwrap_or_default();
        Err(format!(
            "the token endpoint answered {status} {}",
            truncated(error)
        ))
    }
}
