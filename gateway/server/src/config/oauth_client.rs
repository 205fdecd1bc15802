//! The gateway's own OAuth client at an issuer, for grants and for introspection.

use mcp_pep_auth::keys::{ALGORITHMS, Signer};
use mcp_pep_auth::oauth::{ClientAuthentication, OAuthClient};
use mcp_pep_policy::yaml::{Fields, Node, Problem};

use super::Files;
use super::tls::pem;

pub(super) const CLIENT_AUTHS: &[&str] = &["client_secret_basic", "client_secret_post"];

pub(super) fn read(
    fields: &Fields<'_, '_>,
    files: &mut Files,
    prefers_form: bool,
) -> Result<OAuthClient, Problem> {
    let id = fields.need("client_id")?;
    for (name, needs) in [
        ("client_auth", "client_secret"),
        ("alg", "private_key_file"),
        ("key_id", "private_key_file"),
        ("assertion_audience", "private_key_file"),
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
        (None, Some(node)) => ClientAuthentication::Assertion {
            signer: assertion_signer(node, fields, files)?.into(),
            audience: fields.read("assertion_audience", assertion_audience)?,
        },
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

/// The text is kept as it is written, since a server compares it letter for letter.
fn assertion_audience(node: &Node<'_>) -> Result<String, Problem> {
    let text = node.text()?;
    match url::Url::parse(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err(node.problem(
            "expected the authorization server's issuer identifier, such as https://login.example.com",
        )),
    }
}

fn assertion_signer(
    key_file: &Node<'_>,
    fields: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<Signer, Problem> {
    let algorithm = fields.read("alg", |node| node.one_of("algorithm", &ALGORITHMS))?;
    let pem = pem(key_file, files)?;
    let key_id = fields.read("key_id", Node::text)?;
    Signer::from_pem(&pem, algorithm, key_id).ok_or_else(|| {
        key_file.problem("this file holds no unencrypted PEM private key for that `alg`")
    })
}
