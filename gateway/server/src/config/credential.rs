//! A server's `credential`: what the gateway presents upstream.

use mcp_pep_auth::keys::ALGORITHMS;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_proxy::settings::{CredentialConfig, Grant, HttpUpstream, OAuthGrant};

use super::access::scopes;
use super::headers::{header_name, header_prefix};
use super::oauth_client::{self, CLIENT_AUTHS};
use super::user_credential::{self, USER_OAUTH_KEYS, USER_SECRET_KEYS};
use super::{Files, secure_url};

keys! {
    pub(super) CREDENTIAL_KEYS {
        mint: Map(&MINT_KEYS), "A short token that the gateway signs for each caller.";
        exchange: Map(&GRANT_KEYS), "A token that the issuer gives in exchange for the caller's.";
        client_credentials: Map(&GRANT_KEYS), "One token of the gateway's own, for all callers.";
        header: Map(&HEADER_KEYS), "A secret from a file, for all callers.";
        user_oauth: Map(&USER_OAUTH_KEYS), "Each user's own token, which they get by signing in at the server.";
        user_secret: Map(&USER_SECRET_KEYS), "Each user's own key, which they paste into the console.";
        none: Anything, "No credential. Write it as `credential: none`.";
    }
    MINT_KEYS {
        alg: Word(&ALGORITHMS) = "ES256", "The signature's algorithm.";
        audience: Text, "The token's `aud`. Default: the server's `url`.";
        scopes: List(&Text), "The token's scopes. Default: the caller's.";
    }
    HEADER_KEYS {
        file (required): Text, "Holds the secret, and may change while the gateway runs.";
        name: Text = "Authorization", "The header's name.";
        prefix: Text, "Goes before the secret. Default `Bearer ` for Authorization, else nothing.";
    }
    GRANT_KEYS {
        token_url (required): super::URL, "The issuer's token endpoint.";
        client_id (required): Text, "The gateway's own client at the issuer.";
        client_secret: Text, "That client's secret.";
        client_auth: Word(CLIENT_AUTHS), "Whether the secret goes in a header or in the form.";
        private_key_file: Text, "Or a PEM key, with which the client signs an assertion.";
        alg: Word(&ALGORITHMS), "The assertion's algorithm. Default: the usual one for the key.";
        key_id: Text, "The assertion's `kid`.";
        assertion_audience: Text, "The issuer, as the assertion's `aud`. Default: the endpoint's URL.";
        audience: Text, "The `audience` to ask for.";
        resource: Text, "The `resource` to ask for.";
        scopes: List(&Text), "The scopes to ask for.";
        on_behalf_of: Flag, "Under `exchange`: uses Microsoft Entra's own grant.";
        allow_http: Flag, "Lets `token_url` be plain http beyond loopback.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `token_url`.";
        proxy: Text, "The URL of a proxy for calling `token_url`, or `none`. Default: the server's.";
    }
}

pub(super) fn read(
    server_name: &str,
    server: &Fields<'_, '_>,
    http: &HttpUpstream,
    files: &mut Files,
) -> Result<CredentialConfig, Problem> {
    server.read_or_default("credential", |node| {
        let (kind, settings) = kind_and_settings(node)?;
        let name = kind.one_of("credential", &CREDENTIAL_KEYS.names())?;
        let fields_or_defaults = |table| match settings {
            Some(settings) => settings.fields(table),
            None => Ok(Fields::absent(table)),
        };
        match (name, settings) {
            ("none", _) => Ok(CredentialConfig::None),
            ("mint", _) => mint(&fields_or_defaults(&MINT_KEYS)?, server),
            ("user_oauth", _) => user_credential::oauth(
                server_name,
                http,
                &fields_or_defaults(&USER_OAUTH_KEYS)?,
                files,
            ),
            ("user_secret", _) => {
                user_credential::secret(server_name, http, &fields_or_defaults(&USER_SECRET_KEYS)?)
            }
            (_, None) => Err(kind.problem(format!("`{name}` needs settings"))),
            ("header", Some(settings)) => header(&settings.fields(&HEADER_KEYS)?, files),
            (_, Some(settings)) => {
                let grant = grant(name, &settings.fields(&GRANT_KEYS)?, &http.proxy, files)?;
                Ok(CredentialConfig::OAuth(grant.into()))
            }
        }
    })
}

/// A credential is the name of its kind, or a map from that name to its settings.
fn kind_and_settings<'n, 's>(
    node: &'n Node<'s>,
) -> Result<(&'n Node<'s>, Option<&'n Node<'s>>), Problem> {
    if !node.is_map() {
        return Ok((node, None));
    }
    match node.entries()? {
        [(kind, settings)] => Ok((kind, Some(settings))),
        _ => Err(node.problem("a server has exactly one kind of credential")),
    }
}

fn mint(fields: &Fields<'_, '_>, server: &Fields<'_, '_>) -> Result<CredentialConfig, Problem> {
    let algorithm = fields.word("alg", "algorithm")?;
    let url = server.need("url")?.text()?;
    Ok(CredentialConfig::Mint {
        algorithm,
        audience: fields
            .optional("audience")?
            .unwrap_or_else(|| url.to_owned()),
        scopes: fields.read("scopes", scopes)?,
    })
}

fn header(fields: &Fields<'_, '_>, files: &mut Files) -> Result<CredentialConfig, Problem> {
    let name = fields.read_or_default("name", |node| header_name(node, &["host"]))?;
    Ok(CredentialConfig::Header {
        file: files.runtime_secret_path(fields.need("file")?)?,
        team_directory: files.team_directory(),
        prefix: header_prefix(fields, &name)?,
        name,
    })
}

fn grant(
    kind: &str,
    fields: &Fields<'_, '_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<OAuthGrant, Problem> {
    let grant = match (kind, fields.find_key("on_behalf_of")?) {
        ("exchange", _) if fields.flag("on_behalf_of")? => Grant::OnBehalfOf,
        ("exchange", _) => Grant::Exchange,
        (_, Some(key)) => return Err(key.problem("`on_behalf_of` belongs under `exchange`")),
        (_, None) => Grant::ClientCredentials,
    };
    let mut parameters = Vec::new();
    if let Some(scopes) = fields.read("scopes", scopes)? {
        parameters.push(("scope", scopes.join(" ")));
    }
    for name in ["audience", "resource"] {
        if let Some(value) = fields.optional::<String>(name)? {
            parameters.push((name, value));
        }
    }
    Ok(OAuthGrant {
        token_url: secure_url(fields.need("token_url")?, fields.flag("allow_http")?)?,
        client: oauth_client::read(fields, files, grant == Grant::OnBehalfOf)?,
        proxy: super::proxy::read(fields, proxy)?,
        tls: super::tls::read_client(fields, files)?,
        grant,
        parameters,
    })
}
