//! `endpoints`: the paths behind which several servers stand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::issuer::IssuerConfig;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems};
use mcp_pep_proxy::settings::{AggregateSettings, MemberSettings, PREFIX_SEPARATOR};

use super::access::{check_clients, check_name, read_endpoint, read_path, trusted_issuers};
use super::{ServerConfig, Teams};

keys! {
    pub(super) ENDPOINT_KEYS {
        servers (required): Either(&[List(&Text), Named(&Text)]),
            "Its members: a list of servers, `\"*\"` for all, or each server with its prefix.";
        aliases: Named(&Named(&Text)), "For a server, the tools and prompts that are shown under other names.";
        path: Text, "Where clients call it. Default /<name>/mcp.";
        audiences: List(&Text), "What a token for it may name. Default: `public_url` and `path`.";
        clients: List(&Text), "OAuth clients whose tokens are accepted with no audience.";
        issuers: List(&Text), "The issuers that it trusts. Needed once there are several.";
        dpop: Word(&["required", "optional"]) = "optional", "Whether tokens must be bound to a key.";
        scope_prefix: Text, "What the issuer puts before this endpoint's scopes.";
        scopes_supported: List(&Text), "The scopes that clients are told to ask for first.";
        list_timeout: Duration = "5s", "How long a list waits for each member.";
    }
}

/// In a list of members, this stands for every server.
pub(super) const ALL_SERVERS: &str = "*";
const MAX_LIST_TIMEOUT: Duration = Duration::from_secs(3600);
/// Clients accept no longer name for a tool.
const MAX_ALIAS_LENGTH: usize = 64;

/// The servers that an endpoint may name.
pub(super) struct KnownServers<'a> {
    pub(super) loaded: &'a [Arc<ServerConfig>],
    pub(super) teams: &'a Teams,
}

impl KnownServers<'_> {
    /// A team whose file is broken stays a member, and comes back once the file is mended.
    fn names(&self) -> Vec<&str> {
        let loaded = self.loaded.iter().map(|server| server.name());
        let broken = self.teams.broken.iter().map(|team| team.name.as_str());
        loaded.chain(broken).collect()
    }

    /// The servers of `gateway.yaml` itself. A team's file must not be able to stop a reload.
    fn own(&self) -> impl Iterator<Item = &Arc<ServerConfig>> {
        let loaded = self.loaded.iter();
        loaded.filter(|server| !self.teams.last_good.contains_key(server.name()))
    }
}

pub(super) fn read_all(
    node: &Node<'_>,
    issuers: &[Arc<IssuerConfig>],
    servers: &KnownServers<'_>,
) -> Result<Vec<AggregateSettings>, Problems> {
    let mut endpoints = Vec::new();
    let mut problems = Problems::default();
    for (key, node) in node.entries()? {
        let endpoint = problems.attempt(|| {
            let endpoint = read(key, node, issuers, servers)?;
            check_name_and_path_are_free(key, &endpoint, servers, &endpoints)?;
            Ok::<_, Problem>(endpoint)
        });
        endpoints.extend(endpoint);
    }
    problems.or(endpoints)
}

fn read(
    key: &Node<'_>,
    node: &Node<'_>,
    issuers: &[Arc<IssuerConfig>],
    servers: &KnownServers<'_>,
) -> Result<AggregateSettings, Problem> {
    let name = key.text()?;
    check_name(name, "an endpoint", key)?;
    let fields = node.fields(&ENDPOINT_KEYS)?;
    let path = read_path(name, key, fields.find("path")?)?;
    let issuers = trusted_issuers(key, &fields, issuers)?;
    check_clients(&fields, &issuers)?;
    let mut members = read_members(fields.need("servers")?, servers)?;
    read_aliases(&fields, &mut members)?;
    Ok(AggregateSettings {
        endpoint: read_endpoint(name, path, issuers, &fields)?,
        members,
        list_timeout: fields.checked_value(
            "list_timeout",
            |timeout: &Duration| !timeout.is_zero() && *timeout <= MAX_LIST_TIMEOUT,
            "expected a time above zero, and of at most 1h",
        )?,
    })
}

/// Records and metrics name an endpoint where they name a server, so no server may have its name.
fn check_name_and_path_are_free(
    key: &Node<'_>,
    endpoint: &AggregateSettings,
    servers: &KnownServers<'_>,
    earlier: &[AggregateSettings],
) -> Result<(), Problem> {
    let ours = &endpoint.endpoint;
    if servers.own().any(|server| server.name() == ours.name) {
        return Err(key
            .problem("a server has this name too")
            .hint("give the endpoint another name, and set its `path`"));
    }
    let of_servers = servers
        .own()
        .filter(|server| server.has_own_path)
        .map(|server| &server.endpoint);
    let mut others = of_servers.chain(earlier.iter().map(|other| &other.endpoint));
    match others.find(|other| other.path == ours.path) {
        Some(other) => Err(key.problem(format!(
            "this endpoint has the same path as `{}`",
            other.name
        ))),
        None => Ok(()),
    }
}

/// Returns each name under `servers`, with its prefix if it has one.
pub(super) fn stated_members<'n, 's>(
    node: &'n Node<'s>,
) -> Result<Vec<(&'n Node<'s>, Option<&'n Node<'s>>)>, Problem> {
    if node.is_map() {
        let entries = node.entries()?.iter();
        Ok(entries.map(|(name, prefix)| (name, Some(prefix))).collect())
    } else {
        Ok(node.items()?.iter().map(|name| (name, None)).collect())
    }
}

