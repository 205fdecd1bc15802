//! Finding out who calls.

use http::request::Parts;
use jiff::Timestamp;
use mcp_pep_auth::token::{Presentation, RejectionCause};
use mcp_pep_policy::Denial;
use mcp_pep_state::proofs::use_proof;

use super::Call;
use crate::backend::BackendCaller;
use crate::deadline::Deadline;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;

pub(super) async fn authenticate(
    context: &RequestContext,
    head: &Parts,
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<BackendCaller, Refusal> {
    if let Some(identity) = context.verified() {
        return super::member::admit(context, identity, recorder);
    }
    let endpoint = &context.endpoint;
    let now = Timestamp::now();
    let (scheme, token) = endpoint.authenticator.credentials(&head.headers)?;
    recorder.note_scheme(scheme);
    let identity = deadline
        .before_send(endpoint.identify(context.services(), token, now))
        .await??;

    let presentation = Presentation {
        scheme,
        method: &head.method,
        url: &endpoint.metadata.resource,
        headers: &head.headers,
        certificate: context.peer.thumbprint(),
        requires_dpop: endpoint.settings.requires_dpop,
    };
    if let Some(proof) = identity.check_possession(&presentation, now)? {
        let is_fresh = deadline
            .before_send_boxed(use_proof(context.store(), proof))
            .await??;
        if !is_fresh {
            return Err(identity
                .reject(RejectionCause::BadProof, "this proof was used before")
                .into());
        }
    }

    context.peer.note_caller(identity.caller_id.tag());
    let caller = context.backend().caller(identity);
    recorder.note_caller(*caller.owner(), caller.audit_fields(), &context.peer);
    Ok(caller)
}

/// Adds the token's own scopes to a challenge for more. Before 2026-07-28, a client asks for just
/// the scopes in a challenge, and would lose its others.
pub(super) fn prepare_step_up(call: &Call<'_>, refusal: &Refusal, recorder: &mut CallRecorder) {
    if !call.stateless && matches!(refusal, Refusal::Policy(Denial::InsufficientScope { .. })) {
        let metadata = &call.context.endpoint.metadata;
        recorder.note_held_scopes(metadata.held_scopes(&call.caller.identity.caller));
    }
}
