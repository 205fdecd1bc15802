//! Announcing a request, signed as the Standard Webhooks specification says, with no argument in it.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use mcp_pep_auth::oauth::HttpClient;
use mcp_pep_auth::tls::ClientTls;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::visible;
use serde_json::json;
use tokio::sync::Semaphore;
use url::Url;

use super::Request;

const RETRY_SECONDS: [u64; 7] = [1, 2, 5, 15, 60, 300, 600];
/// Announcements that may be waiting for a receiver that is down.
const MAX_RETRYING: usize = 1000;

#[derive(Clone)]
pub struct WebhookConfig {
    pub url: Url,
    pub secret: String,
    pub tls: ClientTls,
}

pub struct Webhook {
    url: url::Url,
    key: hmac::Key,
    client: HttpClient,
    retry_permits: Semaphore,
}

/// Slack reads `<`, `>` and `&` as markup, and links whatever is not between backticks.
fn as_code(text: &str) -> String {
    format!(
        "`{}`",
        visible(&truncated(text))
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('`', "'")
    )
}

impl Webhook {
    pub fn new(config: &WebhookConfig) -> Self {
        let decoded = config
            .secret
            .strip_prefix("whsec_")
            .and_then(|encoded| STANDARD.decode(encoded).ok());
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            decoded.as_deref().unwrap_or(config.secret.as_bytes()),
        );
        Self {
            url: config.url.clone(),
            key,
            client: HttpClient::new(config.tls.clone()),
            retry_permits: Semaphore::new(MAX_RETRYING),
        }
    }

    pub fn announce(self: &Arc<Self>, request: &Request, link: &str) {
        let Request {
            id,
            server,
            target,
            user,
            agent,
            rules,
            ..
        } = request;
        let who = agent.as_deref().map_or_else(
            || as_code(user),
            |agent| format!("{} for {}", as_code(agent), as_code(user)),
        );
        let text = format!(
            "Approval needed: {who} asks for {} on {}. <{link}|Review it>",
            as_code(target),
            as_code(server)
        );
        let body = json!({
            "text": text,
            "type": "approval.requested",
            "timestamp": request.created,
            "data": { "id": id, "url": link, "server": server, "target": target, "user": user, "agent": agent, "rules": rules, "expires": request.expiry() },
        });
        tokio::spawn(self.clone().deliver(id.clone(), body.to_string()));
    }

    async fn deliver(self: Arc<Self>, id: String, body: String) {
        let permit = self.retry_permits.try_acquire();
        for delay in RETRY_SECONDS.into_iter().map(Some).chain([None]) {
            let time = Timestamp::now().as_second();
            let signature = STANDARD.encode(hmac::sign(
                &self.key,
                format!("{id}.{time}.{body}").as_bytes(),
            ));
            let post = |client: &reqwest::Client| {
                let request = client
                    .post(self.url.clone())
                    .header("content-type", "application/json")
                    .body(body.clone());
                request
                    .header("webhook-id", &id)
                    .header("webhook-timestamp", time)
                    .header("webhook-signature", format!("v1,{signature}"))
            };
            // The URL is often a secret itself, so it stays out of the log.
            let cause = match self.client.send(post).await {
                Ok((status, _)) if status.is_success() => return,
                Ok((status, _)) => status.to_string(),
                Err(cause) => cause,
            };
            let Some(delay) = delay.filter(|_| permit.is_ok()) else {
                return tracing::error!(
                    approval = id,
                    cause,
                    "the webhook failed for the last time; the request is still in the console"
                );
            };
            tracing::warn!(
                approval = id,
                cause,
                "the webhook failed, and will be retried"
            );
            tokio::time::sleep(Duration::from_secs(delay)).await;
        }
    }
}
