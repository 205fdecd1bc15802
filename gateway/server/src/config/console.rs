//! The `console` and `approval_webhook` settings.

use std::sync::Arc;

use mcp_pep_auth::issuer::{IssuerConfig, is_loopback};
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_console::{ConsoleConfig, SignInConfig};
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_state::approval::WebhookConfig;
use url::Url;

use super::{Files, ServerConfig, web_url};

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
    pub(super) WEBHOOK_KEYS {
        url (required): super::URL, "Where events are posted.";
        secret (required): Text, "Signs each event. At least 16 characters.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `url`.";
        proxy: Text, "The URL of a proxy for calling `url`, or `none`. Default: the top level's.";
    }
}

/// With several issuers, there is a console only if one is named for it.
pub(super) fn read(
    file: &Fields<'_, '_>,
    issuers: &[Arc<IssuerConfig>],
    servers: &[Arc<ServerConfig>],
) -> Result<Option<ConsoleConfig>, Problem> {
    let fields = file.section("console")?;
    let known: Vec<_> = issuers.iter().map(|issuer| issuer.name.as_str()).collect();
    let needs_approvers = servers
        .iter()
        .any(|server| server.policy().approvals().next().is_some());
    let issuer = match (fields.find("issuer")?, known.as_slice()) {
        (Some(node), _) => node.one_of("issuer", &known)?,
        (None, [only]) => only,
        (None, _) if fields.is_absent() && !needs_approvers => return Ok(None),
        (None, _) => {
            let problem = file.need("issuers")?.problem(
                "there are several issuers, so one must be named for approvers and operators",
            );
            return Err(problem.hint("add `console: { issuer: ... }`"));
        }
    };

    Ok(Some(ConsoleConfig {
        issuer: issuer.to_owned(),
        audiences: fields.optional("audiences")?,
        admins: fields.value("admins")?,
        auditors: fields.value("auditors")?,
        sign_in: match issuers.iter().find(|known| known.name == issuer) {
            Some(issuer) => sign_in(&fields, issuer)?,
            None => None,
        },
    }))
}

fn sign_in(
    fields: &Fields<'_, '_>,
    issuer: &Arc<IssuerConfig>,
) -> Result<Option<SignInConfig>, Problem> {
    let Some(client_id) = fields.find("client_id")? else {
        for name in ["client_secret", "scopes", "session"] {
            if let Some(node) = fields.find(name)? {
                return Err(node.problem("this is for sign-in, which needs `client_id`"));
            }
        }
        return Ok(None);
    };
    let is_discoverable = |url: Url| {
        url.scheme() == "https"
            || (url.scheme() == "http" && (issuer.allow_http || is_loopback(&url)))
    };
    if !Url::parse(&issuer.name).is_ok_and(is_discoverable) {
        return Err(client_id
            .problem("sign-in finds its endpoints by discovery, so the issuer's name must be an https URL")
            .hint("for plain http, say `allow_http: true` for that issuer"));
    }
    if issuer.file_keys.as_ref().is_some_and(Vec::is_empty) {
        return Err(client_id
            .problem("sign-in checks an ID token's signature, and this issuer has no keys")
            .hint(
                "give the issuer a `jwks_url`, or leave out `introspection.url` so that both are discovered",
            ));
    }
    let mut scopes: Vec<String> = fields.value("scopes")?;
    scopes.retain(|scope| scope != "openid");
    scopes.insert(0, "openid".into());
    Ok(Some(SignInConfig {
        issuer: issuer.clone(),
        client_id: client_id.text()?.to_owned(),
        client_secret: fields.optional("client_secret")?,
        scopes,
        session: fields.value("session")?,
    }))
}

pub(super) fn webhook(
    node: &Node<'_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<WebhookConfig, Problem> {
    let fields = node.fields(&WEBHOOK_KEYS)?;
    let secret = fields.need("secret")?;
    if secret.text()?.len() < 16 {
        return Err(secret
            .problem("a secret this short could be guessed")
            .hint("use at least 16 characters"));
    }
    Ok(WebhookConfig {
        url: web_url(fields.need("url")?)?,
        secret: secret.text()?.to_owned(),
        proxy: super::proxy::read(&fields, proxy)?,
        tls: fields
            .read("tls", |node| super::tls::client(node, files))?
            .unwrap_or_default(),
    })
}
