//! The callers that a learned rule is for.

use std::collections::BTreeSet;

use super::quote::{quote, quote_all};
use crate::SimulatedCaller;

/// The most characters of a rule's name that tell of its grantee.
const MAX_LABEL_LENGTH: usize = 40;

/// What tells callers apart in a draft.
#[derive(Debug)]
pub enum Grouping {
    /// The caller's roles: those in this list, or all of them if it is empty.
    Roles(Vec<String>),
    Agent,
}

impl Default for Grouping {
    fn default() -> Self {
        Self::Roles(Vec::new())
    }
}

#[derive(Debug)]
pub struct SeenCaller<'a> {
    pub issuer: &'a str,
    pub user: &'a str,
    pub agent: Option<&'a str>,
    pub roles: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grantee {
    issuer: Option<String>,
    identity: Identity,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    /// Whoever has all of these. The trail cannot tell which of a caller's roles called for a tool.
    Roles(BTreeSet<String>),
    Agent(String),
    User(String),
}

impl Grantee {
    /// A caller that lacks what `grouping` asks for is known by its user. Its agent would be too
    /// wide in place of a role, since many users share one.
    pub(super) fn of(caller: &SeenCaller<'_>, grouping: &Grouping, names_issuer: bool) -> Self {
        let mut roles = BTreeSet::new();
        if let Grouping::Roles(chosen) = grouping {
            for role in caller.roles.iter().filter(|role| !role.is_empty()) {
                if chosen.is_empty() || chosen.iter().any(|name| name == role) {
                    roles.insert((*role).to_owned());
                }
            }
        }
        let identity = match (grouping, caller.agent) {
            _ if !roles.is_empty() => Identity::Roles(roles),
            (Grouping::Agent, Some(agent)) => Identity::Agent(agent.to_owned()),
            _ => Identity::User(caller.user.to_owned()),
        };
        Self {
            issuer: names_issuer.then(|| caller.issuer.to_owned()),
            identity,
        }
    }

    /// Whether each of the other's callers, and some more, are this grantee's too.
    pub(super) fn is_wider_than(&self, other: &Self) -> bool {
        match (&self.identity, &other.identity) {
            (Identity::Roles(ours), Identity::Roles(theirs)) => {
                ours.len() < theirs.len() && ours.is_subset(theirs) && self.issuer == other.issuer
            }
            _ => false,
        }
    }

    /// The lines of `when` that only this grantee meets.
    pub(super) fn conditions(&self) -> Vec<String> {
        let equals = |path: &str, name: &str| format!("{path}: {{ eq: {} }}", quote(name));
        let has_role = |role: &String| format!("caller.roles: {{ contains: {} }}", quote(role));
        let mut lines = Vec::new();
        if let Some(issuer) = &self.issuer {
            lines.push(equals("caller.issuer", issuer));
        }
        match &self.identity {
            Identity::Roles(roles) if roles.len() == 1 => lines.extend(roles.iter().map(has_role)),
            Identity::Roles(roles) => {
                lines.push("all_of:".to_owned());
                lines.extend(roles.iter().map(|role| format!("  - {}", has_role(role))));
            }
            Identity::Agent(agent) => lines.push(equals("caller.agent", agent)),
            Identity::User(user) => lines.push(equals("caller.user", user)),
        }
        lines
    }

    /// A few plain words for a rule's name.
    pub(super) fn label(&self) -> String {
        let names = match &self.identity {
            Identity::Roles(roles) => roles.iter().map(String::as_str).collect(),
            Identity::Agent(name) | Identity::User(name) => vec![name.as_str()],
        };
        let words = names
            .iter()
            .flat_map(|name| name.split(|letter: char| !letter.is_ascii_alphanumeric()));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        words.join("-").chars().take(MAX_LABEL_LENGTH).collect()
    }

    /// A caller for a case, and the same in YAML.
    pub(super) fn example(&self) -> (SimulatedCaller, String) {
        let mut caller = SimulatedCaller::default();
        let mut members = Vec::new();
        if let Some(issuer) = &self.issuer {
            caller.issuer = Some(issuer.clone());
            members.push(format!("issuer: {}", quote(issuer)));
        }
        match &self.identity {
            Identity::Roles(roles) => {
                caller.roles = Some(roles.iter().cloned().collect());
                members.push(format!("roles: {}", quote_all(roles)));
            }
            Identity::Agent(agent) => {
                caller.agent = Some(agent.clone());
                members.push(format!("agent: {}", quote(agent)));
            }
            Identity::User(user) => {
                caller.user = Some(user.clone());
                members.push(format!("user: {}", quote(user)));
            }
        }
        (caller, format!("{{ {} }}", members.join(", ")))
    }
}
