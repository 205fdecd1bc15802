//! Sending one client's requests to one member, in the member's revision and session.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mcp_pep_common::net::Body;
use mcp_pep_state::approval::ClientModes;
use mcp_pep_wire::json::{Depth, Document, Splices, Value};
use mcp_pep_wire::translate::{self, NextRound};
use mcp_pep_wire::{Message, Subject, mirror};

use super::client::{Client, MemberRequest};
use crate::endpoint::Member;
use crate::pipeline;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use crate::sessions::{MemberSession, SessionSlot};
use crate::transport::TIMEOUT_HEADER;

type Responding = BoxFuture<'static, Response<Body>>;

#[derive(Clone)]
pub(super) struct Link {
    pub(super) client: Arc<Client>,
    pub(super) member: Arc<Member>,
    pub(super) revision: Revision,
}

#[derive(Clone)]
pub(super) enum Revision {
    Stateless,
    /// A revision with sessions, before or without one.
    NoSessionYet,
    Session(Arc<SessionSlot>, Arc<MemberSession>),
}

impl Link {
    pub(super) fn new(client: &Arc<Client>, member: &Arc<Member>, revision: Revision) -> Self {
        Self {
            client: client.clone(),
            member: member.clone(),
            revision,
        }
    }

    /// A link in the client's own revision, for a request that the member's server will not see.
    pub(super) fn unconnected(client: &Arc<Client>, member: &Arc<Member>) -> Self {
        match client.session {
            Some(_) => Self::new(client, member, Revision::NoSessionYet),
            None => Self::new(client, member, Revision::Stateless),
        }
    }

    pub(super) fn is_stateless(&self) -> bool {
        matches!(self.revision, Revision::Stateless)
    }

    /// Whether client and member speak different kinds of revision.
    pub(super) fn is_translated(&self) -> bool {
        self.is_stateless() != self.client.session.is_none()
    }

    /// Whether the session with the member serves this client's session alone. The client's request
    /// ids can then pass as they are, and the client can resume a stream.
    pub(super) fn has_own_session(&self) -> bool {
        !self.is_stateless() && has_own_session(&self.client, &self.member)
    }

    /// This is empty if the link has no session.
    pub(super) fn session_fingerprint(&self) -> String {
        match &self.revision {
            Revision::Session(_, session) => session.fingerprint(),
            _ => String::new(),
        }
    }

    /// A request whose body is already in the member's revision.
    pub(super) fn request(&self, method: http::Method, body: Bytes) -> MemberRequest {
        self.request_with_headers(method, self.client.headers.clone(), body)
    }

    /// The same for the only request that the client makes. This spares a copy of its headers, unless
    /// another task still has the client.
    pub(super) fn only_request(&mut self, body: Bytes) -> MemberRequest {
        let headers = match Arc::get_mut(&mut self.client) {
            Some(client) => std::mem::take(&mut client.headers),
            None => self.client.headers.clone(),
        };
        self.request_with_headers(http::Method::POST, headers, body)
    }

