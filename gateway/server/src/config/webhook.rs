//! The `approval_webhook` settings.

use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem};
use mcp_pep_state::approval::WebhookConfig;

use super::{Files, web_url};

const MIN_SECRET_LENGTH: usize = 16;

keys! {
    pub(super) WEBHOOK_KEYS {
        url (required): super::URL, "Where events are posted.";
        secret (required): Text, "Signs each event. At least 16 characters.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `url`.";
        proxy: Text, "The URL of a proxy for calling `url`, or `none`. Default: the top level's.";
    }
}

pub(super) fn read(
    node: &Node<'_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<WebhookConfig, Problem> {
    let fields = node.fields(&WEBHOOK_KEYS)?;
    let secret = fields.need("secret")?;
    if secret.text()?.len() < MIN_SECRET_LENGTH {
        return Err(secret
            .problem("a secret this short could be guessed")
            .hint(format!("use at least {MIN_SECRET_LENGTH} characters")));
    }
    Ok(WebhookConfig {
        url: web_url(fields.need("url")?)?,
        secret: secret.text()?.to_owned(),
        proxy: super::proxy::read(&fields, proxy)?,
        tls: super::tls::read_client(&fields, files)?,
    })
}
