//! A client's GET stream or subscription at an aggregate. It merges what the members send, and
//! announces every change in what the client may list.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::Response;
use http::request::Parts;
use mcp_pep_common::net::Body;
use mcp_pep_wire::json::{ObjectWriter, Value};
use mcp_pep_wire::{Subject, mirror};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior};

use super::ask::Failure;
use super::client::Client;
use super::feed::{Feed, FeedEvent};
use super::interest::Interest;
use super::list_retries::{ListRetries, retry_list};
use super::lookup;
use super::sink::{Sink, streaming_response};
use crate::backend::{ListKind, Observed};
use crate::endpoint::Member;
use crate::in_flight::Permit;
use crate::message::ParsedMessage;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::response::{ACKNOWLEDGED, CloseReason, next_renewal, own_notification};
use crate::sessions::MissingList;
use crate::settings::Limits;

/// How often a stream looks at the pins' findings, its session and its caller's failed lists.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A shared store is looked at in every so many of those checks.
const CHECKS_PER_STORE_READ: u64 = 3;

type FirstTry = oneshot::Receiver<Result<Interest, Failure>>;

pub(super) struct Stream {
    client: watch::Sender<Arc<Client>>,
    /// The lists whose changes the client is told of.
    lists: Vec<ListKind>,
    lists_digest: u64,
    /// The lists whose change has been announced since the last check.
    announced: Vec<ListKind>,
    /// Those of them that have changed again, which the next check announces.
    changed_again: Vec<ListKind>,
    /// For each server, what a stateless client has asked of it.
    interests: HashMap<String, Interest>,
    /// What a subscription's acknowledgement names.
    accepted: Interest,
    /// Dropping this stops the feeds and the retries.
    tasks: JoinSet<()>,
    /// For each server, its feed, and what was observed of the server that the feed listens to.
    feeds: HashMap<String, (AbortHandle, Arc<Observed>)>,
    retries: ListRetries,
    /// Each feed and each retry gets a clone of this sender.
    feed_events: mpsc::Sender<FeedEvent>,
    incoming: mpsc::Receiver<FeedEvent>,
    /// The event that is being written. A renewal interrupts the wait for a slow client, and the
    /// event is then written afterwards.
    unsent: Option<FeedEvent>,
}

pub(super) fn open_get(client: Arc<Client>, head: &Parts) -> Result<Stream, Refusal> {
    // Any other GET may be from a client of HTTP+SSE, which would wait in vain for an endpoint.
    if !head.headers.contains_key(&mirror::SESSION_ID)
        && !head.headers.contains_key(&mirror::PROTOCOL_VERSION)
    {
        return Err(Refusal::HttpMethod);
    }
    let mut stream = Stream::new(client, ListKind::ALL.into(), HashMap::default());
    stream.start_feeds();
    Ok(stream)
}

/// Waits until each member has accepted or declined its own URIs and tasks.
pub(super) async fn open_subscription(
    client: Arc<Client>,
    request: &ParsedMessage<'_>,
) -> Result<Stream, Refusal> {
    let mut interests = HashMap::<String, Interest>::default();
    if let Subject::Resources(uris) = &request.subject {
        for uri in uris {
            let server = lookup::member_of_uri(&client, uri)?.name().to_owned();
            interests
                .entry(server)
                .or_default()
                .uris
                .insert(uri.to_string());
        }
    }
    for id in request.task_ids.iter().filter_map(|id| id.text()) {
        let server = lookup::member_of_task(&client, &id)?.name().to_owned();
        interests
            .entry(server)
            .or_default()
            .task_ids
            .insert(id.into_owned());
    }
    let mut lists = Vec::from(ListKind::ALL);
    lists.retain(|kind| {
        let flag = request
            .params
            .and_then(|params| params.at(&["notifications", kind.subscription_key()]));
        flag.map(Value::raw) == Some("true")
    });

    let deadline = Instant::now() + client.members.list_timeout;
    let is_alone = client.members.has_only_one();
    let mut stream = Stream::new(client, lists, interests);
    for (asked, first_try) in stream.start_feeds() {
        // Among several members, one that is only listened to for its lists delays nothing.
        if asked.is_empty() && !is_alone {
            continue;
        }
        let accepted = match tokio::time::timeout_at(deadline, first_try).await {
            Ok(Ok(Ok(accepted))) => accepted,
            Ok(Ok(Err(failure))) if failure.is_rejection() => Interest::default(),
            Ok(Ok(Err(Failure::Refused(refusal)))) if !refusal.is_outage() => return Err(refusal),
            // The feed keeps trying a member that is down.
            _ => asked,
        };
        stream.accepted.uris.extend(accepted.uris);
        stream.accepted.task_ids.extend(accepted.task_ids);
    }
    Ok(stream)
}

