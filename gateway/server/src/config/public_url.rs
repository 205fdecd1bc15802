//! The URL at which clients reach the gateway.

use std::net::SocketAddr;

use mcp_pep_auth::issuer::is_loopback;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use url::Url;

use super::address::web_url;

/// Whoever holds a development key can make any token, so it is for this machine alone.
#[derive(Debug, thiserror::Error)]
#[error("a `dev_key_file` is usable only while `listen` and `public_url` are on loopback")]
pub struct ExposedDevelopmentKey;

/// `public_url`, or else what follows from `listen` and `tls`.
pub(crate) struct PublicUrl {
    stated: Option<Url>,
    has_tls: bool,
}

impl PublicUrl {
    pub(super) fn read(file: &Fields<'_, '_>) -> Result<Self, Problem> {
        Ok(Self {
            stated: file.read("public_url", stated_url)?,
            has_tls: file.find("tls")?.is_some(),
        })
    }

    /// Returns the URL of a gateway that listens on `address`, with no final slash.
    pub(crate) fn at(&self, address: SocketAddr) -> String {
        match &self.stated {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None if self.has_tls => format!("https://{address}"),
            None => format!("http://{address}"),
        }
    }

    /// Whether only this machine can reach a gateway that listens on `address`.
    pub(super) fn is_local(&self, address: SocketAddr) -> bool {
        address.ip().is_loopback() && self.stated.as_ref().is_none_or(is_loopback)
    }

    /// Fails if clients could not call the URL, or if other machines could use a development key.
    pub(super) fn check(
        &self,
        file: &Fields<'_, '_>,
        listen: SocketAddr,
        has_development_key: bool,
    ) -> Result<(), Problem> {
        if self.stated.is_none() && listen.ip().is_unspecified() {
            let problem = file
                .need("listen")?
                .problem("clients cannot call this address, so `public_url` is needed");
            return Err(problem.hint("add `public_url: https://mcp.example.com`"));
        }
        if has_development_key && !self.is_local(listen) {
            let problem = file
                .need("issuers")?
                .problem(ExposedDevelopmentKey.to_string());
            return Err(problem.hint("name a real issuer, and remove this one"));
        }
        Ok(())
    }
}

fn stated_url(node: &Node<'_>) -> Result<Url, Problem> {
    let url = web_url(node)?;
    if url.query().is_some() {
        return Err(node.problem("`public_url` has no query"));
    }
    Ok(url)
}
