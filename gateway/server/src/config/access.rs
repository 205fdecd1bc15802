//! The settings that servers and endpoints share: where clients call one, and which tokens it accepts.

use std::sync::Arc;

use mcp_pep_auth::issuer::IssuerConfig;
use mcp_pep_policy::Scope;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_proxy::settings::EndpointSettings;

const RESERVED_PATHS: [&str; 4] = ["/.well-known", "/healthz", "/readyz", "/console"];

/// `key` is what an error about the default path points at.
pub(super) fn read_path(
    name: &str,
    key: &Node<'_>,
    stated: Option<&Node<'_>>,
) -> Result<String, Problem> {
    let path = match stated {
        Some(node) => node.text()?.to_owned(),
        None => format!("/{name}/mcp"),
    };
    checked_path(&path, stated.unwrap_or(key))
}

/// Whether a server has a path of its own, which `path: false` takes away.
pub(super) fn has_own_path(stated: Option<&Node<'_>>) -> bool {
    stated.is_none_or(|node| node.flag().ok() != Some(false))
}

pub(super) fn read_endpoint(
    name: &str,
    path: String,
    issuers: Vec<String>,
    fields: &Fields<'_, '_>,
) -> Result<EndpointSettings, Problem> {
    let prefix = |node: &Node<'_>| node.text().and_then(|_| scopes(node));
    Ok(EndpointSettings {
        name: name.to_owned(),
        path,
        issuers,
        audiences: fields.optional("audiences")?,
        clients: fields.optional("clients")?.unwrap_or_default(),
        requires_dpop: fields.word("dpop", "setting")? == "required",
        scope_prefix: fields
            .read("scope_prefix", prefix)?
            .unwrap_or_default()
            .concat(),
        scopes_supported: fields.read("scopes_supported", scopes)?,
    })
}

pub(super) fn check_clients(fields: &Fields<'_, '_>, issuers: &[String]) -> Result<(), Problem> {
    if let Some(clients) = fields.find_key("clients")?
        && issuers.len() > 1
    {
        let problem = clients.problem("another issuer could have a client of the same name");
        return Err(problem.hint("give an issuer that sends no audience a server of its own"));
    }
    Ok(())
}

/// Fails unless `name` can be a name. `owner` is what has the name, such as "a server".
pub(super) fn check_name(name: &str, owner: &str, key: &Node<'_>) -> Result<(), Problem> {
    if is_segment(name) {
        return Ok(());
    }
    Err(key.problem(format!(
        "{owner}'s name is made of letters, digits, `-`, `_` and `.`"
    )))
}

/// Whether the text can be a name, or one segment of a path.
pub fn is_segment(text: &str) -> bool {
    !text.trim_matches('.').is_empty()
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// Returns the path without a final slash. An error points at `place`.
fn checked_path(path: &str, place: &Node<'_>) -> Result<String, Problem> {
    let trimmed = path.strip_suffix('/').unwrap_or(path);
    if !path.starts_with('/') || !trimmed.split('/').skip(1).all(is_segment) {
        return Err(place
            .problem("a path starts with `/`, and is made of letters, digits, `-`, `_` and `.`"));
    }
    for reserved in RESERVED_PATHS {
        if format!("{trimmed}/").starts_with(&format!("{reserved}/")) {
            return Err(place.problem(format!("`{reserved}` is the gateway's own path")));
        }
    }
    Ok(trimmed.to_owned())
}

pub(super) fn trusted_issuers(
    key: &Node<'_>,
    fields: &Fields<'_, '_>,
    issuers: &[Arc<IssuerConfig>],
) -> Result<Vec<String>, Problem> {
    let known: Vec<_> = issuers.iter().map(|issuer| issuer.name.as_str()).collect();
    let names = issuer_names(key, fields, &known)?;
    let introspects = issuers
        .iter()
        .any(|issuer| issuer.introspection.is_some() && names.contains(&issuer.name));
    if introspects && names.len() > 1 {
        let problem = fields.need("issuers")?.problem(
            "an opaque token does not say whose it is, so it could be sent to the wrong issuer",
        );
        return Err(problem.hint("give an issuer with `introspection` a server of its own"));
    }
    Ok(names)
}

/// Reads `issuers`, which may be left out while only one issuer is `known`.
pub(super) fn issuer_names(
    key: &Node<'_>,
    fields: &Fields<'_, '_>,
    known: &[&str],
) -> Result<Vec<String>, Problem> {
    match (fields.find("issuers")?, known) {
        (Some(list), _) => list.each(|node| node.one_of("issuer", known).map(str::to_owned)),
        (None, [only]) => Ok(vec![(*only).to_owned()]),
        (None, _) => Err(key
            .problem("there are several issuers, so this must say which it trusts")
            .hint("add `issuers: [...]`")),
    }
}

pub(super) fn scopes(node: &Node<'_>) -> Result<Vec<String>, Problem> {
    let scope = |item: &Node<'_>| match Scope::parse(item.text()?) {
        Ok(scope) => Ok(scope.as_str().to_owned()),
        Err(fault) => Err(item.problem(fault.to_string())),
    };
    node.items()?.iter().map(scope).collect()
}
