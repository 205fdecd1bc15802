//! One request from a browser, with what every step of a sign-in or a connection needs.

use std::sync::Arc;

use http::request::Parts;
use url::Url;

use super::cookie::CookieJar;
use super::layout::Site;
use crate::authorization_server::AuthorizationServer;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::provider::Provider;
use crate::settings::ConsoleServices;

const MAX_DESTINATION_BYTES: usize = 1500;

pub(super) struct Visit<'a> {
    pub(super) services: &'a Arc<ConsoleServices>,
    pub(super) console: &'a Arc<Console>,
    pub(super) provider: &'a Provider,
    pub(super) jar: &'a CookieJar<'a>,
    pub(super) site: &'a Site,
    pub(super) head: &'a Parts,
}

impl<'a> Visit<'a> {
    /// Returns the URL of `next` if that is a page of the console, and otherwise that of the queue.
    /// It resolves dot segments first, as a browser would.
    pub(super) fn destination(&self, next: &str) -> String {
        let base = &self.site.base;
        if let Ok(root) = Url::parse(&format!("{base}/"))
            && let Ok(url) = Url::parse(&format!("{base}{next}"))
            && url.as_str().len() <= MAX_DESTINATION_BYTES
            && url.as_str().starts_with(root.as_str())
        {
            return url.into();
        }
        base.clone()
    }

    pub(super) fn query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    pub(super) fn authorization_server(&self) -> Result<AuthorizationServer<'a>, ConsoleError> {
        AuthorizationServer::of(self.services, self.console).ok_or_else(|| {
            ConsoleError::not_found(
                "Clients do not sign in here, since the configuration has no `sign_in`.",
            )
        })
    }
}
