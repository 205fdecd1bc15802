//! Cookies that hold their own state, sealed, so that any replica can read them.

use std::time::Duration;

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Sealed, Sealer};
use mcp_pep_common::encoding::{base64, sha256_array};
use mcp_pep_common::net::Body;
use mcp_pep_state::store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::error::ConsoleError;
use crate::instance::Console;
use crate::settings::PATH;

/// Browsers drop a larger cookie without a word.
const MAX_COOKIE_BYTES: usize = 4096;

pub(super) trait Cookie: Serialize + DeserializeOwned {
    const NAME: &str;
    const KIND: Sealed;
}

pub(super) struct CookieJar<'a> {
    sealer: &'a Sealer,
    /// A cookie is good for one console, issuer and client, even where gateways share their keys.
    owner: Owner,
    name_prefix: &'static str,
    attributes: String,
}

impl<'a> CookieJar<'a> {
    pub(super) fn new(console: &'a Console, client_id: &str) -> Self {
        let public_url = &console.context.public_url;
        let path = Url::parse(public_url)
            .map(|url| url.path().trim_end_matches('/').to_owned())
            .unwrap_or_default();
        // No sibling domain can set a `__Host-` cookie, but it goes to the whole host. Under a path,
        // the host has other applications, and they must not get it.
        let (name_prefix, scope) = match (public_url.starts_with("https:"), path.is_empty()) {
            (true, true) => ("__Host-", "Path=/; Secure".to_owned()),
            (true, false) => ("__Secure-", format!("Path={path}{PATH}; Secure")),
            (false, _) => ("", format!("Path={path}{PATH}")),
        };
        let owner = serde_json::json!([public_url, console.config.issuer, client_id]).to_string();
        Self {
            sealer: &console.context.keys.sealer,
            owner: Owner(sha256_array(owner)),
            name_prefix,
            attributes: format!("{scope}; HttpOnly; SameSite=Lax"),
        }
    }

    pub(super) fn read<C: Cookie>(&self, headers: &HeaderMap) -> Option<C> {
        let name = format!("{}{}=", self.name_prefix, C::NAME);
        let pairs = headers
            .get_all(COOKIE)
            .iter()
            .flat_map(|header_value| header_value.as_bytes().split(|byte| *byte == b';'));
        pairs
            .filter_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes()))
            .find_map(|sealed| {
                let plain = self.sealer.open(C::KIND, &self.owner, sealed)?;
                let (expires, cookie): (i64, C) = serde_json::from_slice(&plain).ok()?;
                (store::after(Duration::ZERO) < expires).then_some(cookie)
            })
    }

    pub(super) fn write<C: Cookie>(
        &self,
        cookie: &C,
        lifetime: Duration,
    ) -> Result<String, ConsoleError> {
        let plain = serde_json::to_vec(&(store::after(lifetime), cookie)).ok();
        let sealed = plain.and_then(|plain| self.sealer.seal(C::KIND, &self.owner, &plain));
        sealed
            .map(|sealed| self.header_value::<C>(&sealed, lifetime))
            .filter(|header_value| header_value.len() <= MAX_COOKIE_BYTES)
            .ok_or_else(|| {
                ConsoleError::forbidden("Your name and roles are too long for a cookie.")
            })
    }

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

pub(super) fn set(
    mut response: Response<Body>,
    lines: impl IntoIterator<Item = String>,
) -> Response<Body> {
    for header_value in lines.into_iter().flat_map(HeaderValue::try_from) {
        response.headers_mut().append(SET_COOKIE, header_value);
    }
    response
}

pub(super) fn new_secret() -> Result<String, ConsoleError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| {
        ConsoleError(
            StatusCode::SERVICE_UNAVAILABLE,
            "The gateway has no random numbers.".into(),
        )
    })?;
    Ok(base64(bytes))
}

pub(super) fn constant_time_eq(secret: &str, offered: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(secret.as_bytes(), offered.as_bytes()).is_ok()
}
