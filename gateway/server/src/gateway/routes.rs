//! What is at each path of the public listener.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::token::RESOURCE_METADATA_PATH;
use mcp_pep_console::{Console, OAuthEndpoint};
use mcp_pep_proxy::Endpoint;
use mcp_pep_proxy::settings::CommonSettings;

use super::discovery::{Discovery, KEY_SET_PATH};

const OPENID_PATH: &str = "/.well-known/openid-configuration";
const OAUTH_PATH: &str = "/.well-known/oauth-authorization-server";

/// What a path of the public listener leads to.
#[derive(Clone)]
pub(crate) enum Resource {
    Endpoint(Arc<Endpoint>),
    Document(Bytes),
    Discovery(Discovery),
    KeySet,
    /// The console, with the rest of the path.
    Console(Arc<Console>, String),
    OAuth(Arc<Console>, OAuthEndpoint),
}

/// An ingress may or may not strip the path of `public_url`, so each resource is at both paths.
/// Where the two collide, the one with the prefix wins. Of two endpoints at one path, the later wins.
pub(super) fn resources_by_path(
    common: &CommonSettings,
    served: &[&Arc<Endpoint>],
    servers: &[&Arc<Endpoint>],
    issuers: &[Arc<KeySet>],
    console: Option<&Arc<Console>>,
) -> HashMap<String, Resource> {
    let prefix = &common.path_prefix;
    let mut without_prefix = HashMap::default();
    let mut with_prefix = HashMap::default();
    let mut publish = |path: &str, resource: Resource| {
        without_prefix.insert(path.to_owned(), resource.clone());
        with_prefix.insert(format!("{prefix}{path}"), resource);
    };
    let metadata = |endpoint: &Endpoint| Resource::Document(endpoint.metadata.document.clone());

    publish(KEY_SET_PATH, Resource::KeySet);
    let own_sign_in = console.and_then(|console| console.authorization_metadata());
    let for_servers = Discovery::new(&common.public_url, servers, own_sign_in);
    let for_clients_too = for_servers.with_sign_in(served, issuers);
    for (path, discovery) in [(OPENID_PATH, for_servers), (OAUTH_PATH, for_clients_too)] {
        // OpenID Connect puts the issuer's path before the well-known one, and RFC 8414 after it.
        publish(path, Resource::Discovery(discovery.clone()));
        publish(&format!("{path}{prefix}"), Resource::Discovery(discovery));
    }
    for endpoint in served {
        publish(&endpoint.metadata.path, metadata(endpoint));
        publish(
            &endpoint.settings.path,
            Resource::Endpoint(Arc::clone(endpoint)),
        );
    }
    if let [only] = served {
        publish(RESOURCE_METADATA_PATH, metadata(only));
    }
    // These come last, so that no team's server can be sent clients' codes and tokens.
    if let Some(console) = console.filter(|_| common.sign_in_issuer.is_some()) {
        for endpoint in OAuthEndpoint::ALL {
            publish(endpoint.path(), Resource::OAuth(console.clone(), endpoint));
        }
    }
    without_prefix.extend(with_prefix);
    without_prefix
}
