//! The client of one request at an aggregate, in whose name the members are asked.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, Uri};
use http_body_util::Full;
use jiff::Timestamp;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Sealer;
use mcp_pep_auth::token::Identity;
use mcp_pep_common::net::{Body, JSON};
use mcp_pep_policy::Context;
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::translate::ClientProfile;
use mcp_pep_wire::{Message, Method, mirror};

use crate::backend::BackendCaller;
use crate::endpoint::{Endpoint, Member, Members};
use crate::in_flight::Permit;
use crate::message::{ParsedMessage, RequestInfo};
use crate::pipeline::Received;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use crate::services::Services;
use crate::sessions::{EndpointSession, Sessions};
use crate::transport::TIMEOUT_HEADER;

pub(super) type MemberRequest = http::Request<Full<Bytes>>;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) context: RequestContext,
    pub(super) members: Arc<Members>,
    pub(super) caller: BackendCaller,
    pub(super) request: RequestInfo,
    /// A stateless client has none.
    pub(super) session: Option<Arc<EndpointSession>>,
    /// The id of the session that an `initialize` opens.
    pub(super) new_session_id: Option<HeaderValue>,
    /// The request as it came. A stateless one has the client's capabilities in it.
    pub(super) body: Option<Bytes>,
    /// Each member's pipeline chooses among these which go to its server.
    pub(super) headers: HeaderMap,
    uri: Uri,
    pub(super) http_version: http::Version,
}

impl Client {
    /// Unless it fails, this takes the headers out of `head`.
    pub(super) fn new(
        context: &RequestContext,
        head: &mut Parts,
        received: &Received,
        message: Option<&ParsedMessage<'_>>,
        version: &'static str,
        request: &RequestInfo,
    ) -> Result<Arc<Self>, Refusal> {
        let stateless = mirror::is_stateless(version);
        let mut client = Self {
            context: context.clone(),
            members: context
                .endpoint
                .members
                .clone()
                .ok_or(Refusal::UnknownMethod)?,
            caller: received.caller.clone(),
            request: RequestInfo {
                stateless,
                ..request.clone()
            },
            session: None,
            new_session_id: None,
            body: received.body.clone(),
            headers: HeaderMap::new(),
            uri: head.uri.clone(),
            http_version: head.version,
        };
        if let Some(message) = message
            && message.method == Method::Initialize
        {
            let sealer = &context.keys().sealer;
            let profile = ClientProfile::of(message);
            client.new_session_id =
                EndpointSession::new_id(sealer, client.owner(), version, &profile);
        }
        if !stateless {
            client.session = Some(client.find_session(&head.headers, version)?);
        }
        client.headers = std::mem::take(&mut head.headers);
        if message.is_none() {
            client.headers.insert(CONTENT_TYPE, JSON.clone());
        }
        Ok(Arc::new(client))
    }

    fn find_session(
        &self,
        headers: &HeaderMap,
        version: &str,
    ) -> Result<Arc<EndpointSession>, Refusal> {
        let mut named = headers.get_all(&mirror::SESSION_ID).iter();
        let sealed = self.new_session_id.as_ref().or(named.next());
        if named.next().is_some() {
            return Err(Refusal::BadHeader(
                "The Mcp-Session-Id header is sent twice.",
            ));
        }
        let table = &self.sessions().of_clients;
        let owner = self.owner();
        let Some(sealed) = sealed else {
            // No sealed id is spelled so, and a client cannot name this entry.
            let key = format!("unnamed {version}");
            return table.get_or_try_insert(owner, key.as_bytes(), || {
                Ok(EndpointSession::unnamed(owner, version))
            });
        };
        if !Sealer::might_be_sealed(sealed.as_bytes()) {
            return Err(Refusal::UnknownSession);
        }
        let sealer = &self.context.keys().sealer;
        let session = table.get_or_try_insert(owner, sealed.as_bytes(), || {
            EndpointSession::open(sealer, owner, sealed.as_bytes()).ok_or(Refusal::UnknownSession)
        })?;
        match session.generation {
            Some(generation) if sealer.is_dropped(generation) => Err(Refusal::UnknownSession),
            _ => Ok(session),
        }
    }

