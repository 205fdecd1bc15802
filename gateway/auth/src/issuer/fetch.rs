//! Finding and downloading an issuer's key set.

use std::sync::Arc;

use url::Url;

use crate::issuer::{IssuerConfig, KeySource, SignInMetadata};
use crate::jwk::{Jwk, read_key_set};
use crate::oauth::HttpClient;

/// Fetches one issuer's keys from their configured source.
pub(super) struct Fetcher {
    config: Arc<IssuerConfig>,
    client: HttpClient,
    /// The `jwks_uri` from discovery, for as long as fetches from it succeed.
    discovered_url: Option<Url>,
    /// What the last discovery said of signing in.
    pub(super) sign_in: Option<Arc<SignInMetadata>>,
}

impl Fetcher {
    pub(super) fn new(config: Arc<IssuerConfig>) -> Self {
        Self {
            client: HttpClient::new(config.tls.clone(), config.proxy.clone()),
            config,
            discovered_url: None,
            sign_in: None,
        }
    }

    pub(super) async fn fetch(&mut self) -> Result<Vec<Jwk>, String> {
        match &self.config.source {
            KeySource::File(path) => {
                let text =
                    std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
                read_key_set(&text)
            }
            KeySource::Url(url) => self.download(url).await,
            KeySource::Fixed => Ok(self.config.file_keys.clone().unwrap_or_default()),
            KeySource::Discovery => self.fetch_through_discovery().await,
        }
    }

    async fn fetch_through_discovery(&mut self) -> Result<Vec<Jwk>, String> {
        // The URL is put back only on success, so discovery runs again in case the keys moved.
        let url = match self.discovered_url.take() {
            Some(url) => url,
            None => {
                let document = self.config.discover(&self.client).await?;
                self.sign_in = SignInMetadata::read(&self.config, &document).map(Arc::new);
                // An issuer whose tokens are introspected need not publish keys.
                if document.get("jwks_uri").is_none() && self.config.introspection.is_some() {
                    return Ok(Vec::new());
                }
                self.config.endpoint(&document, "jwks_uri")?
            }
        };
        let keys = self.download(&url).await?;
        self.discovered_url = Some(url);
        Ok(keys)
    }

    async fn download(&self, url: &Url) -> Result<Vec<Jwk>, String> {
        let text = self.config.get(&self.client, url).await?;
        read_key_set(&text)
    }
}
