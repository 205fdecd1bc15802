//! The headers of a response that reach the caller.

use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, SERVER, SET_COOKIE,
};
use http::{HeaderMap, HeaderValue};
use mcp_pep_wire::{Method, mirror};

use super::Relay;
use crate::cookies::Cookies;
use crate::ids::Session;

impl Relay {
    /// Cookies, challenges, redirects and the upstream's own CORS stay behind. A session id is sealed.
    /// Returns the `Server` header.
    pub(super) fn filter_headers(&mut self, headers: &mut HeaderMap) -> Option<HeaderValue> {
        let mut session = None;
        let mut set_cookies = Vec::new();
        let mut answered_by = None;
        headers.retain(|name, value| match *name {
            CONTENT_TYPE | CONTENT_LENGTH | RETRY_AFTER | ALLOW => true,
            CACHE_CONTROL => {
                *value = HeaderValue::from_static("no-store, no-transform");
                true
            }
            SET_COOKIE => {
                set_cookies.push(value.clone());
                false
            }
            SERVER => {
                answered_by = Some(std::mem::replace(value, HeaderValue::from_static("")));
                false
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
            && let Some(sealed) = self.seal_session(&session, &set_cookies)
        {
            if self.filter.request.method == Some(Method::Initialize) {
                self.recorder.note_new_session(&sealed);
            }
            headers.insert(&mirror::SESSION_ID, sealed);
        }
        answered_by
    }

    /// A session keeps the id and the cookies that it began with. Some balancers send a new cookie
    /// with every response, and a client would take another id for another session.
    fn seal_session(&self, id: &HeaderValue, set_cookies: &[HeaderValue]) -> Option<HeaderValue> {
        if let Some(session) = &self.filter.session
            && session.id == id
        {
            return Some(session.sealed.clone());
        }
        let context = &self.filter.context;
        let mut cookies = Cookies::default();
        cookies.update(set_cookies, &context.backend().settings.name);
        Session::seal(
            &context.keys().sealer,
            self.filter.caller.owner(),
            id,
            &cookies,
        )
    }
}
