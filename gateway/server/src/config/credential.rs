use mcp_pep_auth::keys::{ALGORITHMS, Signer};
use mcp_pep_auth::oauth::{ClientAuthentication, OAuthClient};
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_proxy::settings::{CredentialConfig, Grant, OAuthGrant};

use super::server::scopes;
use super::tls::pem;
use super::upstream::header_name;
use super::{Files, secure_url};

pub(super) const CLIENT_AUTHS: &[&str] = &["client_secret_basic", "client_secret_post"];

keys! {
    pub(super) CREDENTIAL_KEYS {
        mint: Map(&MINT_KEYS), "A short token that the gateway signs for each caller.";
        exchange: Map(&GRANT_KEYS), "A token that the issuer gives in exchange for the caller's.";
        client_credentials: Map(&GRANT_KEYS), "One token of the gateway's own, for all callers.";
        header: Map(&HEADER_KEYS), "A secret from a file, for all callers.";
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
        audience: Text, "The `audience` to ask for.";
        resource: Text, "The `resource` to ask for.";
        scopes: List(&Text), "The scopes to ask for.";
        on_behalf_of: Flag, "Under `exchange`: uses Microsoft Entra's own grant.";
        allow_http: Flag, "Lets `token_url` be plain http beyond loopback.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `token_url`.";
    }
}

pub(super) fn read(
    server: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<CredentialConfig, Problem> {
    server.read_or_default("credential", |node| {
        if !node.is_map() {
            return read_kind(node, None, server, files);
        }
        match node.entries()? {
            [(kind, settings)] => read_kind(kind, Some(settings), server, files),
            _ => Err(node.problem("a server has exactly one kind of credential")),
        }
    })
}

fn read_kind(
    kind: &Node<'_>,
    settings: Option<&Node<'_>>,
    server: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<CredentialConfig, Problem> {
    let name = kind.one_of("credential", &CREDENTIAL_KEYS.names())?;
    match (name, settings) {
        ("none", _) => Ok(CredentialConfig::None),
        ("mint", None) => mint(&Fields::absent(&MINT_KEYS), server),
        ("mint", Some(settings)) => mint(&settings.fields(&MINT_KEYS)?, server),
        (_, None) => Err(kind.problem(format!("`{name}` needs settings"))),
        ("header", Some(settings)) => header(&settings.fields(&HEADER_KEYS)?, files),
        (_, Some(settings)) => {
            let grant = grant(name, &settings.fields(&GRANT_KEYS)?, files)?;
            Ok(CredentialConfig::OAuth(grant.into()))
        }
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
    let default_prefix = if name == http::header::AUTHORIZATION {
        "Bearer "
    } else {
        ""
    };
    Ok(CredentialConfig::Header {
        file: files.runtime_secret_path(fields.need("file")?)?,
        team_directory: files.team_directory(),
        prefix: fields
            .read("prefix", Node::text)?
            .unwrap_or(default_prefix)
            .to_owned(),
        name,
    })
}

fn grant(kind: &str, fields: &Fields<'_, '_>, files: &mut Files) -> Result<OAuthGrant, Problem> {
    let grant = match (kind, fields.find_key("on_behalf_of")?) {
        ("exchange", _) if fields.flag("on_behalf_of")? => Grant::OnBehalfOf,
        ("exchange", _) => Grant::Exchange,
        (_, Some(key)) => return Err(key.problem("`on_behalf_of` belongs under `exchange`")),
        (_, None) => Grant::ClientCredentials,
    };
    let mut parameters = Vec::from_iter(
        fields
            .read("scopes", scopes)?
            .map(|scopes| ("scope", scopes.join(" "))),
    );
    for name in ["audience", "resource"] {
        parameters.extend(
            fields
                .read(name, Node::text)?
                .map(|value| (name, value.to_owned())),
        );
    }
    Ok(OAuthGrant {
        token_url: secure_url(fields.need("token_url")?, fields.flag("allow_http")?)?,
        client: oauth_client(fields, files, grant == Grant::OnBehalfOf)?,
        tls: fields
            .read("tls", |node| super::tls::client(node, files))?
            .unwrap_or_default(),
        grant,
        parameters,
    })
}

pub(super) fn oauth_client(
    fields: &Fields<'_, '_>,
    files: &mut Files,
    prefers_form: bool,
) -> Result<OAuthClient, Problem> {
    let id = fields.need("client_id")?;
    for (name, needs) in [
        ("client_auth", "client_secret"),
        ("alg", "private_key_file"),
        ("key_id", "private_key_file"),
    ] {
        if let (Some(key), None) = (fields.find_key(name)?, fields.find(needs)?) {
            return Err(key.problem(format!("`{name}` has no effect without `{needs}`")));
        }
    }
    let method = fields.read("client_auth", |node| node.one_of("method", CLIENT_AUTHS))?;
    let authentication = match (
        fields.read("client_secret", Node::text)?,
        fields.find("private_key_file")?,
    ) {
        (Some(secret), None) if method.map_or(prefers_form, |method| method.ends_with("post")) => {
            ClientAuthentication::Form(secret.to_owned())
        }
        (Some(secret), None) => ClientAuthentication::Basic(secret.to_owned()),
        (None, Some(node)) => {
            let algorithm = fields.read("alg", |node| node.one_of("algorithm", &ALGORITHMS))?;
            let signer = Signer::from_pem(
                &pem(node, files)?,
                algorithm,
                fields.read("key_id", Node::text)?,
            );
            ClientAuthentication::Assertion(
                signer
                    .ok_or_else(|| {
                        node.problem(
                            "this file holds no unencrypted PEM private key for that `alg`",
                        )
                    })?
                    .into(),
            )
        }
        _ => {
            return Err(
                id.problem("this client needs either `client_secret` or `private_key_file`")
            );
        }
    };
    Ok(OAuthClient {
        id: id.text()?.to_owned(),
        authentication,
    })
}
