//! The requests for approval, as far as one person may see them.

use std::cmp::Reverse;
use std::sync::Arc;

use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Approver, Request, State, StoredRequest, Vote};
use serde::Serialize;

use super::{LabelView, Operator, Paged};
use crate::error::ConsoleError;

pub(super) const UNREADABLE_ARGUMENTS: &str =
    "Its arguments cannot be read; replicas must share one keys_file.";
const PAGE_SIZE: usize = 200;
/// A list leaves out longer arguments. They are read, and decided on, one request at a time.
const MAX_ARGUMENTS_IN_LIST: usize = 2000;
const MAX_WAITING_IN_QUEUE: usize = 50;
const MAX_SETTLED_IN_QUEUE: usize = 20;

/// What the console's first page shows.
pub(crate) struct Queue {
    pub(crate) waiting_count: usize,
    /// The pending requests. Those that this person can decide on come first.
    pub(crate) waiting: Vec<ApprovalView>,
    /// The settled requests, the most recent first.
    pub(crate) settled: Vec<ApprovalView>,
}

/// A request's arguments, as far as one person is shown them.
pub(super) enum Arguments {
    Shown(String),
    /// The arguments are too long for a list. This is their length in bytes.
    Omitted(usize),
    Unavailable,
}

/// A request as one person may see it.
#[derive(Debug, Serialize)]
pub(crate) struct ApprovalView {
    pub(crate) id: String,
    pub(crate) state: State,
    pub(crate) server: String,
    pub(crate) target: String,
    pub(crate) user: String,
    pub(crate) client: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) rules: Vec<String>,
    /// How many more approvals the most demanding rule needs.
    pub(crate) lacking: usize,
    /// Who has yet to approve, in words. It is empty once the request is settled.
    pub(crate) waits_for: String,
    pub(crate) votes: Vec<Vote>,
    pub(crate) call_id: String,
    pub(crate) created: String,
    pub(crate) expires: String,
    pub(crate) is_repeat: bool,
    /// The labels that the caller had when it asked, where a rule about the call read them.
    pub(crate) labels: Vec<LabelView>,
    /// The arguments as JSON text, so that numbers stay exact. Only the request's approvers and
    /// its own user get them, and only while it is pending.
    pub(crate) arguments: Option<String>,
    /// The length of `arguments`, also where a list leaves them out.
    pub(crate) arguments_size: Option<usize>,
    /// The reason why this person cannot decide now, if there is one.
    pub(crate) cannot_decide: Option<String>,
}

impl Operator {
    pub(crate) async fn approval(&self, id: &str) -> Result<ApprovalView, ConsoleError> {
        let request = self.find_request(id).await?.request;
        let arguments = self.arguments(&request, usize::MAX).await?;
        Ok(self.approval_view(request, arguments))
    }

    pub(crate) async fn approvals(
        &self,
        with_settled: bool,
        start: Option<&str>,
    ) -> Result<Paged<ApprovalView>, ConsoleError> {
        let mut requests = self.visible_requests().await?;
        if !with_settled {
            requests.retain(is_pending);
        }
        if let Some(start) = start {
            requests.retain(|request| cursor_of(request).as_str() >= start);
        }
        let next = requests.get(PAGE_SIZE).map(cursor_of);
        requests.truncate(PAGE_SIZE);
        let items = self.approval_views(requests).await?;
        Ok(Paged { items, next })
    }

    pub(crate) async fn queue(&self) -> Result<Queue, ConsoleError> {
        let requests = self.visible_requests().await?;
        let (mut waiting, mut settled): (Vec<_>, Vec<_>) =
            requests.into_iter().partition(is_pending);
        let waiting_count = waiting.len();
        waiting.sort_by_cached_key(|request| {
            let rules = self.rules_of(request);
            let can_decide = self.check_can_decide(request, &rules).is_ok();
            Reverse(can_decide)
        });
        waiting.truncate(MAX_WAITING_IN_QUEUE);
        settled.sort_by_cached_key(|request| {
            let settled_at = request.votes.last().map(|vote| vote.time.clone());
            Reverse(settled_at)
        });
        settled.truncate(MAX_SETTLED_IN_QUEUE);
        Ok(Queue {
            waiting_count,
            waiting: self.approval_views(waiting).await?,
            settled: self.approval_views(settled).await?,
        })
    }

    /// Returns one request, if this person may see it.
    pub(super) async fn find_request(&self, id: &str) -> Result<StoredRequest, ConsoleError> {
        let Some(stored) = StoredRequest::with_id(self.store(), id).await? else {
            return Err(ConsoleError::not_found(
                "There is no such request. It may have expired.",
            ));
        };
        if !self.can_see(&stored.request) {
            return Err(not_an_approver());
        }
        Ok(stored)
    }

