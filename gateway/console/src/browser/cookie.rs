//! Cookies that hold their own state, sealed, so that any replica can read them.

use std::time::Duration;

use http::HeaderMap;
use http::header::COOKIE;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{SealKind, Sealer};
use mcp_pep_common::encoding::sha256_array;
use mcp_pep_state::store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::error::ConsoleError;
use crate::instance::Console;
use crate::settings::PATH;

/// The size limit of a cookie. Browsers silently drop a larger one.
const MAX_COOKIE_BYTES: usize = 4096;

pub(super) trait Cookie: Serialize + DeserializeOwned {
    const NAME: &str;
    const KIND: SealKind;
}

/// The reader and writer of one console's cookies.
pub(super) struct CookieJar<'a> {
    sealer: &'a Sealer,
    /// What a cookie is sealed for: one console, issuer and client, since gateways may share keys.
    owner: Owner,
    name_prefix: &'static str,
    attributes: String,
}

impl<'a> CookieJar<'a> {
    pub(super) fn new(console: &'a Console, client_id: &str) -> Self {
        let public_url = &console.context.public_url;
        let path = match Url::parse(public_url) {
            Ok(url) => url.path().trim_end_matches('/').to_owned(),
            Err(_) => String::new(),
        };
        // No sibling domain can set a `__Host-` cookie, but it goes to the whole host. Under a
        // path, the host has other applications, and they must not get it.
        let is_https = public_url.starts_with("https:");
        let (name_prefix, scope) = if !is_https {
            ("", format!("Path={path}{PATH}"))
        } else if path.is_empty() {
            ("__Host-", "Path=/; Secure".to_owned())
        } else {
            ("__Secure-", format!("Path={path}{PATH}; Secure"))
        };
        let owner = serde_json::json!([public_url, console.config.issuer, client_id]).to_string();
        Self {
            sealer: &console.context.keys.sealer,
            owner: Owner(sha256_array(owner)),
            name_prefix,
            attributes: format!("{scope}; HttpOnly; SameSite=Lax"),
        }
    }

    /// Returns the first cookie of this type that is authentic and has not expired.
    pub(super) fn read<C: Cookie>(&self, headers: &HeaderMap) -> Option<C> {
        let name = format!("{}{}=", self.name_prefix, C::NAME);
        for header in headers.get_all(COOKIE) {
            for pair in header.as_bytes().split(|byte| *byte == b';') {
                if let Some(sealed) = pair.trim_ascii().strip_prefix(name.as_bytes())
                    && let Some(cookie) = self.unseal(sealed)
                {
                    return Some(cookie);
                }
            }
        }
        None
    }

    fn unseal<C: Cookie>(&self, sealed: &[u8]) -> Option<C> {
        let plain = self.sealer.open(C::KIND, &self.owner, sealed)?;
        let (expires, cookie): (i64, C) = serde_json::from_slice(&plain).ok()?;
        (store::now() < expires).then_some(cookie)
    }

    /// Returns the value of a `Set-Cookie` header that sets `cookie`.
    pub(super) fn write<C: Cookie>(
        &self,
        cookie: &C,
        lifetime: Duration,
    ) -> Result<String, ConsoleError> {
        if let Some(sealed) = self.seal(cookie, lifetime) {
            let header_value = self.header_value::<C>(&sealed, lifetime);
            if header_value.len() <= MAX_COOKIE_BYTES {
                return Ok(header_value);
            }
        }
        Err(ConsoleError::forbidden(
            "Your name and roles are too long for a cookie.",
        ))
    }

    fn seal<C: Cookie>(&self, cookie: &C, lifetime: Duration) -> Option<String> {
        let expires = store::after(lifetime);
        let plain = serde_json::to_vec(&(expires, cookie)).ok()?;
        self.sealer.seal(C::KIND, &self.owner, &plain)
    }

    /// Returns the value of a `Set-Cookie` header that removes the cookie of this type.
    pub(super) fn removal<C: Cookie>(&self) -> String {
        self.header_value::<C>("", Duration::ZERO)
    }

    fn header_value<C: Cookie>(&self, value: &str, lifetime: Duration) -> String {
        format!(
            "{}{}={value}; Max-Age={}; {}",
            self.name_prefix,
            C::NAME,
            lifetime.as_secs(),
            self.attributes
        )
    }
}
