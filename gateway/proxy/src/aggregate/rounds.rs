//! Asking a client that has a session what a stateless member wants to know.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_pep_common::id::unique_id;
use mcp_pep_wire::translate::{InputRound, NextRound};

use super::link::Link;
use super::sink::Sink;
use super::{reader, server_requests};
use crate::refusal::Refusal;
use crate::sessions::Mailbox;

pub(super) const MAX_ROUNDS: usize = 32;
const MAX_REQUESTS_PER_ROUND: usize = 16;
/// A round that asks nothing only says "not yet", and is repeated after this long.
const EMPTY_ROUND_DELAY: Duration = Duration::from_millis(250);

/// Sends each of the round's requests on the call's stream, and waits for all the replies.
pub(super) async fn ask_client(
    link: &Link,
    round: InputRound,
    sink: &Sink,
) -> Result<NextRound, Refusal> {
    let client = &link.client;
    if round.request_count() > MAX_REQUESTS_PER_ROUND {
        return Err(reader::unusable("it asks for too many inputs at once"));
    }
    if round.request_count() == 0 {
        tokio::time::sleep(EMPTY_ROUND_DELAY).await;
    }
    // No request to the member is open meanwhile, and the call must still count.
    let mut permit = client.permit_at(&link.member)?;
    permit.account_memory(round.size(), client.context.limits())?;

    let mut replies = Vec::new();
    for index in 0..round.request_count() {
        let key = unique_id();
        let mailbox = client
            .sessions()
            .mailboxes
            .open(client.owner(), key.to_string());
        let id = server_requests::id_for_mailbox(client, &key);
        let request = round.request(index, &id).unwrap_or_default();
        sink.message(request.as_bytes()).await;
        replies.push(result_in(link, mailbox));
    }
    let timeout = link.member.backend().settings.timeout;
    let mut replies = pin!(tokio::time::timeout(timeout, try_join_all(replies)));
    loop {
        client
            .context
            .peer
            .extend_deadline(tokio::time::Instant::now() + timeout);
        match tokio::time::timeout(client.context.limits().keep_alive, &mut replies).await {
            Ok(Ok(results)) => return Ok(round.answered(&results?)),
            Ok(Err(_)) => return Err(Refusal::UpstreamTimeout { sent: true }),
            Err(_) => sink.keep_alive().await,
        }
    }
}

/// The stateless revision has no way to tell a server of a client's error, so that ends the call.
async fn result_in(link: &Link, mut mailbox: Mailbox) -> Result<String, Refusal> {
    let reply = mailbox.receive(link.client.services()).await;
    let reply = reader::parse(&reply, 1);
    let result = reply.as_ref().and_then(|reply| reply.root().get("result"));
    let result =
        result.ok_or_else(|| reader::unusable("it needs input that the client did not give"))?;
    Ok(result.raw().to_owned())
}
