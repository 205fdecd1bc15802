//! Where a client's code may be sent: to loopback, or to an address that the operator has listed.

use mcp_pep_auth::issuer::is_loopback;
use serde_json::Value;
use url::Url;

use super::{Client, Clients};

const MAX_REDIRECT_URIS: usize = 10;
const MAX_REDIRECT_URI_BYTES: usize = 256;

/// Whether a code that is sent here stays on the person's own computer.
pub(crate) fn is_loopback_redirect(uri: &Url) -> bool {
    let has_credentials = !uri.username().is_empty() || uri.password().is_some();
    matches!(uri.scheme(), "http" | "https")
        && is_loopback(uri)
        && !has_credentials
        && uri.fragment().is_none()
}

impl Clients {
    /// Parses a redirect URI, if the configuration lets a code go there.
    pub(crate) fn permitted_redirect(&self, text: &str) -> Option<Url> {
        let uri = Url::parse(text).ok()?;
        let is_listed = self.listed_redirects.iter().any(|listed| listed == text);
        let is_local = is_loopback_redirect(&uri) && text.len() <= MAX_REDIRECT_URI_BYTES;
        (is_listed || is_local).then_some(uri)
    }

    /// The `redirect_uris` of a client's metadata that are permitted. A client may name several and
    /// use one, so the others are dropped and are no error.
    pub(super) fn permitted_redirects(&self, metadata: &Value) -> Vec<String> {
        let stated = metadata.get("redirect_uris").and_then(Value::as_array);
        let texts = stated.into_iter().flatten().filter_map(Value::as_str);
        texts
            .filter(|text| self.permitted_redirect(text).is_some())
            .take(MAX_REDIRECT_URIS)
            .map(str::to_owned)
            .collect()
    }
}

impl Client {
    /// Addresses are compared letter for letter. On loopback the port is ignored, since a client
    /// takes whichever is free (RFC 8252, section 7.3).
    pub(crate) fn has_redirect(&self, text: &str) -> bool {
        let portless = loopback_without_port(text);
        self.redirect_uris.iter().any(|registered| {
            registered == text
                || (portless.is_some() && portless == loopback_without_port(registered))
        })
    }

    /// A client with one redirect URI need not name it in a request.
    pub(crate) fn only_redirect(&self) -> Option<&str> {
        match self.redirect_uris.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }
}

fn loopback_without_port(text: &str) -> Option<Url> {
    let mut uri = Url::parse(text).ok().filter(is_loopback_redirect)?;
    uri.set_port(None).ok()?;
    Some(uri)
}
