//! One request for approval, with what one person may see of it and do about it.

use std::sync::Arc;

use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Ending, HoldReason, ListedRequest, Request, State, Vote, Voters};
use serde::Serialize;

use super::approver::is_named;
use super::{LabelView, Operator};
use crate::error::ConsoleError;

pub(super) const UNREADABLE_ARGUMENTS: &str =
    "Its arguments cannot be read; replicas must share one keys_file.";
/// A list leaves out longer arguments. They are read, and decided on, one request at a time.
const MAX_ARGUMENTS_IN_LIST: usize = 2000;

/// How much of a request is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Whole,
    InList,
}

/// A request as one person may see it.
#[derive(Debug, Serialize)]
pub(crate) struct ApprovalView {
    pub(crate) id: String,
    pub(crate) state: State,
    /// Whether the request has expired, or a later one for the same call has replaced it.
    pub(crate) is_past: bool,
    pub(crate) server: String,
    pub(crate) target: String,
    pub(crate) user: String,
    pub(crate) user_name: Option<String>,
    pub(crate) client: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) rules: Vec<String>,
    /// Why each rule held the call. The conditions are the policy's text, so only approvers and
    /// auditors get them.
    pub(crate) reasons: Vec<HoldReason>,
    /// How many more approvals the most demanding rule needs.
    pub(crate) lacking: usize,
    /// Whether the approvals meet all of the request's rules as those stand today.
    pub(crate) has_enough_approvals: bool,
    /// Who has yet to approve, in words. It is empty once the request is settled.
    pub(crate) waits_for: String,
    pub(crate) votes: Vec<VoteView>,
    pub(crate) withdrawals: Vec<Vote>,
    /// How the approved call ended, or why the last attempt to send it failed.
    pub(crate) ending: Option<Ending>,
    pub(crate) call_id: String,
    pub(crate) created: String,
    /// The time of the last vote or withdrawal, or else `created`.
    pub(crate) changed: String,
    pub(crate) expires: String,
    pub(crate) is_repeat: bool,
    pub(crate) repeats: Option<String>,
    /// The labels that the caller had when it asked, where a rule about the call read them.
    pub(crate) labels: Vec<LabelView>,
    #[serde(flatten)]
    pub(crate) call: CallView,
    /// The reason why this person cannot decide now, if there is one.
    pub(crate) cannot_decide: Option<String>,
    /// Whether this person's approval would bring the call closer to running.
    pub(crate) needs_you: bool,
    /// Whether this person's vote approves, if they have voted.
    #[serde(skip)]
    pub(crate) own_vote: Option<bool>,
    #[serde(skip)]
    pub(crate) can_withdraw: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct VoteView {
    #[serde(flatten)]
    pub(crate) vote: Vote,
    /// Why an approval that the call may still need does not count.
    pub(crate) not_counted: Option<&'static str>,
}

/// What only a request's approvers and its own user get, and only while it is pending.
#[derive(Debug, Default, Serialize)]
pub(crate) struct CallView {
    /// The arguments as JSON text, so that numbers stay exact.
    pub(crate) arguments: Option<String>,
    /// The length of `arguments`, also where a list leaves them out.
    pub(crate) arguments_size: Option<usize>,
    #[serde(skip)]
    pub(crate) preview: Vec<(String, String)>,
    /// Why the call would be refused even with its approval, in whole sentences.
    pub(crate) warnings: Vec<String>,
}

impl Operator {
    pub(super) async fn approval_views(
        &self,
        requests: Vec<ListedRequest>,
    ) -> Result<Vec<ApprovalView>, ConsoleError> {
        let mut views = Vec::new();
        for listed in requests {
            views.push(self.approval_view(listed, Detail::InList).await?);
        }
        Ok(views)
    }

    pub(super) async fn approval_view(
        &self,
        listed: ListedRequest,
        detail: Detail,
    ) -> Result<ApprovalView, ConsoleError> {
        let call = self.call_view(&listed.request, detail).await?;
        Ok(self.approval_view_with(listed, call))
    }

