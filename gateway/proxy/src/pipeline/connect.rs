//! Finding the user's own credential for the server, and asking them to connect if they have none.

use std::time::Duration;

use http::HeaderValue;
use mcp_pep_policy::Caller;
use mcp_pep_state::access::link_subject;
use mcp_pep_wire::json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::Call;
use super::client_modes;
use super::elicitation::{MAX_ROUNDS, Question, ROUND_LENGTH, can_ask_during, messages};
use crate::backend::{BackendCaller, Principal};
use crate::error::BackendError;
use crate::refusal::{ConnectRequired, LinkDelivery, Refusal};
use crate::runtime::RequestContext;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Fails unless the user has a credential, where the server needs their own.
pub(super) async fn require(call: &Call<'_>) -> Result<(), Refusal> {
    if call.backend().settings.credential.of_user().is_none() {
        return Ok(());
    }
    match call.deadline.before_send_boxed(find(call)).await? {
        Ok(()) => Ok(()),
        Err(BackendError::NotConnected) => Err(Box::pin(ask(call)).await),
        Err(error) => Err(error.into()),
    }
}

async fn find(call: &Call<'_>) -> Result<(), BackendError> {
    let principal = Principal::Caller(call.caller);
    call.backend().credentials.obtain(principal).await.map(drop)
}

/// The link gives its holder nothing. The page behind it opens only for this very user.
fn requirement(context: &RequestContext, caller: &Caller) -> ConnectRequired {
    let server = &context.backend().settings.name;
    let common = &context.endpoint.common;
    let can_sign_in = common.approvers_issuer.as_deref() == Some(&caller.issuer);
    let subject = link_subject(context.keys(), &caller.issuer, &caller.user, server);
    ConnectRequired {
        server: server.to_owned(),
        url: can_sign_in.then(|| format!("{}/{server}?for={subject}", common.connect_url)),
        delivery: LinkDelivery::MessageOnly,
    }
}

/// The refusal for a credential that could not be had.
pub(super) fn refusal_for(
    error: BackendError,
    context: &RequestContext,
    caller: &BackendCaller,
) -> Refusal {
    match error {
        BackendError::NotConnected => {
            Refusal::ConnectRequired(Box::new(requirement(context, &caller.identity.caller)))
        }
        error => error.into(),
    }
}

/// The refusal of a call whose server did not take the user's credential.
pub(super) async fn after_refused(
    context: &RequestContext,
    caller: &BackendCaller,
    refused: &HeaderValue,
) -> Refusal {
    match context
        .backend()
        .credentials
        .replace_refused(caller, refused)
        .await
    {
        Ok(()) => Refusal::TokenRenewed,
        Err(error) => refusal_for(error, context, caller),
    }
}

/// The refusal of a call whose comparison of the server with its pins has failed.
pub(super) async fn after_failed_check(call: &Call<'_>, error: BackendError) -> Refusal {
    if error == BackendError::CredentialRefused {
        let credentials = &call.backend().credentials;
        match credentials.obtain(Principal::Caller(call.caller)).await {
            Ok(Some((_, refused))) => {
                return after_refused(call.context, call.caller, &refused).await;
            }
            Err(error) => return refusal_for(error, call.context, call.caller),
            Ok(None) => {}
        }
    }
    error.into()
}

/// Returns the refusal of a user who is not connected, as a URL elicitation where the client has
/// those. A client whose user is opening the link is kept waiting, and then told to call again.
pub(super) async fn ask(call: &Call<'_>) -> Refusal {
    let server = &call.backend().settings.name;
    let mut required = requirement(call.context, &call.caller.identity.caller);
    if let Some(url) = &required.url {
        required.delivery = deliver(call, Question::connect(server, url.clone())).await;
    }
    Refusal::ConnectRequired(Box::new(required))
}

async fn deliver(call: &Call<'_>, question: Question) -> LinkDelivery {
    let Some(message) = call.message else {
        return LinkDelivery::MessageOnly;
    };
    if !can_ask_during(message.method) || !client_modes::stated(call).is_some_and(|modes| modes.url)
    {
        return LinkDelivery::MessageOnly;
    }
    if !call.stateless {
        return LinkDelivery::Elicitation(question.as_params(&call.context.call_id).finish());
    }
    let input_required = |question, round| {
        LinkDelivery::InputRequired(messages::input_required(
            question,
            &messages::connect_state(round),
        ))
    };
    let Some(round) = messages::connect_round(message) else {
        // A call that is in the middle of other rounds has no room for the gateway's question.
        return match message.request_state {
            Some(_) => LinkDelivery::MessageOnly,
            None => input_required(Some(&question), 0),
        };
    };
    let action = message
        .params
        .and_then(|params| params.at(&["inputResponses", messages::INPUT_KEY, "action"]))
        .and_then(Value::text);
    let has_accepted = round > 0 || action.as_deref() == Some("accept");
    if !has_accepted || round >= MAX_ROUNDS {
        return LinkDelivery::MessageOnly;
    }
    wait_for_connection(call).await;
    input_required(None, round + 1)
}

async fn wait_for_connection(call: &Call<'_>) {
    let give_up_at: Instant = call.context.started + ROUND_LENGTH.min(call.deadline.timeout() / 2);
    let waiting = async {
        while find(call).await == Err(BackendError::NotConnected) {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout_at(give_up_at, waiting).await.ok();
}
