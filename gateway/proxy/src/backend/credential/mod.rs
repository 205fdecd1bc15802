//! What the gateway shows an upstream. It is never the caller's token, whatever fails.

mod mint;
mod oauth;
mod user;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::oauth::{HttpClient, Tokens};
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::tls::ClientTls;
use mcp_pep_state::sync::SharedState;

use super::BackendCaller;
use super::credential_slot::CredentialSlot;
use crate::error::{BackendError, SetupError};
use crate::settings::{BackendSettings, CredentialConfig, TeamDirectory};

/// How long a header's file is trusted before it is read again, and a failure before it is tried again.
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// On whose behalf a credential is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Principal<'a> {
    Caller(&'a BackendCaller),
    /// The gateway itself, when it reads a server's definitions. An exchange needs some caller's
    /// token, and a server that users connect needs some user's credential.
    Gateway(Option<&'a [u8]>),
}

/// The kind of failure, and its cause for the log.
type Failure = (BackendError, String);

pub(crate) struct Credentials {
    server: Arc<BackendSettings>,
    keys: Arc<Keys>,
    public_url: String,
    shared: CredentialSlot,
    client: HttpClient,
    /// Users' own credentials are kept here. A command that only reads definitions has none.
    state: OnceLock<Arc<SharedState>>,
}

fn secret_header(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_maybe_shared(bytes::Bytes::from(text))
        .map_err(|_| "it is not one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}

/// Returns when to replace a token that lives this long.
fn renewal_time(now: Timestamp, lifetime: Duration) -> Timestamp {
    now.checked_add(Tokens::renewal_delay(lifetime))
        .unwrap_or(now)
}

impl Credentials {
    pub(crate) fn new(
        server: Arc<BackendSettings>,
        keys: Arc<Keys>,
        public_url: &str,
    ) -> Result<Self, SetupError> {
        let mut client = HttpClient::new(ClientTls::default(), ProxySetting::Direct);
        match &server.credential {
            CredentialConfig::OAuth(grant) => {
                client = HttpClient::new(grant.tls.clone(), grant.proxy.clone());
            }
            CredentialConfig::Mint { algorithm, .. } => keys.ensure_signing_key(algorithm)?,
            CredentialConfig::Header { .. }
            | CredentialConfig::User(_)
            | CredentialConfig::None => {}
        }
        Ok(Self {
            server,
            keys,
            public_url: public_url.to_owned(),
            shared: CredentialSlot::default(),
            client,
            state: OnceLock::new(),
        })
    }

    pub(crate) fn use_state(&self, state: &Arc<SharedState>) {
        self.state.get_or_init(|| state.clone());
    }

    /// Returns the credential's header, from the cache if it is still fresh.
    pub(crate) async fn obtain(
        &self,
        principal: Principal<'_>,
    ) -> Result<Option<(HeaderName, HeaderValue)>, BackendError> {
        let Some(name) = self.server.credential.header() else {
            return Ok(None);
        };
        let cached = self
            .slot(principal)
            .and_then(|slot| slot.fresh(Timestamp::now()));
        let value = match cached {
            Some(value) => value?,
            None => Box::pin(self.renew(principal)).await?,
        };
        Ok(Some((name, value)))
    }

    /// After the upstream refused a credential, the next call gets a new one, though not at once.
    pub(crate) fn invalidate(&self, principal: Principal<'_>) {
        if let Some(slot) = self.slot(principal) {
            slot.expire_by(after_retry_delay());
        }
    }

    async fn renew(&self, principal: Principal<'_>) -> Result<HeaderValue, BackendError> {
        let unshared = CredentialSlot::default();
        let slot = self.slot(principal).unwrap_or(&unshared);
        let _renewing = slot.renewing.lock().await;
        let now = Timestamp::now();
        if let Some(value) = slot.fresh(now) {
            return value;
        }
        let (result, until) = match self.fetch(principal, now).await {
            Ok((value, until)) => (Ok(value), until),
            // This is not remembered, so that the first call after the user has connected works.
            Err((BackendError::NotConnected, _)) => return Err(BackendError::NotConnected),
            Err((error, cause)) => {
                tracing::warn!(
                    server = self.server.name,
                    cause,
                    "cannot get a credential for the upstream"
                );
                (Err(error), after_retry_delay())
            }
        };
        slot.set(result.clone(), until);
        result
    }

    /// Returns a new credential, and the time to replace it.
    async fn fetch(
        &self,
        principal: Principal<'_>,
        now: Timestamp,
    ) -> Result<(HeaderValue, Timestamp), Failure> {
        let unavailable = |cause| (BackendError::CredentialUnavailable, cause);
        match &self.server.credential {
            CredentialConfig::Mint {
                algorithm,
                audience,
                scopes,
            } => self
                .mint(principal, algorithm, audience, scopes.as_deref(), now)
                .map_err(unavailable),
            CredentialConfig::OAuth(grant) => self.request_token(grant, principal, now).await,
            CredentialConfig::Header {
                file,
                team_directory,
                prefix,
                ..
            } => match read_secret(file, team_directory.as_ref(), prefix) {
                Ok(value) => Ok((value, after_retry_delay())),
                Err(cause) => Err(unavailable(format!("{}: {cause}", file.display()))),
            },
            CredentialConfig::User(credential) => {
                self.read_user_credential(credential, principal, None).await
            }
            CredentialConfig::None => Err(unavailable("the server has none".into())),
        }
    }

    fn slot<'a>(&'a self, principal: Principal<'a>) -> Option<&'a CredentialSlot> {
        match principal {
            _ if !self.server.credential.is_per_caller() => Some(&self.shared),
            Principal::Caller(caller) => Some(&caller.cached.credential),
            Principal::Gateway(_) => None,
        }
    }
}

fn after_retry_delay() -> Timestamp {
    let now = Timestamp::now();
    now.checked_add(RETRY_DELAY).unwrap_or(now)
}

fn read_secret(
    file: &Path,
    team_directory: Option<&TeamDirectory>,
    prefix: &str,
) -> Result<HeaderValue, String> {
    let text = match team_directory {
        Some(directory) => directory.read(file),
        None => std::fs::read_to_string(file),
    };
    let text = text.map_err(|error| error.to_string())?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() {
        return Err("it is empty".into());
    }
    secret_header(format!("{prefix}{secret}"))
}