impl Stream {
    fn new(
        client: Arc<Client>,
        lists: Vec<ListKind>,
        interests: HashMap<String, Interest>,
    ) -> Self {
        let (feed_events, incoming) = mpsc::channel(1);
        Self {
            lists_digest: client.members.lists_digest(client.identity()),
            client: watch::Sender::new(client),
            lists,
            announced: Vec::new(),
            changed_again: Vec::new(),
            interests,
            accepted: Interest::default(),
            tasks: JoinSet::new(),
            feeds: HashMap::default(),
            retries: ListRetries::default(),
            feed_events,
            incoming,
            unsent: None,
        }
    }

    fn client(&self) -> Arc<Client> {
        self.client.borrow().clone()
    }

    pub(super) fn limits(&self) -> Limits {
        *self.client().context.limits()
    }

    /// Stops the feeds of the members that have left or moved, and starts those that are missing.
    /// Returns what each new feed asks for, and the channel that gets the result of its first try.
    fn start_feeds(&mut self) -> Vec<(Interest, FirstTry)> {
        let client = self.client();
        self.feeds.retain(|server, (feed, observed)| {
            let member = client.member_named(server);
            let is_same =
                member.is_some_and(|member| Arc::ptr_eq(&member.backend().observed, observed));
            if !is_same {
                feed.abort();
            }
            is_same
        });
        let mut started = Vec::new();
        for member in client.members() {
            let interest = self
                .interests
                .get(member.name())
                .cloned()
                .unwrap_or_default();
            let is_wanted = !member.is_unused() && (!self.lists.is_empty() || !interest.is_empty());
            if is_wanted && !self.feeds.contains_key(member.name()) {
                started.extend(self.start_feed(&client, member, interest));
            }
        }
        started
    }

    fn start_feed(
        &mut self,
        client: &Client,
        member: &Member,
        interest: Interest,
    ) -> Option<(Interest, FirstTry)> {
        // With nothing but lists to listen to, a stdio member's feed waits for a call.
        let is_tried_at_once =
            client.session.is_none() && !(member.is_stdio() && interest.is_empty());
        let (sender, first_try) = oneshot::channel();
        let feed = Feed {
            client: self.client.subscribe(),
            server: member.name().to_owned(),
            interest: interest.clone(),
            subscription_id: client.request.id.as_deref().map(String::from),
            feed_events: self.feed_events.clone(),
            first_try: is_tried_at_once.then_some(sender),
            is_up: None,
            subscribed_in: None,
        };
        let observed = member.backend().observed.clone();
        self.feeds.insert(
            feed.server.clone(),
            (self.tasks.spawn(feed.run()), observed),
        );
        is_tried_at_once.then_some((interest, first_try))
    }

    pub(super) fn into_response(
        mut self,
        mut recorder: Box<CallRecorder>,
        permit: Permit,
    ) -> Response<Body> {
        streaming_response(async move |sink| {
            let _permit = permit;
            let reason = self.run(&sink).await;
            recorder.finish(reason.call_end());
            if let Some(message) = reason.last_message(&self.client().request) {
                sink.message(message.as_bytes()).await;
            }
        })
    }

    async fn run(&mut self, sink: &Sink) -> CloseReason {
        if let Some(id) = self.client().request.id.as_deref() {
            let mut params = ObjectWriter::default();
            params.object("notifications", self.accepted.to_filter(&self.lists));
            sink.event(own_notification(ACKNOWLEDGED, params, Some(id)))
                .await;
        } else {
            // A GET has no acknowledgement, and this lets the client see that it is open.
            sink.keep_alive().await;
        }
        loop {
            let client = self.client();
            let identity = client.identity();
            let renewed = tokio::select! {
                biased;
                () = client.services().state.blocks.until_blocked(&identity.caller) => Err(Refusal::Blocked.into()),
                renewed = next_renewal(client.context.clone(), identity.clone(), true) => renewed,
                () = session_end(&client) => Err(CloseReason::Ended("session_ended")),
                never = self.relay(&client, sink) => match never {},
            };
            let renewed = renewed.map(|(endpoint, identity)| client.renewed(endpoint, identity));
            match renewed {
                Ok(Some(renewed)) => self.client.send_replace(Arc::new(renewed)),
                Ok(None) => return CloseReason::Ended("access_withdrawn"),
                Err(reason) => return reason,
            };
            self.start_feeds();
        }
    }

