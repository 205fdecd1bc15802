//! The options of `audit search`, and the filter that they make.

use anyhow::Context;
use clap::Args;
use clap::builder::PossibleValuesParser;
use mcp_pep_audit::reader::Filter;
use mcp_pep_audit::record::{CallerFields, Decision, OutcomeKind, Record, ServerFields, key_of};

use crate::audit::PeriodOptions;
use crate::audit::location::{Location, keys};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(super) location: Location,
    #[command(flatten)]
    period: PeriodOptions,
    /// The person or service that the call was made for
    #[arg(long)]
    user: Option<String>,
    /// The agent that made the call
    #[arg(long)]
    agent: Option<String>,
    /// The token's client, or the name that the client gave itself
    #[arg(long)]
    client: Option<String>,
    /// The server's name in the configuration
    #[arg(long)]
    server: Option<String>,
    /// The endpoint that the call came to
    #[arg(long)]
    endpoint: Option<String>,
    /// A tool's or prompt's name, as its server has it
    #[arg(long)]
    tool: Option<String>,
    /// An MCP method, such as resources/read
    #[arg(long)]
    method: Option<String>,
    /// allow, deny, or a refusal's reason such as unauthenticated
    #[arg(long, visible_alias = "reason")]
    pub(super) decision: Option<String>,
    /// How an allowed call ended
    #[arg(long, value_parser = PossibleValuesParser::new(OutcomeKind::NAMES))]
    pub(super) outcome: Option<String>,
    /// The protocol version that the request spoke or asked for
    #[arg(long, value_name = "VERSION")]
    protocol: Option<String>,
    /// The rule or limit that decided, or the entry that withheld a result
    #[arg(long)]
    rule: Option<String>,
    /// A label that a rule saw on the caller, or that the call gave
    #[arg(long)]
    label: Option<String>,
    /// A trace id, in 32 hex digits
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// The last 12 characters of a session id
    #[arg(long)]
    session: Option<String>,
    /// Only records of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = PossibleValuesParser::new(Record::TYPES))]
    pub(super) kind: Option<String>,
    /// An argument that a rule read. It matches even if only a pseudonym was stored; may be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// A resource's whole URI
    #[arg(long)]
    uri: Option<String>,
    /// Summarize what the shadow policy would have done differently
    #[arg(long, conflicts_with_all = ["outcome", "kind"])]
    pub(super) shadow: bool,
    /// Print the records as they are stored, one per line
    #[arg(long)]
    pub(super) json: bool,
}

impl Options {
    pub(super) fn filter(&self) -> anyhow::Result<Filter> {
        let mut filter = self.period.filter();
        let fields: [(&[&str], _); 13] = [
            (&[key_of!(CallerFields, user)], &self.user),
            (&[key_of!(CallerFields, agent)], &self.agent),
            (
                &[
                    key_of!(CallerFields, client),
                    key_of!(Decision, client_name),
                ],
                &self.client,
            ),
            (&[key_of!(ServerFields, server)], &self.server),
            // In the record of what an endpoint answers itself, it stands as the server.
            (
                &[key_of!(Decision, endpoint), key_of!(ServerFields, server)],
                &self.endpoint,
            ),
            (
                &[key_of!(Decision, tool), key_of!(Decision, prompt)],
                &self.tool,
            ),
            (&[key_of!(Decision, method)], &self.method),
            (
                &[
                    key_of!(Decision, decision),
                    key_of!(Decision, reason),
                    key_of!(Decision, cause),
                ],
                &self.decision,
            ),
            (&[key_of!(Decision, protocol)], &self.protocol),
            (&[key_of!(Decision, rule)], &self.rule),
            (
                &[key_of!(Decision, labels), key_of!(Decision, labels_given)],
                &self.label,
            ),
            (&[key_of!(Decision, trace_id)], &self.trace),
            (&[key_of!(Decision, session)], &self.session),
        ];
        for (keys, text) in fields {
            if let Some(text) = text {
                filter.require(keys, text);
            }
        }
        if self.arguments.is_empty() && self.uri.is_none() {
            return Ok(filter);
        }
        let keys =
            keys(&self.location.file).context("searching by value needs the gateway's keys")?;
        for argument in &self.arguments {
            let (name, value) = argument.split_once('=').context("--arg takes NAME=VALUE")?;
            filter.require_value(name, value, &keys);
        }
        if let Some(typed) = &self.uri {
            let uri = mcp_pep_policy::Uri::parse(typed)
                .context("--uri is not of the form that rules accept")?;
            filter.require_pseudonym(
                &[key_of!(Decision, uri), key_of!(Decision, subscriptions)],
                uri.as_str(),
                &keys,
            );
        }
        Ok(filter)
    }
}
