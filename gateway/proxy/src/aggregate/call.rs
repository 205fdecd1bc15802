//! A call that has a session on one side or on both, from its sending to its answer or cancellation.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::response::Parts;
use http::{Response, StatusCode};
use mcp_pep_common::net::{Body, is_event_stream, json_response};
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{ObjectWriter, quoted};
use mcp_pep_wire::mirror;
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::translate::{InputRound, NextRound};

use super::client::MemberRequest;
use super::link::{Link, Revision};
use super::messages::{for_client, is_wanted, relay_own_event};
use super::mirrored::mirror_arguments;
use super::outcome::{Outcome, outcome_of, status_of};
use super::reader::{self, Events, RequestEvents};
use super::sink::{Sink, streaming_response};
use super::{name_hint, rounds};
use crate::in_flight::{MAX_UNCOUNTED_BYTES, Permit};
use crate::pipeline::take_refusal;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::sessions::Mailbox;

/// A client with a session may hang up first and cancel then, within this time.
const LATE_CANCELLATION: Duration = Duration::from_secs(10);

pub(super) struct Call {
    link: Link,
    /// The request, in the client's revision.
    body: Bytes,
    /// The JSON of the id under which the member knows the call.
    id: String,
    /// A client with a session cancels through this.
    cancellation: Option<Mailbox>,
    /// True once the member has answered, or has been told to stop.
    is_over: bool,
    /// A large request is kept for a repeat or a later round, and so counts until the call ends.
    permit: Option<Permit>,
}

/// What the client's stream starts from.
enum FirstRound {
    Finished(Outcome),
    /// The stream of the client's own session with the member, whose event ids the client gets.
    OwnEvents(Events),
    Events(Box<RequestEvents>),
}

impl Call {
    pub(super) fn new(link: Link, body: Bytes, cancellation: Option<Mailbox>) -> Self {
        // Where several clients share the session with the member, their ids could be equal.
        let id = match &link.client.request.id {
            Some(id) if link.has_own_session() => id.to_string(),
            _ => quoted(&link.client.context.call_id),
        };
        Self {
            link,
            body,
            id,
            cancellation,
            is_over: false,
            permit: None,
        }
    }

    pub(super) async fn respond(mut self, mut recorder: Box<CallRecorder>) -> Response<Body> {
        let mut response = match self.send_first(&mut recorder).await {
            Ok(Some(response)) => response,
            Ok(None) => return streaming_response(async |_| {}),
            Err(refusal) => {
                self.is_over = true;
                // These do nothing if the member's pipeline has taken the call over.
                recorder.describe(&self.link.client.headers, None, None);
                recorder.record_refused(&refusal);
                return self.link.client.refusal_response(&refusal);
            }
        };
        response.headers_mut().remove(&mirror::SESSION_ID);
        let (head, body) = response.into_parts();
        if is_event_stream(&head.headers) {
            return self.respond_from_stream(head, body).await;
        }
        if self.link.has_own_session() && (head.status.is_success() || is_challenge(head.status)) {
            // After a 202, the answer comes on the session's GET stream.
            self.is_over = head.status != StatusCode::ACCEPTED;
            return Response::from_parts(head, body);
        }
        self.respond_from_message(head, body).await
    }

    async fn respond_from_stream(self, head: Parts, body: Body) -> Response<Body> {
        if self.link.has_own_session() {
            return self.into_stream(FirstRound::OwnEvents(Events::new(body)));
        }
        let mut events = Box::new(RequestEvents::new(&self.link, body));
        // A stateless client finds some errors in the status, so it gets an early answer by itself.
        if self.link.client.session.is_none()
            && let Some(answer) = events.answer_if_first().await
        {
            return self.respond_from_message(head, Body::whole(answer)).await;
        }
        self.into_stream(FirstRound::Events(events))
    }