    async fn relay(&mut self, client: &Arc<Client>, sink: &Sink) -> std::convert::Infallible {
        let mut checks = pin!(tokio::time::interval(CHECK_INTERVAL));
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut check_count = 0;
        let mut last_sent = Instant::now();
        loop {
            if self.unsent.is_none() {
                self.unsent = tokio::select! {
                    event = self.incoming.recv() => event,
                    _ = checks.tick() => None,
                };
            }
            match self.unsent {
                Some(FeedEvent::Message(ref message)) => sink.message(message).await,
                Some(FeedEvent::ListChanged(kind)) => self.announce_changes(&[kind], sink).await,
                Some(FeedEvent::Health) => self.announce_changes(&ListKind::ALL, sink).await,
                None => {
                    self.check(client, check_count % CHECKS_PER_STORE_READ == 0, sink)
                        .await;
                    check_count += 1;
                    let peer = &client.context.peer;
                    let keep_alive = client.context.limits().keep_alive;
                    // After a half-close, only a write can tell whether the client is still there.
                    if last_sent.elapsed() < keep_alive && !peer.is_half_closed() {
                        continue;
                    }
                    sink.keep_alive().await;
                }
            }
            self.unsent = None;
            last_sent = Instant::now();
            let context = &client.context;
            let longest_silence = context.backend().settings.timeout + context.limits().keep_alive;
            context.peer.extend_deadline(last_sent + longest_silence);
        }
    }

    /// Sends `list_changed` for each list at most once between two checks, since it makes the
    /// client list all members again.
    async fn announce_changes(&mut self, kinds: &[ListKind], sink: &Sink) {
        let client = self.client();
        for kind in kinds.iter().filter(|kind| self.lists.contains(kind)) {
            if self.announced.contains(kind) {
                if !self.changed_again.contains(kind) {
                    self.changed_again.push(*kind);
                }
                continue;
            }
            let id = client.request.id.as_deref();
            let notification = own_notification(kind.notification(), ObjectWriter::default(), id);
            sink.event(notification).await;
            self.announced.push(*kind);
            self.changed_again.retain(|changed| changed != kind);
        }
    }

    async fn check(&mut self, client: &Arc<Client>, reads_store: bool, sink: &Sink) {
        self.announced.clear();
        self.announce_changes(&self.changed_again.clone(), sink)
            .await;
        let digest = client.members.lists_digest(client.identity());
        if digest != self.lists_digest {
            self.announce_changes(&ListKind::ALL, sink).await;
            self.lists_digest = digest;
        }
        // A finished task keeps its memory until it is joined.
        while self.tasks.try_join_next().is_some() {}

        let services = client.services();
        let mut missing = client.sessions().missing.local(client.owner());
        if reads_store && services.state.store.is_shared() {
            let in_store = client.sessions().missing.shared(services, client.owner());
            missing.extend(in_store.await);
            if let Some(session) = &client.session {
                session.refresh(services).await;
            }
        }
        self.retry_lists(missing);
    }

    /// Starts a retry for each failed list that has none for this failure.
    fn retry_lists(&mut self, missing: Vec<MissingList>) {
        let now = mcp_pep_state::store::now();
        self.retries.remove_expired(now);
        if self.lists.is_empty() {
            return;
        }
        for list in missing {
            if list.expires > now && !self.retries.covers(&list) {
                let retry = retry_list(
                    self.client.subscribe(),
                    list.clone(),
                    self.feed_events.clone(),
                );
                self.retries.add(list, self.tasks.spawn(retry));
            }
        }
    }
}

/// Waits until the client has ended its session.
async fn session_end(client: &Client) {
    let Some(session) = &client.session else {
        return std::future::pending().await;
    };
    let mut state = session.state.subscribe();
    state.wait_for(|state| state.has_ended).await.ok();
}
