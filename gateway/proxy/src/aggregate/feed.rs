//! Listening to one member for one client's stream, and again whenever the member comes back.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use mcp_pep_wire::json::Splices;
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::translate;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::ask::{Failure, METHOD_NOT_FOUND};
use super::client::Client;
use super::interest::Interest;
use super::link::{Link, Revision};
use super::member_stream::{
    MAX_DELAY, MESSAGE_DEPTH, check_is_up, max_delay_after, read_for_all, subscribe,
    subscribe_to_uri,
};
use super::reader;
use super::{member_sessions, messages};
use crate::backend::{ListKind, ProtocolFeature};
use crate::endpoint::Member;
use crate::refusal::Refusal;
use crate::sessions::{MemberSession, SessionSlot};

const FIRST_DELAY: Duration = Duration::from_millis(250);
/// After a stream that has lasted this long, the delay before the next try is `FIRST_DELAY` again.
const RESET_BACKOFF_AFTER: Duration = Duration::from_secs(10);

/// What a feed sends to the client's stream.
pub(super) enum FeedEvent {
    Message(Vec<u8>),
    ListChanged(ListKind),
    /// The member has gone or come back.
    Health,
}

/// The task that listens to one member for one client's stream.
pub(super) struct Feed {
    /// A reload replaces the client, and with it the members.
    pub(super) client: watch::Receiver<Arc<Client>>,
    pub(super) server: String,
    /// What a stateless client has asked for. A session's subscriptions are in its state.
    pub(super) interest: Interest,
    /// The JSON of a stateless client's id for its subscription.
    pub(super) subscription_id: Option<String>,
    pub(super) feed_events: mpsc::Sender<FeedEvent>,
    /// This is told what the member accepts of `interest`, or why the first try failed.
    pub(super) first_try: Option<oneshot::Sender<Result<Interest, Failure>>>,
    /// This is `None` before the first try has ended.
    pub(super) is_up: Option<bool>,
    /// The session in which the URIs were last subscribed to.
    pub(super) subscribed_in: Option<Arc<MemberSession>>,
}

/// Why one try at listening has ended without a failure.
enum ListenEnd {
    /// What there is to listen to has changed.
    Changed,
    /// The member has ended or declined the stream.
    Ended,
}

impl Feed {
    pub(super) async fn run(mut self) {
        let mut delay = FIRST_DELAY;
        let mut down_since = None;
        loop {
            let client = self.client.borrow().clone();
            let Some(member) = client.member_named(&self.server) else {
                return;
            };
            let began = Instant::now();
            let outcome = self.listen(&client, member).await;
            if began.elapsed() >= RESET_BACKOFF_AFTER {
                delay = FIRST_DELAY;
            }
            match outcome {
                Ok(ListenEnd::Changed) => continue,
                Ok(ListenEnd::Ended) => {}
                Err(failure) => {
                    // A server that has said no is up.
                    self.note_health(failure.is_rejection()).await;
                    self.report(Err(failure));
                }
            }
            if self.is_up == Some(false) {
                let outage = down_since.get_or_insert_with(Instant::now).elapsed();
                delay = delay.min(max_delay_after(outage));
            } else {
                down_since = None;
            }
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(MAX_DELAY);
        }
    }

    async fn listen(
        &mut self,
        client: &Arc<Client>,
        member: &Arc<Member>,
    ) -> Result<ListenEnd, Failure> {
        let interest = self.current_interest(client, member);
        let link = if member.is_stdio() && interest.is_empty() {
            // A stream alone starts no process.
            let Some(link) = Link::if_in_session(client, member).filter(|_| !member.is_shared())
            else {
                let opened = session_opened_by_a_call(client, member);
                return Ok(self.until_changed(client, member, &interest, opened).await);
            };
            link
        } else {
            Link::open(client, member).await?
        };
        match link.revision.clone() {
            Revision::Session(..) => self.listen_in_session(link, &interest).await,
            _ => self.listen_stateless(&link, &interest).await,
        }
    }

