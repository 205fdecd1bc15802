//! The `sign_in` settings: the gateway as the authorization server of MCP clients.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_pep_auth::issuer::{IssuerConfig, is_loopback};
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::redirect_uri::{has_credentials_or_fragment, is_loopback_redirect};
use mcp_pep_console::AuthorizationServerConfig;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use url::{Position, Url};

use super::access::scopes;

keys! {
    pub(super) SIGN_IN_KEYS {
        issuer: Text, "The provider at which people sign in. Default: the console's issuer.";
        client_id: Text, "The gateway's one application at the provider. The development key needs none.";
        client_secret: Text, "That application's secret, if it has one.";
        scopes: Named(&List(&Text)), "The scopes of each role, and under `*` of everybody. A person with no entry cannot sign in.";
        redirect_uris: List(&Text), "Where a client's code may go, besides loopback.";
        client_hosts: List(&Text), "The hosts from which clients' metadata documents are fetched.";
        token_lifetime: Duration = "10m", "How long an access token lasts. At most 1h.";
        session: Duration = "30d", "How long a client can refresh before the person signs in again.";
        provider_scopes: List(&Text) = "profile", "What the provider is asked for besides openid and offline_access.";
        provider_parameters: Named(&Text), "Added to the provider's authorization request when a client signs in.";
    }
}

const MAX_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
/// The gateway sets these itself, or they would change how the provider answers.
const OWN_PARAMETERS: [&str; 9] = [
    "response_type",
    "response_mode",
    "client_id",
    "redirect_uri",
    "scope",
    "state",
    "nonce",
    "code_challenge",
    "code_challenge_method",
];
/// A browser would send a code there unencrypted, or would not hand it to a program.
const UNSAFE_SCHEMES: [&str; 9] = [
    "http",
    "ftp",
    "ws",
    "wss",
    "javascript",
    "data",
    "file",
    "blob",
    "vbscript",
];

/// `key` is what an error about the section as a whole points at.
pub(super) fn read(
    key: &Node<'_>,
    fields: &Fields<'_, '_>,
    issuer: &IssuerConfig,
    public_url: &str,
    proxy: &ProxySetting,
) -> Result<AuthorizationServerConfig, Problem> {
    if !Url::parse(public_url).is_ok_and(|url| url.scheme() == "https" || is_loopback(&url)) {
        return Err(key
            .problem("codes and tokens would travel over plain http")
            .hint("give `public_url` an https address"));
    }
    let scopes = fields.read("scopes", scopes_by_role)?;
    if scopes.is_none() && issuer.development_key.is_none() {
        return Err(key
            .problem("`sign_in` needs `scopes`, which says who may sign in and what they get")
            .hint(r#"add `scopes: { ROLE: [tools:read] }`; the role "*" is everybody whom the provider signs in"#));
    }
    let token_lifetime = lifetime(fields, "token_lifetime")?;
    if token_lifetime > MAX_TOKEN_LIFETIME {
        return Err(fields
            .need("token_lifetime")?
            .problem("a person who has left keeps access for this long, so it is at most 1h"));
    }
    Ok(AuthorizationServerConfig {
        scopes,
        redirect_uris: fields
            .list("redirect_uris")?
            .iter()
            .map(redirect_uri)
            .collect::<Result<_, _>>()?,
        client_hosts: fields
            .list("client_hosts")?
            .iter()
            .map(client_host)
            .collect::<Result<_, _>>()?,
        proxy: proxy.clone(),
        token_lifetime,
        session: lifetime(fields, "session")?,
        provider_parameters: fields
            .read("provider_parameters", provider_parameters)?
            .unwrap_or_default(),
    })
}

/// A client is told a lifetime in whole seconds.
fn lifetime(fields: &Fields<'_, '_>, name: &str) -> Result<Duration, Problem> {
    let lifetime: Duration = fields.value(name)?;
    if lifetime < Duration::from_secs(1) {
        return Err(fields
            .need(name)?
            .problem("a token would expire before its first use, so this is at least 1s"));
    }
    Ok(lifetime)
}

fn scopes_by_role(node: &Node<'_>) -> Result<BTreeMap<String, Vec<String>>, Problem> {
    let mut by_role = BTreeMap::new();
    for (role, list) in node.entries()? {
        by_role.insert(role.text()?.to_owned(), scopes(list)?);
    }
    if by_role.is_empty() {
        return Err(node.problem("with no role here, nobody could sign in"));
    }
    Ok(by_role)
}

/// A client's address is compared with this letter for letter, so it must be in its plain form.
fn redirect_uri(node: &Node<'_>) -> Result<String, Problem> {
    let text = node.text()?;
    let url = Url::parse(text)
        .map_err(|_| node.problem("expected a whole URL, as the client sends it"))?;
    if is_loopback_redirect(&url) {
        return Err(node
            .problem("loopback is always permitted, on any port")
            .hint("remove this entry"));
    }
    if UNSAFE_SCHEMES.contains(&url.scheme()) {
        return Err(node.problem("a redirect URI must use https, or an application's own scheme"));
    }
    if text.contains('*') || has_credentials_or_fragment(&url) {
        return Err(node.problem("a redirect URI has no `*`, `#` or user name"));
    }
    if url.as_str() != text {
        return Err(node
            .problem("this URL is not in its plain form")
            .hint(format!("write {url}")));
    }
    Ok(text.to_owned())
}

fn client_host(node: &Node<'_>) -> Result<String, Problem> {
    let text = node.text()?;
    match Url::parse(&format!("https://{text}")) {
        Ok(url) if !text.contains(['*', '/', '\\', '@', '?', '#']) => {
            Ok(url[Position::BeforeHost..Position::AfterPort].to_owned())
        }
        _ => Err(node
            .problem("expected one host, with no scheme, path or `*`")
            .hint("write it as claude.ai")),
    }
}

fn provider_parameters(node: &Node<'_>) -> Result<Vec<(String, String)>, Problem> {
    let mut parameters = Vec::new();
    for (name, value) in node.entries()? {
        if OWN_PARAMETERS.contains(&name.text()?) {
            return Err(name.problem("the gateway sets this parameter itself"));
        }
        parameters.push((name.text()?.to_owned(), value.text()?.to_owned()));
    }
    Ok(parameters)
}
