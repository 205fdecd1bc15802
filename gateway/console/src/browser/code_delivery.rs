//! Sending a client its code. If the endpoint has servers that the person has not connected, they are
//! offered first, so that the client's first call finds each credential already stored.

use std::time::Duration;

use askama::Template;
use http::StatusCode;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_auth::oauth::Tokens;
use serde::{Deserialize, Serialize};

use super::cookie::Flow;
use super::form::Form;
use super::layout::Site;
use super::markup::escaped;
use super::response::{PageResult, redirect, with_cookies};
use super::visit::Visit;
use crate::authorization_server::Authorization;
use crate::error::ConsoleError;
use crate::operator::{ServiceView, services_of};
use crate::provider::Person;
use crate::secret::new_secret;

const CODE_LIFETIME: Duration = Duration::from_secs(60);

/// A code that waits in the browser while the person connects servers.
#[derive(Serialize, Deserialize)]
struct WaitingCode {
    id: String,
    user: String,
    client_name: String,
    resource: String,
    /// The client's redirect URI, with the code.
    url: String,
}

impl Flow for WaitingCode {
    const KIND: SealKind = SealKind::CodeDelivery;

    fn id(&self) -> &str {
        &self.id
    }
}

#[derive(Template)]
#[template(path = "continue.html")]
struct Page<'a> {
    site: &'a Site,
    waiting: &'a WaitingCode,
    services: Vec<ServiceView>,
}

impl Visit<'_> {
    /// `provider_scope` is what the provider was asked for.
    pub(super) async fn deliver_code(
        &self,
        authorization: &Authorization,
        person: &Person,
        tokens: Tokens,
        provider_scope: String,
    ) -> PageResult {
        let server = self.authorization_server()?;
        let services = self
            .services_behind(&authorization.resource, person.user())
            .await?;
        let is_ready = services.iter().all(ServiceView::is_connected);
        let lifetime = if is_ready {
            CODE_LIFETIME
        } else {
            WaitingCode::LIFETIME
        };
        let url = match server
            .issue_code(authorization, person, tokens, provider_scope, lifetime)
            .await
        {
            Ok(code) => authorization.redirect.with_code(&code),
            Err(error) => return redirect(&authorization.redirect.with_error(&error)),
        };
        let mut cookies = vec![self.open_session(person).await?];
        if is_ready {
            return Ok(with_cookies(redirect(&url)?, cookies));
        }
        let waiting = WaitingCode {
            id: new_secret()?,
            user: person.user().to_owned(),
            client_name: authorization.client_name.clone(),
            resource: authorization.resource.clone(),
            url,
        };
        cookies.extend(self.jar.write_flow(&self.head.headers, &waiting)?);
        let page_url = format!("{}/continue/{}", self.site.base, waiting.id);
        Ok(with_cookies(redirect(&page_url)?, cookies))
    }

    /// Shows the servers to connect. Once all are connected, or the person skips the rest, the code
    /// goes to the client.
    pub(super) async fn continue_to_client(&self, id: &str) -> PageResult {
        let Some(waiting) = self.jar.read_flow::<WaitingCode>(&self.head.headers, id) else {
            return Err(ConsoleError::bad_request(
                "This sign-in is finished, or took too long. If your client is not signed in, start again there.",
            ));
        };
        let services = self
            .services_behind(&waiting.resource, &waiting.user)
            .await?;
        let skips = Form::from_query(self.head).get("skip").is_some();
        if skips || services.iter().all(ServiceView::is_connected) {
            return Ok(with_cookies(
                redirect(&waiting.url)?,
                [self.jar.flow_removal(&waiting)],
            ));
        }
        let page = Page {
            site: self.site,
            waiting: &waiting,
            services,
        };
        Ok(self
            .site
            .page(StatusCode::OK, "Connect your accounts", &page))
    }

    async fn services_behind(
        &self,
        resource: &str,
        user: &str,
    ) -> Result<Vec<ServiceView>, ConsoleError> {
        let endpoint = self.authorization_server()?.endpoint(Some(resource));
        let Some(endpoint) = endpoint.filter(|endpoint| !endpoint.servers_to_connect.is_empty())
        else {
            return Ok(Vec::new());
        };
        let mut services = services_of(self.services, self.console, user).await?;
        services.retain(|service| endpoint.servers_to_connect.contains(&service.server));
        Ok(services)
    }
}
