//! A client's answer to the gateway's question, and the vote that it may be.

use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, Record, Text};
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_common::id::unique_id;
use mcp_pep_state::approval::{ElicitationMode, ElicitationTicket, StoredRequest, Vote};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::{Mode, Step};
use mcp_pep_wire::json::Value;
use tokio::time::Instant;

use super::messages::FIELD;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;

const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pipeline) enum Choice {
    /// The user approved in the form, or agreed to open the link.
    Accept,
    Decline,
    /// The user chose nothing, or the client failed.
    Dismiss,
}

pub(in crate::pipeline) struct Answer {
    pub(in crate::pipeline) ticket: ElicitationTicket,
    pub(in crate::pipeline) choice: Choice,
}

impl Answer {
    /// `result` is the elicitation's result. A form that is sent without its tick decides nothing.
    pub(in crate::pipeline) fn read(ticket: ElicitationTicket, result: Option<Value<'_>>) -> Self {
        let action = result.and_then(|result| result.get("action")?.text());
        let field = result.and_then(|result| result.at(&["content", FIELD]));
        let is_ticked = field.is_some_and(|field| field.raw() == "true");
        let choice = match action.as_deref() {
            Some("accept") if is_ticked || ticket.mode == ElicitationMode::Url => Choice::Accept,
            Some("decline") => Choice::Decline,
            _ => Choice::Dismiss,
        };
        Self { ticket, choice }
    }

    /// Brings the answer into the store. It is ignored unless its ticket is still open. Only the
    /// answer to a form can be a vote.
    pub(in crate::pipeline) async fn apply(&self, context: &RequestContext) -> Result<(), Refusal> {
        let store = context.store();
        loop {
            let stored = StoredRequest::with_id(store, &self.ticket.request_id).await?;
            let Some(stored) = stored.filter(|stored| self.ticket.is_open_in(&stored.request))
            else {
                return Ok(());
            };
            let is_applied = match (self.ticket.mode, self.choice) {
                (ElicitationMode::Url, Choice::Accept) => true,
                (ElicitationMode::Form, Choice::Accept) => vote(context, &stored, true).await?,
                (ElicitationMode::Form, Choice::Decline) => vote(context, &stored, false).await?,
                _ => stored.set_elicitation(store, None).await?,
            };
            if is_applied {
                return Ok(());
            }
        }
    }
}

/// Casts the user's vote. Returns false if another change to the request came first.
async fn vote(
    context: &RequestContext,
    stored: &StoredRequest,
    approves: bool,
) -> Result<bool, Refusal> {
    let mut request = stored.request.clone();
    let rules = request.rules_in(context.policy());
    let has_policy_changed =
        rules.len() < request.rules.len() || !rules.iter().any(|rule| rule.in_client);
    if has_policy_changed {
        return Ok(stored.set_elicitation(context.store(), None).await?);
    }
    let user = request.user_in_client();
    let record = ActionRecord {
        via: user.via(),
        act_id: unique_id(),
        issuer: Text::from(&user.issuer),
        user: Text::from(&user.user),
        ..request.vote_record(approves)
    };
    let vote = Vote {
        approves,
        by: user,
        time: format!("{:.0}", Timestamp::now()),
        reason: String::new(),
    };
    request.add_vote(vote, &rules, context.voters());
    if let Some(elicitation) = &mut request.elicitation {
        elicitation.is_answered = true;
    }
    // A task of its own finishes the records, even if the client hangs up.
    let steps = request.replace_steps(Some(stored));
    let voting = tokio::spawn(apply_recorded(context.clone(), steps, record));
    voting.await.map_err(|_| StoreError::Unavailable)?
}

/// Writes the same records as a vote in the console does: one before the store is changed, and
/// one afterwards.
async fn apply_recorded(
    context: RequestContext,
    steps: Vec<Step>,
    vote: ActionRecord,
) -> Result<bool, Refusal> {
    let trail = &context.services().trail;
    if !trail.is_healthy() {
        return Err(TrailUnavailable.into());
    }
    let act = ActionRecord {
        act: Some("approval".into()),
        ..vote.clone()
    };
    let seq = trail.append(&Record::ActBegun(Box::new(act.clone())));
    let failed = |cause: String| {
        let detail = Some(cause.into());
        Record::ActFailed(Box::new(ActionRecord { detail, ..act }))
    };
    if trail
        .commit(seq, Instant::now() + RECORD_TIMEOUT)
        .await
        .is_err()
    {
        trail.append(&failed("the audit trail could not be written".to_owned()));
        return Err(TrailUnavailable.into());
    }
    let cast = |result: &str| {
        let result = Some(result.into());
        Record::Approval(Box::new(ActionRecord { result, ..vote }))
    };
    let applied = context.store().apply(steps, Mode::Commit).await;
    let seq = trail.append(&match applied {
        Ok(Ok(())) => cast("done"),
        Ok(Err(_)) => failed("another change came first".to_owned()),
        Err(StoreError::Timeout) => cast("uncertain"),
        Err(outage) => failed(format!("the gateway {outage}")),
    });
    trail
        .commit(seq, Instant::now() + RECORD_TIMEOUT)
        .await
        .ok();
    Ok(applied?.is_ok())
}
