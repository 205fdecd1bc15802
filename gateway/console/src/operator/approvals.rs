//! The queue of approvals, and deciding on them.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, Text};
use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Request, State, Stored, Vote};
use mcp_pep_state::store;
use serde::Serialize;

use super::action::AdminActionKind;
use super::{Operator, Paged};
use crate::error::ConsoleError;

const UNREADABLE_ARGUMENTS: &str =
    "Its arguments cannot be read; replicas must share one keys_file.";
const PAGE_SIZE: usize = 200;
/// A list leaves out longer arguments. They are read, and decided on, one request at a time.
const MAX_ARGUMENTS_IN_LIST: usize = 2000;
const MAX_WAITING_IN_QUEUE: usize = 50;
const MAX_SETTLED_IN_QUEUE: usize = 20;

/// What the console's first page shows.
pub(crate) struct Queue {
    pub(crate) waiting_count: usize,
    /// Those that this person can decide on come first.
    pub(crate) waiting: Vec<ApprovalView>,
    /// The last to be settled comes first.
    pub(crate) settled: Vec<ApprovalView>,
}

/// A request's arguments, as far as one person is shown them.
enum Arguments {
    Shown(String),
    /// They are this many bytes long.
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
    pub(crate) votes: Vec<Vote>,
    pub(crate) call_id: String,
    pub(crate) created: String,
    pub(crate) expires: String,
    pub(crate) is_repeat: bool,
    /// JSON text, so that numbers stay exact. Only while pending, for its approvers and its own user.
    pub(crate) arguments: Option<String>,
    /// The length of `arguments`, also where a list leaves them out.
    pub(crate) arguments_size: Option<usize>,
    /// `None` if this person can decide now.
    pub(crate) cannot_decide: Option<String>,
}

impl Operator {
    /// The request's rules as they stand today. Fewer than it names if a reload took some away.
    fn rules_of(&self, request: &Request) -> Vec<Arc<Approval>> {
        let Some(policy) = self.services.policy_of(&request.server) else {
            return Vec::new();
        };
        let rules = policy.approvals();
        rules
            .filter(|rule| request.rules.contains(&rule.rule))
            .cloned()
            .collect()
    }

    fn is_party_to(&self, request: &Request) -> bool {
        (request.user == self.user && request.issuer == self.console.config.issuer)
            || self
                .rules_of(request)
                .iter()
                .any(|rule| rule.names(&self.user, &self.roles))
    }

    fn check_can_decide(
        &self,
        request: &Request,
        rules: &[Arc<Approval>],
    ) -> Result<(), ConsoleError> {
        let conflict = |why: &str| Err(ConsoleError(StatusCode::CONFLICT, why.into()));
        if request.state != State::Pending {
            conflict("This request is already settled.")
        } else if rules.len() < request.rules.len() {
            conflict("The policy has changed since this request; the agent must call again.")
        } else if !rules.iter().any(|rule| rule.names(&self.user, &self.roles)) {
            Err(ConsoleError::forbidden(
                "You are not one of this request's approvers.",
            ))
        } else if !rules
            .iter()
            .any(|rule| request.accepts(rule, &self.user, &self.roles))
        {
            Err(ConsoleError::forbidden(
                "This call is made for you, so someone else must decide on it.",
            ))
        } else if request.votes.iter().any(|vote| vote.user == self.user) {
            conflict("You have approved this; it waits for someone else.")
        } else {
            Ok(())
        }
    }

    async fn arguments(
        &self,
        request: &Request,
        max_bytes: usize,
    ) -> Result<Arguments, ConsoleError> {
        if request.state != State::Pending || !self.is_party_to(request) {
            return Ok(Arguments::Unavailable);
        }
        if let Some(size) = request.arguments_size.filter(|size| *size > max_bytes) {
            return Ok(Arguments::Omitted(size));
        }
        Ok(
            match request
                .arguments(&self.services.state.store, &self.console.context.keys)
                .await?
            {
                Some(json) if json.len() > max_bytes => Arguments::Omitted(json.len()),
                Some(json) => Arguments::Shown(json),
                None => Arguments::Unavailable,
            },
        )
    }

    fn view(&self, request: Request, arguments: Arguments) -> ApprovalView {
        let rules = self.rules_of(&request);
        let (arguments_size, arguments) = match arguments {
            Arguments::Shown(json) => (Some(json.len()), Some(json)),
            Arguments::Omitted(size) => (Some(size), None),
            Arguments::Unavailable => (None, None),
        };
        let unseen = || {
            arguments_size
                .is_none()
                .then(|| UNREADABLE_ARGUMENTS.to_owned())
        };
        let cannot_decide = self
            .check_can_decide(&request, &rules)
            .err()
            .map(|ConsoleError(_, why)| why)
            .or_else(unseen);
        let lacking = rules
            .iter()
            .map(|rule| request.lacking(rule, &self.console.config.issuer))
            .max()
            .unwrap_or_default();
        let expires = request.expiry();
        let Request {
            id,
            state,
            server,
            target,
            user,
            client,
            agent,
            rules,
            votes,
            call_id,
            created,
            is_repeat,
            ..
        } = request;
        ApprovalView {
            id,
            state,
            server,
            target,
            user,
            client,
            agent,
            rules,
            lacking,
            votes,
            call_id,
            created,
            expires,
            is_repeat,
            arguments,
            arguments_size,
            cannot_decide,
        }
    }