    fn request_with_headers(
        &self,
        method: http::Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> MemberRequest {
        let mut request = self.client.member_request(method, headers, body);
        let headers = request.headers_mut();
        match &self.revision {
            Revision::Stateless => {
                let version = HeaderValue::from_static(mirror::FIRST_STATELESS);
                headers.insert(&mirror::PROTOCOL_VERSION, version);
                headers.remove(&mirror::SESSION_ID);
            }
            Revision::NoSessionYet => remove_protocol_headers(headers),
            Revision::Session(_, session) => {
                remove_protocol_headers(headers);
                headers.insert(&mirror::PROTOCOL_VERSION, session.version.clone());
                if let Some(id) = self.id_of(session) {
                    headers.insert(&mirror::SESSION_ID, id);
                }
            }
        }
        if !self.is_stateless() && self.member.may_ask_user() {
            request.extensions_mut().insert(self.client_modes());
        }
        request
    }

    /// The session's id, as it is sealed for this caller. A shared process's was sealed for another.
    fn id_of(&self, session: &MemberSession) -> Option<HeaderValue> {
        if !self.member.is_shared() {
            return session.id.clone();
        }
        let sealer = &self.client.context.keys().sealer;
        session.id_for(sealer, &self.client.owner_at(&self.member))
    }

    /// How a held call may ask the user. No request can be sent to a stateless client.
    fn client_modes(&self) -> ClientModes {
        let capabilities = self.client.session.as_ref().and_then(|session| {
            let json = session.profile.capabilities.as_bytes();
            Document::parse_response(json, Depth::indexed(2)).ok()
        });
        ClientModes::of(capabilities.as_ref().map(Document::root))
    }

    /// A request of the gateway's own. The client's `Accept` and timeout do not apply to it.
    pub(super) fn own_request(&self, method: http::Method, body: Bytes) -> MemberRequest {
        let mut request = self.request(method, body);
        request.headers_mut().remove(ACCEPT);
        request.headers_mut().remove(&TIMEOUT_HEADER);
        request
    }

    /// Puts a request of either revision into the member's, under a new `id`.
    pub(super) fn translated_request(
        &self,
        body: &[u8],
        id: &str,
        round: Option<&NextRound>,
    ) -> Result<MemberRequest, Refusal> {
        let document = Document::parse(body, Depth::indexed(super::ROUTED_DEPTH))?;
        let root = document.root();
        let translated = match (&self.revision, &self.client.session) {
            (Revision::Stateless, Some(session)) => {
                let profile = session.profile.without_tasks();
                let level = session.log_level();
                translate::for_stateless_server(root, id, &profile, level.as_deref(), round).into()
            }
            (Revision::Stateless, None) => {
                translate::for_stateless_server(root, id, &self.client.profile(), None, round)
                    .into()
            }
            (_, None) => translate::for_session_server(root, id).into(),
            (_, Some(_)) => with_id(root, body, id),
        };
        let mut request = self.request(http::Method::POST, translated);
        request.headers_mut().remove(ACCEPT);
        if self.is_stateless() {
            set_mirrored(request.headers_mut(), &Message::read(root)?);
        }
        Ok(request)
    }

    /// Sends the client's own request through the member's pipeline.
    pub(super) fn send_as_client(&self, mut request: MemberRequest) -> Responding {
        *request.version_mut() = self.client.http_version;
        serve(self.client.context_at(&self.member), request)
    }

    /// Sends a further request, which has a call id and a deadline of its own.
    pub(super) async fn send(&self, request: MemberRequest) -> Response<Body> {
        serve(self.client.context_at(&self.member).restarted(), request).await
    }

    /// A stateless server that has been replaced by an older one, or has changed a tool's headers, says 400.
    pub(super) fn note_status(&self, status: StatusCode) {
        if self.is_stateless() && status == StatusCode::BAD_REQUEST {
            self.member.backend().observed.forget_all();
        }
    }

    /// Sends a notification or a reply of the gateway's own.
    pub(super) async fn notify(&self, message: String) -> Response<Body> {
        self.send(self.own_request(http::Method::POST, message.into()))
            .await
    }

    /// Answers a request of the member's that the client cannot be asked.
    pub(super) async fn reply_in_clients_place(&self, request: Value<'_>) {
        if let Some(reply) = translate::reply_in_clients_place(request) {
            self.notify(reply).await;
        }
    }
}

/// A stdio member keeps one process for all of a caller's sessions.
pub(super) fn has_own_session(client: &Client, member: &Member) -> bool {
    let is_named = client
        .session
        .as_ref()
        .is_some_and(|session| session.is_named());
    is_named && !member.is_stdio()
}

/// The future is large, and its type would nest deeper than the compiler follows.
fn serve(context: RequestContext, request: MemberRequest) -> Responding {
    Box::pin(pipeline::serve(context, request).map(|mut response| {
        // The client must not take the member's revision for its own.
        response.headers_mut().remove(&mirror::PROTOCOL_VERSION);
        response
    }))
}

fn with_id(request: Value<'_>, body: &[u8], id: &str) -> Bytes {
    let mut splices = Splices::default();
    if let Some(own) = request.get("id") {
        splices.replace(own, id.to_owned());
    }
    splices.apply(body).into()
}

fn remove_protocol_headers(headers: &mut HeaderMap) {
    headers.retain(|name, _| !name.as_str().starts_with("mcp-") && name != "last-event-id");
}

fn set_mirrored(headers: &mut HeaderMap, message: &Message<'_>) {
    headers.retain(|name, _| name != mirror::NAME && !name.as_str().starts_with("mcp-param-"));
    if let Ok(method) = HeaderValue::from_str(&message.method_name) {
        headers.insert(&mirror::METHOD, method);
    }
    if let Subject::Tool(name)
    | Subject::Prompt(name)
    | Subject::Resource(name)
    | Subject::Task(name) = &message.subject
        && let Some(name) = mirror::encode(name)
    {
        headers.insert(&mirror::NAME, name);
    }
}
