//! What all outgoing HTTP connections share: the gateway's name, and the choice of a proxy.

mod proxy;
mod variables;

use url::Url;

pub use proxy::{InvalidProxy, Proxy};
pub use variables::InvalidVariable;

/// Some firewalls refuse a request that has no `User-Agent`.
pub const USER_AGENT: &str = concat!("mcp-pep/", env!("CARGO_PKG_VERSION"));

/// What the configuration says of a proxy for one destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ProxySetting {
    /// `HTTPS_PROXY` and its relatives decide.
    #[default]
    Variables,
    Direct,
    Through(Proxy),
}

impl ProxySetting {
    /// Returns the proxy through which `url` is reached, if there is one.
    pub fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>, InvalidVariable> {
        match self {
            Self::Variables => variables::proxy_for(url),
            Self::Direct => Ok(None),
            Self::Through(proxy) => Ok(Some(proxy.clone())),
        }
    }

    /// Returns this setting in the form that `reqwest` takes. That form cannot fail, so call
    /// [`Self::proxy_for`] before each request, and send nothing if it fails.
    pub fn for_reqwest(&self) -> reqwest::Proxy {
        let setting = self.clone();
        reqwest::Proxy::custom(move |url| Some(setting.proxy_for(url).ok()??.url_with_password()))
    }
}