    /// The requests that this person may see, oldest first. Settled ones are kept until they would have expired.
    async fn requests(&self) -> Result<Vec<Request>, ConsoleError> {
        let mut requests = Stored::all(&self.services.state.store).await?;
        requests.retain(|request| self.is_auditor() || self.is_party_to(request));
        requests.sort_by_cached_key(cursor_of);
        Ok(requests)
    }

    async fn list(
        &self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Vec<ApprovalView>, ConsoleError> {
        let mut views = Vec::new();
        for request in requests {
            let arguments = self.arguments(&request, MAX_ARGUMENTS_IN_LIST).await?;
            views.push(self.view(request, arguments));
        }
        Ok(views)
    }

    pub(crate) async fn approvals(
        &self,
        with_settled: bool,
        start: Option<&str>,
    ) -> Result<Paged<ApprovalView>, ConsoleError> {
        let mut requests = self.requests().await?;
        requests.retain(|request| {
            (with_settled || request.state == State::Pending)
                && start.is_none_or(|start| *cursor_of(request) >= *start)
        });
        let next = requests.get(PAGE_SIZE).map(cursor_of);
        requests.truncate(PAGE_SIZE);
        Ok(Paged {
            items: self.list(requests).await?,
            next,
        })
    }

    pub(crate) async fn queue(&self) -> Result<Queue, ConsoleError> {
        let (mut waiting, mut settled): (Vec<_>, Vec<_>) = self
            .requests()
            .await?
            .into_iter()
            .partition(|request| request.state == State::Pending);
        let waiting_count = waiting.len();
        waiting.sort_by_cached_key(|request| {
            self.check_can_decide(request, &self.rules_of(request))
                .is_err()
        });
        waiting.truncate(MAX_WAITING_IN_QUEUE);
        settled.sort_by_cached_key(|request| {
            std::cmp::Reverse(request.votes.last().map(|vote| vote.time.clone()))
        });
        settled.truncate(MAX_SETTLED_IN_QUEUE);
        Ok(Queue {
            waiting_count,
            waiting: self.list(waiting).await?,
            settled: self.list(settled).await?,
        })
    }

    async fn find(&self, id: &str) -> Result<Stored, ConsoleError> {
        let gone = || {
            ConsoleError(
                StatusCode::NOT_FOUND,
                "There is no such request. It may have expired.".into(),
            )
        };
        let stored = Stored::with_id(&self.services.state.store, id)
            .await?
            .ok_or_else(gone)?;
        if self.is_auditor() || self.is_party_to(&stored.request) {
            Ok(stored)
        } else {
            Err(ConsoleError::forbidden(
                "You are not one of this request's approvers.",
            ))
        }
    }

    pub(crate) async fn approval(&self, id: &str) -> Result<ApprovalView, ConsoleError> {
        let request = self.find(id).await?.request;
        let arguments = self.arguments(&request, usize::MAX).await?;
        Ok(self.view(request, arguments))
    }

    pub(crate) async fn decide(
        &self,
        id: &str,
        approves: bool,
        reason: &str,
    ) -> Result<ApprovalView, ConsoleError> {
        let issuer = &self.console.config.issuer;
        loop {
            let stored = self.find(id).await?;
            let (mut request, rules) = (stored.request.clone(), self.rules_of(&stored.request));
            self.check_can_decide(&request, &rules)?;
            if approves
                && request
                    .arguments(&self.services.state.store, &self.console.context.keys)
                    .await?
                    .is_none()
            {
                // Unless another vote has just erased them.
                self.check_can_decide(&self.find(id).await?.request, &rules)?;
                return Err(ConsoleError(
                    StatusCode::CONFLICT,
                    UNREADABLE_ARGUMENTS.into(),
                ));
            }
            let roles = self
                .roles
                .iter()
                .filter(|role| rules.iter().any(|rule| rule.roles.contains(role)))
                .cloned()
                .collect();
            let time = format!("{:.0}", Timestamp::now());
            request.votes.push(Vote {
                approves,
                issuer: issuer.clone(),
                user: self.user.clone(),
                roles,
                time,
                reason: reason.to_owned(),
            });
            if !approves || request.satisfies(&rules, issuer) {
                request.state = if approves {
                    State::Approved
                } else {
                    State::Rejected
                };
                // The agent gets a full period to come back for the answer.
                request.expires = store::after(
                    rules
                        .iter()
                        .map(|rule| rule.expires)
                        .min()
                        .unwrap_or_default(),
                );
            }
            let details = ActionRecord {
                approval_id: Some(id.into()),
                asked_in: Some(Text::from(&request.call_id)),
                server: Some(Text::from(&request.server)),
                target: Some(Text::from(&request.target)),
                vote: Some(if approves { "approve" } else { "reject" }.into()),
                ..ActionRecord::default()
            };
            if self
                .apply_action(
                    AdminActionKind::Vote,
                    reason,
                    details,
                    request.replacing(Some(&stored)),
                )
                .await?
            {
                // The vote counts, whether or not the store answers again.
                let arguments = self
                    .arguments(&request, usize::MAX)
                    .await
                    .unwrap_or(Arguments::Unavailable);
                return Ok(self.view(request, arguments));
            }
        }
    }
}

fn cursor_of(request: &Request) -> String {
    format!("{}/{}", request.created, request.id)
}
