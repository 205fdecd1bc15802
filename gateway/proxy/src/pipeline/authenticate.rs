//! Finding out who calls.

use http::request::Parts;
use jiff::Timestamp;
use mcp_pep_auth::token::{Presentation, RejectionCause};
use mcp_pep_state::proofs::use_proof;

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
    let endpoint = &context.endpoint;
    let now = Timestamp::now();
    let (scheme, token) = endpoint.authenticator.credentials(&head.headers)?;
    recorder.note_scheme(scheme);
    let identity = deadline
        .before_send(endpoint.identify(token, now))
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
