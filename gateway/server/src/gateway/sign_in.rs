//! What the console must know of the endpoints and servers, to sign clients in and connect users.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_pep_auth::oauth::UserCredential;
use mcp_pep_console::SignInEndpoint;
use mcp_pep_proxy::Endpoint;
use mcp_pep_proxy::settings::CommonSettings;

pub(super) fn user_credentials<'a>(
    servers: impl Iterator<Item = &'a Arc<Endpoint>>,
) -> BTreeMap<String, Arc<UserCredential>> {
    let credentials = servers.filter_map(|server| server.backend.settings.credential.of_user());
    credentials
        .map(|credential| (credential.server.clone(), credential.clone()))
        .collect()
}

/// Returns those of the served endpoints that take the gateway's own tokens.
pub(super) fn endpoints(
    common: &CommonSettings,
    served: &[&Arc<Endpoint>],
    user_credentials: &BTreeMap<String, Arc<UserCredential>>,
) -> Vec<SignInEndpoint> {
    let mut endpoints = Vec::new();
    // Of two endpoints at one path the later is served, so it must be found first.
    for endpoint in served.iter().rev() {
        if common.sign_in_issuer_for(&endpoint.settings).is_none() {
            continue;
        }
        let reaches = |server: &&String| {
            let is_own = !endpoint.is_aggregate() && endpoint.backend.settings.name == **server;
            is_own || endpoint.has_member(server)
        };
        endpoints.push(SignInEndpoint {
            name: endpoint.settings.name.clone(),
            url: endpoint.metadata.resource.clone(),
            scope_prefix: endpoint.settings.scope_prefix.clone(),
            policy_scopes: endpoint.metadata.policy_scopes(),
            servers_to_connect: user_credentials.keys().filter(reaches).cloned().collect(),
        });
    }
    endpoints
}
