//! The tool that stands in for a member which the user has yet to connect, and whose own tools are
//! therefore not known. Without it, no call could ever be made that gives the user the link.

use mcp_pep_policy::Denial;
use mcp_pep_wire::json::ObjectWriter;

use super::client::Client;
use crate::backend::Principal;
use crate::endpoint::Member;
use crate::error::BackendError;
use crate::pipeline::connect_refusal;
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

/// The member that a tool of this name stands in for.
pub(super) fn member_of_tool<'a>(client: &'a Client, name: &str) -> Option<&'a Member> {
    let mut members = client.members.all.iter();
    let member =
        members.find(|member| member.is_connected_by_user() && tool_name(member) == name)?;
    member.endpoint.admits(client.identity()).then_some(member)
}

/// The answer to a call of the tool, which reaches no server.
pub(super) async fn answer(client: &Client, member: &Member) -> Refusal {
    let backend = member.backend();
    let caller = backend.caller(client.identity().clone());
    match backend.credentials.obtain(Principal::Caller(&caller)).await {
        Err(BackendError::NotConnected) => {
            connect_refusal(&client.context, member.name(), &client.identity().caller)
        }
        Err(error) => error.into(),
        Ok(_) => Refusal::Policy(Denial::Denied {
            rule: None,
            message: Some(
                "Your user is connected now. List the tools again to get this server's.".into(),
            ),
        }),
    }
}