    /// Fails if the client has ended its session, in whichever replica.
    pub(super) async fn check_session(&self) -> Result<(), Refusal> {
        let Some(session) = &self.session else {
            return Ok(());
        };
        if self.new_session_id.is_none() && session.is_stale(self.services()) {
            Box::pin(session.refresh(self.services())).await;
        }
        if session.state.borrow().has_ended {
            return Err(Refusal::UnknownSession);
        }
        Ok(())
    }

    /// The same client after a reload, or after its token was verified again.
    pub(super) fn renewed(&self, endpoint: Arc<Endpoint>, identity: Arc<Identity>) -> Option<Self> {
        let mut renewed = self.clone();
        renewed.members = endpoint.members.clone()?;
        renewed.caller = endpoint.backend.caller(identity);
        renewed.context.endpoint = endpoint;
        Some(renewed)
    }

    /// The same caller, with no session, revision or capabilities. What a member answers to it is
    /// remembered for all callers, so no client may bring about a rejection by what it says of itself.
    pub(super) fn without_profile(&self) -> Arc<Self> {
        Arc::new(Self {
            session: None,
            body: None,
            ..self.clone()
        })
    }

    pub(super) fn identity(&self) -> &Arc<Identity> {
        &self.caller.identity
    }

    /// The caller at the aggregate.
    pub(super) fn owner(&self) -> &Owner {
        self.caller.owner()
    }

    pub(super) fn owner_at(&self, member: &Member) -> Owner {
        *member.backend().caller(self.identity().clone()).owner()
    }

    pub(super) fn services(&self) -> &Services {
        self.context.services()
    }

    pub(super) fn sessions(&self) -> &Sessions {
        &self.context.proxy.sessions
    }

    /// The members that this token may reach.
    pub(super) fn members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.members.admitting(self.identity())
    }

    pub(super) fn member_named(&self, server: &str) -> Option<&Arc<Member>> {
        self.members().find(|member| member.name() == server)
    }

    pub(super) fn policy_context(&self) -> Context<'_> {
        self.context
            .policy_context(self.identity(), Timestamp::now())
    }

    pub(super) fn profile(&self) -> ClientProfile {
        if let Some(session) = &self.session {
            return session.profile.clone();
        }
        let read = || {
            let document =
                Document::parse(self.body.as_ref()?, Depth::indexed(super::ROUTED_DEPTH)).ok()?;
            Some(ClientProfile::of(&Message::read(document.root()).ok()?))
        };
        read().unwrap_or_default()
    }

    /// The context of the client's own request at a member. Its record has the request's call id.
    pub(super) fn context_at(&self, member: &Member) -> RequestContext {
        self.context.forwarded_to(member, self.identity())
    }

    /// How long a call to the member may take from its arrival, at most.
    pub(super) fn timeout_at(&self, member: &Member) -> Duration {
        let asked = self.headers.get(&TIMEOUT_HEADER);
        let asked = asked.and_then(|value| value.to_str().ok()?.parse().ok());
        let timeout = member.backend().settings.timeout;
        timeout.min(asked.map_or(timeout, Duration::from_millis))
    }

    /// `headers` are the client's. Those of its revision and session are still to be replaced.
    pub(super) fn member_request(
        &self,
        method: http::Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> MemberRequest {
        let mut request = http::Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;
        // In this version a request does not count as a connection of its own.
        *request.version_mut() = http::Version::HTTP_2;
        request
    }

    /// Counts what the aggregate keeps for this caller against the member's limits.
    pub(super) fn permit_at(&self, member: &Member) -> Result<Permit, Refusal> {
        let in_flight = &self.context.proxy.in_flight;
        let caller = self.identity().caller_id;
        in_flight.acquire(member.endpoint.key, caller, false, self.context.limits())
    }

    /// A permit for work that keeps this request in memory while no pipeline counts it.
    pub(super) fn permit_for_request(&self, member: &Member) -> Result<Permit, Refusal> {
        let mut permit = self.permit_at(member)?;
        if let Some(limit) = permit.exceeded_limit {
            return Err(Refusal::too_many_in_flight(limit));
        }
        let size = self.body.as_ref().map_or(0, Bytes::len);
        permit.account_memory(size, self.context.limits())?;
        Ok(permit)
    }

    pub(super) fn refusal_response(&self, refusal: &Refusal) -> Response<Body> {
        refusal.to_response(&self.request, &self.context.endpoint.metadata)
    }
}
