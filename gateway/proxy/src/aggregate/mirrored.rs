//! The arguments that a stateless server wants repeated in headers, which a client of 2025 does not send.

use mcp_pep_policy::{Kind, Target};
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::mirror::MirroredArgument;
use mcp_pep_wire::{Message, Subject};

use super::client::MemberRequest;
use super::link::Link;
use super::lists;
use crate::refusal::Refusal;

/// Adds the `Mcp-Param-*` headers that the tool's schema asks for.
pub(super) async fn mirror_arguments(
    link: &Link,
    body: &[u8],
    request: &mut MemberRequest,
) -> Result<(), Refusal> {
    let Link { client, member, .. } = link;
    let document = Document::parse(body, Depth::whole(Depth::MAX))?;
    let message = Message::read(document.root())?;
    let (Subject::Tool(name), Some(arguments)) = (&message.subject, message.arguments) else {
        return Ok(());
    };
    let add = |argument: &MirroredArgument| {
        if let Some((name, value)) = argument.header_for(arguments) {
            request.headers_mut().append(name, value);
        }
    };
    let policy = member.policy();
    if policy.pins().is_some() {
        if let Some(pin) = policy.select(Target::Tool(name), None).pin {
            pin.mirrored().for_each(add);
        }
        return Ok(());
    }
    let observed = &member.backend().observed;
    let is_shown = || policy.lists(&client.policy_context(), Target::Tool(name));
    if observed.listed(Kind::Tool, name).is_none() && is_shown() {
        lists::learn(client, member, Kind::Tool).await;
    }
    let mirrored = observed.listed(Kind::Tool, name).unwrap_or_default();
    mirrored.iter().for_each(add);
    Ok(())
}
