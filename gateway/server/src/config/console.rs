//! The `console` settings.

use std::sync::Arc;

use mcp_pep_auth::issuer::{IssuerConfig, is_loopback};
use mcp_pep_console::{ConsoleConfig, SignInConfig};
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use url::Url;

use super::{Config, sign_in};

const DEVELOPMENT_CLIENT: &str = "development-sign-in";

keys! {
    pub(super) CONSOLE_KEYS {
        issuer: Text, "Whose users approve and operate. Needed once there are several issuers.";
        audiences: List(&Text), "What a token for the console may name. Default <public_url>/console.";
        admins: List(&Text) = "mcp-pep-admin", "The roles that may block callers and reset budgets.";
        auditors: List(&Text) = "mcp-pep-auditor", "The roles that may look, but not act.";
        client_id: Text, "Turns on sign-in from a browser, as this OpenID Connect client.";
        client_secret: Text, "That client's secret, if it has one.";
        scopes: List(&Text) = "profile", "What sign-in asks for besides openid.";
        session: Duration = "30m", "How long a sign-in lasts.";
    }
}

/// With several issuers, there is a console only if one is named for it.
pub(super) fn read(
    file: &Fields<'_, '_>,
    config: &Config,
) -> Result<Option<ConsoleConfig>, Problem> {
    let fields = file.section("console")?;
    let Some(issuer) = console_issuer(file, config)? else {
        return Ok(None);
    };
    let mut console = ConsoleConfig {
        issuer: issuer.name.clone(),
        audiences: fields.optional("audiences")?,
        admins: fields.value("admins")?,
        auditors: fields.value("auditors")?,
        sign_in: None,
        authorization_server: None,
    };
    let Some(key) = file.find_key("sign_in")? else {
        console.sign_in = own_application(&fields, issuer)?;
        return Ok(Some(console));
    };

    for name in ["client_id", "client_secret", "scopes"] {
        if let Some(node) = fields.find_key(name)? {
            return Err(node
                .problem("the console signs in with the application of `sign_in`")
                .hint(
                    "move `client_id` and `client_secret` there, and `scopes` as `provider_scopes`",
                ));
        }
    }
    let section = file.section("sign_in")?;
    let client_id = match section.find("client_id")? {
        Some(node) => client_id(node, issuer)?,
        None if issuer.development_key.is_some() => DEVELOPMENT_CLIENT.to_owned(),
        None => {
            return Err(key.problem("`sign_in` needs `client_id`").hint(format!(
                "register an application at {}, with the redirect URI {}/console/callback; or remove `sign_in`, if clients bring their own tokens",
                issuer.name,
                config.public_url()
            )));
        }
    };
    console.sign_in = Some(SignInConfig {
        issuer: issuer.clone(),
        client_id,
        client_secret: section.optional("client_secret")?,
        scopes: with_openid(section.value("provider_scopes")?),
        session: fields.value("session")?,
    });
    console.authorization_server = Some(sign_in::read(
        key,
        &section,
        issuer,
        &config.public_url(),
        &config.proxy,
    )?);
    Ok(Some(console))
}

/// Returns the issuer that `console` or `sign_in` names. They share one provider, so either may.
pub(super) fn named_issuer<'k>(
    file: &Fields<'_, '_>,
    known: &[&'k str],
) -> Result<Option<&'k str>, Problem> {
    let mut named = None;
    for section in ["console", "sign_in"] {
        if let Some(node) = file.section(section)?.find("issuer")? {
            let name = node.one_of("issuer", known)?;
            if named.replace(name).is_some_and(|other| other != name) {
                return Err(node.problem("`console` and `sign_in` must name the same issuer"));
            }
        }
    }
    Ok(named)
}

fn console_issuer<'c>(
    file: &Fields<'_, '_>,
    config: &'c Config,
) -> Result<Option<&'c Arc<IssuerConfig>>, Problem> {
    let named = named_issuer(file, &config.issuer_names())?;
    let has_approvals = config
        .servers
        .iter()
        .any(|server| server.policy().approvals().next().is_some());
    let is_needed =
        has_approvals || file.find("console")?.is_some() || file.find("sign_in")?.is_some();
    match (named, config.issuers.as_slice()) {
        (Some(name), all) => Ok(all.iter().find(|issuer| issuer.name == name)),
        (None, [only]) => Ok(Some(only)),
        (None, _) if !is_needed => Ok(None),
        (None, _) => {
            let problem = file.need("issuers")?.problem(
                "there are several issuers, so one must be named for approvers and operators",
            );
            Err(problem.hint("add `console: { issuer: ... }`"))
        }
    }
}

/// Reads the application of a console that people sign in to, while clients do not.
fn own_application(
    fields: &Fields<'_, '_>,
    issuer: &Arc<IssuerConfig>,
) -> Result<Option<SignInConfig>, Problem> {
    let Some(node) = fields.find("client_id")? else {
        for name in ["client_secret", "scopes", "session"] {
            if let Some(node) = fields.find(name)? {
                return Err(node.problem("this is for sign-in, which needs `client_id`"));
            }
        }
        return Ok(None);
    };
    Ok(Some(SignInConfig {
        issuer: issuer.clone(),
        client_id: client_id(node, issuer)?,
        client_secret: fields.optional("client_secret")?,
        scopes: with_openid(fields.value("scopes")?),
        session: fields.value("session")?,
    }))
}

/// Reads the id of an application, if people can sign in at its issuer.
fn client_id(node: &Node<'_>, issuer: &IssuerConfig) -> Result<String, Problem> {
    if issuer.development_key.is_some() {
        return Err(node
            .problem("an issuer with `dev_key_file` has no applications")
            .hint("write `sign_in: {}`, and a page lets you choose a user"));
    }
    let is_discoverable = |url: Url| {
        url.scheme() == "https"
            || (url.scheme() == "http" && (issuer.allow_http || is_loopback(&url)))
    };
    if !Url::parse(&issuer.name).is_ok_and(is_discoverable) {
        return Err(node
            .problem("sign-in finds its endpoints by discovery, so the issuer's name must be an https URL")
            .hint("for plain http, say `allow_http: true` for that issuer"));
    }
    if issuer.file_keys.as_ref().is_some_and(Vec::is_empty) {
        return Err(node
            .problem("sign-in checks an ID token's signature, and this issuer has no keys")
            .hint(
                "give the issuer a `jwks_url`, or leave out `introspection.url` so that both are discovered",
            ));
    }
    Ok(node.text()?.to_owned())
}

fn with_openid(mut scopes: Vec<String>) -> Vec<String> {
    scopes.retain(|scope| scope != "openid");
    scopes.insert(0, "openid".into());
    scopes
}
