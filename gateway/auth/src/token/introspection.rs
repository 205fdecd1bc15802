//! Asking an issuer about an opaque token (RFC 7662).

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use mcp_pep_common::encoding::sha256;
use moka::sync::Cache;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::claims::Claims;
use crate::issuer::{IntrospectionConfig, IssuerConfig};
use crate::oauth::HttpClient;

/// So that a flood of made-up tokens cannot become a flood at the issuer.
const MAX_CONCURRENT_REQUESTS: usize = 64;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// Requests that arrive together with one token share one answer, good or bad.
const RESPONSE_SHARING_TTL: Duration = Duration::from_secs(1);

type IntrospectionResponse = Option<Arc<Claims>>;

pub(super) struct Introspector {
    client: HttpClient,
    endpoint: OnceCell<Url>,
    responses: Cache<Box<[u8]>, Arc<OnceCell<IntrospectionResponse>>>,
    request_permits: Semaphore,
}

impl Introspector {
    pub(super) fn new(issuer: &IssuerConfig, config: &IntrospectionConfig) -> Self {
        Self {
            client: HttpClient::new(issuer.tls.clone()),
            endpoint: OnceCell::new_with(config.url.clone()),
            responses: Cache::builder()
                .max_capacity(1000)
                .time_to_live(RESPONSE_SHARING_TTL.min(config.cache))
                .build(),
            request_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
        }
    }

    /// The issuer's answer, or `None` if it gave none.
    pub(super) async fn introspect(
        &self,
        issuer: &IssuerConfig,
        config: &IntrospectionConfig,
        token: &str,
    ) -> IntrospectionResponse {
        let request = async || {
            let _permit = tokio::time::timeout(QUEUE_TIMEOUT, self.request_permits.acquire())
                .await
                .map_err(|_| "too many tokens are waiting for it")?;
            let discover = async || {
                issuer.endpoint(
                    &issuer.discover(&self.client).await?,
                    "introspection_endpoint",
                )
            };
            let form = vec![("token", token), ("token_type_hint", "access_token")];
            match config
                .client
                .post(
                    &self.client,
                    self.endpoint.get_or_try_init(discover).await?,
                    form,
                )
                .await?
            {
                (StatusCode::OK, body) => Claims::parse(&body)
                    .filter(|claims| claims.get("active").is_some())
                    .map(Arc::new)
                    .ok_or_else(|| "its answer is not a JSON object with `active`".to_owned()),
                (status, _) => Err(format!("it answered {status}")),
            }
        };
        let warn = |cause: &String| {
            tracing::warn!(issuer = issuer.name, cause, "cannot introspect a token")
        };
        let response = self
            .responses
            .get_with(sha256(token).as_ref().into(), Arc::default);
        response
            .get_or_init(async || request().await.inspect_err(warn).ok())
            .await
            .clone()
    }
}
