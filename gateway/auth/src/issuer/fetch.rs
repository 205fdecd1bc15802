//! Finding and downloading an issuer's key set.

use std::sync::Arc;

use url::Url;

use crate::issuer::{IssuerConfig, KeySource};
use crate::jwk::{Jwk, read_key_set};
use crate::oauth::HttpClient;

pub(super) struct Fetcher {
    config: Arc<IssuerConfig>,
    client: HttpClient,
    discovered_url: Option<Url>,
}

impl Fetcher {
    pub(super) fn new(config: Arc<IssuerConfig>) -> Self {
        Self {
            client: HttpClient::new(config.tls.clone()),
            config,
            discovered_url: None,
        }
    }

    pub(super) async fn fetch(&mut self) -> Result<Vec<Jwk>, String> {
        match &self.config.source {
            KeySource::File(path) => read_key_set(
                &std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?,
            ),
            KeySource::Url(url) => read_key_set(&self.config.get(&self.client, url).await?),
            KeySource::Fixed => Ok(self.config.file_keys.clone().unwrap_or_default()),
            KeySource::Discovery => {
                // After a failure the address is looked up again, in case it moved.
                let url = match self.discovered_url.take() {
                    Some(url) => url,
                    None => match self.config.discover(&self.client).await? {
                        document
                            if document.get("jwks_uri").is_none()
                                && self.config.introspection.is_some() =>
                        {
                            return Ok(Vec::new());
                        }
                        document => self.config.endpoint(&document, "jwks_uri")?,
                    },
                };
                let keys = read_key_set(&self.config.get(&self.client, &url).await?)?;
                self.discovered_url = Some(url);
                Ok(keys)
            }
        }
    }
}
