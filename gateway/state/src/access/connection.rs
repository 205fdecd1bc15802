//! A connection: one person's own credential for one server.

use mcp_pep_audit::record::{AccessRecord, Record, Text};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_auth::oauth::{OAuthClient, Tokens, UserCredential, UserOAuth};
use serde::{Deserialize, Serialize};
use url::Url;

use super::space::{PersonSpace, SpaceEntry};
use super::{AccessError, EndCause, PersonAccess, Stored};
use crate::error::StoreError;
use crate::store::{self, NEVER, Store};

/// One person's credential for one server. It has no `Debug`, so that it cannot be logged. Its times
/// are in milliseconds since the epoch.
#[derive(Serialize, Deserialize)]
pub struct Connection {
    /// The server's [`UserCredential::destination`] when the person connected.
    destination: String,
    /// The access token, or the key that the person pasted.
    pub secret: String,
    pub connected: i64,
    pub oauth: Option<OAuthConnection>,
}

#[derive(Serialize, Deserialize)]
pub struct OAuthConnection {
    pub(super) client: UpstreamClient,
    pub(super) refresh_token: Option<String>,
    pub scope: Option<String>,
    /// When the token should be refreshed. This and `expires` are [`NEVER`] if it does not expire.
    pub(super) renew_at: i64,
    pub(super) expires: i64,
    /// When the token was last refreshed, or 0 until the first refresh.
    pub(super) refreshed: i64,
}

/// The gateway as a client of one server's authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub struct UpstreamClient {
    pub id: String,
    /// The secret from a registration. That of an application stays in the configuration.
    pub secret: Option<String>,
    pub sends_secret_in_form: bool,
    pub token_url: Url,
    pub revocation_url: Option<Url>,
    /// The `resource` to ask for (RFC 8707).
    pub resource: Option<String>,
}

impl SpaceEntry for Connection {
    const SPACE: &str = "connections-1";
    const KIND: SealKind = SealKind::Connection;
    const MAX_ENTRIES: usize = 1000;

    fn expires(&self) -> i64 {
        NEVER
    }
}

impl UpstreamClient {
    pub fn with_settings(&self, settings: &UserOAuth) -> OAuthClient {
        let secret = match &settings.application {
            Some(application) => &application.secret,
            None => &self.secret,
        };
        OAuthClient::with_secret(&self.id, secret.as_deref(), self.sends_secret_in_form)
    }
}

impl Connection {
    pub fn with_secret(credential: &UserCredential, secret: String) -> Self {
        Self {
            destination: credential.destination(),
            secret,
            connected: store::now(),
            oauth: None,
        }
    }

    /// Makes a connection from a token endpoint's response, or returns `None` if that has no bearer
    /// token. `scope` is what was asked for.
    pub fn with_tokens(
        credential: &UserCredential,
        client: UpstreamClient,
        scope: Option<String>,
        tokens: Tokens,
    ) -> Option<Self> {
        let mut connection = Self::with_secret(credential, String::new());
        connection.oauth = Some(OAuthConnection {
            client,
            refresh_token: None,
            scope: tokens.scope.clone().or(scope),
            renew_at: NEVER,
            expires: NEVER,
            refreshed: 0,
        });
        connection.take_tokens(tokens).then_some(connection)
    }

    /// Takes what a token endpoint gave, and returns whether that had a bearer token. A new refresh
    /// token is kept in any case, and the old one if none came.
    pub(super) fn take_tokens(&mut self, tokens: Tokens) -> bool {
        let Some(oauth) = &mut self.oauth else {
            return false;
        };
        if tokens.refresh_token.is_some() {
            oauth.refresh_token = tokens.refresh_token.clone();
        }
        // Slack calls its bearer tokens `user`, so only the one other known type is refused.
        let is_bound = tokens
            .token_type
            .as_ref()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
        // A token that had already expired would be of no use, so a lifetime of 0 must mean no limit.
        let lifetime = tokens.lifetime.filter(|lifetime| !lifetime.is_zero());
        oauth.expires = lifetime.map_or(NEVER, store::after);
        oauth.renew_at = lifetime.map_or(NEVER, |lifetime| {
            store::after(Tokens::renewal_delay(lifetime))
        });
        match tokens.access_token {
            Some(token) if !is_bound => {
                self.secret = token;
                true
            }
            _ => {
                oauth.expires = 0;
                oauth.renew_at = 0;
                false
            }
        }
    }

