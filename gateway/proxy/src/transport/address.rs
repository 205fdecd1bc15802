//! A request's target, as each kind of connection writes it.

use http::uri::Authority;
use http::{HeaderValue, Uri};
use url::{Position, Url};

#[derive(Clone)]
pub(super) struct Address {
    pub(super) path: Uri,
    /// HTTP/2 and a forwarding proxy take the whole URL. Its authority is the `Host` header's, since
    /// a server must refuse a request in which the two differ (RFC 9113, 8.3.1).
    pub(super) whole: Uri,
}

impl Address {
    pub(super) fn new(url: &Url, host: &HeaderValue) -> Option<Self> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let whole = Uri::builder()
            .scheme(url.scheme())
            .authority(Authority::try_from(host.as_bytes()).ok()?)
            .path_and_query(path)
            .build();
        Some(Self {
            path: path.parse().ok()?,
            whole: whole.ok()?,
        })
    }

    /// Whether `url` has the origin by which the server knows itself.
    pub(super) fn has_origin_of(&self, url: &Url) -> bool {
        Url::parse(&self.whole.to_string()).is_ok_and(|own| own.origin() == url.origin())
    }
}