fn read_members(
    node: &Node<'_>,
    servers: &KnownServers<'_>,
) -> Result<Vec<MemberSettings>, Problem> {
    let known = servers.names();
    let mut members = Vec::<MemberSettings>::new();
    let mut has_all = false;
    for (name, prefix_node) in stated_members(node)? {
        if name.text()? == ALL_SERVERS && prefix_node.is_none() {
            has_all = true;
            continue;
        }
        let server = name.one_of("server", &known)?;
        let prefix = match prefix_node {
            Some(node) => checked_prefix(node)?,
            None => default_prefix(server),
        };
        if members.iter().any(|other| other.server == server) {
            return Err(name.problem("this server is named twice"));
        }
        if let Some(other) = with_prefix(&members, &prefix) {
            let problem = prefix_node
                .unwrap_or(name)
                .problem(format!("`{}` has the prefix `{prefix}` too", other.server));
            return Err(problem.hint("give each its own: `servers: { NAME: PREFIX }`"));
        }
        members.push(member(server, prefix));
    }
    if has_all {
        add_remaining_servers(node, servers, &mut members)?;
    } else if members.is_empty() {
        return Err(node.problem("there is no server here"));
    }
    Ok(members)
}

/// Expands `"*"`: adds each server that is not yet a member, with its default prefix.
fn add_remaining_servers(
    node: &Node<'_>,
    servers: &KnownServers<'_>,
    members: &mut Vec<MemberSettings>,
) -> Result<(), Problem> {
    for server in servers.loaded {
        let prefix = default_prefix(server.name());
        if members.iter().any(|other| other.server == server.name()) {
            continue;
        }
        match with_prefix(members, &prefix) {
            None => members.push(member(server.name(), prefix)),
            Some(other) if servers.own().any(|own| own.name() == server.name()) => {
                let problem = node.problem(format!(
                    "`{}` and `{}` both get the prefix `{prefix}`",
                    other.server,
                    server.name()
                ));
                return Err(problem.hint("give each its own: `servers: { NAME: PREFIX }`"));
            }
            Some(other) => {
                tracing::warn!(
                    server = server.name(),
                    "a team's server is left out of an endpoint, since `{}` has its prefix",
                    other.server
                );
            }
        }
    }
    Ok(())
}

fn member(server: &str, prefix: String) -> MemberSettings {
    MemberSettings {
        server: server.to_owned(),
        prefix,
        aliases: BTreeMap::new(),
    }
}

fn with_prefix<'a>(members: &'a [MemberSettings], prefix: &str) -> Option<&'a MemberSettings> {
    members
        .iter()
        .find(|member| !prefix.is_empty() && member.prefix == prefix)
}

/// The server's name, with `-` for what a prefix cannot have.
fn default_prefix(server: &str) -> String {
    let prefix = server.replace('.', "-").replace(PREFIX_SEPARATOR, "--");
    match prefix.strip_suffix('_') {
        Some(start) => format!("{start}-"),
        None => prefix,
    }
}

fn checked_prefix(node: &Node<'_>) -> Result<String, Problem> {
    let prefix = node
        .text()
        .map_err(|problem| problem.hint("for no prefix, write `\"\"`"))?;
    if !is_tool_name(prefix) || prefix.contains(PREFIX_SEPARATOR) || prefix.ends_with('_') {
        return Err(node.problem(
            "a prefix is made of letters, digits, `-` and single `_`, and does not end in `_`",
        ));
    }
    Ok(prefix.to_owned())
}

fn is_tool_name(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

fn read_aliases(fields: &Fields<'_, '_>, members: &mut [MemberSettings]) -> Result<(), Problem> {
    let servers: Vec<_> = members.iter().map(|member| member.server.clone()).collect();
    let servers: Vec<_> = servers.iter().map(String::as_str).collect();
    let mut taken = Vec::new();
    for (server, aliases) in fields.read("aliases", Node::entries)?.unwrap_or_default() {
        let server = server.one_of("member", &servers)?;
        for (own_name, node) in aliases.entries()? {
            let alias = node.text()?;
            if !is_tool_name(alias) || !(1..=MAX_ALIAS_LENGTH).contains(&alias.len()) {
                return Err(node.problem("an alias is 1 to 64 letters, digits, `-` and `_`"));
            }
            if taken.contains(&alias) {
                return Err(node.problem("another tool or prompt has this alias too"));
            }
            taken.push(alias);
            if let Some(member) = members.iter_mut().find(|member| member.server == server) {
                member
                    .aliases
                    .insert(own_name.text()?.to_owned(), alias.to_owned());
            }
        }
    }
    Ok(())
}

/// A server whose callers share a process is served at its own path as an endpoint of one, since only
/// the gateway can then make the handshake for all of them.
pub(crate) fn of_shared_server(server: &ServerConfig) -> AggregateSettings {
    AggregateSettings {
        endpoint: server.endpoint.clone(),
        members: vec![member(server.name(), String::new())],
        list_timeout: server.backend.timeout.min(MAX_LIST_TIMEOUT),
    }
}