    /// After the first try, this leaves out the URIs that a reload has taken from the caller.
    fn current_interest(&self, client: &Client, member: &Member) -> Interest {
        let mut interest = self.interest.clone();
        if let Some(session) = &client.session
            && let Some(uris) = session.state.borrow().subscriptions.get(&self.server)
        {
            interest.uris.clone_from(uris);
        }
        if self.first_try.is_none() {
            let context = client.policy_context();
            interest
                .uris
                .retain(|uri| member.policy().lists_resource(&context, uri));
        }
        interest
    }

    /// Waits for `work`, or until the session subscribes to other URIs of this member.
    async fn until_changed(
        &self,
        client: &Client,
        member: &Member,
        interest: &Interest,
        work: impl Future<Output = ()>,
    ) -> ListenEnd {
        let changed = async {
            let Some(session) = &client.session else {
                return pending().await;
            };
            let mut state = session.state.subscribe();
            while self.current_interest(client, member) == *interest {
                if state.changed().await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = changed => ListenEnd::Changed,
            () = work => ListenEnd::Ended,
        }
    }

    async fn listen_stateless(
        &mut self,
        link: &Link,
        interest: &Interest,
    ) -> Result<ListenEnd, Failure> {
        let Link { client, member, .. } = link;
        let observed = &member.backend().observed;
        if interest.is_empty() && observed.has(ProtocolFeature::Listen) == Some(false) {
            let later = tokio::time::sleep(MAX_DELAY);
            return Ok(self.until_changed(client, member, interest, later).await);
        }
        let (accepted, mut events) = subscribe(link, interest).await.inspect_err(|failure| {
            // Any other error may be about this caller alone.
            let lacks_method = failure.code().is_none_or(|code| code == METHOD_NOT_FOUND);
            if failure.is_rejection() && lacks_method && interest.is_empty() {
                observed.note(ProtocolFeature::Listen, false);
            }
        })?;
        self.note_health(true).await;
        if let Some(session) = &client.session {
            session
                .listened_to
                .send_modify(|uris| uris.extend(accepted.uris.iter().cloned()));
        }
        self.report(Ok(accepted));
        let relaying = async {
            while let Some(event) = events.next().await {
                let data = event.data();
                if summarise(&data).response_kind.is_none() {
                    self.relay(link, &data).await;
                }
            }
        };
        Ok(self.until_changed(client, member, interest, relaying).await)
    }

    async fn listen_in_session(
        &mut self,
        mut link: Link,
        interest: &Interest,
    ) -> Result<ListenEnd, Failure> {
        // A silent GET counts as open, so it cannot show that a member has come back.
        if self.is_up == Some(false) {
            check_is_up(&mut link).await?;
            self.note_health(true).await;
        }
        let mut accepted = interest.clone();
        accepted.task_ids.clear();
        let is_subscribed = match (&link.revision, &self.subscribed_in) {
            (Revision::Session(_, session), Some(earlier)) => Arc::ptr_eq(session, earlier),
            _ => false,
        };
        if !is_subscribed {
            accepted.uris = subscribe_in_session(&mut link, &interest.uris).await?;
        }
        let Revision::Session(slot, session) = link.revision.clone() else {
            return Ok(ListenEnd::Ended);
        };
        self.subscribed_in = Some(session.clone());
        if link.member.is_shared() {
            self.report(Ok(accepted));
            return pending().await;
        }

        let mut messages = slot.listen();
        let (connected, mut is_connected) = watch::channel(false);
        let mut reading = Box::pin(read_for_all(&link, &slot, connected));
        let mut has_reported = false;
        let ended = loop {
            let has_connected = async { is_connected.wait_for(|is| *is).await.is_ok() };
            tokio::select! {
                biased;
                true = has_connected, if !has_reported => {
                    has_reported = true;
                    self.note_health(true).await;
                    self.report(Ok(accepted.clone()));
                }
                Some(message) = messages.recv() => self.relay(&link, &message).await,
                ended = &mut reading => break ended,
                () = session_replaced(&slot, &session) => break Ok(()),
            }
        };
        drop((reading, messages));
        // A proxy may fail the GET of a member that is well, and its lists have then not changed.
        if let Err(failure) = ended {
            self.report(Err(failure));
            check_is_up(&mut link).await?;
            self.note_health(true).await;
        }
        Ok(ListenEnd::Ended)
    }

    /// Passes on one message from the member, if this client is to have it.
    async fn relay(&self, link: &Link, message: &[u8]) {
        if let Some(event) = self.event_for(link, message).await {
            self.feed_events.send(event).await.ok();
        }
    }

    async fn event_for(&self, link: &Link, message: &[u8]) -> Option<FeedEvent> {
        if summarise(message).response_kind.is_some() {
            // The member's pipeline has made sure that this answers a call of this session.
            return link
                .has_own_session()
                .then(|| FeedEvent::Message(message.to_vec()));
        }
        let message = messages::for_client(link, message).await?;
        let document = reader::parse_at_least_envelope(&message, MESSAGE_DEPTH)?;
        let root = document.root();
        let method = root.get("method")?.text()?;
        if let Some(kind) = ListKind::ALL
            .into_iter()
            .find(|kind| method == kind.notification())
        {
            return Some(FeedEvent::ListChanged(kind));
        }
        let is_wanted = match &*method {
            "notifications/resources/updated"
                if !link.is_stateless() && !link.has_own_session() =>
            {
                // The caller's other clients subscribe in this session too.
                let uri = root.at(&["params", "uri"])?.text()?;
                let subscribed = self.current_interest(&link.client, &link.member).uris;
                subscribed
                    .iter()
                    .any(|subscribed| uri.starts_with(subscribed))
            }
            "notifications/resources/updated" => true,
            "notifications/tasks" => link.is_stateless() && !link.is_translated(),
            _ => !link.is_stateless() && !link.is_translated(),
        };
        let mut splices = Splices::default();
        translate::set_subscription_id(root, self.subscription_id.as_deref(), &mut splices);
        is_wanted.then(|| FeedEvent::Message(splices.apply(document.text().as_bytes())))
    }

    async fn note_health(&mut self, is_up: bool) {
        let was_up = self.is_up.replace(is_up);
        if was_up.is_some_and(|was_up| was_up != is_up) {
            self.feed_events.send(FeedEvent::Health).await.ok();
        }
    }

    fn report(&mut self, outcome: Result<Interest, Failure>) {
        if let Some(first_try) = self.first_try.take() {
            first_try.send(outcome).ok();
        }
    }
}

/// Waits until a call has started the caller's process. A shared process has nothing to listen to.
async fn session_opened_by_a_call(client: &Client, member: &Member) {
    let mut session = member_sessions::slot_of(client, member).session.subscribe();
    if member.is_shared() || session.wait_for(Option::is_some).await.is_err() {
        pending().await
    }
}

/// Waits until the slot has another session than this one, or none.
async fn session_replaced(slot: &SessionSlot, session: &Arc<MemberSession>) {
    let is_replaced = |current: &Option<Arc<MemberSession>>| {
        current
            .as_ref()
            .is_none_or(|current| !Arc::ptr_eq(current, session))
    };
    slot.session.subscribe().wait_for(is_replaced).await.ok();
}

/// Returns the URIs that the member has accepted.
async fn subscribe_in_session(
    link: &mut Link,
    uris: &BTreeSet<String>,
) -> Result<BTreeSet<String>, Failure> {
    let mut accepted = BTreeSet::new();
    for uri in uris {
        match subscribe_to_uri(link, uri).await {
            Ok(()) => {
                accepted.insert(uri.clone());
            }
            Err(Failure::Refused(Refusal::UnknownMethod)) => break,
            Err(failure) if failure.is_rejection() => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(accepted)
}
