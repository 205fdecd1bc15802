//! A person's own connected services and authorized clients.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mcp_pep_state::access::{EndCause, PersonAccess};
use mcp_pep_state::store::as_rfc3339;

use super::Operator;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::settings::ConsoleServices;

/// One server that takes a user's own account, or did when the person connected it.
pub(crate) struct ServiceView {
    pub(crate) server: String,
    /// This is `None` for a server that takes no user's account any more.
    pub(crate) host: Option<String>,
    /// When the person connected it, if they have.
    pub(crate) since: Option<String>,
    pub(crate) scope: Option<String>,
    is_usable: bool,
}

pub(crate) struct ClientView {
    pub(crate) grant: String,
    pub(crate) name: String,
    pub(crate) client: String,
    pub(crate) resource: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) created: String,
    pub(crate) refreshed: String,
    pub(crate) expires: String,
}

impl ServiceView {
    pub(crate) fn is_connected(&self) -> bool {
        self.is_usable
    }

    fn unconnected(server: &str, host: Option<&str>) -> Self {
        Self {
            server: server.to_owned(),
            host: host.map(str::to_owned),
            since: None,
            scope: None,
            is_usable: false,
        }
    }
}

/// Returns the servers that `user` may connect or has connected, by name.
pub(crate) async fn services_of(
    services: &ConsoleServices,
    console: &Console,
    user: &str,
) -> Result<Vec<ServiceView>, ConsoleError> {
    let credentials = &console.context.user_credentials;
    let mut views = BTreeMap::new();
    for (server, credential) in credentials {
        views.insert(
            server.clone(),
            ServiceView::unconnected(server, credential.url.host_str()),
        );
    }
    let access = PersonAccess::new(&services.state, &console.config.issuer, user);
    for stored in access.connections().await? {
        let view = views
            .entry(stored.key.clone())
            .or_insert_with(|| ServiceView::unconnected(&stored.key, None));
        let connection = stored.value;
        view.is_usable = credentials
            .get(&stored.key)
            .is_some_and(|credential| connection.is_usable(credential));
        view.since = Some(as_rfc3339(connection.connected));
        view.scope = connection.oauth.and_then(|oauth| oauth.scope);
    }
    Ok(views.into_values().collect())
}

impl Operator {
    pub(crate) fn access(&self) -> PersonAccess {
        PersonAccess::new(&self.services.state, self.issuer(), &self.user)
    }

    pub(crate) async fn connected_services(&self) -> Result<Vec<ServiceView>, ConsoleError> {
        services_of(&self.services, &self.console, &self.user).await
    }

    pub(crate) async fn disconnect(&self, server: &str) -> Result<(), ConsoleError> {
        let credential = self.console.context.user_credentials.get(server);
        Ok(self
            .access()
            .disconnect(server, credential.map(AsRef::as_ref))
            .await?)
    }

    /// Lists the person's grants, newest first.
    pub(crate) async fn authorized_clients(&self) -> Result<Vec<ClientView>, ConsoleError> {
        let mut grants = self.access().grants().await?;
        grants.sort_by_key(|grant| Reverse(grant.value.created));
        let mut views = Vec::new();
        for stored in grants {
            let grant = stored.value;
            views.push(ClientView {
                grant: stored.key,
                name: grant.client_name,
                client: grant.client,
                resource: grant.resource,
                scopes: grant.scopes,
                created: as_rfc3339(grant.created),
                refreshed: as_rfc3339(grant.refreshed.max(grant.created)),
                expires: as_rfc3339(grant.expires),
            });
        }
        Ok(views)
    }

    /// Ends a grant. One that has already ended is no error, so a second click changes nothing.
    pub(crate) async fn revoke_client(&self, grant: &str) -> Result<(), ConsoleError> {
        let access = self.access();
        if let Some(grant) = access.grant(grant).await? {
            access.end_grant(&grant, EndCause::User).await?;
        }
        Ok(())
    }

    /// Ends the grants of a user who was just blocked, so that lifting the block revives no token.
    /// The block refuses their calls and refreshes whether or not this works.
    pub(super) async fn end_grants_of(&self, user: &str) {
        let access = PersonAccess::new(&self.services.state, self.issuer(), user);
        for grant in access.grants().await.unwrap_or_default() {
            access.end_grant(&grant, EndCause::Blocked).await.ok();
        }
    }
}
