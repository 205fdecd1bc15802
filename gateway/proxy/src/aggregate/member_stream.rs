//! Opening a member's GET stream or subscription.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use mcp_pep_wire::json::ObjectWriter;
use tokio::sync::watch;

use super::ask::Failure;
use super::interest::Interest;
use super::link::Link;
use super::reader::{self, Events};
use crate::backend::{ListKind, ProtocolFeature};
use crate::pipeline::take_refusal;
use crate::refusal::Refusal;
use crate::sessions::SessionSlot;

/// A member that is up, and has declined or ended its stream again and again, is tried this often.
pub(super) const MAX_DELAY: Duration = Duration::from_secs(120);
/// A member that is down is tried every 5 s at first, and every minute after a long outage.
const MAX_DELAY_WHILE_DOWN: RangeInclusive<Duration> =
    Duration::from_secs(5)..=Duration::from_secs(60);
/// A GET that has had no response for this long counts as open.
const ASSUME_OPEN_AFTER: Duration = Duration::from_secs(1);
const LISTEN: &str = "subscriptions/listen";
/// This reaches the URIs in an acknowledgement's filter.
pub(super) const MESSAGE_DEPTH: usize = 4;

/// Each open stream tries a member for itself, and each try is recorded. So the delay grows with the
/// outage, and a client learns of its end at most a fifth later.
pub(super) fn max_delay_after(outage: Duration) -> Duration {
    (outage / 5).clamp(*MAX_DELAY_WHILE_DOWN.start(), *MAX_DELAY_WHILE_DOWN.end())
}

/// Fails unless the member answers a ping, if only with an error.
pub(super) async fn check_is_up(link: &mut Link) -> Result<(), Failure> {
    let timeout = link.client.members.list_timeout;
    match link.ask("ping", "{}", timeout).await {
        Err(failure) if !failure.is_rejection() => Err(failure),
        _ => Ok(()),
    }
}

/// Reads the session's GET stream for all its listeners, once no other of them does.
pub(super) async fn read_for_all(
    link: &Link,
    slot: &SessionSlot,
    connected: watch::Sender<bool>,
) -> Result<(), Failure> {
    let _reading = match slot.reading.try_lock() {
        Ok(reading) => reading,
        Err(_) => {
            connected.send_replace(true);
            slot.reading.lock().await
        }
    };
    let observed = &link.member.backend().observed;
    if observed.has(ProtocolFeature::GetStream) == Some(false) {
        connected.send_replace(true);
        tokio::time::sleep(MAX_DELAY).await;
        return Ok(());
    }
    let opening = link.send(link.own_request(http::Method::GET, Bytes::new()));
    let mut response = await_get_response(opening, &connected).await;
    match take_refusal(&mut response) {
        Some(Refusal::MemberSessionEnded) => {
            link.forget_session().await;
            return Ok(());
        }
        Some(refusal) => return Err(refusal.into()),
        None if reader::is_open_stream(&response) => {}
        None if matches!(
            response.status(),
            StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_FOUND
        ) =>
        {
            observed.note(ProtocolFeature::GetStream, false);
            return Ok(());
        }
        None => return Err(Failure::Rejected(response.status(), None)),
    }
    connected.send_replace(true);
    let mut events = Events::new(response.into_body());
    while let Some(event) = events.next().await {
        let data = event.data();
        if let Some(message) = reader::parse(&data, 1) {
            let is_notification = message.root().get("id").is_none();
            slot.publish(Bytes::copy_from_slice(&data), is_notification)
                .await;
        }
    }
    slot.flush().await;
    Ok(())
}

/// Waits for the response to a GET. Some servers send the head of a stream only with its first event,
/// so this sets `connected` after `ASSUME_OPEN_AFTER` even if no response has come.
async fn await_get_response<T>(
    opening: impl Future<Output = T>,
    connected: &watch::Sender<bool>,
) -> T {
    let mut opening = std::pin::pin!(opening);
    if let Ok(response) = tokio::time::timeout(ASSUME_OPEN_AFTER, &mut opening).await {
        return response;
    }
    connected.send_replace(true);
    opening.await
}

/// Subscribes to one URI in the session with the member.
pub(super) async fn subscribe_to_uri(link: &mut Link, uri: &str) -> Result<(), Failure> {
    // A subscription is something that a server keeps about a caller.
    if link.member.is_shared() {
        return Err(Refusal::UnknownMethod.into());
    }
    let params = ObjectWriter::default().text("uri", uri).finish();
    let timeout = link.member.backend().settings.timeout;
    link.ask("resources/subscribe", &params, timeout).await?;
    Ok(())
}

/// Opens a subscription at a stateless member. Returns what it accepts, and the events that follow.
pub(super) async fn subscribe(
    link: &Link,
    interest: &Interest,
) -> Result<(Interest, Events), Failure> {
    let mut params = ObjectWriter::default();
    params.object("notifications", interest.to_filter(&ListKind::ALL));
    let request = link.build_request(LISTEN, &params.finish())?;
    let acknowledged = async {
        let response = link.send(request).await;
        if !reader::is_open_stream(&response) {
            link.read_answer(response).await?;
            return Err(Failure::Rejected(StatusCode::OK, None));
        }
        let mut events = Events::new(response.into_body());
        while let Some(event) = events.next().await {
            let data = event.data();
            let Some(message) = reader::parse(&data, MESSAGE_DEPTH) else {
                continue;
            };
            let Some(filter) = message.root().at(&["params", "notifications"]) else {
                return Err(Failure::Rejected(
                    StatusCode::OK,
                    Some(message.into_owned()),
                ));
            };
            return Ok((interest.accepted_in(filter), events));
        }
        Err(reader::unusable("its stream ended with no acknowledgement").into())
    };
    let timed = tokio::time::timeout(link.client.members.list_timeout, acknowledged);
    timed.await.map_err(|_| Refusal::OUT_OF_TIME)?
}

/// Fails unless the policy and a stateless member would both let the caller listen to `uri`.
pub(super) async fn try_subscription(link: &Link, uri: &str) -> Result<(), Failure> {
    let interest = Interest {
        uris: [uri.to_owned()].into(),
        ..Interest::default()
    };
    let (accepted, _) = subscribe(link, &interest).await?;
    if accepted.is_empty() {
        return Err(Refusal::UnknownMethod.into());
    }
    Ok(())
}
