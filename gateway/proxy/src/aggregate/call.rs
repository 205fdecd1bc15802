//! A call that has a session on one side or on both, from its sending to its answer or cancellation.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use mcp_pep_common::net::{Body, is_event_stream, json_response};
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{ObjectWriter, quoted};
use mcp_pep_wire::mirror::{self};
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::translate::NextRound;

use super::client::MemberRequest;
use super::link::{Link, Revision};
use super::messages::{for_client, is_wanted, relay_own_event};
use super::mirrored::mirror_arguments;
use super::outcome::{Outcome, outcome_of, status_of};
use super::reader::{self, Events, RequestEvents};
use super::rounds;
use super::sink::{Sink, streaming_response};
use crate::in_flight::{MAX_UNCOUNTED_BYTES, Permit};
use crate::pipeline::take_refusal;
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

    pub(super) async fn respond(mut self) -> Response<Body> {
        let client = self.link.client.clone();
        let mut response = match self.send_first().await {
            Ok(Some(response)) => response,
            Ok(None) => return streaming_response(async |_| {}),
            Err(refusal) => {
                self.is_over = true;
                return client.refusal_response(&refusal);
            }
        };
        response.headers_mut().remove(&mirror::SESSION_ID);
        if is_event_stream(response.headers()) {
            return streaming_response(async move |sink| self.relay(Err(response), &sink).await);
        }
        let status = response.status();
        let is_challenge = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if self.link.has_own_session() && (status.is_success() || is_challenge) {
            // After a 202, the answer comes on the session's GET stream.
            self.is_over = status != StatusCode::ACCEPTED;
            return response;
        }
        self.is_over = true;
        let (head, body) = response.into_parts();
        let whole = match reader::read_whole(&self.link, body).await {
            Ok(whole) => whole,
            Err(refusal) => return client.refusal_response(&refusal),
        };
        match outcome_of(&self.link, &whole.bytes) {
            Ok(Outcome::Answer(answer)) => {
                let status = if is_challenge {
                    status
                } else {
                    status_of(&client, &answer)
                };
                let answer = match whole.permit {
                    Some(permit) => permit.held_until_written(answer.into()),
                    None => answer.into(),
                };
                let mut response = json_response(status, "");
                *response.body_mut() = Body::whole(answer);
                for name in [http::header::WWW_AUTHENTICATE, http::header::RETRY_AFTER] {
                    if let Some(value) = head.headers.get(&name) {
                        response.headers_mut().insert(name, value.clone());
                    }
                }
                response
            }
            Ok(outcome) => {
                streaming_response(async move |sink| self.relay(Ok(outcome), &sink).await)
            }
            Err(_) if !status.is_success() => client.refusal_response(&reader::unusable(&format!(
                "it answered with HTTP {status}"
            ))),
            Err(refusal) => client.refusal_response(&refusal),
        }
    }

    /// Returns `None` if the client has cancelled the call.
    async fn send_first(&mut self) -> Result<Option<Response<Body>>, Refusal> {
        if self.body.len() > MAX_UNCOUNTED_BYTES {
            self.permit = Some(self.link.client.permit_for_request(&self.link.member)?);
        }
        let request = self.request(None).await?;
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
            _ => Ok(Some(response)),
        }
    }

    async fn send_again(
        &mut self,
        round: Option<&NextRound>,
    ) -> Result<Option<Response<Body>>, Refusal> {
        if round.is_some() {
            self.id = quoted(&mcp_pep_common::id::unique_id());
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
        Some(tokio::join!(biased; work, cancelling).0)
    }

    /// Writes all that the client still gets. `first` is what the first round came to, or its stream.
    async fn relay(mut self, first: Result<Outcome, Response<Body>>, sink: &Sink) {
        match self.relay_rounds(first, sink).await {
            Ok(Some(answer)) => sink.message(&answer).await,
            Ok(None) => {}
            Err(refusal) => {
                let message = refusal.to_message(&self.link.client.request);
                sink.message(message.as_bytes()).await;
            }
        }
    }

    async fn relay_rounds(
        &mut self,
        first: Result<Outcome, Response<Body>>,
        sink: &Sink,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let mut outcome = match first {
            Ok(outcome) => outcome,
            Err(response) => self.read_response(response, sink).await?,
        };
        for _ in 0..rounds::MAX_ROUNDS {
            let round = match outcome {
                Outcome::Answer(answer) => return Ok(Some(answer)),
                Outcome::Nothing => return Ok(None),
                Outcome::InputRequired(round) => round,
            };
            let link = self.link.clone();
            let asking = Box::pin(rounds::ask_client(&link, round, sink));
            let Some(next) = self.unless_cancelled(asking).await.transpose()? else {
                return Ok(None);
            };
            let Some(response) = Box::pin(self.send_again(Some(&next))).await? else {
                return Ok(None);
            };
            outcome = self.read_response(response, sink).await?;
        }
        Err(reader::unusable("it asks for input round after round"))
    }

    async fn read_response(
        &mut self,
        response: Response<Body>,
        sink: &Sink,
    ) -> Result<Outcome, Refusal> {
        let link = self.link.clone();
        if !is_event_stream(response.headers()) {
            let whole = reader::read_whole(&link, response.into_body()).await?;
            return outcome_of(&self.link, &whole.bytes);
        }
        if link.has_own_session() {
            let mut events = Events::new(response.into_body());
            while let Some(Some(event)) = self.unless_cancelled(events.next()).await {
                self.is_over |= relay_own_event(&link, event, sink).await;
            }
            return Ok(Outcome::Nothing);
        }
        let mut events = RequestEvents::new(&link, response.into_body());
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
            let _permit = link.client.permit_for_request(&link.member).ok()?;
            let reason = match mailbox {
                Some(mut mailbox) => {
                    let cancelled = mailbox.receive(link.client.services());
                    tokio::time::timeout(LATE_CANCELLATION, cancelled)
                        .await
                        .ok()?
                }
                None => Bytes::new(),
            };
            cancel(&link, &id, &reason).await;
            Some(())
        });
    }
}