    pub(super) async fn call_view(
        &self,
        request: &Request,
        detail: Detail,
    ) -> Result<CallView, ConsoleError> {
        let mut call = CallView::default();
        let rules = self.rules_of(request);
        let person = self.as_approver(request, &rules);
        let may_read = request.is_for(&person) || is_named(request, &rules, &person);
        if request.state != State::Pending || !may_read {
            return Ok(call);
        }
        let is_too_long = |size: &usize| detail == Detail::InList && *size > MAX_ARGUMENTS_IN_LIST;
        call.arguments_size = request.arguments_size.filter(is_too_long);
        if call.arguments_size.is_none() {
            let arguments = request.arguments(self.store(), self.keys()).await?;
            call.arguments_size = arguments.as_ref().map(String::len);
            call.arguments = arguments.filter(|json| !is_too_long(&json.len()));
        }
        if let Some(details) = request.details(self.store(), self.keys()).await? {
            if let (Some(arguments), Some(saved)) = (&call.arguments, details.saved_call()) {
                call.warnings = self.refusal_warnings(request, &saved, arguments).await;
            }
            call.preview = details.preview;
        }
        Ok(call)
    }

    pub(super) fn approval_view_with(&self, listed: ListedRequest, call: CallView) -> ApprovalView {
        let ListedRequest {
            mut request,
            ending,
            is_past,
        } = listed;
        let voters = self.voters();
        let rules = self.rules_of(&request);
        let person = self.as_approver(&request, &rules);
        let cannot_decide = match self.check_can_decide(&request, &rules) {
            Err(error) => Some(error.message),
            Ok(()) if call.arguments_size.is_none() => Some(UNREADABLE_ARGUMENTS.to_owned()),
            Ok(()) => None,
        };
        if !self.is_auditor() && !is_named(&request, &rules, &person) {
            for reason in &mut request.reasons {
                reason.conditions.clear();
            }
        }
        let mut waits_for = String::new();
        if request.state == State::Pending {
            waits_for = request.waits_for(&rules, voters);
        }
        let is_open = !is_past && matches!(request.state, State::Pending | State::Approved);
        let vote_view = |vote: &Vote| VoteView {
            vote: vote.clone(),
            not_counted: if is_open {
                why_not_counted(vote, &request, &rules, voters)
            } else {
                None
            },
        };
        let missing_approvals = rules
            .iter()
            .map(|rule| request.missing_approvals(rule, voters));
        ApprovalView {
            lacking: missing_approvals.max().unwrap_or_default(),
            has_enough_approvals: request.has_enough_approvals(&rules, voters),
            needs_you: cannot_decide.is_none() && request.needs(&person, &rules, voters),
            own_vote: request.vote_of(&person).map(|vote| vote.approves),
            can_withdraw: !is_past && self.check_can_withdraw(&request, &person).is_ok(),
            votes: request.votes.iter().map(vote_view).collect(),
            changed: request.last_change().to_owned(),
            expires: request.expiry(),
            labels: request.labels.iter().map(LabelView::from).collect(),
            id: request.id,
            state: request.state,
            server: request.server,
            target: request.target,
            user: request.user,
            user_name: request.user_name,
            client: request.client,
            agent: request.agent,
            rules: request.rules,
            reasons: request.reasons,
            withdrawals: request.withdrawals,
            call_id: request.call_id,
            created: request.created,
            is_repeat: request.is_repeat,
            repeats: request.repeats,
            is_past,
            waits_for,
            ending,
            call,
            cannot_decide,
        }
    }
}

/// Returns `None` if the vote counts under one of `rules`.
fn why_not_counted(
    vote: &Vote,
    request: &Request,
    rules: &[Arc<Approval>],
    voters: Voters<'_>,
) -> Option<&'static str> {
    if rules
        .iter()
        .any(|rule| request.accepts(rule, &vote.by, voters))
    {
        None
    } else if voters.is_blocked(&vote.by) {
        Some("they are blocked")
    } else {
        Some("the policy no longer names them")
    }
}
