//! The consent page. It comes before the provider, for every request of every client: the provider
//! knows one application for all of them, and would let any through unasked.

use askama::Template;
use http::StatusCode;
use mcp_pep_auth::redirect_uri::is_loopback_redirect;
use url::Position;

use super::form::Form;
use super::markup::escaped;
use super::response::{PageResult, redirect};
use super::sign_in::Purpose;
use super::visit::Visit;
use crate::authorization_server::{CheckedRequest, OAuthError, RequestError};
use crate::rate_limit::address_of;

#[derive(Template)]
#[template(path = "consent.html")]
struct Consent<'a> {
    request: &'a CheckedRequest<'a>,
    /// The scheme, host and port to which the code goes.
    receiver: &'a str,
    /// The rest of the redirect URI. A client chooses it freely, so it is not stressed.
    receiver_path: &'a str,
    is_loopback: bool,
    action: String,
}

impl Visit<'_> {
    /// Shows the page, or acts on its form. The request is checked both times, and no cookie is set
    /// until the person has consented.
    pub(super) async fn authorize_client(&self, form: Option<Form>) -> PageResult {
        let server = self.authorization_server()?;
        let request = match server
            .check_request(self.query(), address_of(self.head))
            .await
        {
            Ok(request) => request,
            Err(RequestError::ForPerson(error)) => return Err(error),
            Err(RequestError::ForClient(url)) => return redirect(&url),
        };
        match form {
            None => {
                let page = Consent {
                    request: &request,
                    receiver: &request.redirect_uri[..Position::AfterPort],
                    receiver_path: &request.redirect_uri[Position::AfterPort..],
                    is_loopback: is_loopback_redirect(&request.redirect_uri),
                    action: format!("{}/authorize?{}", self.site.base, self.query()),
                };
                Ok(self.site.page(StatusCode::OK, "Allow a client", &page))
            }
            Some(form) if form.text("answer") == "allow" => {
                self.begin_sign_in(Purpose::Client(Box::new(request.authorization)))
                    .await
            }
            Some(_) => {
                let error = OAuthError::access_denied("The user did not allow it.");
                redirect(&request.authorization.redirect.with_error(&error))
            }
        }
    }
}
