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
use crate::secret::constant_time_eq;
use crate::settings::PATH;

/// The size limit of a cookie. Browsers silently drop a larger one.
const MAX_COOKIE_BYTES: usize = 4096;
/// The room for the cookies of all unfinished flows. By default nginx takes 8 KiB in one header.
const MAX_FLOW_BYTES: usize = 5000;
/// The name of a flow's cookie ends in this many characters of the flow's id.
const FLOW_TAG_LENGTH: usize = 8;
/// The names of the cookies of all kinds of flow begin with this.
const FLOW_NAME: &str = "mcp-pep-flow";

pub(super) trait Cookie: Serialize + DeserializeOwned {
    const NAME: &str;
    const KIND: SealKind;
}

/// The state of something that a browser has begun, such as a sign-in. Each flow has a cookie of its
/// own, so that those of two tabs do not replace each other.
pub(super) trait Flow: Serialize + DeserializeOwned {
    const KIND: SealKind;
    const LIFETIME: Duration = Duration::from_secs(10 * 60);

    /// The flow's random id, which comes back in a URL. It is OAuth's `state`.
    fn id(&self) -> &str;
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
        self.read_named(headers, C::NAME, C::KIND)
    }

    /// Returns the flow with this id, if this browser began it.
    pub(super) fn read_flow<F: Flow>(&self, headers: &HeaderMap, id: &str) -> Option<F> {
        let flow: F = self.read_named(headers, &flow_name(id), F::KIND)?;
        constant_time_eq(flow.id(), id).then_some(flow)
    }

    /// Returns the value of a `Set-Cookie` header that sets `cookie`.
    pub(super) fn write<C: Cookie>(
        &self,
        cookie: &C,
        lifetime: Duration,
    ) -> Result<String, ConsoleError> {
        let header_value = self.write_named(C::NAME, C::KIND, cookie, lifetime);
        header_value.ok_or_else(|| {
            ConsoleError::forbidden("Your name and roles are too long for a cookie.")
        })
    }

    /// Returns the `Set-Cookie` values that set the flow's cookie, and remove those of the oldest
    /// flows for which there is no more room.
    pub(super) fn write_flow<F: Flow>(
        &self,
        headers: &HeaderMap,
        flow: &F,
    ) -> Result<Vec<String>, ConsoleError> {
        let Some(header_value) =
            self.write_named(&flow_name(flow.id()), F::KIND, flow, F::LIFETIME)
        else {
            return Err(ConsoleError::bad_request(
                "This request is too long for a cookie. It must ask for fewer scopes, or have a shorter `state`.",
            ));
        };
        let mut total_bytes = header_value.len();
        let mut header_values = vec![header_value];
        // Browsers send the oldest cookie first.
        for (name, value) in request_cookies(headers, self.name_prefix).into_iter().rev() {
            if name.starts_with(FLOW_NAME) {
                total_bytes += name.len() + value.len();
                if total_bytes > MAX_FLOW_BYTES {
                    header_values.push(self.header_value(name, "", Duration::ZERO));
                }
            }
        }
        Ok(header_values)
    }

    /// Returns the value of a `Set-Cookie` header that removes the cookie of this type.
    pub(super) fn removal<C: Cookie>(&self) -> String {
        self.header_value(C::NAME, "", Duration::ZERO)
    }

    pub(super) fn flow_removal(&self, flow: &impl Flow) -> String {
        self.header_value(&flow_name(flow.id()), "", Duration::ZERO)
    }

    fn read_named<T: DeserializeOwned>(
        &self,
        headers: &HeaderMap,
        name: &str,
        kind: SealKind,
    ) -> Option<T> {
        request_cookies(headers, self.name_prefix)
            .into_iter()
            .filter(|(found, _)| *found == name)
            .find_map(|(_, sealed)| self.unseal(kind, sealed))
    }

    fn unseal<T: DeserializeOwned>(&self, kind: SealKind, sealed: &str) -> Option<T> {
        let plain = self.sealer.open(kind, &self.owner, sealed.as_bytes())?;
        let (expires, content): (i64, T) = serde_json::from_slice(&plain).ok()?;
        (store::now() < expires).then_some(content)
    }

    /// Returns `None` if the cookie would be too long.
    fn write_named(
        &self,
        name: &str,
        kind: SealKind,
        content: &impl Serialize,
        lifetime: Duration,
    ) -> Option<String> {
        let plain = serde_json::to_vec(&(store::after(lifetime), content)).ok()?;
        let sealed = self.sealer.seal(kind, &self.owner, &plain)?;
        let header_value = self.header_value(name, &sealed, lifetime);
        (header_value.len() <= MAX_COOKIE_BYTES).then_some(header_value)
    }

    fn header_value(&self, name: &str, value: &str, lifetime: Duration) -> String {
        format!(
            "{}{name}={value}; Max-Age={}; {}",
            self.name_prefix,
            lifetime.as_secs(),
            self.attributes
        )
    }
}

/// Returns the names, without their prefix, and the values of a request's cookies.
pub(crate) fn request_cookies<'h>(
    headers: &'h HeaderMap,
    name_prefix: &str,
) -> Vec<(&'h str, &'h str)> {
    let mut cookies = Vec::new();
    for header in headers.get_all(COOKIE) {
        for pair in header.as_bytes().split(|byte| *byte == b';') {
            if let Ok(pair) = str::from_utf8(pair.trim_ascii())
                && let Some(pair) = pair.strip_prefix(name_prefix)
            {
                cookies.extend(pair.split_once('='));
            }
        }
    }
    cookies
}

fn flow_name(id: &str) -> String {
    let tag: String = id.chars().take(FLOW_TAG_LENGTH).collect();
    format!("{FLOW_NAME}-{tag}")
}
