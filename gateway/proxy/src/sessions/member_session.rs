//! A session that the gateway keeps with a member, in its caller's name.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Sealer;
use mcp_pep_common::encoding::{base64, sha256_array};
use mcp_pep_wire::json::Document;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::StoredMemberSession;
use crate::ids::Session;

const FINGERPRINT_BYTES: usize = 9;

pub(crate) struct MemberSession {
    /// The id as it is sealed for `owner`. Some servers give none.
    pub(crate) id: Option<HeaderValue>,
    /// The caller that opened it.
    pub(crate) owner: Owner,
    pub(crate) version: HeaderValue,
    /// The server's answer to `initialize`, unless it is large or another replica opened the session.
    pub(crate) handshake: Option<Arc<Document<'static>>>,
}

impl MemberSession {
    pub(crate) fn from_stored(stored: &StoredMemberSession, owner: &Owner) -> Option<Self> {
        Some(Self {
            id: stored
                .id
                .as_deref()
                .map(HeaderValue::from_str)
                .transpose()
                .ok()?,
            owner: *owner,
            version: HeaderValue::from_str(&stored.version).ok()?,
            handshake: None,
        })
    }

    pub(crate) fn to_stored(&self) -> StoredMemberSession {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        StoredMemberSession {
            id: self.id.as_ref().map(text),
            version: text(&self.version),
        }
    }

    /// A short text that tells this session from the member's others, and is the same in each replica.
    pub(crate) fn fingerprint(&self) -> String {
        let id = self.id.as_ref().map(HeaderValue::as_bytes);
        let digest = sha256_array(id.unwrap_or_default());
        base64(digest.split_at(FINGERPRINT_BYTES).0)
    }

    /// The id that `caller` must name, in the session of a process that several callers share.
    pub(crate) fn id_for(&self, sealer: &Sealer, caller: &Owner) -> Option<HeaderValue> {
        let sealed = self.id.as_ref()?;
        match Session::open(sealer, &self.owner, sealed) {
            Some(session) => session.seal_for(sealer, caller),
            // Its secret was dropped. A request that names it is told that the session has ended.
            None => Some(sealed.clone()),
        }
    }
}

/// Holds one session. It is empty until the session is first needed, and after it has ended.
#[derive(Default)]
pub(crate) struct SessionSlot {
    pub(crate) session: watch::Sender<Option<Arc<MemberSession>>>,
    /// This is held during the handshake, so that calls that come together open one session.
    pub(crate) opening: tokio::sync::Mutex<()>,
    /// A session has one GET stream. Whoever holds this reads it for all the listeners.
    pub(crate) reading: tokio::sync::Mutex<()>,
    listeners: Mutex<Vec<mpsc::Sender<Bytes>>>,
}

impl SessionSlot {
    pub(crate) fn current(&self) -> Option<Arc<MemberSession>> {
        self.session.borrow().clone()
    }

    /// Empties the slot, unless another call has replaced the `ended` session already.
    pub(crate) fn clear(&self, ended: &Arc<MemberSession>) {
        self.session.send_if_modified(|session| {
            session
                .take_if(|current| Arc::ptr_eq(current, ended))
                .is_some()
        });
    }

    /// Returns the messages of the session's GET stream, from now on.
    pub(crate) fn listen(&self) -> mpsc::Receiver<Bytes> {
        let (sender, receiver) = mpsc::channel(1);
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| !listener.is_closed());
        listeners.push(sender);
        receiver
    }

    /// A notification goes to every listener. A request or an answer goes to the newest.
    pub(crate) async fn publish(&self, message: Bytes, is_notification: bool) {
        let listeners = self.listeners.lock().clone();
        for listener in listeners.iter().rev() {
            if listener.send(message.clone()).await.is_ok() && !is_notification {
                return;
            }
        }
    }

    /// Waits until each listener has taken the last message that was published.
    pub(crate) async fn flush(&self) {
        let listeners = self.listeners.lock().clone();
        for listener in listeners {
            // A listener's queue holds one message, so it is empty once it has room.
            listener.reserve().await.ok();
        }
    }
}
