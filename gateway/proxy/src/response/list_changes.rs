//! Telling a client that a reload has changed what it may list.
//!
//! The server knows nothing of a reload. So the gateway advertises `listChanged` in the handshake,
//! and writes the notifications into the client's GET stream or subscription itself.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use mcp_pep_wire::json::{Depth, Document, Kind, ObjectWriter, Splices, Value};
use mcp_pep_wire::sse::{Event, KEEP_ALIVE};
use mcp_pep_wire::translate::SUBSCRIPTION_ID;
use mcp_pep_wire::{Message, Method, mirror};

use crate::backend::{ListKind, Lists};

pub(crate) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// Sets `listChanged` on each list in the `capabilities` of a handshake's result.
pub(super) fn advertise(result: Value<'_>, lists: &Lists, splices: &mut Splices) {
    for kind in ListKind::ALL {
        if let Some(capability) = result.at(&["capabilities", kind.name()])
            && capability.kind() == Kind::Object
        {
            lists.note_advertised(kind);
            set_flag(capability, "listChanged", splices);
        }
    }
}

fn set_flag(object: Value<'_>, key: &str, splices: &mut Splices) {
    match object.get(key) {
        Some(flag) if flag.raw() == "true" => {}
        Some(flag) => splices.replace(flag, "true".into()),
        None => splices.insert(object, format!(r#""{key}":true"#)),
    }
}

/// What one stream's client has been told of the lists.
pub(crate) struct ListWatch {
    wanted: Vec<ListKind>,
    /// The revision of the lists that the client knows of.
    revision: u64,
    /// The id of the request for a subscription, as it was spelled. A GET stream has none.
    subscription_id: Option<String>,
    /// The acknowledgement must be the first message of a subscription.
    awaits_acknowledgement: bool,
    /// The status with which a server says that it has no such stream.
    declining_status: Option<StatusCode>,
}

/// A server's acknowledgement of a subscription, with the lists that the gateway adds.
pub(super) struct Acknowledgement {
    pub(super) message: Vec<u8>,
    /// True if the server itself accepted nothing, and so may end the stream at once.
    pub(super) server_accepted_nothing: bool,
}

impl ListWatch {
    /// Returns `None` unless the request opens a stream that may carry `list_changed`. A GET has
    /// no `message`.
    pub(crate) fn new(
        message: Option<&Message<'_>>,
        headers: &HeaderMap,
        stateless: bool,
        lists: &Lists,
    ) -> Option<Self> {
        match message {
            Some(message) if message.method == Method::Listen => {
                Self::of_subscription(message, lists)
            }
            None if !stateless => Some(Self::of_get_stream(headers, lists)),
            _ => None,
        }
    }

    fn of_get_stream(headers: &HeaderMap, lists: &Lists) -> Self {
        // Any other GET may be from a client of HTTP+SSE, which would wait in vain for an endpoint.
        let follows_handshake = headers.contains_key(&mirror::SESSION_ID)
            || headers.contains_key(&mirror::PROTOCOL_VERSION);
        Self {
            wanted: ListKind::ALL.into(),
            revision: lists.revision,
            subscription_id: None,
            awaits_acknowledgement: false,
            declining_status: follows_handshake.then_some(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    fn of_subscription(request: &Message<'_>, lists: &Lists) -> Option<Self> {
        let filter = request.params?.get("notifications")?;
        let mut wanted = Vec::from(ListKind::ALL);
        wanted.retain(|kind| {
            let flag = filter.get(kind.subscription_key());
            flag.is_some_and(|flag| flag.raw() == "true") && lists.may_include(*kind)
        });
        if wanted.is_empty() {
            return None;
        }
        Some(Self {
            wanted,
            revision: lists.revision,
            subscription_id: Some(request.id?.raw().to_owned()),
            awaits_acknowledgement: true,
            declining_status: Some(StatusCode::NOT_FOUND),
        })
    }

    /// Whether the server has declined a stream that the gateway's `listChanged` has promised.
    pub(super) fn needs_own_stream(&self, status: StatusCode, lists: &Lists) -> bool {
        self.declining_status == Some(status) && lists.is_any_advertised()
    }

    /// The first event of a stream that the gateway serves alone.
    pub(super) fn own_first_event(&mut self) -> Bytes {
        if !std::mem::take(&mut self.awaits_acknowledgement) {
            return Bytes::from_static(KEEP_ALIVE);
        }
        let mut accepted = ObjectWriter::default();
        for kind in &self.wanted {
            accepted.flag(kind.subscription_key(), true);
        }
        let mut params = ObjectWriter::default();
        params.object("notifications", accepted);
        self.notification(ACKNOWLEDGED, params)
    }

    /// Call this with each message that goes to the client. It returns a value only if the first
    /// one is the acknowledgement.
    pub(super) fn extend_acknowledgement(&mut self, message: &[u8]) -> Option<Acknowledgement> {
        if message.trim_ascii().is_empty() || !std::mem::take(&mut self.awaits_acknowledgement) {
            return None;
        }
        let document = Document::parse_response(message, Depth::indexed(4)).ok()?;
        let root = document.root();
        let accepted = root.at(&["params", "notifications"])?;
        if root.get("method")?.text()? != ACKNOWLEDGED || accepted.kind() != Kind::Object {
            return None;
        }
        let mut splices = Splices::default();
        for kind in &self.wanted {
            set_flag(accepted, kind.subscription_key(), &mut splices);
        }
        Some(Acknowledgement {
            message: splices.apply(message),
            server_accepted_nothing: accepted.members().all(|(_, value)| is_unset(value)),
        })
    }

    /// Returns the notifications that are due, as events.
    pub(super) fn take_notifications(&mut self, lists: &Lists) -> Option<Bytes> {
        if self.revision == lists.revision || self.awaits_acknowledgement {
            return None;
        }
        self.revision = lists.revision;
        let mut events = Vec::new();
        for kind in &self.wanted {
            if lists.may_include(*kind) {
                events.push(self.notification(kind.notification(), ObjectWriter::default()));
            }
        }
        (!events.is_empty()).then(|| events.concat().into())
    }

    fn notification(&self, method: &str, params: ObjectWriter) -> Bytes {
        own_notification(method, params, self.subscription_id.as_deref()).into_bytes()
    }
}

/// A notification of the gateway's own. On a GET stream, which has no `subscription_id`, it has no params.
pub(crate) fn own_notification(
    method: &str,
    mut params: ObjectWriter,
    subscription_id: Option<&str>,
) -> Event {
    let mut message = ObjectWriter::default();
    message.text("jsonrpc", "2.0").text("method", method);
    if let Some(id) = subscription_id {
        let mut meta = ObjectWriter::default();
        meta.json(SUBSCRIPTION_ID, id);
        params.object("_meta", meta);
        message.object("params", params);
    }
    Event::message(message.finish().as_bytes())
}

/// Whether a member of a subscription's filter asks for nothing.
fn is_unset(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Array => value.elements().next().is_none(),
        _ => matches!(value.raw(), "false" | "null"),
    }
}
