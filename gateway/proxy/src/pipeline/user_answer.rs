//! Taking in what a client says about a question that the gateway has put to its user.

use mcp_pep_state::approval::{ClientModes, ElicitationTicket, StoredRequest};
use mcp_pep_state::error::StoreError;
use mcp_pep_wire::Method;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::Value;

use super::Call;
use super::draft::Draft;
use super::elicitation::{Answer, messages};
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
