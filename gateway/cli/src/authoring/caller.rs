//! The options that describe a caller, for `explain` and `token`.

use anyhow::Context;
use clap::Args;
use mcp_pep_policy::SimulatedCaller;
use mcp_pep_wire::json::{Depth, Document, quoted};

#[derive(Args)]
#[command(next_help_heading = "Caller")]
pub(super) struct CallerOptions {
    /// The user that the call is made for
    #[arg(long)]
    user: Option<String>,
    /// The OAuth client
    #[arg(long)]
    client: Option<String>,
    /// The agent, if it differs from the OAuth client
    #[arg(long)]
    agent: Option<String>,
    /// An agent that delegated to the calling agent; may be repeated, nearest first
    #[arg(long = "delegated-by", value_name = "AGENT")]
    delegation: Vec<String>,
    /// A scope, or several with spaces between; may be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A role; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Any other claim, as text or JSON; may be repeated
    #[arg(long = "claim", value_name = "NAME=VALUE")]
    claims: Vec<String>,
}

/// Parses `NAME=VALUE` into a name and JSON. A value that is not JSON is text.
pub(super) fn parse_assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .with_context(|| format!("expected NAME=VALUE, not `{text}`"))?;
    Ok((name.to_owned(), as_json(value)))
}

/// `text` itself if it is JSON, or else as a JSON string.
pub(super) fn as_json(text: &str) -> String {
    match Document::parse(text.as_bytes(), Depth::whole(128)) {
        Ok(_) => text.to_owned(),
        Err(_) => quoted(text),
    }
}

impl CallerOptions {
    pub(super) fn simulated_caller(&self) -> anyhow::Result<SimulatedCaller> {
        Ok(SimulatedCaller {
            user: self.user.clone(),
            client: self.client.clone(),
            agent: self.agent.clone(),
            delegation: self.delegation.clone(),
            roles: Some(self.roles.clone()).filter(|roles| !roles.is_empty()),
            scopes: self.scopes.clone(),
            claims: self
                .claims
                .iter()
                .map(|claim| parse_assignment(claim))
                .collect::<Result<_, _>>()?,
            ..SimulatedCaller::default()
        })
    }
}
