//! The gateway's own HTTP calls, such as those to issuers. None follows a redirect.

use std::time::Duration;

use mcp_pep_common::text::error_chain;
use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::sync::OnceCell;

use crate::outgoing::{Proxy, ProxySetting, USER_AGENT};
use crate::tls::{ClientTls, HTTP1};

const TIMEOUT: Duration = Duration::from_secs(5);
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// An HTTP client that limits the time and the size of a response. It is built on first use.
pub struct HttpClient {
    tls: ClientTls,
    proxy: ProxySetting,
    client: OnceCell<Client>,
}

impl HttpClient {
    pub fn new(tls: ClientTls, proxy: ProxySetting) -> Self {
        Self {
            tls,
            proxy,
            client: OnceCell::new(),
        }
    }

    /// Sends the request that `request` builds, and returns the status and the body of the response.
    pub async fn send(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let client = self.client.get_or_try_init(async || self.build()).await?;
        let request = request(client)
            .build()
            .map_err(|error| describe_error(error, None))?;
        let proxy = self
            .proxy
            .proxy_for(request.url())
            .map_err(|error| error.to_string())?;
        let describe = |error| describe_error(error, proxy.as_ref());
        let mut response = client.execute(request).await.map_err(describe)?;
        if let Some(proxy) = &proxy
            && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        {
            return Err(proxy.describe_refusal(response.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err("the answer is larger than 1 MiB".into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }

    fn build(&self) -> Result<Client, String> {
        let tls = self
            .tls
            .config(&[HTTP1])
            .map_err(|error| error_chain(&error))?;
        Client::builder()
            .tls_backend_preconfigured(tls)
            .proxy(self.proxy.for_reqwest())
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .user_agent(USER_AGENT)
            .build()
            .map_err(|error| error_chain(&error))
    }
}

/// Formats an error with its causes, and without the request's URL.
fn describe_error(error: reqwest::Error, proxy: Option<&Proxy>) -> String {
    let error = error.without_url();
    match proxy {
        Some(proxy) => proxy.describe_failure(&error),
        None => error_chain(&error),
    }
}
