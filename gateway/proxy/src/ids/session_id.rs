//! A session's id, sealed to its caller together with the cookies that keep it on one server.
//!
//! The sealed text is the server's id. If there are cookies, a line end and the value of a `Cookie`
//! header follow it. Neither part can hold a line end.

use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Generation, SealKind, Sealer};

use crate::cookies::Cookies;

/// A session that a request names.
pub(crate) struct Session {
    /// The id as the client has it.
    pub(crate) sealed: HeaderValue,
    /// The server's own id.
    pub(crate) id: HeaderValue,
    pub(crate) cookie: Option<HeaderValue>,
    /// The secret that sealed the id. It seals the session's other ids too, so that they keep
    /// their text across a rotation.
    pub(crate) generation: Generation,
}

impl Session {
    pub(crate) fn seal(
        sealer: &Sealer,
        owner: &Owner,
        id: &HeaderValue,
        cookies: &Cookies,
    ) -> Option<HeaderValue> {
        let mut plain = id.as_bytes().to_vec();
        if let Some(cookie) = cookies.header() {
            plain.push(b'\n');
            plain.extend_from_slice(cookie.as_bytes());
        }
        HeaderValue::try_from(sealer.seal(SealKind::Session, owner, &plain)?).ok()
    }

    /// Returns `None` unless the id was sealed for `owner`.
    pub(crate) fn open(sealer: &Sealer, owner: &Owner, sealed: &HeaderValue) -> Option<Self> {
        let (mut plain, generation) =
            sealer.open_with_generation(SealKind::Session, owner, sealed.as_bytes())?;
        let mut cookie = None;
        if let Some(line_end) = memchr::memchr(b'\n', &plain) {
            let mut value = HeaderValue::from_bytes(plain.get(line_end + 1..)?).ok()?;
            value.set_sensitive(true);
            cookie = Some(value);
            plain.truncate(line_end);
        }
        Some(Self {
            // A clone would keep the client's whole read buffer in memory until the call ends.
            sealed: HeaderValue::from_bytes(sealed.as_bytes()).ok()?,
            id: HeaderValue::try_from(plain).ok()?,
            cookie,
            generation,
        })
    }

    /// Seals the id of this session, without its cookies, for another owner.
    pub(crate) fn seal_for(&self, sealer: &Sealer, owner: &Owner) -> Option<HeaderValue> {
        let id = self.id.as_bytes();
        let sealed = sealer.seal_under(Some(self.generation), SealKind::Session, owner, id)?;
        HeaderValue::try_from(sealed).ok()
    }
}
