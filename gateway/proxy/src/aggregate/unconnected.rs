//! The tool that stands in for a member which the user has yet to connect, and whose own tools are
//! therefore not known. Without it, no call could ever be made that gives the user the link.

use std::sync::Arc;

use mcp_pep_policy::Denial;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::ObjectWriter;

use super::client::Client;
use super::lists::{self, List};
use crate::endpoint::Member;
use crate::refusal::Refusal;

const TOOL_PREFIX: &str = "connect_to_";

fn tool_name(member: &Member) -> String {
    let own_name = format!("{TOOL_PREFIX}{}", member.name());
    member.settings.shown_name(&own_name).to_string()
}

/// The JSON of the member's entry in a list of tools.
pub(super) fn tool(member: &Member) -> String {
    let description = format!(
        "Gives the link at which the user connects their own account at {0}. The tools of {0} are listed once they have.",
        member.name()
    );
    ObjectWriter::default()
        .text("name", &tool_name(member))
        .text("description", &description)
        .json("inputSchema", r#"{"type":"object"}"#)
        .finish()
}

/// The member that a tool of this name stands in for. A pinned member's own tools are listed instead.
pub(super) fn member_of_tool<'a>(client: &'a Client, name: &str) -> Option<&'a Arc<Member>> {
    let mut members = client.members.connected_by_user.iter();
    let member =
        members.find(|member| member.policy().pins().is_none() && tool_name(member) == name)?;
    member.endpoint.admits(client.identity()).then_some(member)
}

/// The answer to a call of the tool. It comes from trying the member's list, since a user also needs
/// the link if the server refuses their stored credential.
pub(super) async fn answer(client: &Arc<Client>, member: &Arc<Member>) -> Refusal {
    let Some(tools) = List::of(Method::ListTools) else {
        return Refusal::UnknownMethod;
    };
    match lists::read(client, member, tools, client.members.list_timeout).await {
        Err(refusal) => refusal,
        Ok(_) => Refusal::Policy(Denial::Denied {
            rule: None,
            message: Some(
                "Your user is connected now. List the tools again to get this server's.".into(),
            ),
        }),
    }
}
