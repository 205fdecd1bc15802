//! Where an authorization server's metadata is, and what it says of client authentication.

use serde_json::Value;
use url::Url;

/// The addresses at which an issuer may publish its metadata.
pub struct MetadataUrls {
    /// RFC 8414 puts the issuer's path after the well-known one.
    pub oauth: Url,
    pub openid_before_path: Url,
    /// OpenID Connect Discovery puts the issuer's path first.
    pub openid: Url,
}

impl MetadataUrls {
    pub fn of(issuer: &Url) -> Self {
        let path = issuer.path().trim_end_matches('/');
        let at = |path: String| {
            let mut url = issuer.clone();
            url.set_path(&path);
            url
        };
        Self {
            oauth: at(format!("/.well-known/oauth-authorization-server{path}")),
            openid_before_path: at(format!("/.well-known/openid-configuration{path}")),
            openid: at(format!("{path}/.well-known/openid-configuration")),
        }
    }
}

/// Whether the list under `name` in a metadata document has `value`.
pub fn metadata_lists(document: &Value, name: &str, value: &str) -> bool {
    let list = document.get(name).and_then(Value::as_array);
    list.is_some_and(|list| list.iter().any(|listed| listed == value))
}

/// Whether an authorization server takes a client's secret in the form, and not in a header.
pub fn wants_secret_in_form(document: &Value) -> bool {
    let offers = |method| metadata_lists(document, "token_endpoint_auth_methods_supported", method);
    offers("client_secret_post") && !offers("client_secret_basic")
}
