//! An HTTP proxy's address and credentials.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, StatusCode};
use mcp_pep_common::text::error_chain;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::Url;

/// `reqwest` has no type for a refused `CONNECT`. It has one text for a 407, and one for all others.
const REQWEST_407: &str = "proxy authorization required";
const REQWEST_OTHER_STATUS: &str = "tunnel error: unsuccessful";

/// A proxy. Formatting it never shows the user name or the password.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy {
    address: Url,
    /// The user name and the password, with their escapes decoded.
    credentials: Option<(Vec<u8>, Vec<u8>)>,
}

/// Why a text is not a proxy's URL. No variant quotes the text, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidProxy {
    #[error("a proxy's URL starts with http:// or https://; SOCKS is not supported")]
    Scheme,
    #[error(
        "expected a URL such as http://user:password@proxy.example.com:3128; \
         in the password, write `/`, `?`, `#` and `\\` as %2F, %3F, %23 and %5C"
    )]
    Syntax,
}

impl Proxy {
    /// Reads a URL. As other programs do, this takes `host:port` for `http://host:port`.
    pub fn parse(text: &str) -> Result<Self, InvalidProxy> {
        let text = text.trim();
        let parsed = if text.contains("://") {
            Url::parse(text)
        } else {
            Url::parse(&format!("http://{text}"))
        };
        let mut address = parsed.map_err(|_| InvalidProxy::Syntax)?;
        if !matches!(address.scheme(), "http" | "https") {
            return Err(InvalidProxy::Scheme);
        }
        // An unescaped `/`, `?` or `#` in a password would make its first part the host and port.
        if address.path() != "/" || address.query().is_some() || address.fragment().is_some() {
            return Err(InvalidProxy::Syntax);
        }
        let decoded = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let mut credentials = None;
        if !address.username().is_empty() || address.password().is_some() {
            let password = address.password().unwrap_or_default();
            credentials = Some((decoded(address.username()), decoded(password)));
        }
        address
            .set_password(None)
            .and_then(|()| address.set_username(""))
            .map_err(|()| InvalidProxy::Syntax)?;
        Ok(Self {
            address,
            credentials,
        })
    }

    /// The proxy's URL, without the credentials.
    pub fn address(&self) -> &Url {
        &self.address
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.credentials.as_ref()?;
        let encoded = STANDARD.encode([user.as_slice(), b":", password].concat());
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    pub(super) fn url_with_password(&self) -> String {
        let Some((user, password)) = &self.credentials else {
            return self.address.to_string();
        };
        format!(
            "{}://{}:{}@{}",
            self.address.scheme(),
            percent_encode(user, NON_ALPHANUMERIC),
            percent_encode(password, NON_ALPHANUMERIC),
            self.address.authority()
        )
    }

    /// Says that the proxy itself refused a request.
    pub fn describe_refusal(&self, status: StatusCode) -> String {
        // Tinyproxy answers a wrong password with 401.
        let remedy = match (status.as_u16(), &self.credentials) {
            (401 | 407, Some(_)) => "; check the user name and the password in its URL",
            (401 | 407, None) => "; add a user name and a password to its URL",
            _ => "",
        };
        format!("the proxy {self} answered {status}{remedy}")
    }

    /// Says why a request through this proxy got no answer.
    pub fn describe_failure(&self, error: &dyn std::error::Error) -> String {
        let cause = error_chain(error);
        if cause.contains(REQWEST_407) {
            return self.describe_refusal(StatusCode::PROXY_AUTHENTICATION_REQUIRED);
        }
        if cause.contains(REQWEST_OTHER_STATUS) {
            return format!(
                "the proxy {self} refused the tunnel; check its password, and that it allows \
                 and can reach the host"
            );
        }
        format!("through the proxy {self}: {cause}")
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.address.origin().ascii_serialization())
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
