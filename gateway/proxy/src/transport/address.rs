//! The URL that a request is sent to.

use http::uri::Authority;
use http::{HeaderValue, Uri};
use url::{Position, Url};

/// A URL whose authority is the `Host` header's, since a server must refuse a request in which the
/// two differ (RFC 9113, 8.3.1).
pub(super) struct Address(pub(super) Uri);

impl Address {
    pub(super) fn new(url: &Url, host: &HeaderValue) -> Option<Self> {
        let uri = Uri::builder()
            .scheme(url.scheme())
            .authority(Authority::try_from(host.as_bytes()).ok()?)
            .path_and_query(&url[Position::BeforePath..Position::AfterQuery])
            .build();
        uri.ok().map(Self)
    }

    /// Whether `url` has the origin by which the server knows itself.
    pub(super) fn has_origin_of(&self, url: &Url) -> bool {
        Url::parse(&self.0.to_string()).is_ok_and(|own| own.origin() == url.origin())
    }
}
