//! A response that is one message. It is buffered only while it is small, or while it needs an edit.

use std::future::poll_fn;
use std::pin::Pin;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::net::Body;
use mcp_pep_wire::Method;
use mcp_pep_wire::skim::{ResponseKind, Skimmer};

use super::chunks::{Chunks, joined};
use super::edit::Edit;
use super::judge::{Judged, Verdict};
use super::long_json::LongJson;
use super::{Relay, ResponsePlan};

use crate::recorder::CallEnd;
use crate::refusal::{Refusal, may_ask_for_session, with_session_hint};
use crate::transport::ResponseBody;

/// A response that is longer than this, and so far needs no edit, is passed on as it comes.
const MAX_BUFFERED_BYTES: usize = 32 << 10;
/// A shadow policy is not shown a longer answer than this, since buffering it could fail the call.
const MAX_BYTES_FOR_SHADOW: usize = 1 << 20;
const ERROR_PAGE_WITHHELD: &str =
    "The server answered with an error page that the gateway cannot check.\n";

const NOT_THE_ANSWER: &str = "its answer belongs to another request, or is none";

enum Start {
    /// The whole response, with its edits made.
    Whole(Bytes, Option<ResponseKind>),
    /// The first chunks of a long response, and the skimmer that has read them.
    Long(Chunks, Box<Skimmer>),
}

pub(super) async fn respond(
    mut relay: Box<Relay>,
    mut head: Parts,
    mut body: ResponseBody,
) -> Response<Body> {
    let deadline = relay.deadline;
    let start =
        tokio::time::timeout_at(deadline, read_start(&mut relay, &mut head, &mut body)).await;
    match start.unwrap_or(Err(Refusal::UpstreamTimeout { sent: true })) {
        Ok(Start::Whole(mut bytes, kind)) => {
            if bytes.is_empty()
                && head.status == StatusCode::OK
                && relay.filter.request.is_one_way()
            {
                // Some clients would look for a message in a 200.
                head.status = StatusCode::ACCEPTED;
                head.headers.remove(CONTENT_TYPE);
            }
            if may_ask_for_session(head.status)
                && relay.filter.session.is_none()
                && !relay.filter.context.is_from_aggregate()
            {
                bytes = with_session_hint(&relay.filter.request, &mut head, bytes);
            }
            relay
                .recorder
                .finish(CallEnd::of_response(kind, head.status));
            if bytes.len() > MAX_BUFFERED_BYTES
                && let Some(permit) = relay.permit
            {
                bytes = permit.held_until_written(bytes);
            }
            Response::from_parts(head, Body::whole(bytes))
        }
        Ok(Start::Long(buffered, skimmer)) => {
            let long = LongJson::new(relay, body, head.status, buffered, skimmer);
            Response::from_parts(head, Body::streaming(long))
        }
        Err(refusal) => {
            relay.recorder.finish(CallEnd::Failed(&refusal));
            refusal.to_response(
                &relay.filter.request,
                &relay.filter.context.endpoint.metadata,
            )
        }
    }
}