    async fn respond_from_message(mut self, head: Parts, body: Body) -> Response<Body> {
        self.is_over = true;
        let client = self.link.client.clone();
        let whole = match reader::read_whole(&self.link, body).await {
            Ok(whole) => whole,
            Err(refusal) => return client.refusal_response(&refusal),
        };
        let answer = match outcome_of(&self.link, &whole.bytes) {
            Ok(Outcome::Answer(answer)) => answer,
            Ok(outcome) => return self.into_stream(FirstRound::Finished(outcome)),
            Err(refusal) if head.status.is_success() => return client.refusal_response(&refusal),
            Err(_) => {
                let cause = format!("it answered with HTTP {}", head.status);
                return client.refusal_response(&reader::unusable(&cause));
            }
        };
        let status = if is_challenge(head.status) {
            head.status
        } else {
            status_of(&client, &answer)
        };
        let answer = match whole.permit {
            Some(permit) => permit.held_until_written(answer.into()),
            None => answer.into(),
        };
        let mut response = json_response(status, answer);
        for name in [WWW_AUTHENTICATE, RETRY_AFTER] {
            if let Some(value) = head.headers.get(&name) {
                response.headers_mut().insert(name, value.clone());
            }
        }
        response
    }

    fn into_stream(self, first: FirstRound) -> Response<Body> {
        streaming_response(async move |sink| self.relay(first, &sink).await)
    }

    /// Returns `None` if the client has cancelled the call.
    async fn send_first(
        &mut self,
        recorder: &mut CallRecorder,
    ) -> Result<Option<Response<Body>>, Refusal> {
        if self.body.len() > MAX_UNCOUNTED_BYTES {
            self.permit = Some(self.link.client.permit_for_request(&self.link.member)?);
        }
        let request = self.request(None).await?;
        recorder.hand_over();
        let link = self.link.clone();
        let Some(mut response) = self.unless_cancelled(link.send_as_client(request)).await else {
            return Ok(None);
        };
        link.note_status(response.status());
        match take_refusal(&mut response) {
            Some(Refusal::MemberSessionEnded) if !self.is_over => {
                Box::pin(self.link.reopen()).await?;
                Box::pin(self.send_again(None)).await
            }
            Some(refusal) => match name_hint::for_refusal(&link.client, &refusal) {
                Some(with_hint) => Err(with_hint),
                None => Ok(Some(response)),
            },
            None => Ok(Some(response)),
        }
    }

    async fn send_again(
        &mut self,
        round: Option<&NextRound>,
    ) -> Result<Option<Response<Body>>, Refusal> {
        if round.is_some() {
            self.id = quoted(&mcp_pep_common::id::unique_id());
            self.is_over = false;
        }
        let request = self.request(round).await?;
        let link = self.link.clone();
        Ok(self.unless_cancelled(link.send(request)).await)
    }

    async fn request(&self, round: Option<&NextRound>) -> Result<MemberRequest, Refusal> {
        let link = &self.link;
        if link.has_own_session() {
            return Ok(link.request(http::Method::POST, self.body.clone()));
        }
        let mut request = link.translated_request(&self.body, &self.id, round)?;
        if link.is_stateless() && link.client.request.method == Some(Method::CallTool) {
            Box::pin(mirror_arguments(link, &self.body, &mut request)).await?;
        }
        Ok(request)
    }

