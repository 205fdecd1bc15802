//! A stream that stays open lasts only as long as the right to it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::ResponseFilter;
use crate::gateway::{Gateway, Phase};
use crate::identity::Identity;
use crate::refusal::Refusal;
use crate::request::{Exchange, may_read};
use crate::snapshot::Route;

/// How often a stream looks whether the key behind its token was withdrawn.
const RECHECK: Duration = Duration::from_secs(2);
const WITHDRAWN: CloseReason = CloseReason::Over("access_withdrawn");

/// Why the gateway ends a stream.
pub(super) enum CloseReason {
    /// The client may well open it again.
    Over(&'static str),
    Refused(Refusal),
}

impl From<Refusal> for CloseReason {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

type Renewal = Result<(Arc<Route>, Arc<Identity>), CloseReason>;

pub(super) struct StreamAuthorization {
    resources: Vec<String>,
    renewal: Option<Pin<Box<dyn Future<Output = Renewal> + Send>>>,
}

impl StreamAuthorization {
    pub(super) fn new(resources: Vec<String>) -> Self {
        Self {
            resources,
            renewal: None,
        }
    }
}

impl ResponseFilter {
    /// Ready when the stream must end. After a reload it goes on under the new settings, if they allow it.
    pub(super) fn poll_close_reason(
        &mut self,
        exchange: &mut Exchange,
        cx: &mut Context<'_>,
    ) -> Poll<CloseReason> {
        let Some(authorization) = &mut self.authorization else {
            return Poll::Pending;
        };
        loop {
            let renewal = authorization.renewal.get_or_insert_with(|| {
                let lifetime = Timestamp::now()
                    .duration_until(self.identity.expires)
                    .unsigned_abs();
                exchange
                    .peer
                    .busy_until(Instant::now() + lifetime.min(Duration::from_secs(1 << 30)));
                Box::pin(next_reload(
                    exchange.gateway.clone(),
                    exchange.route.clone(),
                    self.identity.clone(),
                ))
            });
            let renewed = ready!(renewal.as_mut().poll(cx));
            authorization.renewal = None;
            (exchange.route, self.identity) = match renewed {
                Ok(renewed) => renewed,
                Err(close_reason) => return Poll::Ready(close_reason),
            };
            let (policy, context) = (
                &exchange.route.config.policy,
                exchange.context(&self.identity),
            );
            if let Err(denial) = authorization
                .resources
                .iter()
                .try_for_each(|uri| may_read(policy, &context, uri))
            {
                return Poll::Ready(Refusal::Policy(denial).into());
            }
        }
    }

    pub(super) async fn while_authorized<T>(
        &mut self,
        exchange: &mut Exchange,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let mut work = pin!(work);
        poll_fn(|cx| match self.poll_close_reason(exchange, cx) {
            Poll::Ready(CloseReason::Refused(refusal)) => Poll::Ready(Err(refusal)),
            Poll::Ready(CloseReason::Over(_)) => {
                Poll::Ready(Err(Refusal::UpstreamTimeout { sent: true }))
            }
            Poll::Pending => work.as_mut().poll(cx),
        })
        .await
    }
}

async fn next_reload(gateway: Arc<Gateway>, route: Arc<Route>, identity: Arc<Identity>) -> Renewal {
    let mut changes = gateway.phase.subscribe();
    loop {
        if *changes.borrow_and_update() != Phase::Serving {
            return Err(CloseReason::Over("shutdown"));
        }
        let now = Timestamp::now();
        if !identity.is_valid(now) {
            return Err(if now < identity.expires {
                WITHDRAWN
            } else {
                CloseReason::Over("token_expired")
            });
        }
        let current = gateway
            .snapshot
            .load()
            .server(&route.config.name)
            .cloned()
            .ok_or(WITHDRAWN)?;
        if !Arc::ptr_eq(&current, &route) || identity.is_stale(now) {
            let renewed = match current.authenticator.cached(&identity.token, now) {
                Some(renewed) => renewed,
                None => Box::pin(current.authenticator.verify(&identity.token))
                    .await
                    .map_err(|_| WITHDRAWN)?,
            };
            let is_proven = renewed.is_bound_to_key() || !current.config.requires_dpop;
            return if renewed.owner == identity.owner && is_proven {
                Ok((current, renewed))
            } else {
                Err(WITHDRAWN)
            };
        }
        let lifetime = now.duration_until(identity.expires).unsigned_abs();
        tokio::time::timeout(lifetime.min(RECHECK), changes.changed())
            .await
            .ok();
    }
}
