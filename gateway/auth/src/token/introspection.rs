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

/// The limit on requests in flight, so that a flood of made-up tokens cannot become a flood at the
/// issuer.
const MAX_CONCURRENT_REQUESTS: usize = 64;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one response, good or bad, is shared by the requests that bring the same token.
const RESPONSE_SHARING_TTL: Duration = Duration::from_secs(1);
const MAX_SHARED_RESPONSES: u64 = 1000;

/// The issuer's description of a token, or `None` if the issuer gave none.
type IntrospectionResponse = Option<Arc<Claims>>;

/// The client of one issuer's introspection endpoint.
pub(super) struct Introspector {
    client: HttpClient,
    endpoint: OnceCell<Url>,
    /// Recent and pending responses, by the SHA-256 of their token.
    responses: Cache<Box<[u8]>, Arc<OnceCell<IntrospectionResponse>>>,
    request_permits: Semaphore,
}

impl Introspector {
    pub(super) fn new(issuer: &IssuerConfig, config: &IntrospectionConfig) -> Self {
        Self {
            client: HttpClient::new(issuer.tls.clone(), issuer.proxy.clone()),
            endpoint: OnceCell::new_with(config.url.clone()),
            responses: Cache::builder()
                .max_capacity(MAX_SHARED_RESPONSES)
                .time_to_live(RESPONSE_SHARING_TTL.min(config.cache))
                .build(),
            request_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
        }
    }

    /// Asks the issuer about `token`, or waits for a request that is already asking.
    pub(super) async fn introspect(
        &self,
        issuer: &IssuerConfig,
        config: &IntrospectionConfig,
        token: &str,
    ) -> IntrospectionResponse {
        let request = async || match self.request(issuer, config, token).await {
            Ok(claims) => Some(Arc::new(claims)),
            Err(cause) => {
                tracing::warn!(issuer = issuer.name, cause, "cannot introspect a token");
                None
            }
        };
        let token_hash = Box::from(sha256(token).as_ref());
        let response = self.responses.get_with(token_hash, Arc::default);
        response.get_or_init(request).await.clone()
    }

    async fn request(
        &self,
        issuer: &IssuerConfig,
        config: &IntrospectionConfig,
        token: &str,
    ) -> Result<Claims, String> {
        let _permit = tokio::time::timeout(QUEUE_TIMEOUT, self.request_permits.acquire())
            .await
            .map_err(|_| "too many introspection requests are in flight")?;
        let endpoint = self.endpoint(issuer).await?;
        let form = vec![("token", token), ("token_type_hint", "access_token")];
        let (status, body) = config.client.post(&self.client, endpoint, form).await?;
        if status != StatusCode::OK {
            return Err(format!("it answered {status}"));
        }
        match Claims::parse(&body) {
            Some(claims) if claims.get("active").is_some() => Ok(claims),
            _ => Err("its answer is not a JSON object with `active`".to_owned()),
        }
    }

    /// The configured endpoint, or else the one from discovery, which is looked up once.
    async fn endpoint(&self, issuer: &IssuerConfig) -> Result<&Url, String> {
        let discover = async || {
            let document = issuer.discover(&self.client).await?;
            issuer.endpoint(&document, "introspection_endpoint")
        };
        self.endpoint.get_or_try_init(discover).await
    }
}