    /// Waits for `work`. A cancellation meanwhile is passed on to a member with sessions, which then
    /// ends its response as it would directly. A stateless member is told by dropping the work.
    async fn unless_cancelled<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let Some(mailbox) = &mut self.cancellation else {
            return Some(work.await);
        };
        let reason = tokio::select! {
            biased;
            reason = mailbox.receive(self.link.client.services()) => reason,
            done = &mut work => return Some(done),
        };
        self.cancellation = None;
        self.is_over = true;
        if self.link.is_stateless() {
            return None;
        }
        // The work goes on meanwhile, since the cancellation must not overtake the call.
        let cancelling = Box::pin(cancel(&self.link, &self.id, &reason));
        let (done, ()) = tokio::join!(biased; work, cancelling);
        Some(done)
    }

    /// Writes all that the client still gets.
    async fn relay(mut self, first: FirstRound, sink: &Sink) {
        match self.relay_rounds(first, sink).await {
            Ok(Some(answer)) => sink.message(&answer).await,
            Ok(None) => {}
            Err(refusal) => {
                let message = refusal.to_message(&self.link.client.request);
                sink.message(message.as_bytes()).await;
            }
        }
    }

    /// Returns the answer, unless the client has it already or has cancelled the call.
    async fn relay_rounds(
        &mut self,
        first: FirstRound,
        sink: &Sink,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let mut outcome = match first {
            FirstRound::Finished(outcome) => outcome,
            FirstRound::OwnEvents(events) => {
                self.relay_own_events(events, sink).await;
                Outcome::Nothing
            }
            FirstRound::Events(mut events) => self.relay_events(&mut events, sink).await?,
        };
        let mut round_count = 0;
        loop {
            let round = match outcome {
                Outcome::Answer(answer) => return Ok(Some(answer)),
                Outcome::Nothing => return Ok(None),
                Outcome::InputRequired(round) => round,
            };
            round_count += 1;
            if round_count > rounds::MAX_ROUNDS {
                return Err(reader::unusable("it asks for input round after round"));
            }
            outcome = Box::pin(self.next_round(round, sink)).await?;
        }
    }

    /// Asks the client what the member wants to know, and sends the call again with the replies.
    async fn next_round(&mut self, round: InputRound, sink: &Sink) -> Result<Outcome, Refusal> {
        let link = self.link.clone();
        let asking = rounds::ask_client(&link, round, sink);
        let Some(next) = self.unless_cancelled(asking).await.transpose()? else {
            return Ok(Outcome::Nothing);
        };
        let Some(response) = self.send_again(Some(&next)).await? else {
            return Ok(Outcome::Nothing);
        };
        if is_event_stream(response.headers()) {
            let mut events = RequestEvents::new(&link, response.into_body());
            return self.relay_events(&mut events, sink).await;
        }
        let whole = reader::read_whole(&link, response.into_body()).await?;
        outcome_of(&link, &whole.bytes)
    }

    async fn relay_own_events(&mut self, mut events: Events, sink: &Sink) {
        while let Some(Some(event)) = self.unless_cancelled(events.next()).await {
            let was_answer = relay_own_event(&self.link, event, sink).await;
            self.is_over |= was_answer;
        }
    }

    /// Relays one round's notifications and requests, and returns what its answer comes to.
    async fn relay_events(
        &mut self,
        events: &mut RequestEvents,
        sink: &Sink,
    ) -> Result<Outcome, Refusal> {
        let link = self.link.clone();
        while let Some(Some(event)) = self.unless_cancelled(events.next()).await {
            let data = event.data();
            if summarise(&data).response_kind.is_some() {
                self.is_over = true;
                return outcome_of(&self.link, &data);
            }
            match for_client(&link, &data).await {
                Some(message) if is_wanted(&link.client, &self.body, &message) => {
                    sink.message(&message).await
                }
                _ => sink.keep_alive().await,
            }
        }
        if self.is_over {
            return Ok(Outcome::Nothing);
        }
        Err(reader::unusable("its stream ended with no answer"))
    }
}

fn is_challenge(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// `reason` is the JSON of the client's reason, or empty.
async fn cancel(link: &Link, id: &str, reason: &[u8]) {
    let mut params = ObjectWriter::default();
    params.json("requestId", id);
    if let Ok(reason) = str::from_utf8(reason)
        && !reason.is_empty()
    {
        params.json("reason", reason);
    }
    let mut message = ObjectWriter::default();
    message
        .text("jsonrpc", "2.0")
        .text("method", "notifications/cancelled")
        .object("params", params);
    link.notify(message.finish()).await;
}

impl Drop for Call {
    /// A stateless client cancels by hanging up. A client with a session may yet say so.
    fn drop(&mut self) {
        if self.is_over || !matches!(self.link.revision, Revision::Session(..)) {
            return;
        }
        let link = self.link.clone();
        let id = std::mem::take(&mut self.id);
        let mailbox = self.cancellation.take();
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        runtime.spawn(async move {
            let Ok(_permit) = link.client.permit_for_request(&link.member) else {
                return;
            };
            let Some(mut mailbox) = mailbox else {
                return cancel(&link, &id, b"").await;
            };
            let cancelled = mailbox.receive(link.client.services());
            if let Ok(reason) = tokio::time::timeout(LATE_CANCELLATION, cancelled).await {
                cancel(&link, &id, &reason).await;
            }
        });
    }
}
