//! Who a response is for, and what that decides about the ids in it.

use std::sync::Arc;

use http::HeaderMap;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_policy::CallSummary;
use mcp_pep_state::store::{Mode, Step};

use super::{ResponseObligations, ResponsePlan};
use crate::backend::BackendCaller;
use crate::cause::Cause;
use crate::ids::{Answers, NamedTasks, Routing, Session};
use crate::message::RequestInfo;
use crate::runtime::RequestContext;

/// Who a response is for, and how it must be read.
pub(crate) struct ResponseFilter {
    pub(crate) context: RequestContext,
    pub(crate) caller: BackendCaller,
    pub(crate) request: RequestInfo,
    pub(crate) plan: ResponsePlan,
    pub(crate) obligations: Option<Box<ResponseObligations>>,
    pub(crate) answers: Answers,
    /// True if the response is to this caller's own request, so that any task in it is theirs.
    pub(crate) owns_tasks: bool,
    /// The session that the request named.
    pub(crate) session: Option<Box<Session>>,
    pub(crate) named_tasks: NamedTasks,
    /// Where features are withheld, these headers name the session in which to decline a request.
    pub(crate) session_headers: Option<Box<HeaderMap>>,
    pub(crate) cause: Cause,
    /// The call as the shadow policy would judge its result.
    pub(crate) shadow_summary: Option<Arc<CallSummary>>,
}

impl ResponseFilter {
    /// `id` is the JSON from an answer's id on.
    pub(super) fn route(&self, id: &[u8]) -> Routing {
        let open_calls = &self.context.proxy.open_calls;
        match self.answers.route(id, self.caller.owner(), open_calls) {
            // The client would take this for another member's answer to the request of that id.
            Routing::Pass
                if self.context.is_from_aggregate()
                    && !self.answers.is_unchanged()
                    && !is_null_or_absent(id) =>
            {
                Routing::Drop
            }
            routing => routing,
        }
    }

    /// Seals a task's id under the secret that its caller knows it by: that of the id in the
    /// request, or else that of the session.
    pub(super) fn seal_task_id(&self, id: &str) -> Option<String> {
        let of_session = self.session.as_ref().map(|session| session.generation);
        let generation = self.named_tasks.generation_of(id).or(of_session);
        let sealer = &self.context.keys().sealer;
        sealer.seal_under(
            generation,
            SealKind::Task,
            self.caller.owner(),
            id.as_bytes(),
        )
    }

    /// The call has run, so its answer passes even if this fails. Its handles then stay unusable.
    pub(super) fn store_claims(&self, claims: Vec<Step>) -> impl Future<Output = ()> + use<> {
        let state = self.context.services().state.clone();
        async move {
            state.store.apply(claims, Mode::Commit).await.ok();
        }
    }
}

fn is_null_or_absent(id: &[u8]) -> bool {
    id.is_empty() || id.trim_ascii_start().starts_with(b"null")
}
