//! The gateway's own HTTP calls, such as those to issuers. None follows a redirect.

use std::time::Duration;

use mcp_pep_common::text::error_chain;
use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use super::public_address;
use crate::outgoing::{Proxy, ProxySetting, USER_AGENT};
use crate::tls::{ClientTls, HTTP1};

const TIMEOUT: Duration = Duration::from_secs(5);
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// An HTTP client that limits the time and the size of a response. It is built on first use.
pub struct HttpClient {
    tls: ClientTls,
    proxy: ProxySetting,
    timeout: Duration,
    /// The only hosts that may have a private address, or `None` if any may.
    private_hosts: Option<Vec<String>>,
    client: OnceCell<Client>,
}

impl HttpClient {
    pub fn new(tls: ClientTls, proxy: ProxySetting) -> Self {
        Self {
            tls,
            proxy,
            timeout: TIMEOUT,
            private_hosts: None,
            client: OnceCell::new(),
        }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For URLs that others choose: refuses any host with a private address, but for these hosts.
    pub fn with_private_hosts(self, hosts: Vec<String>) -> Self {
        Self {
            private_hosts: Some(hosts),
            ..self
        }
    }

    /// Fetches a JSON document. Any status but 200 is an error.
    pub async fn get_json(&self, url: &Url) -> Result<serde_json::Value, String> {
        let request =
            |client: &Client| client.get(url.clone()).header("accept", "application/json");
        match self.send(request).await {
            Ok((StatusCode::OK, body)) => {
                serde_json::from_slice(&body).map_err(|_| format!("{url} is not JSON"))
            }
            Ok((status, _)) => Err(format!("{url} answered {status}")),
            Err(cause) => Err(format!("{url}: {cause}")),
        }
    }

    /// Sends the request that `request` builds, and returns the status and the body of the response.
    pub async fn send(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let (status, _, body) = self.send_for_headers(request).await?;
        Ok((status, body))
    }

    /// The same, with the response's headers.
    pub async fn send_for_headers(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, HeaderMap, Vec<u8>), String> {
        let create = async || build(self.builder()?);
        let client = self.client.get_or_try_init(create).await?;
        let request = request(client)
            .build()
            .map_err(|error| describe_error(error, None))?;
        let proxy = self
            .proxy
            .proxy_for(request.url())
            .map_err(|error| error.to_string())?;
        let describe = |error| describe_error(error, proxy.as_ref());
        let restricted = self
            .restricted_client(request.url(), proxy.is_some())
            .await?;
        let client = restricted.as_ref().unwrap_or(client);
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
        let headers = std::mem::take(response.headers_mut());
        Ok((response.status(), headers, body))
    }

    /// Where the URL's host must be public, returns a client that reaches only the addresses that
    /// were checked.
    async fn restricted_client(
        &self,
        url: &Url,
        is_proxied: bool,
    ) -> Result<Option<Client>, String> {
        let host = url.host_str().unwrap_or_default();
        let private_hosts = self.private_hosts.as_ref();
        if private_hosts.is_none_or(|hosts| hosts.iter().any(|listed| listed == host)) {
            return Ok(None);
        }
        let resolving =
            tokio::time::timeout(self.timeout, public_address::resolve(url, is_proxied));
        let addresses = resolving
            .await
            .map_err(|_| "its host was not resolved in time")??;
        build(self.builder()?.resolve_to_addrs(host, &addresses)).map(Some)
    }

    fn builder(&self) -> Result<ClientBuilder, String> {
        let tls = self
            .tls
            .config(&[HTTP1])
            .map_err(|error| error_chain(&error))?;
        Ok(Client::builder()
            .tls_backend_preconfigured(tls)
            .proxy(self.proxy.for_reqwest())
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.timeout)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .user_agent(USER_AGENT))
    }
}

fn build(builder: ClientBuilder) -> Result<Client, String> {
    builder.build().map_err(|error| error_chain(&error))
}

/// Formats an error with its causes, and without the request's URL.
fn describe_error(error: reqwest::Error, proxy: Option<&Proxy>) -> String {
    let error = error.without_url();
    match proxy {
        Some(proxy) => proxy.describe_failure(&error),
        None => error_chain(&error),
    }
}
