//! The pages on which a signed-in person connects their own account to a server.

use std::sync::Arc;

use askama::Template;
use http::StatusCode;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_auth::oauth::{UserCredential, UserCredentialKind};
use mcp_pep_common::text::truncated;
use mcp_pep_state::access::{Connection, link_subject};
use serde::{Deserialize, Serialize};

use super::cookie::Flow;
use super::form::Form;
use super::layout::Site;
use super::markup::escaped;
use super::response::{PageResult, redirect, with_cookies};
use super::visit::Visit;
use crate::error::ConsoleError;
use crate::operator::Operator;
use crate::upstream_authorization::{self, UpstreamRequest};

const MAX_SECRET_BYTES: usize = 4096;

/// A connection that this browser has begun, for this user.
#[derive(Serialize, Deserialize)]
struct PendingConnection {
    user: String,
    server: String,
    next_url: String,
    request: UpstreamRequest,
}

impl Flow for PendingConnection {
    const KIND: SealKind = SealKind::Connecting;

    fn id(&self) -> &str {
        &self.request.state
    }
}

#[derive(Template)]
#[template(path = "connect.html")]
struct Page<'a> {
    site: &'a Site,
    credential: &'a UserCredential,
    /// This is `Some` if a key is to be pasted, and then has the operator's help text, if any.
    secret_help: Option<Option<&'a str>>,
    action: String,
}

impl<'a> Visit<'a> {
    /// Shows the page, or acts on its form.
    pub(super) async fn connect(
        &self,
        operator: &Operator,
        server: &str,
        form: Option<Form>,
    ) -> PageResult {
        let credential = self.credential_of(server)?;
        let query = Form::from_query(self.head);
        // An agent's link names its user, so that nobody else can be talked into following it.
        let context = &self.console.context;
        let own_subject = link_subject(
            &context.keys,
            &self.console.config.issuer,
            &operator.user,
            server,
        );
        if query
            .get("for")
            .is_some_and(|subject| subject != own_subject)
        {
            return Err(ConsoleError::forbidden(
                "This link was made for another user, so nothing was connected. If your own agent gave it to you, sign out, and sign in as that agent's user.",
            ));
        }
        let Some(form) = form else {
            let page = Page {
                site: self.site,
                credential,
                secret_help: match &credential.kind {
                    UserCredentialKind::Secret { help } => Some(help.as_deref()),
                    UserCredentialKind::OAuth(_) => None,
                },
                action: format!("{}/connect/{server}?{}", self.site.base, self.query()),
            };
            return Ok(self.site.page(StatusCode::OK, "Connect an account", &page));
        };

        self.console.rate_limits.connections.check(&operator.user)?;
        let next_url = match query.get("next") {
            Some(next) => self.destination(next),
            None => format!("{}/connections?connected={server}", self.site.base),
        };
        let Some(settings) = credential.oauth() else {
            let connection = Connection::with_secret(credential, pasted_secret(&form)?);
            operator.access().connect(server, &connection).await?;
            return redirect(&next_url);
        };
        let redirect_uri = self.connect_callback_url(server);
        let beginning = upstream_authorization::begin(
            &self.services.state,
            credential,
            settings,
            &redirect_uri,
        );
        let (url, request) = beginning.await?;
        let pending = PendingConnection {
            user: operator.user.clone(),
            server: server.to_owned(),
            next_url,
            request,
        };
        let cookies = self.jar.write_flow(&self.head.headers, &pending)?;
        Ok(with_cookies(redirect(url.as_str())?, cookies))
    }

    /// Handles the browser's return from the server's authorization server. The browser goes on
    /// only once the tokens are stored.
    pub(super) async fn finish_connection(&self, operator: &Operator, server: &str) -> PageResult {
        let credential = self.credential_of(server)?;
        let query = Form::from_query(self.head);
        let pending = self
            .jar
            .read_flow::<PendingConnection>(&self.head.headers, query.text("state"));
        let Some(pending) =
            pending.filter(|pending| pending.user == operator.user && pending.server == server)
        else {
            return Err(ConsoleError::bad_request(
                "This connection took too long, or was begun in another browser or by another user. Start again.",
            ));
        };
        pending.request.check_issuer(query.get("iss"), server)?;
        if let Some(error) = query.get("error") {
            return Err(ConsoleError::forbidden(format!(
                "{server} did not connect your account: {}.",
                truncated(error)
            )));
        }
        self.console.rate_limits.connections.check(&operator.user)?;
        let removal = self.jar.flow_removal(&pending);
        let redirect_uri = self.connect_callback_url(server);
        let connection = pending
            .request
            .finish(credential, query.text("code"), &redirect_uri)
            .await?;
        operator.access().connect(server, &connection).await?;
        Ok(with_cookies(redirect(&pending.next_url)?, [removal]))
    }

    /// Each server has a redirect URI of its own, so that one cannot be sent another's code.
    fn connect_callback_url(&self, server: &str) -> String {
        format!("{}/connect/{server}/callback", self.site.base)
    }

    fn credential_of(&self, server: &str) -> Result<&'a Arc<UserCredential>, ConsoleError> {
        let credential = self.console.context.user_credentials.get(server);
        credential.ok_or_else(|| {
            ConsoleError::not_found(
                "There is no server with that name that you can connect an account to.",
            )
        })
    }
}

/// Returns the pasted key, without the blanks around it. It must be fit for a header.
fn pasted_secret(form: &Form) -> Result<String, ConsoleError> {
    let secret = form.text("secret").trim();
    let is_printable = secret.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if secret.is_empty() || secret.len() > MAX_SECRET_BYTES || !is_printable {
        return Err(ConsoleError::bad_request(format!(
            "A key is one line of 1 to {MAX_SECRET_BYTES} ASCII characters. Nothing was changed."
        )));
    }
    Ok(secret.to_owned())
}
