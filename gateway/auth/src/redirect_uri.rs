//! Comparing the addresses to which an authorization server sends codes.

use url::Url;

use crate::issuer::is_loopback;

/// Whether a code that is sent here stays on the person's own computer.
pub fn is_loopback_redirect(uri: &Url) -> bool {
    matches!(uri.scheme(), "http" | "https")
        && is_loopback(uri)
        && !has_credentials_or_fragment(uri)
}

/// Neither may be in a redirect URI, or in the URL that is a client's id.
pub fn has_credentials_or_fragment(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.fragment().is_some()
}

/// Addresses are compared letter for letter. On loopback they are compared as parsed, and the port
/// is ignored, since a client takes whichever is free (RFC 8252, section 7.3).
pub fn same_redirect_uri(registered: &str, requested: &str) -> bool {
    if registered == requested {
        return true;
    }
    let portless = loopback_without_port(registered);
    portless.is_some() && portless == loopback_without_port(requested)
}

fn loopback_without_port(text: &str) -> Option<Url> {
    let mut uri = Url::parse(text).ok().filter(is_loopback_redirect)?;
    uri.set_port(None).ok()?;
    Some(uri)
}
