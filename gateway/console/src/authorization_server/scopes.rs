//! Which scopes a token gets: those that its client asks for and that the person's roles give.

use mcp_pep_policy::{Caller, Scope, ScopeSet};

use super::AuthorizationServer;
use crate::settings::SignInEndpoint;

/// The key of `sign_in.scopes` that stands for every person.
const EVERYBODY: &str = "*";
/// The scopes that are ignored. Clients ask for them by habit, and they name no access to a server.
const OPENID_SCOPES: [&str; 4] = ["openid", "profile", "email", "offline_access"];

/// Reads a `scope` parameter, and takes off the endpoint's prefix. `None` means that the client
/// asks for whatever the person may have.
pub(super) fn requested(scope: Option<&str>, endpoint: &SignInEndpoint) -> Option<Vec<String>> {
    let mut scopes = Vec::new();
    for scope in scope?.split_ascii_whitespace() {
        if !OPENID_SCOPES.contains(&scope) {
            scopes.push(
                scope
                    .strip_prefix(&endpoint.scope_prefix)
                    .unwrap_or(scope)
                    .to_owned(),
            );
        }
    }
    scopes.sort();
    scopes.dedup();
    (!scopes.is_empty()).then_some(scopes)
}

impl AuthorizationServer<'_> {
    /// Keeps those of `scopes` that some role gives. The consent page shows only these, so a client
    /// cannot put words of its own there.
    pub(super) fn known_scopes(&self, scopes: &[String]) -> Vec<String> {
        match &self.config.scopes {
            Some(by_role) => covered(scopes, by_role.values().flatten()),
            None => covered(scopes, scopes),
        }
    }

    /// Returns `None` if no entry of `sign_in.scopes` is for this person, who then has no access.
    pub(super) fn granted_scopes(
        &self,
        person: &Caller,
        requested: Option<&[String]>,
        endpoint: &SignInEndpoint,
    ) -> Option<Vec<String>> {
        let Some(by_role) = &self.config.scopes else {
            return Some(requested.unwrap_or(&endpoint.policy_scopes).to_vec());
        };
        let roles = person.roles.iter().flatten().map(String::as_str);
        let entries: Vec<_> = roles
            .chain([EVERYBODY])
            .filter_map(|role| by_role.get(role))
            .collect();
        if entries.is_empty() {
            return None;
        }
        let mut given: Vec<String> = entries.into_iter().flatten().cloned().collect();
        given.sort();
        given.dedup();
        Some(covered(requested.unwrap_or(&given), &given))
    }
}

/// Returns those of the `wanted` scopes that are `given`. A wide SMART scope covers the narrower
/// ones, as it does in a policy.
fn covered<'a>(wanted: &[String], given: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let given: ScopeSet = given.into_iter().map(String::as_str).collect();
    let is_covered = |scope: &&String| Scope::parse(scope).is_ok_and(|scope| given.covers(&scope));
    wanted.iter().filter(is_covered).cloned().collect()
}