    /// Whether the server's settings still lead where they did when the person connected.
    pub fn has_destination_of(&self, credential: &UserCredential) -> bool {
        self.destination == credential.destination()
    }

    pub fn has_expired(&self) -> bool {
        let oauth = self.oauth.as_ref();
        oauth.is_some_and(|oauth| oauth.expires <= store::now())
    }

    /// Whether a call could use this connection, if need be after a refresh.
    pub fn is_usable(&self, credential: &UserCredential) -> bool {
        let oauth = self.oauth.as_ref();
        let can_refresh = oauth.is_some_and(|oauth| oauth.refresh_token.is_some());
        self.has_destination_of(credential) && (can_refresh || !self.has_expired())
    }

    /// Reads a connection where no gateway runs, and so with no refresh.
    pub async fn read(
        store: &Store,
        keys: &Keys,
        person: Owner,
        credential: &UserCredential,
    ) -> Result<Option<Self>, StoreError> {
        let space = PersonSpace::<Self>::new(store, keys, person);
        let stored = space.get(&credential.server).await?;
        Ok(stored
            .map(|stored| stored.value)
            .filter(|connection| connection.has_destination_of(credential)))
    }

    /// Asks the authorization server to revoke the tokens (RFC 7009), where it offers that.
    async fn revoke_upstream(&self, credential: &UserCredential) {
        let (Some(oauth), Some(settings)) = (&self.oauth, credential.oauth()) else {
            return;
        };
        let Some(url) = &oauth.client.revocation_url else {
            return;
        };
        let token = oauth.refresh_token.as_ref().unwrap_or(&self.secret);
        let client = oauth.client.with_settings(settings);
        let cause = match client
            .post(&settings.http, url, vec![("token", token)])
            .await
        {
            Ok((status, _)) if status.is_success() => return,
            Ok((status, _)) => format!("it answered {status}"),
            Err(cause) => cause,
        };
        tracing::warn!(
            server = credential.server,
            cause,
            "a user's token is deleted, but its authorization server did not revoke it"
        );
    }
}

impl PersonAccess {
    /// Stores a connection, in place of any earlier one to the same server.
    pub async fn connect(&self, server: &str, connection: &Connection) -> Result<(), AccessError> {
        let record = self.connection_record(server, connection);
        self.record_and_store(server, connection, record, Record::Connection)
            .await
    }

    /// Lists the person's connections. Each entry's key is its server's name.
    pub async fn connections(&self) -> Result<Vec<Stored<Connection>>, StoreError> {
        self.space().list().await
    }

    /// Removes a connection and revokes its tokens. `credential` is `None` for a server that has
    /// left the configuration.
    pub async fn disconnect(
        &self,
        server: &str,
        credential: Option<&UserCredential>,
    ) -> Result<(), StoreError> {
        let space = self.space::<Connection>();
        let Some(connection) = space.get(server).await? else {
            return Ok(());
        };
        space.remove(server).await?;
        let connection = connection.value;
        self.record_end(self.connection_record(server, &connection), EndCause::User)
            .await;
        if let Some(credential) =
            credential.filter(|credential| connection.has_destination_of(credential))
        {
            connection.revoke_upstream(credential).await;
        }
        Ok(())
    }

    pub(super) fn connection_record(&self, server: &str, connection: &Connection) -> AccessRecord {
        let scope = connection
            .oauth
            .as_ref()
            .and_then(|oauth| oauth.scope.as_deref());
        let scope = scope.map(mcp_pep_common::text::truncated);
        AccessRecord {
            server: Some(server.into()),
            scopes: scope.map(|scope| scope.split_whitespace().map(Text::from).collect()),
            ..self.record()
        }
    }
}
