//! The headers of a response that reach the caller.

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use mcp_pep_auth::keys::SealKind;
use mcp_pep_wire::{Method, mirror};

use super::Relay;

impl Relay {
    /// Cookies, challenges, redirects and the upstream's own CORS stay behind. A session id is sealed.
    pub(super) fn filter_headers(&mut self, headers: &mut HeaderMap) {
        let mut session = None;
        headers.retain(|name, value| match *name {
            CONTENT_TYPE | CONTENT_LENGTH | RETRY_AFTER | ALLOW => true,
            CACHE_CONTROL => {
                *value = HeaderValue::from_static("no-store, no-transform");
                true
            }
            _ if name == mirror::SESSION_ID => {
                session = Some(value.clone());
                false
            }
            _ => name == mirror::PROTOCOL_VERSION,
        });
        // Of two content types, a client might go by the one that the gateway did not.
        if headers.len() > headers.keys_len() {
            for (name, value) in &std::mem::take(headers) {
                headers.insert(name, value.clone());
            }
        }
        if let Some(session) = session
            && let Some(sealed) = self.filter.seal(SealKind::Session, session.as_bytes())
            && let Ok(sealed) = HeaderValue::try_from(sealed)
        {
            if self.filter.request.method == Some(Method::Initialize) {
                self.recorder.note_new_session(&sealed);
            }
            headers.insert(&mirror::SESSION_ID, sealed);
        }
    }
}
