//! The proxy of one process, and one request's place in it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use compact_str::CompactString;
use foldhash::HashMap;
use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::token::Identity;
use mcp_pep_common::id::unique_id;
use mcp_pep_common::net::Peer;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{CallSummary, Caller, Context, History, Label, Policy, Target};
use mcp_pep_state::approval::Voters;
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::{LabelSource, PersonHistory};
use mcp_pep_state::ownership::TaskOwners;
use mcp_pep_state::store::Store;
use tokio::time::Instant;

use crate::backend::Backend;
use crate::endpoint::{Endpoint, Member};
use crate::ids::OpenCalls;
use crate::in_flight::InFlightLimiter;
use crate::services::Services;
use crate::sessions::Sessions;
use crate::settings::Limits;

pub struct Proxy {
    pub services: Arc<Services>,
    /// The endpoints in force, by id. A call that lasts looks here to notice a reload.
    endpoints: ArcSwap<HashMap<String, Arc<Endpoint>>>,
    pub(crate) in_flight: Arc<InFlightLimiter>,
    pub(crate) tasks: TaskOwners,
    pub(crate) open_calls: Arc<OpenCalls>,
    pub(crate) sessions: Sessions,
}

impl Proxy {
    pub fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            endpoints: ArcSwap::default(),
            in_flight: Arc::default(),
            tasks: TaskOwners::default(),
            open_calls: Arc::default(),
            sessions: Sessions::default(),
        }
    }

    /// Call this before any request reaches the new endpoints.
    pub fn set_endpoints<'a>(&self, endpoints: impl Iterator<Item = &'a Arc<Endpoint>>) {
        let mut by_id = HashMap::default();
        let mut findings = Vec::new();
        for endpoint in endpoints {
            by_id.insert(endpoint.id.clone(), endpoint.clone());
            for member in endpoint.members.iter().flat_map(|members| &members.all) {
                by_id.insert(member.endpoint.id.clone(), member.endpoint.clone());
            }
            findings.extend(endpoint.backend.findings());
            endpoint.backend.credentials.use_state(&self.services.state);
        }
        self.services.state.track_findings(findings);
        self.endpoints.store(Arc::new(by_id));
    }

    /// Makes open streams check their access again. Call this once requests reach the new endpoints,
    /// since a client that is told of a changed list asks for it at once.
    pub fn recheck_streams(&self) {
        self.services.phase.send_modify(|_| {});
    }

    /// The endpoint that is in force under the id of `endpoint`, which may be itself.
    pub(crate) fn successor_of(&self, endpoint: &Endpoint) -> Option<Arc<Endpoint>> {
        self.endpoints.load().get(&endpoint.id).cloned()
    }

    /// Frees what the idle clients of aggregates left behind. It blocks.
    pub fn sweep(&self) {
        self.sessions.sweep();
    }

    /// Keeps the table of unanswered requests current, for as long as it is polled.
    pub async fn maintain_open_calls(self: Arc<Self>) {
        loop {
            self.open_calls
                .maintain(&self.services.state.store, &self.services.keys)
                .await;
        }
    }
}

/// What is fixed when a request arrives.
#[derive(Clone)]
pub struct RequestContext {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) peer: Arc<Peer>,
    pub(crate) call_id: CompactString,
    pub(crate) started: Instant,
    /// In a request that an aggregate makes of a member, this is the token that it has verified.
    verified: Option<Arc<Identity>>,
}

impl RequestContext {
    pub fn new(proxy: Arc<Proxy>, endpoint: Arc<Endpoint>, peer: Arc<Peer>) -> Self {
        let context = Self {
            proxy,
            endpoint,
            peer,
            call_id: unique_id(),
            started: Instant::now(),
            verified: None,
        };
        context.extend_connection();
        context
    }

    /// The context in which an aggregate hands this very request on to a member.
    pub(crate) fn forwarded_to(&self, member: &Member, identity: &Arc<Identity>) -> Self {
        let context = Self {
            proxy: self.proxy.clone(),
            endpoint: member.endpoint.clone(),
            peer: self.peer.clone(),
            call_id: self.call_id.clone(),
            started: self.started,
            verified: Some(identity.clone()),
        };
        context.extend_connection();
        context
    }

    /// The context of a further request to the same endpoint, which starts now.
    pub(crate) fn restarted(mut self) -> Self {
        self.call_id = unique_id();
        self.started = Instant::now();
        self.extend_connection();
        self
    }

    fn extend_connection(&self) {
        let timeout = self.backend().settings.timeout;
        let longest = timeout.max(self.limits().body_timeout);
        self.peer.extend_deadline(self.started + longest);
    }

    pub(crate) fn verified(&self) -> Option<&Arc<Identity>> {
        self.verified.as_ref()
    }

    /// Whether the request comes from an aggregate, and not straight from a client.
    pub(crate) fn is_from_aggregate(&self) -> bool {
        self.verified.is_some()
    }

    pub(crate) fn services(&self) -> &Services {
        &self.proxy.services
    }

    pub(crate) fn store(&self) -> &Store {
        &self.services().state.store
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.services().keys
    }

    pub(crate) fn voters(&self) -> Voters<'_> {
        let issuer = self.endpoint.common.approvers_issuer.as_deref();
        Voters {
            issuer: issuer.unwrap_or_default(),
            blocks: &self.services().state.blocks,
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.endpoint.common.limits
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.endpoint.backend
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.backend().settings.policy
    }

    pub(crate) fn shadow_policy(&self) -> Option<&Policy> {
        let (policy, _) = self.backend().settings.shadow.as_ref()?;
        Some(policy)
    }

    pub(crate) fn history_of(&self, caller: &Caller) -> PersonHistory<'_> {
        PersonHistory::new(self.store(), self.keys(), &caller.issuer, &caller.user)
    }

    /// Stores labels that the call of `summary` gives. This request is that call, or brings its result.
    pub(crate) async fn give_labels(
        &self,
        history: &PersonHistory<'_>,
        labels: &[Arc<Label>],
        summary: Option<&CallSummary>,
        context: &Context<'_>,
    ) -> Result<(), StoreError> {
        if labels.is_empty() {
            return Ok(());
        }
        let target = match summary.map(CallSummary::target) {
            Some(Target::Resource(_)) => "resources/read",
            Some(named) => named.name(),
            None => "a request from the server",
        };
        let given_by = LabelSource {
            server: self.backend().settings.name.clone(),
            target: truncated(target).into_owned(),
            call_id: self.call_id.to_string(),
            time: format!("{:.0}", context.now),
        };
        history.give(labels, context, &given_by).await
    }

    /// The context for filtering what the caller is shown. A decision needs the caller's history too.
    pub(crate) fn policy_context<'a>(
        &'a self,
        identity: &'a Identity,
        now: Timestamp,
    ) -> Context<'a> {
        Context {
            caller: &identity.caller,
            workload: self.peer.workload(),
            now,
            history: History::deferred(),
        }
    }
}
