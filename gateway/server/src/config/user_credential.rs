//! The credentials `user_oauth` and `user_secret`, with which each user reaches a server as themselves.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::issuer::is_loopback;
use mcp_pep_auth::oauth::{Application, HttpClient, UserCredential, UserCredentialKind, UserOAuth};
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_proxy::settings::{CredentialConfig, HttpUpstream};
use url::Url;

use super::access::scopes;
use super::headers::{header_name, header_prefix};
use super::{Files, secure_url};

keys! {
    pub(super) USER_OAUTH_KEYS {
        client_id: Text, "An application that you registered. Default: the gateway registers a client.";
        client_secret: Text, "That application's secret, if it has one.";
        scopes: List(&Text), "The scopes to ask for. Default: those that the server names.";
        issuer: super::URL, "The server's authorization server. Default: the one that the server names.";
        authorization_url: super::URL, "With `token_url`, for an authorization server that has no metadata.";
        token_url: super::URL, "That server's token endpoint.";
        allow_http: Flag, "Lets the authorization server be plain http beyond loopback.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling the authorization server.";
        proxy: Text, "The URL of a proxy for calling it, or `none`. Default: the server's.";
    }
    pub(super) USER_SECRET_KEYS {
        header: Text = "Authorization", "The header that carries the key.";
        prefix: Text, "Goes before the key. Default `Bearer ` for Authorization, else nothing.";
        help: Text, "Tells users where to get their key.";
    }
}

/// A refresh that is given up may still have rotated the token, so it gets longer than other requests.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn secret(
    server: &str,
    http: &HttpUpstream,
    fields: &Fields<'_, '_>,
) -> Result<CredentialConfig, Problem> {
    let header = fields.read_or_default("header", |node| header_name(node, &["host"]))?;
    Ok(CredentialConfig::User(Arc::new(UserCredential {
        server: server.to_owned(),
        url: http.url.clone(),
        host_header: http.headers.get(http::header::HOST).cloned(),
        prefix: header_prefix(fields, &header)?,
        header,
        kind: UserCredentialKind::Secret {
            help: fields.optional("help")?,
        },
    })))
}

pub(super) fn oauth(
    server: &str,
    http: &HttpUpstream,
    fields: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<CredentialConfig, Problem> {
    let allow_http = fields.flag("allow_http")?;
    let url = |node: &Node<'_>| secure_url(node, allow_http);
    let issuer_url = fields.read("issuer", url)?;
    let endpoints = match (
        fields.read("authorization_url", url)?,
        fields.read("token_url", url)?,
    ) {
        (None, None) => None,
        _ => Some((
            url(fields.need("authorization_url")?)?,
            url(fields.need("token_url")?)?,
        )),
    };
    let needs_application = endpoints.is_some() || fields.find("client_secret")?.is_some();
    let mut application = None;
    if needs_application || fields.find("client_id")?.is_some() {
        let id = fields.need("client_id")?;
        if id.text()?.is_empty() {
            return Err(id.problem("`client_id` is empty"));
        }
        application = Some(Application {
            id: id.text()?.to_owned(),
            secret: fields.optional("client_secret")?,
        });
    }

    let token_url = endpoints.as_ref().map(|(_, token_url)| token_url);
    let configured = [Some(&http.url), issuer_url.as_ref(), token_url];
    let tls = super::tls::read_client(fields, files)?;
    let client = HttpClient::new(tls, super::proxy::read(fields, &http.proxy)?)
        .with_timeout(TIMEOUT)
        .with_private_hosts(private_hosts(configured.into_iter().flatten()));
    let settings = UserOAuth {
        application,
        scopes: fields.read("scopes", scopes)?,
        issuer: fields.read("issuer", Node::text)?.map(str::to_owned),
        endpoints,
        allow_http,
        server_http: HttpClient::new(http.tls.clone(), http.proxy.clone()),
        http: client,
    };
    Ok(CredentialConfig::User(Arc::new(UserCredential {
        server: server.to_owned(),
        url: http.url.clone(),
        host_header: http.headers.get(http::header::HOST).cloned(),
        header: http::header::AUTHORIZATION,
        prefix: "Bearer ".into(),
        kind: UserCredentialKind::OAuth(Box::new(settings)),
    })))
}

/// A server chooses the URLs in its metadata, and may lead the gateway to no private address but
/// those of the hosts in the configuration. The names of loopback count as one host.
fn private_hosts<'a>(configured: impl Iterator<Item = &'a Url>) -> Vec<String> {
    let mut hosts = Vec::new();
    for url in configured {
        hosts.extend(url.host_str().map(str::to_owned));
        if is_loopback(url) {
            hosts.extend(["localhost", "127.0.0.1", "[::1]"].map(str::to_owned));
        }
    }
    hosts
}
