//! Trying a member's failed lists again, so that a client's stream can announce when they work.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_wire::Method;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::client::Client;
use super::feed::FeedEvent;
use super::lists::{self, List};
use super::member_stream::max_delay_after;
use crate::sessions::MissingList;

/// A list that has failed is tried again after this long. The delay then doubles.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);

/// One stream's failed lists that are being tried again, or have been.
#[derive(Default)]
pub(super) struct ListRetries(Vec<(MissingList, AbortHandle)>);

impl ListRetries {
    /// Forgets the finished retries of failures that have expired.
    pub(super) fn remove_expired(&mut self, now: i64) {
        self.0
            .retain(|(list, retry)| list.expires > now || !retry.is_finished());
    }

    /// Whether this very failure has had a retry, or a retry of the same list is still running.
    pub(super) fn covers(&self, list: &MissingList) -> bool {
        self.0.iter().any(|(known, retry)| {
            known.is(&list.server, &list.method) && (known == list || !retry.is_finished())
        })
    }

    pub(super) fn add(&mut self, list: MissingList, retry: AbortHandle) {
        self.0.push((list, retry));
    }
}

/// Tries a list that has failed until it works, and then sends the stream a `ListChanged`.
pub(super) async fn retry_list(
    client: watch::Receiver<Arc<Client>>,
    missing: MissingList,
    feed_events: mpsc::Sender<FeedEvent>,
) {
    let Some(list) = List::of(Method::named(&missing.method)) else {
        return;
    };
    let began = Instant::now();
    let mut delay = FIRST_RETRY_DELAY;
    loop {
        tokio::time::sleep(delay).await;
        delay = (delay * 2).min(max_delay_after(began.elapsed()));
        let client = client.borrow().clone();
        let Some(member) = client.member_named(&missing.server) else {
            return;
        };
        if lists::read(&client, member, list, client.members.list_timeout)
            .await
            .is_ok_and(|listing| listing.is_complete)
        {
            feed_events
                .send(FeedEvent::ListChanged(list.changed_kind()))
                .await
                .ok();
            return;
        }
    }
}
