//! Replacing a request's id on its way to an HTTP server, and following that in cancellations and
//! resumed streams.

use http::HeaderName;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::{Message, Method};

use super::outbound::Draft;
use super::{Exchange, SESSION_HEADER};
use crate::identity::Identity;
use crate::refusal::Refusal;
use crate::relay::event_id::{self, ForeignEventId};
use crate::relay::{Answers, RequestIds, upstream_id};

static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

impl Exchange {
    /// The stateless revision has neither cancellations nor resumption, and a stdio server's
    /// process gets ids of its own anyway.
    fn replaces_ids(&self, draft: &Draft) -> bool {
        let is_stateful =
            !self.asked.stateless || draft.call().headers.contains_key(&SESSION_HEADER);
        is_stateful && self.route.upstream.url().is_some()
    }

    pub(super) async fn replace_ids(
        &mut self,
        identity: &Identity,
        message: Option<&Message<'_>>,
        draft: &mut Draft,
    ) -> Result<Answers, Refusal> {
        if draft.call().method == http::Method::GET && self.route.upstream.url().is_some() {
            return self.resume(identity, draft);
        }
        let Some(message) = message.filter(|_| self.replaces_ids(draft)) else {
            return Ok(Answers::Unchanged);
        };
        if message.method == Method::Cancelled {
            Box::pin(self.redirect_cancellation(identity, message, draft)).await;
        }
        let Some(id) = message.id else {
            return Ok(Answers::Unchanged);
        };
        draft.splices.replace(id, upstream_id(&self.asked.call_id));
        let ids = RequestIds {
            call_id: self.asked.call_id.clone(),
            client_id: id.raw().into(),
        };
        let session = draft.call().headers.get(&SESSION_HEADER).cloned();
        let call = self
            .gateway
            .open_calls
            .open(identity.owner, session, ids, self.deadline);
        Ok(Answers::Own(Box::new(call)))
    }

    fn resume(&mut self, identity: &Identity, draft: &mut Draft) -> Result<Answers, Refusal> {
        let sealer = &self.route.common.keys.sealer;
        let sealed = draft.last_event_id.take();
        let resumption = sealed
            .map_or(Ok(None), |sealed| {
                event_id::open(sealer, &identity.owner, sealed.as_bytes())
            })
            .map_err(|ForeignEventId| {
                Refusal::BadHeader("This `Last-Event-ID` was not given to you.")
            })?;
        let Some(resumption) = resumption else {
            return Ok(Answers::Standalone(
                draft.call().headers.get(&SESSION_HEADER).cloned(),
            ));
        };
        self.audit_record
            .text("resumes", &resumption.request.call_id);
        draft
            .headers_mut()
            .insert(&LAST_EVENT_ID, resumption.event_id);
        Ok(Answers::Resumed(Box::new(resumption.request)))
    }

    async fn redirect_cancellation(
        &self,
        identity: &Identity,
        message: &Message<'_>,
        draft: &mut Draft,
    ) {
        let Some(params) = message.params else { return };
        draft.splices.retain_members(params, |key| {
            key == "requestId" || !resembles(key, "requestId")
        });
        let Some(cancelled) = params.get("requestId") else {
            return;
        };
        let (gateway, keys) = (&self.gateway, &self.route.common.keys);
        let session = draft.call().headers.get(&SESSION_HEADER);
        let call_id = gateway
            .open_calls
            .find(
                &gateway.store,
                keys,
                &identity.owner,
                session,
                cancelled.raw(),
            )
            .await;
        // No request has the id of the cancellation itself, so the server then ignores it.
        draft.splices.replace(
            cancelled,
            upstream_id(call_id.as_ref().unwrap_or(&self.asked.call_id)),
        );
    }
}
