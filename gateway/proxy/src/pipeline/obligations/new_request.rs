//! Making the request for a call's approval, with all that its approvers are shown.

use std::time::Duration;

use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_common::id::unique_id;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{Context, Denial, History, SavedCall};
use mcp_pep_state::approval::{
    CallDetails, CallerArchive, HoldReason, Request, State, StoredRequest,
};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::LabelEntry;
use mcp_pep_state::store::{self, Applied, Mode, Step};
use mcp_pep_wire::Subject;

use super::{Fulfilment, approval_rules};
use crate::pipeline::history;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;

const RETRY_WHEN_QUEUE_IS_FULL: Duration = Duration::from_secs(60);
/// How many parts of one rule's condition a request keeps.
const MAX_CONDITIONS: usize = 8;

impl Fulfilment<'_> {
    /// Stores a new request, and announces it. Returns `None` if another copy of the call asked first.
    pub(super) async fn store_new_request(
        &mut self,
        fingerprint: &str,
        arguments: &str,
        earlier: Option<StoredRequest>,
    ) -> Result<Option<Request>, Refusal> {
        let context = self.call.context;
        let limits = context.limits();
        if arguments.len() > limits.approval_size {
            return Err(Denial::InvalidArgument {
                rule: self
                    .obligations
                    .approvals
                    .first()
                    .map(|approval| approval.rule.clone()),
                argument: "arguments".into(),
                expected: format!(
                    "at most {} bytes, for a person to review",
                    limits.approval_size
                ),
                fails_only_schema: false,
            }
            .into());
        }
        if !context.services().trail.is_healthy() {
            return Err(TrailUnavailable.into());
        }
        // Nobody is asked about a call that the budget would refuse anyway.
        self.check_budgets().await?;

        let mut request = self.new_request(fingerprint, arguments);
        request.reasons = self.hold_reasons().await?;
        let archive = CallerArchive::read(context.store(), &request.queue).await?;
        request.repeats = match &earlier {
            // Version 0.1.0 has not archived the requests that it used.
            Some(earlier) if earlier.request.state == State::Used => {
                Some(earlier.request.id.clone())
            }
            _ => archive.last_sent(fingerprint).map(str::to_owned),
        };
        request.is_repeat = request.repeats.is_some();

        let mut steps = request.replace_steps(earlier.as_ref());
        let creation = request.creation_steps(arguments, context.keys(), limits.pending_approvals);
        steps.extend(creation.ok_or(StoreError::Unavailable)?);
        let details = request.details_step(&self.details(arguments), context.keys());
        steps.push(details.ok_or(StoreError::Unavailable)?);
        steps.extend(archive.eviction_steps());

        // From here on the request may exist, so its call is recorded even if the client hangs up.
        self.recorder.set_needs_own_record(true);
        let approvers = request.waits_for(&self.obligations.approvals, self.voters());
        let storing = store_and_announce(context.clone(), steps, request.clone(), approvers);
        let storing = tokio::spawn(storing);
        let applied = storing.await.map_err(|_| StoreError::Unavailable)??;
        self.recorder.set_needs_own_record(applied.is_ok());
        match applied {
            Ok(()) => Ok(Some(request)),
            // The first step expects the request that was read.
            Err(0) => Ok(None),
            Err(_) => Err(Refusal::RateLimited {
                limit: "limits.pending_approvals".into(),
                retry_after: RETRY_WHEN_QUEUE_IS_FULL,
            }),
        }
    }

    /// Returns a request with what is known of the call without reading the store.
    pub(super) fn new_request(&self, fingerprint: &str, arguments: &str) -> Request {
        let caller = &self.call.caller.identity.caller;
        let approvals = &self.obligations.approvals;
        let target = match &self.message.subject {
            Subject::Tool(name) | Subject::Prompt(name) => name,
            _ => &self.message.method_name,
        };
        let lifetime = approvals
            .iter()
            .map(|approval| approval.expires)
            .min()
            .unwrap_or_default();
        Request {
            id: format!("{fingerprint}-{}", unique_id().get(..8).unwrap_or_default()),
            state: State::Pending,
            server: self.call.backend().settings.name.clone(),
            method: truncated(&self.message.method_name).into_owned(),
            target: truncated(target).into_owned(),
            issuer: caller.issuer.to_string(),
            user: caller.user.clone(),
            user_name: caller
                .display_name()
                .map(|name| truncated(&name).into_owned()),
            client: caller.client.clone(),
            agent: caller.agent.clone(),
            claims: self.shared_claims(),
            rules: approval_rules(self.obligations),
            reasons: Vec::new(),
            votes: Vec::new(),
            withdrawals: Vec::new(),
            elicitation: None,
            call_id: self.call.context.call_id.to_string(),
            created: format!("{:.0}", self.call.now),
            expires: store::after(lifetime),
            is_repeat: false,
            repeats: None,
            arguments_size: Some(arguments.len()),
            labels: self
                .decision_details
                .map(|details| details.labels.iter().map(LabelEntry::parse).collect())
                .unwrap_or_default(),
            queue: Request::queue_of(self.call.owner()),
        }
    }

    /// Says why each rule holds the call.
    async fn hold_reasons(&self) -> Result<Vec<HoldReason>, StoreError> {
        let Some(target) = self.message.target() else {
            return Ok(Vec::new());
        };
        let recalled = history::read_live(self.call).await?;
        let context = Context {
            history: recalled
                .as_ref()
                .map_or(History::not_read(), |recalled| &recalled.history),
            ..self.call.policy_context(self.call.now)
        };
        let policy = self.call.context.policy();
        let selection = policy.select(target, self.message.arguments);
        let mut reasons = Vec::new();
        for approval in &self.obligations.approvals {
            let met = selection.conditions_met(&approval.rule, &context);
            let met = met.iter().take(MAX_CONDITIONS);
            reasons.push(HoldReason {
                rule: approval.rule.clone(),
                message: approval.message.clone(),
                conditions: met.map(|text| truncated(text).into_owned()).collect(),
            });
        }
        Ok(reasons)
    }

    fn details(&self, arguments: &str) -> CallDetails {
        let context = self.call.policy_context(self.call.now);
        let target = self.message.target();
        let saved_call = target.map(|target| SavedCall::text(&context, target));
        CallDetails::new(arguments, saved_call.unwrap_or_default())
    }
}

async fn store_and_announce(
    context: RequestContext,
    steps: Vec<Step>,
    request: Request,
    approvers: String,
) -> Result<Applied, StoreError> {
    let applied = context.store().apply(steps, Mode::Commit).await?;
    let common = &context.endpoint.common;
    if applied.is_ok()
        && let Some(webhook) = &common.webhook
    {
        webhook.announce(&request, &common.approval_url(&request.id), &approvers);
    }
    Ok(applied)
}
