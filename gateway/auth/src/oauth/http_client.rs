//! The gateway's own HTTP calls, such as those to issuers. None follows a redirect or uses a proxy.

use std::time::Duration;

use mcp_pep_common::text::error_chain;
use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::sync::OnceCell;

use crate::tls::{ClientTls, HTTP1};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

pub struct HttpClient {
    tls: ClientTls,
    client: OnceCell<Client>,
}

impl HttpClient {
    pub fn new(tls: ClientTls) -> Self {
        Self {
            tls,
            client: OnceCell::new(),
        }
    }

    pub async fn send(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let build = || async {
            let tls = self
                .tls
                .config(&[HTTP1])
                .map_err(|error| error_chain(&error))?;
            let builder = Client::builder()
                .tls_backend_preconfigured(tls)
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none());
            let builder = builder
                .timeout(TIMEOUT)
                .pool_idle_timeout(Duration::from_secs(1))
                .user_agent("mcp-pep");
            builder.build().map_err(|error| error_chain(&error))
        };
        let failed = |error: reqwest::Error| error_chain(&error.without_url());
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
}
