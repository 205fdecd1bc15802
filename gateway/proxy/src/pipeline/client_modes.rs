//! The modes of elicitation, by form or by URL, that a call's client offers.

use http::header::ACCEPT;
use mcp_pep_state::approval::ClientModes;
use mcp_pep_state::error::StoreError;
use mcp_pep_wire::translate::CLIENT_CAPABILITIES;

use super::Call;
use super::draft::Draft;

/// Returns the modes that the client offers, if this very request says.
pub(super) fn stated(call: &Call<'_>) -> Option<ClientModes> {
    if !call.stateless {
        return call.client_modes;
    }
    let meta = call.message.and_then(|message| message.meta);
    Some(ClientModes::of(
        meta.and_then(|meta| meta.get(CLIENT_CAPABILITIES)),
    ))
}

/// Returns the modes that the client offers, as far as this call can use them.
pub(super) async fn usable(call: &Call<'_>, draft: &Draft) -> Result<ClientModes, StoreError> {
    if call.stateless {
        return Ok(stated(call).unwrap_or_default());
    }
    let mut accepted = draft.head.headers.get_all(ACCEPT).into_iter();
    let takes_stream = accepted.any(|types| {
        types
            .to_str()
            .is_ok_and(|types| types.contains("text/event-stream"))
    });
    if !takes_stream || call.stream.is_none() {
        return Ok(ClientModes::default());
    }
    if let Some(modes) = call.client_modes {
        return Ok(modes);
    }
    let context = call.context;
    ClientModes::recall(
        context.store(),
        context.keys(),
        call.owner(),
        draft.session_text(),
    )
    .await
}
