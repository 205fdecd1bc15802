//! Negotiating a revision within `protocol_versions`.

use http::{HeaderMap, HeaderValue};
use mcp_pep_wire::json::{Value, quoted};
use mcp_pep_wire::{Message, Method, mirror};

use super::Call;
use super::draft::Draft;

/// If the message is an `initialize` whose revision is not allowed, returns the newest allowed one
/// that is older, since a client also speaks older revisions than the one that it proposes.
pub(super) fn lowered_proposal<'a>(
    allowed: &[&'static str],
    message: &Message<'a>,
) -> Option<(Value<'a>, &'static str)> {
    if message.method != Method::Initialize {
        return None;
    }
    let proposal = message.params?.get("protocolVersion")?;
    let proposed = proposal.text()?;
    if allowed.contains(&&*proposed) {
        return None;
    }
    let lowered = allowed
        .iter()
        .filter(|version| !mirror::is_stateless(version) && **version < &*proposed)
        .max()?;
    Some((proposal, lowered))
}

/// Proposes the lowered revision to the server, in the client's place.
pub(super) fn lower_proposal(call: &Call<'_>, draft: &mut Draft) {
    if let Some(allowed) = &call.backend().settings.protocol_versions
        && let Some(message) = call.message
        && let Some((proposal, lowered)) = lowered_proposal(allowed, message)
    {
        draft.splices.replace(proposal, quoted(lowered));
        if let Some(header) = draft.head.headers.get_mut(&mirror::PROTOCOL_VERSION) {
            *header = HeaderValue::from_static(lowered);
        }
    }
}

/// Whether a request states no revision, and may be of an allowed one. The oldest revisions have no
/// header for it, and a session's revision was checked at its handshake.
pub(super) fn may_omit_version(
    allowed: &[&str],
    headers: &HeaderMap,
    message: Option<&Message<'_>>,
) -> bool {
    if headers.contains_key(&mirror::PROTOCOL_VERSION)
        || message.is_some_and(|message| message.version.is_some())
    {
        return false;
    }
    let has_session = headers.contains_key(&mirror::SESSION_ID);
    allowed.iter().any(|version| {
        *version <= mirror::DEFAULT_VERSION || (has_session && !mirror::is_stateless(version))
    })
}
