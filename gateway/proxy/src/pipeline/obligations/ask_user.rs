//! Asking a held call's own user through their client, so that the model need not repeat the call.
//!
//! Nothing here lets a call through. It only brings a vote into the store, and waits for one.

use std::time::Duration;

use mcp_pep_state::approval::{
    Approver, ClientModes, Elicitation, ElicitationMode, ElicitationTicket, Request, State,
    StoredRequest,
};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store;
use tokio::time::Instant;

use super::Fulfilment;
use super::rounds::invalid_ticket;
use crate::pipeline::draft::Draft;
use crate::pipeline::elicitation::{
    Answer, Choice, MAX_ROUNDS, Question, ROUND_LENGTH, can_ask_during, messages,
};
use crate::pipeline::{client_modes, user_answer};
use crate::refusal::Refusal;

enum WaitOutcome {
    /// The user has voted. This is the request as it is now.
    Voted(Box<Request>),
    TimedOut,
    /// The user dismissed the question, or the call was cancelled, replaced or overtaken.
    Ended,
}

impl Fulfilment<'_> {
    /// Returns the request about which the user was asked, if they were.
    pub(super) async fn ask_user(
        &mut self,
        fingerprint: &str,
        arguments: &str,
        draft: &Draft,
    ) -> Result<Option<Request>, Refusal> {
        if let Some(answer) = &draft.own_answer
            && let Some(request) = self.resume(fingerprint, answer).await?
        {
            return Ok(Some(request));
        }
        let modes = self.client_modes(draft).await?;
        if modes.is_empty() {
            return Ok(None);
        }
        let opened = self
            .prepare_question(fingerprint, arguments, modes, draft)
            .await?;
        let Some((request, mode)) = opened else {
            return Ok(None);
        };
        let ticket = self.ticket(&request, mode, None);
        let sealed = self.seal(&ticket)?;
        let question = match mode {
            ElicitationMode::Form => Question::form(&request, arguments, self.rule_message()),
            ElicitationMode::Url => {
                let url = self.call.context.endpoint.common.approval_url(&request.id);
                Question::link(&request, url, self.rule_message())
            }
        };
        if self.call.stateless {
            let members = messages::input_required(Some(&question), &sealed);
            return Err(self.input_required(&request, members));
        }
        self.send(question.as_request(&sealed, &ticket.call_id));
        let give_up_at = self.call.context.started + self.longest_wait();
        let waited = self.wait_for_vote(&ticket, give_up_at).await;
        match (mode, &waited) {
            (ElicitationMode::Url, Ok(WaitOutcome::Voted(_))) => {
                self.send(messages::completed(&ticket.call_id));
            }
            (ElicitationMode::Url, _) => {}
            (ElicitationMode::Form, Ok(WaitOutcome::Voted(voted)))
                if voted.has_vote_of(&voted.user_in_client()) => {}
            (ElicitationMode::Form, _) => self.send(messages::cancelled(&sealed)),
        }
        match waited? {
            WaitOutcome::Voted(request) => Ok(Some(*request)),
            WaitOutcome::TimedOut | WaitOutcome::Ended => Err(self.refusal_for(&request)),
        }
    }

    /// The modes in which this call can ask.
    async fn client_modes(&self, draft: &Draft) -> Result<ClientModes, StoreError> {
        let can_ask = can_ask_during(self.message.method);
        let mut rules = self.obligations.approvals.iter();
        if !can_ask || !rules.any(|rule| rule.only_self || rule.allow_self) {
            return Ok(ClientModes::default());
        }
        client_modes::usable(self.call, draft).await
    }

    /// Finds or makes the call's request, and makes this copy of the call the one that asks.
    /// Returns `None` if there is nothing that the client could ask its user.
    async fn prepare_question(
        &mut self,
        fingerprint: &str,
        arguments: &str,
        modes: ClientModes,
        draft: &Draft,
    ) -> Result<Option<(Request, ElicitationMode)>, Refusal> {
        let store = self.call.context.store();
        loop {
            let stored = match StoredRequest::for_call(store, fingerprint).await? {
                Some(stored) if stored.request.state == State::Rejected => return Ok(None),
                Some(stored) if self.is_approved_for_this_call(&stored.request) => return Ok(None),
                Some(stored) if self.is_pending_for_this_call(&stored.request) => stored,
                earlier => {
                    let request = self.new_request(fingerprint, arguments);
                    if self.mode_for(&request, arguments, modes).is_none() {
                        return Ok(None);
                    }
                    match self
                        .store_new_request(fingerprint, arguments, earlier)
                        .await?
                    {
                        Some(request) => request.stored(),
                        None => continue,
                    }
                }
            };
            let Some(mode) = self.mode_for(&stored.request, arguments, modes) else {
                return Ok(None);
            };
            let cancel_key = self.message.id.filter(|_| !self.call.stateless);
            let cancel_key = cancel_key.map(|id| user_answer::cancel_key(self.call, draft, id));
            if self.take_over(&stored, cancel_key).await? {
                return Ok(Some((stored.request, mode)));
            }
        }
    }

    /// Makes this copy of the call the one that waits. Returns false if the request has changed.
    async fn take_over(
        &self,
        stored: &StoredRequest,
        cancel_key: Option<String>,
    ) -> Result<bool, StoreError> {
        let context = self.call.context;
        let elicitation = Elicitation {
            call_id: context.call_id.to_string(),
            cancel_key,
            is_answered: false,
        };
        stored
            .set_elicitation(context.store(), Some(elicitation))
            .await
    }

    /// A form is used only where it settles all that the user alone can approve.
    fn mode_for(
        &self,
        request: &Request,
        arguments: &str,
        modes: ClientModes,
    ) -> Option<ElicitationMode> {
        let mut rules = self.obligations.approvals.iter();
        let is_form_enough = rules.all(|rule| rule.in_client || !rule.only_self);
        // A token that a client got for itself has no person behind it who could be asked.
        let has_person = request.client.as_ref() != Some(&request.user);
        if modes.form
            && has_person
            && is_form_enough
            && Question::fits_a_form(arguments)
            && self.waits_for_user(request, ElicitationMode::Form)
        {
            return Some(ElicitationMode::Form);
        }
        // The specification lets a link be completed only by the user who was sent to it.
        (modes.url && self.waits_for_user(request, ElicitationMode::Url))
            .then_some(ElicitationMode::Url)
    }

    /// Whether the request lacks a vote that its user could give in this mode.
    fn waits_for_user(&self, request: &Request, mode: ElicitationMode) -> bool {
        let caller = &self.call.caller.identity.caller;
        let user = match mode {
            ElicitationMode::Form => request.user_in_client(),
            ElicitationMode::Url => Approver {
                roles: caller.roles.clone().unwrap_or_default(),
                // The user is the caller, and so shares every claim of the request.
                same: request.claims.in_common_with(&request.claims),
                in_client: false,
                ..request.user_in_client()
            },
        };
        request.needs(&user, &self.obligations.approvals, self.voters())
    }

    /// Goes on from the client's answer to an `input_required`. Returns `None` if that answer's
    /// request has expired or been used, so that the user must be asked anew.
    async fn resume(
        &mut self,
        fingerprint: &str,
        answer: &Answer,
    ) -> Result<Option<Request>, Refusal> {
        let ticket = &answer.ticket;
        if !ticket.is_for_call(fingerprint) {
            return Err(invalid_ticket().into());
        }
        let context = self.call.context;
        let stored = StoredRequest::with_id(context.store(), &ticket.request_id).await?;
        let Some(stored) = stored.filter(|stored| self.is_pending_for_this_call(&stored.request))
        else {
            return Ok(None);
        };
        let waits = ticket.mode == ElicitationMode::Url
            && (answer.choice == Choice::Accept || ticket.waits_until.is_some());
        if !waits {
            answer.apply(context).await?;
            return Ok(Some(stored.request));
        }
        if !ticket.is_open_in(&stored.request) || !self.take_over(&stored, None).await? {
            return Ok(Some(stored.request));
        }

        let longest = self.longest_wait();
        let until = ticket.waits_until.unwrap_or(store::after(longest));
        let left = Duration::from_millis(until.saturating_sub(store::now()).max(0).unsigned_abs());
        // A long wait has longer rounds, so that it needs no more of them.
        let round = ROUND_LENGTH
            .max(longest / u32::from(MAX_ROUNDS))
            .min(longest);
        let ticket = self.ticket(&stored.request, ElicitationMode::Url, Some(until));
        let give_up_at = context.started + left.min(round);
        match self.wait_for_vote(&ticket, give_up_at).await? {
            WaitOutcome::Voted(request) => Ok(Some(*request)),
            WaitOutcome::TimedOut if left > round => {
                let members = messages::input_required(None, &self.seal(&ticket)?);
                Err(self.input_required(&stored.request, members))
            }
            WaitOutcome::TimedOut | WaitOutcome::Ended => Err(self.refusal_for(&stored.request)),
        }
    }

    async fn wait_for_vote(
        &self,
        ticket: &ElicitationTicket,
        give_up_at: Instant,
    ) -> Result<WaitOutcome, Refusal> {
        let store = self.call.context.store();
        while self.wait_for_next_poll(give_up_at).await? {
            let stored = StoredRequest::with_id(store, &ticket.request_id).await?;
            let request = match stored {
                Some(stored) if ticket.find_in(&stored.request).is_some() => stored.request,
                _ => break,
            };
            if request.state == State::Used {
                break;
            }
            if !self.waits_for_user(&request, ticket.mode) {
                return Ok(WaitOutcome::Voted(Box::new(request)));
            }
            if Instant::now() >= give_up_at {
                return Ok(WaitOutcome::TimedOut);
            }
        }
        Ok(WaitOutcome::Ended)
    }

    /// The rules' `wait`, if any has one. The call keeps half of its time in which to run.
    fn longest_wait(&self) -> Duration {
        let half = self.call.deadline.timeout() / 2;
        let waits = self.obligations.approvals.iter().map(|rule| rule.wait);
        match waits.max() {
            Some(wait) if !wait.is_zero() => wait.min(half),
            _ => half,
        }
    }

    fn ticket(
        &self,
        request: &Request,
        mode: ElicitationMode,
        waits_until: Option<i64>,
    ) -> ElicitationTicket {
        ElicitationTicket {
            request_id: request.id.clone(),
            call_id: self.call.context.call_id.to_string(),
            mode,
            waits_until,
        }
    }

    fn seal(&self, ticket: &ElicitationTicket) -> Result<String, StoreError> {
        let sealed = ticket.seal(self.call.context.keys(), self.call.owner());
        sealed.ok_or(StoreError::Unavailable)
    }

    fn send(&self, message: String) {
        if let Some(stream) = &self.call.stream {
            stream.send(self.recorder.request(), &message);
        }
    }

    fn input_required(&mut self, request: &Request, members: String) -> Refusal {
        let mut refusal = self.refusal_for(request);
        if let Refusal::ApprovalPending(pending) = &mut refusal {
            pending.input_required = Some(members);
        }
        refusal
    }
}
