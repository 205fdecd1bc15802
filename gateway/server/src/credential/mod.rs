//! What the gateway shows an upstream. It is never the caller's token, whatever fails.

mod mint;
mod oauth;

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::config::{CredentialConfig, ServerConfig};
use crate::identity::Identity;
use crate::keys::Keys;
use crate::refusal::{Outage, Refusal};
use crate::web::WebClient;

/// How long a header's file is trusted before it is read again, and a failure before it is tried again.
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Credential(pub(crate) Option<(HeaderName, HeaderValue)>);

/// On whose behalf a credential is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Principal<'a> {
    Caller(&'a Identity),
    /// The gateway itself, when it reads a server's definitions. An exchange needs some token.
    Gateway(Option<&'a [u8]>),
}

#[derive(Clone, Copy, Debug)]
enum Failure {
    /// The authorization server said no.
    Refused,
    Unavailable,
}

type Obtained = (Result<HeaderValue, Failure>, Timestamp);

/// The last credential obtained for one caller's token, or for a whole server, and until when it serves.
#[derive(Default)]
pub(crate) struct CredentialSlot {
    current: Mutex<Option<Obtained>>,
    /// Calls that find the slot stale take turns, so that only the first one fetches.
    turn: tokio::sync::Mutex<()>,
}

impl CredentialSlot {
    fn fresh(&self, now: Timestamp) -> Option<Result<HeaderValue, Failure>> {
        self.current
            .lock()
            .as_ref()
            .filter(|(_, until)| now < *until)
            .map(|(credential, _)| credential.clone())
    }
}

pub(crate) struct Credentials {
    server: Arc<ServerConfig>,
    keys: Arc<Keys>,
    public_url: String,
    shared: CredentialSlot,
    client: WebClient,
}

fn secret_header(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_maybe_shared(bytes::Bytes::from(text))
        .map_err(|_| "it is not one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}

/// When to replace a token that lives this long.
fn renewal(now: Timestamp, lifetime: Duration) -> Timestamp {
    now.checked_add(lifetime - (lifetime / 5).min(Duration::from_secs(60)))
        .unwrap_or(now)
}

impl Credentials {
    pub(crate) fn new(
        server: Arc<ServerConfig>,
        keys: Arc<Keys>,
        public_url: &str,
    ) -> Result<Self, String> {
        let tls = match &server.credential {
            CredentialConfig::OAuth(grant) => grant.tls.clone(),
            CredentialConfig::Mint { algorithm, .. } => keys
                .provide(algorithm)
                .map(|()| Default::default())
                .map_err(|error| error.to_string())?,
            _ => Default::default(),
        };
        Ok(Self {
            server,
            keys,
            public_url: public_url.to_owned(),
            shared: CredentialSlot::default(),
            client: WebClient::new(tls),
        })
    }

    fn slot<'a>(&'a self, principal: Principal<'a>) -> Option<&'a CredentialSlot> {
        match principal {
            _ if !self.server.credential.is_per_caller() => Some(&self.shared),
            Principal::Caller(identity) => Some(&identity.credential),
            Principal::Gateway(_) => None,
        }
    }

    pub(crate) async fn obtain(
        &self,
        principal: Principal<'_>,
        now: Timestamp,
    ) -> Result<Credential, Refusal> {
        let name = match &self.server.credential {
            CredentialConfig::None => return Ok(Credential(None)),
            CredentialConfig::Header { name, .. } => name.clone(),
            _ => http::header::AUTHORIZATION,
        };
        let value = match self.slot(principal).and_then(|slot| slot.fresh(now)) {
            Some(value) => value,
            None => Box::pin(self.renew(principal)).await,
        };
        value
            .map(|value| Credential(Some((name, value))))
            .map_err(|failure| match failure {
                Failure::Refused => Refusal::UpstreamAuthFailed,
                Failure::Unavailable => Outage::Credential.into(),
            })
    }

    /// After the upstream refused a credential, the next call gets a new one, though not at once.
    pub(crate) fn invalidate(&self, principal: Principal<'_>) {
        if let Some((_, until)) = self
            .slot(principal)
            .map(|slot| slot.current.lock())
            .as_deref_mut()
            .and_then(Option::as_mut)
        {
            *until = Timestamp::now()
                .checked_add(RETRY_DELAY)
                .map_or(*until, |soon| soon.min(*until));
        }
    }

    async fn renew(&self, principal: Principal<'_>) -> Result<HeaderValue, Failure> {
        let unshared = CredentialSlot::default();
        let slot = self.slot(principal).unwrap_or(&unshared);
        let (_turn, now) = (slot.turn.lock().await, Timestamp::now());
        if let Some(value) = slot.fresh(now) {
            return value;
        }
        let soon = || Timestamp::now().checked_add(RETRY_DELAY).unwrap_or(now);
        let obtained = match &self.server.credential {
            CredentialConfig::Mint {
                algorithm,
                audience,
                scopes,
            } => self
                .mint(principal, algorithm, audience, scopes.as_deref(), now)
                .map_err(|cause| (Failure::Unavailable, cause)),
            CredentialConfig::OAuth(grant) => self.request_token(grant, principal, now).await,
            CredentialConfig::Header {
                file,
                team_directory,
                prefix,
                ..
            } => {
                let text = team_directory.as_ref().map_or_else(
                    || std::fs::read_to_string(file),
                    |team_directory| team_directory.read(file),
                );
                let text = text.map_err(|error| error.to_string());
                let secret = text.map(|text| text.trim_start_matches('\u{feff}').trim().to_owned());
                let value = secret.and_then(|secret| {
                    if secret.is_empty() {
                        Err("it is empty".into())
                    } else {
                        secret_header(format!("{prefix}{secret}"))
                    }
                });
                value
                    .map(|value| (value, soon()))
                    .map_err(|cause| (Failure::Unavailable, format!("{}: {cause}", file.display())))
            }
            CredentialConfig::None => return Err(Failure::Unavailable),
        };
        let obtained = match obtained {
            Ok((value, until)) => (Ok(value), until),
            Err((failure, cause)) => {
                tracing::warn!(
                    server = self.server.name,
                    cause,
                    "cannot get a credential for the upstream"
                );
                (Err(failure), soon())
            }
        };
        *slot.current.lock() = Some(obtained.clone());
        obtained.0
    }
}
