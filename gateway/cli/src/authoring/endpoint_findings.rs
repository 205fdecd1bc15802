//! What `check` can tell of endpoints from their members' pins, policies and settings.

use std::collections::{HashMap, HashSet};

use mcp_pep_policy::yaml::Problem;
use mcp_pep_policy::{Finding, Kind};
use mcp_pep_proxy::settings::NameOwner;
use mcp_pep_server::Config;
use mcp_pep_wire::json::quoted;
use mcp_pep_wire::visible;

use super::endpoint::{Endpoint, Member, endpoints};

/// Clients accept no longer name for a tool.
const MAX_NAME_LENGTH: usize = 64;
/// This leaves room for the prefix that a client adds.
const ADVISED_NAME_LENGTH: usize = 48;

/// A tool or a prompt that a member's policy allows.
struct Entry<'c> {
    position: usize,
    server: &'c str,
    kind: Kind,
    own_name: &'c str,
    shown_name: String,
}

struct Review<'e, 'c> {
    endpoint: &'e Endpoint<'c>,
    /// The names that an advised alias must not have.
    taken_names: HashSet<String>,
    findings: Vec<Finding>,
}

pub(super) fn endpoint_findings(config: &Config) -> Vec<Finding> {
    let endpoints = endpoints(config);
    let mut findings: Vec<_> = endpoints.iter().flat_map(review).collect();
    for server in config.servers.iter().filter(|server| !server.has_own_path) {
        let name = server.name();
        if !endpoints.iter().any(|endpoint| endpoint.has_member(name)) {
            let problem = Problem::new(format!(
                "no client can reach `{name}`: it has `path: false`, and is in no endpoint"
            ));
            findings.push(Finding {
                is_error: false,
                problem: problem.hint("add it to an endpoint's `servers`, or give it a path"),
            });
        }
    }
    findings
}

fn review(endpoint: &Endpoint<'_>) -> Vec<Finding> {
    let entries = entries(endpoint);
    let mut review = Review {
        endpoint,
        taken_names: HashSet::new(),
        findings: Vec::new(),
    };
    let shown_names = entries.iter().map(|entry| entry.shown_name.clone());
    review.taken_names.extend(shown_names);
    for member in &endpoint.members {
        let aliases = member.settings.aliases.values().cloned();
        review.taken_names.extend(aliases);
    }
    review.check_names(&entries);
    for (position, member) in endpoint.members.iter().enumerate() {
        review.check_aliases(member);
        review.check_tokens(member);
        review.check_overlaps(member, position);
    }
    review.findings
}

fn entries<'c>(endpoint: &Endpoint<'c>) -> Vec<Entry<'c>> {
    let mut entries = Vec::new();
    for (position, member) in endpoint.members.iter().enumerate() {
        for kind in [Kind::Tool, Kind::Prompt] {
            for own_name in member.server.policy().allowed_names(kind) {
                entries.push(Entry {
                    position,
                    server: member.server.name(),
                    kind,
                    own_name,
                    shown_name: member.settings.shown_name(own_name).into_owned(),
                });
            }
        }
    }
    entries
}

impl Entry<'_> {
    fn description(&self) -> String {
        let noun = self.kind.noun();
        format!("the {noun} `{}` of `{}`", self.own_name, self.server)
    }
}

