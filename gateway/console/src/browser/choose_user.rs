//! The page that stands in for a provider while the issuer is the development key.

use std::collections::BTreeSet;

use askama::Template;
use http::StatusCode;
use http::header::HOST;
use url::{Position, Url};

use super::form::Form;
use super::markup::escaped;
use super::response::{PageResult, no_such_page, redirect};
use super::visit::Visit;
use crate::error::ConsoleError;

/// The headers of which a tunnel or a reverse proxy adds at least one.
const FORWARDING_HEADERS: [&str; 6] = [
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
];
const MAX_USER_BYTES: usize = 256;

#[derive(Template)]
#[template(path = "choose_user.html")]
struct Page {
    action: String,
    roles: BTreeSet<String>,
}

impl Visit<'_> {
    pub(super) fn choose_user(&self, form: Option<Form>) -> PageResult {
        if self.provider.development_key().is_none() {
            return Err(no_such_page());
        }
        if !self.is_direct() {
            return Err(ConsoleError::forbidden(
                "The development key signs in only at the gateway's own address on loopback, and through no proxy.",
            ));
        }
        let roles = self.known_roles();
        let Some(form) = form else {
            let action = format!("{}/choose-user?{}", self.site.base, self.query());
            return Ok(self
                .site
                .page(StatusCode::OK, "Choose a user", &Page { action, roles }));
        };

        let user = form.text("user").trim();
        if user.is_empty() || user.len() > MAX_USER_BYTES {
            return Err(ConsoleError::bad_request(format!(
                "A user's name is 1 to {MAX_USER_BYTES} bytes."
            )));
        }
        let mut chosen: Vec<_> = roles.iter().map(String::as_str).collect();
        chosen.retain(|role| form.get(&format!("role:{role}")).is_some());
        let typed = form.text("roles").split(',').map(str::trim);
        chosen.extend(typed.filter(|role| !role.is_empty()));

        let query = Form::from_query(self.head);
        let code = self
            .provider
            .development_code(user, &chosen, query.text("nonce"));
        let code =
            code.ok_or_else(|| ConsoleError::unavailable("cannot sign with the development key"))?;
        let answer = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("code", code.as_str()), ("state", query.text("state"))])
            .finish();
        redirect(&format!("{}?{answer}", self.callback_url()))
    }

    /// Whether the request came straight to the gateway's own address. The gateway listens on
    /// loopback, but a tunnel or a rebound DNS name could still lead there.
    fn is_direct(&self) -> bool {
        let headers = &self.head.headers;
        let host = match self.head.uri.authority() {
            Some(authority) => Some(authority.as_str()),
            None => headers.get(HOST).and_then(|host| host.to_str().ok()),
        };
        let is_own_host = Url::parse(&self.site.base)
            .is_ok_and(|own| host == Some(&own[Position::BeforeHost..Position::AfterPort]));
        is_own_host
            && !FORWARDING_HEADERS
                .iter()
                .any(|name| headers.contains_key(*name))
    }

    fn known_roles(&self) -> BTreeSet<String> {
        let mut roles = BTreeSet::from_iter(self.console_roles());
        if let Some(config) = &self.console.config.authorization_server
            && let Some(by_role) = &config.scopes
        {
            roles.extend(by_role.keys().filter(|role| *role != "*").cloned());
        }
        roles
    }
}
