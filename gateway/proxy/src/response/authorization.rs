//! A subscription, a GET stream or an extension's stream lasts only as long as the right to it.

use std::future::poll_fn;
use std::pin::Pin;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::token::{Identity, Rejection, RejectionCause};
use mcp_pep_policy::Denial;
use mcp_pep_wire::json::ObjectWriter;
use mcp_pep_wire::translate::SUBSCRIPTION_ID;
use tokio::time::Instant;

use super::{ListWatch, ResponseFilter};
use crate::clearance::StreamGrant;
use crate::endpoint::Endpoint;
use crate::message::RequestInfo;
use crate::recorder::CallEnd;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use crate::services::Phase;

/// This often, a stream looks whether the key behind its token was withdrawn.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A token may never expire, and an `Instant` cannot be that far off.
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 30);
const TOKEN_EXPIRED: &str = "token_expired";
const WITHDRAWN: CloseReason = CloseReason::Ended("access_withdrawn");

/// Why the gateway ends a stream.
pub(crate) enum CloseReason {
    /// The client may well open it again.
    Ended(&'static str),
    Refused(Refusal),
}

impl CloseReason {
    pub(crate) fn call_end(&self) -> CallEnd<'_> {
        match self {
            Self::Ended(why) => CallEnd::Closed(why),
            Self::Refused(refusal) => CallEnd::Failed(refusal),
        }
    }

    /// The answer to the stream's request. A GET has no request, and gets none.
    pub(crate) fn last_message(&self, request: &RequestInfo) -> Option<String> {
        let id = request.id.as_deref()?;
        Some(match self {
            Self::Refused(refusal) => refusal.to_message(request),
            Self::Ended(_) => {
                let mut meta = ObjectWriter::default();
                meta.json(SUBSCRIPTION_ID, id);
                let mut result = ObjectWriter::default();
                result.object("_meta", meta);
                request.result(result)
            }
        })
    }

    /// The error for a request that needs an answer, and cannot be given an empty one.
    pub(super) fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Ended(TOKEN_EXPIRED) => Rejection::new(
                RejectionCause::Expired,
                "the token ran out while the response was streaming",
            )
            .into(),
            Self::Ended(_) => Refusal::Policy(Denial::Denied {
                rule: None,
                message: Some("Your token is no longer accepted for this server.".into()),
            }),
        }
    }
}

impl From<Refusal> for CloseReason {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub(crate) type Renewal = Result<(Arc<Endpoint>, Arc<Identity>), CloseReason>;

pub(crate) struct StreamAuthorization {
    grant: StreamGrant,
    /// This is present if the stream also tells of the lists that a reload changes.
    pub(crate) list_watch: Option<ListWatch>,
    renewal: Option<Pin<Box<dyn Future<Output = Renewal> + Send>>>,
}

impl StreamAuthorization {
    pub(crate) fn new(grant: StreamGrant) -> Self {
        Self {
            grant,
            list_watch: None,
            renewal: None,
        }
    }

    /// The grant stays in memory for as long as the stream lasts, to be judged again after a reload.
    pub(crate) fn size(&self) -> usize {
        self.grant.size()
    }

    pub(crate) fn is_open_ended(&self) -> bool {
        self.grant.is_open_ended()
    }

    /// This is ready when the stream must end. After a reload that allows the stream, `filter` gets the
    /// new endpoint, and the stream goes on.
    pub(super) fn poll_close(
        &mut self,
        filter: &mut ResponseFilter,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<CloseReason> {
        let is_open_ended = self.is_open_ended();
        loop {
            let renewal = self.renewal.get_or_insert_with(|| {
                let identity = filter.caller.identity.clone();
                let lifetime = Timestamp::now()
                    .duration_until(identity.expires)
                    .unsigned_abs();
                if is_open_ended {
                    filter
                        .context
                        .peer
                        .extend_deadline(Instant::now() + lifetime.min(MAX_LIFETIME));
                }
                Box::pin(next_renewal(
                    filter.context.clone(),
                    identity,
                    is_open_ended,
                ))
            });
            let renewed = ready!(renewal.as_mut().poll(cx));
            self.renewal = None;
            let (endpoint, identity) = match renewed {
                Ok(renewed) => renewed,
                Err(reason) if is_open_ended => return Poll::Ready(reason),
                Err(reason) => return Poll::Ready(reason.into_refusal().into()),
            };
            filter.caller = endpoint.backend.caller(identity);
            filter.context.endpoint = endpoint;

            let context = filter
                .context
                .policy_context(&filter.caller.identity, Timestamp::now());
            if let Err(denial) = self.grant.decide(filter.context.policy(), &context) {
                return Poll::Ready(Refusal::Policy(denial).into());
            }
        }
    }

    /// Waits for `work`, but no longer than the right to the stream lasts.
    pub(crate) async fn while_authorized<T>(
        &mut self,
        filter: &mut ResponseFilter,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let mut work = pin!(work);
        poll_fn(|cx| match self.poll_close(filter, cx) {
            Poll::Ready(CloseReason::Refused(refusal)) => Poll::Ready(Err(refusal)),
            Poll::Ready(CloseReason::Ended(_)) => {
                Poll::Ready(Err(Refusal::UpstreamTimeout { sent: true }))
            }
            Poll::Pending => work.as_mut().poll(cx).map(Ok),
        })
        .await
    }
}

/// Waits for a reload, or until the token must be introspected again, and then verifies it anew.
pub(crate) async fn next_renewal(
    request: RequestContext,
    identity: Arc<Identity>,
    ends_at_shutdown: bool,
) -> Renewal {
    let mut changes = request.services().phase.subscribe();
    loop {
        if *changes.borrow_and_update() != Phase::Serving && ends_at_shutdown {
            return Err(CloseReason::Ended("shutdown"));
        }
        let now = Timestamp::now();
        if now >= identity.expires {
            return Err(CloseReason::Ended(TOKEN_EXPIRED));
        }
        if !identity.is_valid(now) {
            return Err(WITHDRAWN);
        }
        let current = request
            .proxy
            .successor_of(&request.endpoint)
            .ok_or(WITHDRAWN)?;
        if !Arc::ptr_eq(&current, &request.endpoint) || identity.is_stale(now) {
            let renewed = Box::pin(current.identify(request.services(), &identity.token, now))
                .await
                .map_err(|_| WITHDRAWN)?;
            if renewed.caller_id != identity.caller_id || !current.admits(&renewed) {
                return Err(WITHDRAWN);
            }
            return Ok((current, renewed));
        }
        let lifetime = now.duration_until(identity.expires).unsigned_abs();
        tokio::time::timeout(lifetime.min(RECHECK_INTERVAL), changes.changed())
            .await
            .ok();
    }
}
