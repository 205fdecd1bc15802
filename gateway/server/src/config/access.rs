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
    checked_path(&path).map_err(|message| stated.unwrap_or(key).problem(message))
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

/// Whether the text can be a name, or one segment of a path.
pub fn is_segment(text: &str) -> bool {
    !text.trim_matches('.').is_empty()
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

fn checked_path(path: &str) -> Result<String, String> {
    let trimmed = path.strip_suffix('/').unwrap_or(path);
    if !path.starts_with('/') || !trimmed.split('/').skip(1).all(is_segment) {
        return Err(
            "a path starts with `/`, and is made of letters, digits, `-`, `_` and `.`".into(),
        );
    }
    match RESERVED_PATHS
        .iter()
        .find(|reserved| format!("{trimmed}/").starts_with(&format!("{reserved}/")))
    {
        Some(reserved) => Err(format!("`{reserved}` is the gateway's own path")),
        None => Ok(trimmed.to_owned()),
    }
}

pub(super) fn trusted_issuers(
    key: &Node<'_>,
    fields: &Fields<'_, '_>,
    issuers: &[Arc<IssuerConfig>],
) -> Result<Vec<String>, Problem> {
    let known: Vec<_> = issuers.iter().map(|issuer| issuer.name.as_str()).collect();
    match (fields.find("issuers")?, known.as_slice()) {
        (Some(list), _) => {
            let names = list.each(|node| node.one_of("issuer", &known).map(str::to_owned))?;
            if names.len() > 1
                && issuers
                    .iter()
                    .any(|issuer| issuer.introspection.is_some() && names.contains(&issuer.name))
            {
                let problem = list.problem(
                    "an opaque token does not say whose it is, so it could be sent to the wrong issuer",
                );
                return Err(problem.hint("give an issuer with `introspection` a server of its own"));
            }
            Ok(names)
        }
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
