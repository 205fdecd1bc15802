//! The `issuers`: whose tokens are accepted, and where their keys are.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_pep_auth::issuer::{IntrospectionConfig, IssuerConfig, KeySource};
use mcp_pep_auth::jwk::{Jwk, read_key_set};
use mcp_pep_auth::keys::{ALGORITHMS, Signer};
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems};
use mcp_pep_policy::{ClaimNames, claim_path, keys};

use super::oauth_client::{self, CLIENT_AUTHS};
use super::tls::pem;
use super::{Files, secure_url};

keys! {
    pub(super) ISSUER_KEYS {
        issuer (required): Text, "A token's `iss`, letter for letter.";
        jwks_url: super::URL, "Where its keys are. Default: found by discovery.";
        jwks_file: Text, "Or a file that holds its keys.";
        allow_http: Flag, "Lets this issuer's URLs be plain http beyond loopback.";
        claims: Map(&CLAIM_KEYS), "Where its tokens say who calls.";
        refresh: Duration = "5m", "How often its keys are fetched again.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling this issuer.";
        proxy: Text, "The URL of a proxy for calling this issuer, or `none`. Default: the top level's.";
        token_file: Text, "Holds a bearer token for fetching its keys.";
        introspection: Map(&INTROSPECTION_KEYS), "Asks the issuer about tokens.";
        dev_key_file: Text, "A PEM key for `mcp-pep token`. It works only on loopback.";
    }
    INTROSPECTION_KEYS {
        url: super::URL, "The introspection endpoint. Default: found by discovery.";
        client_id (required): Text, "The gateway's own client at the issuer.";
        client_secret: Text, "That client's secret.";
        client_auth: Word(CLIENT_AUTHS), "Whether the secret goes in a header or in the form.";
        private_key_file: Text, "Or a PEM key, with which the client signs an assertion.";
        alg: Word(&ALGORITHMS), "The assertion's algorithm. Default: the usual one for the key.";
        key_id: Text, "The assertion's `kid`.";
        assertion_audience: Text, "The issuer, as the assertion's `aud`. Default: the endpoint's URL.";
        cache: Duration = "30s", "How long an answer is believed.";
    }
    CLAIM_KEYS {
        user: List(&Text) = "sub", "Paths to `caller.user`.";
        client: List(&Text) = "[client_id, azp, cid, appid]", "Paths to `caller.client`.";
        agent: List(&Text) = "act.sub", "Paths to `caller.agent`.";
        roles: List(&Text) = "roles", "Paths to `caller.roles`.";
        scopes: List(&Text) = "[scope, scp]", "Paths to the scopes.";
    }
}

pub(super) fn read_all(
    node: &Node<'_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<Vec<Arc<IssuerConfig>>, Problems> {
    let mut issuers = Vec::<Arc<IssuerConfig>>::new();
    let mut problems = Problems::default();
    for node in node.each(Ok)? {
        let issuer = problems.attempt(|| match read(node, proxy, files)? {
            issuer if issuers.iter().any(|other| other.name == issuer.name) => {
                Err(node.problem("this issuer is listed twice"))
            }
            issuer => Ok(Arc::new(issuer)),
        });
        if let Some(issuer) = issuer {
            issuers.push(issuer);
        }
    }
    problems.or(issuers)
}

fn read(node: &Node<'_>, proxy: &ProxySetting, files: &mut Files) -> Result<IssuerConfig, Problem> {
    let fields = node.fields(&ISSUER_KEYS)?;
    let allow_http = fields.flag("allow_http")?;
    let name = fields.need("issuer")?;
    let mut key_sources = Vec::new();
    for name in ["jwks_url", "jwks_file", "dev_key_file"] {
        if let Some(key) = fields.find_key(name)? {
            key_sources.push(key);
        }
    }
    if let Some(second) = key_sources.get(1) {
        return Err(
            second.problem("give one of `jwks_url`, `jwks_file` and `dev_key_file`, not both")
        );
    }
    let introspection = fields.read("introspection", |node| {
        introspection(node, allow_http, files)
    })?;
    let development_key = development_key(&fields, files)?;
    let skips_discovery = development_key.is_some()
        || introspection
            .as_ref()
            .is_some_and(|config| config.url.is_some());
    let (source, file_keys) = if let Some(url) = fields.find("jwks_url")? {
        (KeySource::Url(secure_url(url, allow_http)?), None)
    } else if let Some(file) = fields.find("jwks_file")? {
        let (path, keys) = read_jwks_file(file, files)?;
        (KeySource::File(path), Some(keys))
    } else if skips_discovery {
        let key = development_key.as_ref().and_then(|key| Jwk::read(&key.jwk));
        (KeySource::Fixed, Some(Vec::from_iter(key)))
    } else {
        secure_url(name, allow_http)?;
        (KeySource::Discovery, None)
    };
    Ok(IssuerConfig {
        name: name.text()?.to_owned(),
        token_file: fields.read("token_file", |node| files.runtime_secret_path(node))?,
        introspection,
        development_key,
        source,
        file_keys,
        allow_http,
        claims: claim_names(&fields.section("claims")?)?,
        refresh: fields.value("refresh")?,
        proxy: super::proxy::read(&fields, proxy)?,
        tls: super::tls::read_client(&fields, files)?,
    })
}

pub(super) fn development_key(
    fields: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<Option<Signer>, Problem> {
    fields.read("dev_key_file", |node| {
        let signer = Signer::from_pem(&pem(node, files)?, None, None);
        signer.ok_or_else(|| node.problem("this file holds no PEM private key"))
    })
}

fn read_jwks_file(file: &Node<'_>, files: &mut Files) -> Result<(PathBuf, Vec<Jwk>), Problem> {
    let keys =
        read_key_set(files.source(file)?.text.as_bytes()).map_err(|cause| file.problem(cause))?;
    if keys.is_empty() {
        return Err(file.problem("this key set has no RSA, EC or Ed25519 key for signatures"));
    }
    let path = files.resolve(file.text()?);
    // The gateway reads this file again by itself, so a change to it needs no reload.
    files.digests.remove(&path);
    Ok((path, keys))
}

fn introspection(
    node: &Node<'_>,
    allow_http: bool,
    files: &mut Files,
) -> Result<IntrospectionConfig, Problem> {
    let fields = node.fields(&INTROSPECTION_KEYS)?;
    Ok(IntrospectionConfig {
        url: fields.read("url", |node| secure_url(node, allow_http))?,
        client: oauth_client::read(&fields, files, false)?,
        cache: fields.value("cache")?,
    })
}

fn claim_names(fields: &Fields<'_, '_>) -> Result<ClaimNames, Problem> {
    let paths = |name| fields.read_or_default(name, |node| node.each(claim_path));
    Ok(ClaimNames {
        user: paths("user")?,
        client: paths("client")?,
        agent: paths("agent")?,
        roles: paths("roles")?,
        scopes: paths("scopes")?,
        scope_prefix: String::new(),
    })
}