async fn read_start(
    relay: &mut Relay,
    head: &mut Parts,
    body: &mut ResponseBody,
) -> Result<Start, Refusal> {
    let filter = &relay.filter;
    let mut skimmer = (filter.plan == ResponsePlan::Passthrough).then(Skimmer::default);
    // A ticket for a further round may have to go at the very front of the result.
    let may_need_ticket = filter.request.stateless
        && filter
            .obligations
            .as_ref()
            .is_some_and(|obligations| obligations.round.is_some());
    // A handshake gains `listChanged`, and icons can make it long.
    let is_handshake = filter.request.method.is_some_and(Method::is_handshake);
    let max_buffered = if filter.shadow_reads_answer() {
        MAX_BYTES_FOR_SHADOW
    } else {
        MAX_BUFFERED_BYTES
    };
    let mut buffered = Chunks::new();
    let mut length = 0;
    while let Some(chunk) = poll_fn(|cx| body.poll_chunk(cx)).await {
        let chunk = chunk.map_err(|cause| relay.unusable(&cause))?;
        if let Some(skimmer) = &mut skimmer {
            skimmer.feed(&chunk);
        }
        length += chunk.len();
        buffered.push(chunk);
        if length > max_buffered
            && !may_need_ticket
            && !is_handshake
            && let Some(skimmer) = skimmer.take_if(|skimmer| needs_no_edit(skimmer))
        {
            relay.check_is_mcp(head, &buffered, true)?;
            if let Some(judging) = relay.filter.before_streaming().map(Box::pin)
                && let Verdict::Failed(refusal) = judging.await.verdict
            {
                return Err(refusal);
            }
            return Ok(Start::Long(buffered, skimmer.into()));
        }
        relay.account_memory(length)?;
    }

    let mut bytes = joined(buffered);
    let judging = begin_judging(relay, &bytes, skimmer.as_ref());
    let (edit, kind) = if let Some(judging) = judging {
        let judged = body_after_judging(relay, head, &bytes, judging.await)?;
        let skimmer = skimmer.filter(|_| judged == bytes);
        bytes = judged;
        relay.filter.apply_to_judged(&bytes, skimmer.as_ref())
    } else {
        relay.filter.apply(&bytes, skimmer.as_ref())
    };
    relay.check_is_mcp(head, std::slice::from_ref(&bytes), kind.is_some())?;
    let bytes = match edit {
        Edit::Unchanged => bytes,
        Edit::Changed(edited) => edited.into(),
        Edit::Claimed(edited, claims) => {
            Box::pin(relay.filter.store_claims(claims)).await;
            edited.into()
        }
        Edit::Refused(refusal) => {
            // Under the server's status a client might drop the refusal, or its whole session.
            head.status = StatusCode::OK;
            refusal.into()
        }
        Edit::Withheld => without_message(relay, head, bytes, NOT_THE_ANSWER)?,
        Edit::Unreadable(cause) => without_message(relay, head, bytes, &cause)?,
    };
    Ok(Start::Whole(bytes, kind))
}

/// Returns `None` if there is nothing to judge. The future is large, and so is boxed.
fn begin_judging(
    relay: &Relay,
    bytes: &Bytes,
    skimmer: Option<&Skimmer>,
) -> Option<Pin<Box<impl Future<Output = Judged> + use<>>>> {
    // No client reads the body that answers a notification, a reply or a DELETE.
    let is_unread = relay.filter.request.id.is_none() && !relay.is_open_ended();
    if is_unread || !relay.filter.is_judged() {
        return None;
    }
    relay.filter.judge(bytes.clone(), skimmer).map(Box::pin)
}

/// Returns the body that may pass.
fn body_after_judging(
    relay: &mut Relay,
    head: &mut Parts,
    bytes: &Bytes,
    Judged { verdict, report }: Judged,
) -> Result<Bytes, Refusal> {
    relay.recorder.note_result(report);
    let cause = match verdict {
        Verdict::Unchanged => return Ok(bytes.clone()),
        Verdict::Changed(edited) => return Ok(edited.into()),
        Verdict::Refused(refusal, _) | Verdict::Failed(refusal) => return Err(refusal),
        Verdict::Dropped => NOT_THE_ANSWER.to_owned(),
        Verdict::Unreadable(cause) => cause,
    };
    relay.check_is_mcp(head, std::slice::from_ref(bytes), true)?;
    if head.status.is_success() {
        return Err(relay.unusable(&cause));
    }
    Ok(withhold_error_page(head))
}

fn needs_no_edit(skimmer: &Skimmer) -> bool {
    let summary = skimmer.summary();
    !summary.has_list && !summary.has_details
}

/// The body for a response that has no message for this caller. A client needs an error's status,
/// and without a brace no encoding makes a message of its text.
fn without_message(
    relay: &Relay,
    head: &mut Parts,
    bytes: Bytes,
    cause: &str,
) -> Result<Bytes, Refusal> {
    if head.status.is_success() && !bytes.is_empty() {
        // A notification, a reply or a DELETE is owed no message, so the status says it all.
        if relay.filter.request.id.is_none() && !relay.is_open_ended() {
            return Ok(Bytes::new());
        }
        return Err(relay.unusable(cause));
    }
    if !bytes.contains(&b'{') {
        return Ok(bytes);
    }
    Ok(withhold_error_page(head))
}

fn withhold_error_page(head: &mut Parts) -> Bytes {
    head.headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    Bytes::from_static(ERROR_PAGE_WITHHELD.as_bytes())
}
