//! Announcing a request, signed as the Standard Webhooks specification says, with no argument in it.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use mcp_pep_auth::oauth::HttpClient;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::tls::ClientTls;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::visible;
use serde_json::json;
use tokio::sync::Semaphore;
use url::Url;

use super::Request;

/// The delay before each retry.
const RETRY_SECONDS: [u64; 7] = [1, 2, 5, 15, 60, 300, 600];
/// How many announcements may wait for a receiver that is down. Any more are tried only once.
const MAX_RETRYING: usize = 1000;

#[derive(Clone)]
pub struct WebhookConfig {
    pub url: Url,
    pub secret: String,
    pub tls: ClientTls,
    pub proxy: ProxySetting,
}

/// The sender of announcements to one receiver.
pub struct Webhook {
    url: Url,
    key: hmac::Key,
    client: HttpClient,
    retry_permits: Semaphore,
}

impl Webhook {
    pub fn new(config: &WebhookConfig) -> Self {
        Self {
            url: config.url.clone(),
            key: signing_key(&config.secret),
            client: HttpClient::new(config.tls.clone(), config.proxy.clone()),
            retry_permits: Semaphore::new(MAX_RETRYING),
        }
    }

    /// Announces a request in the background. `link` is the request's page in the console, and
    /// `approvers` says who must approve it.
    pub fn announce(self: &Arc<Self>, request: &Request, link: &str, approvers: &str) {
        let body = announcement(request, link, approvers);
        tokio::spawn(self.clone().deliver(request.id.clone(), body));
    }

    /// Sends an announcement, and retries until it is accepted or the delays run out.
    async fn deliver(self: Arc<Self>, id: String, body: String) {
        let permit = self.retry_permits.try_acquire();
        let mut delays = RETRY_SECONDS.into_iter();
        // The URL is often a secret itself, so it stays out of the log.
        while let Err(cause) = self.send(&id, &body).await {
            let delay = if permit.is_ok() { delays.next() } else { None };
            let Some(delay) = delay else {
                tracing::error!(
                    approval = id,
                    cause,
                    "the webhook failed for the last time; the request is still in the console"
                );
                return;
            };
            tracing::warn!(
                approval = id,
                cause,
                "the webhook failed, and will be retried"
            );
            tokio::time::sleep(Duration::from_secs(delay)).await;
        }
    }

    /// Makes one attempt, signed with the current time. The error is the cause, for the log.
    async fn send(&self, id: &str, body: &str) -> Result<(), String> {
        let time = Timestamp::now().as_second();
        let signed_text = format!("{id}.{time}.{body}");
        let signature = STANDARD.encode(hmac::sign(&self.key, signed_text.as_bytes()));
        let post = |client: &reqwest::Client| {
            client
                .post(self.url.clone())
                .header("content-type", "application/json")
                .header("webhook-id", id)
                .header("webhook-timestamp", time)
                .header("webhook-signature", format!("v1,{signature}"))
                .body(body.to_owned())
        };
        let (status, _) = self.client.send(post).await?;
        if !status.is_success() {
            return Err(status.to_string());
        }
        Ok(())
    }
}

/// The key in a secret. The specification's form is `whsec_` and base64; any other is used as it is.
fn signing_key(secret: &str) -> hmac::Key {
    if let Some(encoded) = secret.strip_prefix("whsec_")
        && let Ok(decoded) = STANDARD.decode(encoded)
    {
        return hmac::Key::new(hmac::HMAC_SHA256, &decoded);
    }
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

/// The JSON body that announces a request. Its `text` is for chat services such as Slack.
fn announcement(request: &Request, link: &str, approvers: &str) -> String {
    let user = as_code(&request.user);
    let who = match &request.agent {
        Some(agent) => format!("{} for {user}", as_code(agent)),
        None => user,
    };
    let target = as_code(&request.target);
    let server = as_code(&request.server);
    let text = format!(
        "Approval needed: {who} asks for {target} on {server}. It waits for approval by {}. <{link}|Review it>",
        escaped(approvers)
    );
    let body = json!({
        "text": text,
        "type": "approval.requested",
        "timestamp": request.created,
        "data": {
            "id": request.id,
            "url": link,
            "server": request.server,
            "target": request.target,
            "user": request.user,
            "agent": request.agent,
            "rules": request.rules,
            "waits_for": approvers,
            "expires": request.expiry(),
        },
    });
    body.to_string()
}

/// Quotes untrusted text as inline code. Slack links whatever is not between backticks.
fn as_code(text: &str) -> String {
    format!("`{}`", escaped(&truncated(text)).replace('`', "'"))
}

/// Slack reads `<`, `>` and `&` as markup.
fn escaped(text: &str) -> String {
    visible(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
