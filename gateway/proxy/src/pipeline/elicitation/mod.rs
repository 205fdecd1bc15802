//! The gateway's own elicitations on the wire: what a client offers, what it is sent, and what it
//! answers. `obligations/ask_user.rs` decides when to ask.

mod answer;
mod call_stream;
pub(super) mod messages;

pub(super) use answer::{Answer, Choice};
pub(super) use call_stream::{CallStream, serve_with_stream};
pub(super) use messages::Question;

use http::header::ACCEPT;
use mcp_pep_state::approval::{ClientModes, ElicitationTicket, StoredRequest};
use mcp_pep_state::error::StoreError;
use mcp_pep_wire::Method;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::Value;
use mcp_pep_wire::translate::CLIENT_CAPABILITIES;

use super::Call;
use super::draft::Draft;
use crate::refusal::Refusal;

/// Takes from a message what is meant for the gateway, so that the server never sees a ticket or
/// an answer. Returns true for a reply to the gateway's own request, which goes no further.
pub(super) async fn receive(call: &Call<'_>, draft: &mut Draft) -> Result<bool, Refusal> {
    let Some(message) = call.message else {
        return Ok(false);
    };
    let open = |text: Option<Value<'_>>| {
        ElicitationTicket::open(&text?.text()?, call.context.keys(), call.owner())
    };
    let param = |name: &str| message.params?.get(name);
    match (message.method, &call.stream) {
        (Method::Reply, _) => {
            let root = message.root();
            if let Some(ticket) = open(root.get("id")) {
                let answer = Answer::read(ticket, root.get("result"));
                call.deadline
                    .before_send_boxed(answer.apply(call.context))
                    .await??;
                return Ok(true);
            }
        }
        (Method::Initialize, Some(stream)) => {
            stream.note_handshake(*call.owner(), ClientModes::of(param("capabilities")));
        }
        (Method::Cancelled, Some(_)) => {
            if let Some(id) = param("requestId") {
                let ending = end_wait(call, cancel_key(call, draft, id));
                // A cancellation reaches the server even while the store fails.
                call.deadline.before_send_boxed(ending).await.ok();
            }
        }
        _ => {
            let ticket = open(message.request_state);
            let is_for_gateway = ticket.is_some() || messages::connect_round(message).is_some();
            if let Some(params) = message.params.filter(|_| is_for_gateway) {
                let result = params.at(&["inputResponses", messages::INPUT_KEY]);
                draft.own_answer = ticket.map(|ticket| Box::new(Answer::read(ticket, result)));
                draft.splices.retain_members(params, |key| {
                    key != "requestState"
                        && key != "inputResponses"
                        && !resembles(key, "inputResponses")
                });
            }
        }
    }
    Ok(false)
}

/// The modes that the client offers, if this very request says.
pub(super) fn stated_modes(call: &Call<'_>) -> Option<ClientModes> {
    if !call.stateless {
        return call.client_modes;
    }
    let meta = call.message.and_then(|message| message.meta);
    Some(ClientModes::of(
        meta.and_then(|meta| meta.get(CLIENT_CAPABILITIES)),
    ))
}

/// The modes that the client offers, as far as this call can use them.
pub(super) async fn client_modes(
    call: &Call<'_>,
    draft: &Draft,
) -> Result<ClientModes, StoreError> {
    if call.stateless {
        return Ok(stated_modes(call).unwrap_or_default());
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

/// Names the call that a cancellation of `id` in this session is about.
pub(super) fn cancel_key(call: &Call<'_>, draft: &Draft, id: Value<'_>) -> String {
    let parts = [draft.session_text(), id.raw()];
    call.context.keys().fingerprint(call.owner(), &parts)
}

/// Ends the wait of a cancelled call, on whichever replica it is. Some clients leave the stream of
/// such a call open, and it must not run once they have given up on it.
async fn end_wait(call: &Call<'_>, cancel_key: String) -> Result<(), StoreError> {
    let store = call.context.store();
    let is_cancelled = |stored: &StoredRequest| {
        let elicitation = stored.request.elicitation.as_ref();
        elicitation.is_some_and(|found| found.cancel_key.as_ref() == Some(&cancel_key))
    };
    loop {
        let pending = StoredRequest::pending_of(store, call.owner()).await?;
        let Some(stored) = pending.into_iter().find(is_cancelled) else {
            return Ok(());
        };
        if stored.set_elicitation(store, None).await? {
            return Ok(());
        }
    }
}