impl Review<'_, '_> {
    fn check_names(&mut self, entries: &[Entry<'_>]) {
        let mut first_servers = HashMap::new();
        for entry in entries {
            let shown_name = entry.shown_name.as_str();
            if let Some(owner) = self.other_owner(entry) {
                let fault = format!("is hidden, since `{shown_name}` leads to {owner}");
                self.report_name(true, entry, &fault);
                continue;
            }
            let key = (entry.kind.noun(), shown_name);
            let first_server = *first_servers.entry(key).or_insert(entry.server);
            let length = shown_name.chars().count();
            if first_server != entry.server {
                let fault = format!("has the same name as one of `{first_server}`");
                self.report_name(true, entry, &fault);
            } else if entry.kind == Kind::Tool && length > ADVISED_NAME_LENGTH {
                let fault = format!(
                    "is shown as `{shown_name}`, which has {length} characters; \
                     clients accept {MAX_NAME_LENGTH}, with a prefix of their own"
                );
                self.report_name(length > MAX_NAME_LENGTH, entry, &fault);
            }
        }
    }

    /// Describes what the entry's shown name leads to, if that is something else.
    fn other_owner(&self, entry: &Entry<'_>) -> Option<String> {
        match self.endpoint.naming.owner_of(&entry.shown_name) {
            NameOwner::Member { position, own_name }
                if position != entry.position || own_name != entry.own_name =>
            {
                let server = self.endpoint.members.get(position)?.server.name();
                Some(format!("`{own_name}` of `{server}`"))
            }
            _ => None,
        }
    }

    fn report_name(&mut self, is_error: bool, entry: &Entry<'_>, fault: &str) {
        let hint = format!(
            "give it an alias: `aliases: {{ {}: {{ {}: {} }} }}`",
            entry.server,
            yaml_key(entry.own_name),
            self.free_alias(entry)
        );
        self.report(is_error, &format!("{} {fault}", entry.description()), &hint);
    }

    fn free_alias(&mut self, entry: &Entry<'_>) -> String {
        let full_name = format!("{}_{}", entry.server, entry.own_name);
        let full_name = full_name.replace(|letter| !is_name_character(letter), "_");
        let mut suffix = String::new();
        let mut number = 1;
        loop {
            let start = full_name.chars().take(ADVISED_NAME_LENGTH - suffix.len());
            let alias: String = start.chain(suffix.chars()).collect();
            if self.taken_names.insert(alias.clone()) {
                return alias;
            }
            number += 1;
            suffix = format!("_{number}");
        }
    }

    fn check_aliases(&mut self, member: &Member<'_>) {
        for (own_name, alias) in &member.settings.aliases {
            if !member.may_have(Kind::Tool, own_name) && !member.may_have(Kind::Prompt, own_name) {
                let message = format!(
                    "the alias `{alias}` is for `{own_name}`, which the pins of `{}` lack",
                    member.server.name()
                );
                let hint = "write the server's own name for the tool or prompt, with no prefix";
                self.report(false, &message, hint);
            }
        }
    }

    fn check_tokens(&mut self, member: &Member<'_>) {
        let name = member.server.name();
        let of_member = &member.server.endpoint;
        let of_endpoint = self.endpoint.settings;
        let mut issuers = of_endpoint.issuers.iter();
        if !issuers.any(|issuer| of_member.issuers.contains(issuer)) {
            let message =
                format!("`{name}` trusts none of the endpoint's issuers, so no token reaches it");
            self.report(false, &message, "give their `issuers` one in common");
        } else if of_member.requires_dpop && !of_endpoint.requires_dpop {
            let message = format!(
                "`{name}` requires DPoP and the endpoint does not, so no bearer token reaches it"
            );
            let hint = "set `dpop: required` on the endpoint, so that clients are told";
            self.report(false, &message, hint);
        }
    }

    /// Names only the first earlier member, so that many like policies give one warning each.
    fn check_overlaps(&mut self, member: &Member<'_>, position: usize) {
        let policy = member.server.policy();
        for (kind, noun) in [(Kind::Resource, "URI"), (Kind::Method, "method")] {
            let mut earlier = self.endpoint.members.iter().take(position);
            let overlap = earlier.find_map(|other| {
                let patterns = policy.overlapping_allows(other.server.policy(), kind)?;
                Some((other.server.name(), patterns))
            });
            let Some((other, (ours, theirs))) = overlap else {
                continue;
            };
            let message = format!(
                "`{other}` allows `{theirs}` and `{}` allows `{ours}`; a {noun} that both allow is refused",
                member.server.name()
            );
            let hint = format!("give each member's policy its own {noun}s");
            self.report(false, &message, &hint);
        }
    }

    fn report(&mut self, is_error: bool, message: &str, hint: &str) {
        let message = format!("in the endpoint `{}`, {message}", self.endpoint.name());
        self.findings.push(Finding {
            is_error,
            problem: Problem::new(visible(&message)).hint(visible(hint)),
        });
    }
}

fn is_name_character(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '-'
}

fn yaml_key(name: &str) -> String {
    if name.chars().all(is_name_character) {
        name.to_owned()
    } else {
        quoted(name)
    }
}
