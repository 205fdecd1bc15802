//! Where a client's code may be sent: to loopback, or to an address that the operator has listed.

use mcp_pep_auth::redirect_uri::{is_loopback_redirect, same_redirect_uri};
use serde_json::Value;
use url::Url;

use super::{Client, Clients};

const MAX_REDIRECT_URIS: usize = 10;
const MAX_REDIRECT_URI_BYTES: usize = 256;

impl Clients {
    /// Parses a redirect URI, if the configuration lets a code go there.
    pub(crate) fn permitted_redirect(&self, text: &str) -> Option<Url> {
        let uri = Url::parse(text).ok()?;
        let is_listed = self.listed_redirects.iter().any(|listed| listed == text);
        // A registration keeps the text, and a grant keeps the parsed form, which may be longer.
        let bytes = text.len().max(uri.as_str().len());
        let is_local = is_loopback_redirect(&uri) && bytes <= MAX_REDIRECT_URI_BYTES;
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
    pub(crate) fn has_redirect(&self, text: &str) -> bool {
        let mut registered = self.redirect_uris.iter();
        registered.any(|uri| same_redirect_uri(uri, text))
    }

    /// A client with one redirect URI need not name it in a request.
    pub(crate) fn only_redirect(&self) -> Option<&str> {
        match self.redirect_uris.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }
}