    /// Returns the requests that this person may see, oldest first. The store keeps a settled
    /// request until it expires.
    async fn visible_requests(&self) -> Result<Vec<Request>, ConsoleError> {
        let mut requests = StoredRequest::all(self.store()).await?;
        requests.retain(|request| self.can_see(request));
        requests.sort_by_cached_key(cursor_of);
        Ok(requests)
    }

    fn can_see(&self, request: &Request) -> bool {
        self.is_auditor() || self.is_requester_or_approver(request)
    }

    fn is_requester_or_approver(&self, request: &Request) -> bool {
        let rules = self.rules_of(request);
        let person = self.as_approver(request, &rules);
        request.is_for(&person) || rules.iter().any(|rule| request.names(rule, &person))
    }

    /// Returns what `rules` ask of this person, as it stands for this request.
    pub(super) fn as_approver(&self, request: &Request, rules: &[Arc<Approval>]) -> Approver {
        let mut roles = self.roles.clone();
        roles.retain(|role| rules.iter().any(|rule| rule.roles.contains(role)));
        Approver {
            issuer: self.issuer().to_owned(),
            user: self.user.clone(),
            roles,
            same: self.claims.in_common_with(&request.claims),
            has_callers_client: self.client.is_some()
                && (self.client == request.client || self.client == request.agent),
            in_client: false,
        }
    }

    /// Returns the request's rules as they stand today. A reload may have taken some away.
    pub(super) fn rules_of(&self, request: &Request) -> Vec<Arc<Approval>> {
        let Some(policy) = self.services.policy_of(&request.server) else {
            return Vec::new();
        };
        request.rules_in(&policy)
    }

    pub(super) async fn arguments(
        &self,
        request: &Request,
        max_bytes: usize,
    ) -> Result<Arguments, ConsoleError> {
        if !is_pending(request) || !self.is_requester_or_approver(request) {
            return Ok(Arguments::Unavailable);
        }
        if let Some(size) = request.arguments_size
            && size > max_bytes
        {
            return Ok(Arguments::Omitted(size));
        }
        match request.arguments(self.store(), self.keys()).await? {
            Some(json) if json.len() > max_bytes => Ok(Arguments::Omitted(json.len())),
            Some(json) => Ok(Arguments::Shown(json)),
            None => Ok(Arguments::Unavailable),
        }
    }

    async fn approval_views(
        &self,
        requests: Vec<Request>,
    ) -> Result<Vec<ApprovalView>, ConsoleError> {
        let mut views = Vec::new();
        for request in requests {
            let arguments = self.arguments(&request, MAX_ARGUMENTS_IN_LIST).await?;
            views.push(self.approval_view(request, arguments));
        }
        Ok(views)
    }

    pub(super) fn approval_view(&self, request: Request, arguments: Arguments) -> ApprovalView {
        let rules = self.rules_of(&request);
        let arguments_size = arguments.size();
        let cannot_decide = match self.check_can_decide(&request, &rules) {
            Err(error) => Some(error.message),
            Ok(()) if arguments_size.is_none() => Some(UNREADABLE_ARGUMENTS.to_owned()),
            Ok(()) => None,
        };
        let lacking = rules
            .iter()
            .map(|rule| request.lacking(rule, self.issuer()))
            .max()
            .unwrap_or_default();
        let mut waits_for = String::new();
        if is_pending(&request) {
            waits_for = request.waits_for(&rules, self.issuer());
        }
        let expires = request.expiry();
        ApprovalView {
            id: request.id,
            state: request.state,
            server: request.server,
            target: request.target,
            user: request.user,
            client: request.client,
            agent: request.agent,
            rules: request.rules,
            lacking,
            waits_for,
            votes: request.votes,
            call_id: request.call_id,
            created: request.created,
            expires,
            is_repeat: request.is_repeat,
            labels: request.labels.iter().map(LabelView::from).collect(),
            arguments: arguments.into_json(),
            arguments_size,
            cannot_decide,
        }
    }
}

impl Arguments {
    fn size(&self) -> Option<usize> {
        match self {
            Self::Shown(json) => Some(json.len()),
            Self::Omitted(size) => Some(*size),
            Self::Unavailable => None,
        }
    }

    fn into_json(self) -> Option<String> {
        match self {
            Self::Shown(json) => Some(json),
            Self::Omitted(_) | Self::Unavailable => None,
        }
    }
}

pub(super) fn not_an_approver() -> ConsoleError {
    ConsoleError::forbidden("You are not one of this request's approvers.")
}

fn is_pending(request: &Request) -> bool {
    request.state == State::Pending
}

/// Returns the text by which lists are sorted, and at which a page can start.
fn cursor_of(request: &Request) -> String {
    format!("{}/{}", request.created, request.id)
}
