//! A stream that stays open lasts only as long as the right to it.

use std::future::poll_fn;
use std::pin::Pin;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::token::Identity;
use mcp_pep_wire::Subject;
use tokio::time::Instant;

use super::{ListWatch, ResponseFilter};
use crate::clearance::may_read;
use crate::endpoint::Endpoint;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use crate::services::Phase;

/// This often, a stream looks whether the key behind its token was withdrawn.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A token may never expire, and an `Instant` cannot be that far off.
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 30);
const WITHDRAWN: CloseReason = CloseReason::Ended("access_withdrawn");

/// Why the gateway ends a stream.
pub(super) enum CloseReason {
    /// The client may well open it again.
    Ended(&'static str),
    Refused(Refusal),
}

impl From<Refusal> for CloseReason {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

type Renewal = Result<(Arc<Endpoint>, Arc<Identity>), CloseReason>;

pub(crate) struct StreamAuthorization {
    /// The URIs that the stream is subscribed to.
    resources: Vec<String>,
    /// This is present if the stream also tells of the lists that a reload changes.
    pub(crate) list_watch: Option<ListWatch>,
    renewal: Option<Pin<Box<dyn Future<Output = Renewal> + Send>>>,
}

impl StreamAuthorization {
    pub(crate) fn new(subject: Option<&Subject<'_>>) -> Self {
        let resources = match subject {
            Some(Subject::Resources(uris)) => uris.iter().map(ToString::to_string).collect(),
            _ => Vec::new(),
        };
        Self {
            resources,
            list_watch: None,
            renewal: None,
        }
    }

    /// The URIs stay in memory for as long as the stream lasts, to be judged again after a reload.
    pub(crate) fn size(&self) -> usize {
        self.resources
            .iter()
            .map(|uri| uri.len() + 2 * size_of::<String>())
            .sum()
    }

    /// Is ready when the stream must end. After a reload that allows the stream, `filter` gets the
    /// new endpoint, and the stream goes on.
    pub(super) fn poll_close(
        &mut self,
        filter: &mut ResponseFilter,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<CloseReason> {
        loop {
            let renewal = self.renewal.get_or_insert_with(|| {
                let identity = filter.caller.identity.clone();
                let lifetime = Timestamp::now()
                    .duration_until(identity.expires)
                    .unsigned_abs();
                filter
                    .context
                    .peer
                    .extend_deadline(Instant::now() + lifetime.min(MAX_LIFETIME));
                Box::pin(next_renewal(filter.context.clone(), identity))
            });
            let renewed = ready!(renewal.as_mut().poll(cx));
            self.renewal = None;
            let (endpoint, identity) = match renewed {
                Ok(renewed) => renewed,
                Err(reason) => return Poll::Ready(reason),
            };
            filter.caller = endpoint.backend.caller(identity);
            filter.context.endpoint = endpoint;

            let context = filter
                .context
                .policy_context(&filter.caller.identity, Timestamp::now());
            for uri in &self.resources {
                if let Err(denial) = may_read(filter.context.policy(), &context, uri) {
                    return Poll::Ready(Refusal::Policy(denial).into());
                }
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
async fn next_renewal(request: RequestContext, identity: Arc<Identity>) -> Renewal {
    let mut changes = request.services().phase.subscribe();
    loop {
        if *changes.borrow_and_update() != Phase::Serving {
            return Err(CloseReason::Ended("shutdown"));
        }
        let now = Timestamp::now();
        if now >= identity.expires {
            return Err(CloseReason::Ended("token_expired"));
        }
        if !identity.is_valid(now) {
            return Err(WITHDRAWN);
        }
        let current = request
            .proxy
            .successor_of(&request.endpoint)
            .ok_or(WITHDRAWN)?;
        if !Arc::ptr_eq(&current, &request.endpoint) || identity.is_stale(now) {
            let renewed = Box::pin(current.identify(&identity.token, now))
                .await
                .map_err(|_| WITHDRAWN)?;
            let is_proven = renewed.is_bound_to_key() || !current.settings.requires_dpop;
            if renewed.caller_id != identity.caller_id || !is_proven {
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
