//! One request's endpoint, client and id, and its access to the shared state.

use std::sync::Arc;

use compact_str::CompactString;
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
use mcp_pep_state::store::Store;
use tokio::time::Instant;

use super::Proxy;
use crate::backend::Backend;
use crate::endpoint::{Endpoint, Member};
use crate::services::Services;
use crate::settings::Limits;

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

    /// Keeps the client's connection from being closed as stalled while this request may run.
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
