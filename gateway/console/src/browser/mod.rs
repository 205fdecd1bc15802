//! The console in a browser. It takes a cookie and never a bearer token.

mod chart;
mod choose_user;
mod code_delivery;
mod connect;
mod consent;
mod cookie;
mod draft;
mod form;
mod layout;
mod links;
mod markup;
mod new_session;
mod pages;
mod quantity;
mod response;
mod routes;
mod session;
mod sign_in;
mod submit;
mod visit;

use std::sync::Arc;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use mcp_pep_common::net::Body;

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::Operator;
use crate::settings::ConsoleServices;
use cookie::CookieJar;
#[cfg(feature = "fuzzing")]
pub(crate) use cookie::request_cookies;
use draft::Draft;
use form::Form;
use layout::Site;
use response::{PageResult, redirect, with_cookies, with_security_headers};
use session::Session;
use sign_in::Purpose;
use visit::Visit;

pub(crate) async fn respond(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Response<Body> {
    let mut site = Site::new(&console.context.public_url);
    let response = match handle(services, console, &mut site, path, request).await {
        Ok(response) => response,
        Err(error) => pages::error(&site, &error),
    };
    let leads_elsewhere = matches!(
        path,
        [
            "authorize" | "choose-user" | "callback" | "continue" | "connect",
            ..
        ]
    );
    with_security_headers(response, leads_elsewhere)
}

/// Finds out who the visitor is, and serves them. It notes in `site` what it has learnt, so that
/// an error page has their name and tabs too.
async fn handle(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    site: &mut Site,
    path: &[&str],
    request: Request<RequestBody>,
) -> PageResult {
    let (head, body) = request.into_parts();
    let Some(provider) = &console.provider else {
        return Ok(pages::set_up(site, &console, path));
    };
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    if !is_read && head.method != Method::POST {
        return Err(ConsoleError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "The console takes GET and POST.",
        ));
    }

    let jar = CookieJar::new(&console, &provider.config.client_id);
    let visitor = Site::new(&console.context.public_url);
    let visit = Visit {
        services: &services,
        console: &console,
        provider,
        jar: &jar,
        site: &visitor,
        head: &head,
    };
    if let ["sign-in" | "callback" | "authorize" | "choose-user"] | ["continue", _] = path {
        return sign_in_step(&visit, path, (!is_read).then_some(body)).await;
    }
    let session = Session::load(&services, &jar, &head.headers).await?;
    site.viewer = session.as_ref().map(Session::signed_in_user);
    if is_read {
        let Some(session) = session else {
            return Ok(pages::sign_in(site, &path_and_query(path, &head)));
        };
        site.draft = jar.read(&head.headers);
        let operator = authorize(services.clone(), &console, &session, site, &head)?;
        let visit = Visit { site, ..visit };
        return match path {
            ["connect", server] => visit.connect(&operator, server, None).await,
            ["connect", server, "callback"] => visit.finish_connection(&operator, server).await,
            _ => routes::render_page(&operator, visit.site, path, &head).await,
        };
    }

    let form = Form::read_from_own_origin(&head, body, &console).await?;
    // Signing out needs no operator, so that a blocked user can do it too. It needs no CSRF token
    // beside its `Origin`, so that it also works from a tab which is older than the session.
    if path == ["sign-out"] {
        let response = redirect(&site.base)?;
        let Some(session) = session else {
            return Ok(response);
        };
        session.close(&services, &console.config.issuer).await?;
        let removals = [jar.removal::<Session>()].into_iter();
        return Ok(with_cookies(
            response,
            removals.chain(Draft::removal(&jar, &head)),
        ));
    }
    let submission = async {
        let session = session.ok_or_else(session_ended)?;
        form.check_token(&session.form_token)?;
        let operator = authorize(services.clone(), &console, &session, site, &head)?;
        if let ["connect", server] = path {
            return visit.connect(&operator, server, Some(form.clone())).await;
        }
        submit::submit(&operator, site, path, &form).await
    };
    match submission.await {
        Ok(response) => Ok(with_cookies(response, Draft::removal(&jar, &head))),
        Err(error) => {
            let draft = Draft::of(path, &form);
            let response = pages::failed_form(site, &error, &draft);
            Ok(with_cookies(response, draft.cookie(&jar)))
        }
    }
}

fn session_ended() -> ConsoleError {
    ConsoleError::forbidden("Nothing was changed. Sign in and try again.")
}

/// Serves the pages that come before there is a session. `posted` is the body of a POST.
async fn sign_in_step(visit: &Visit<'_>, path: &[&str], posted: Option<RequestBody>) -> PageResult {
    let form = match posted {
        Some(body) => Some(Form::read_from_own_origin(visit.head, body, visit.console).await?),
        None => None,
    };
    match (path, form) {
        (["authorize"], form) => visit.authorize_client(form).await,
        (["choose-user"], form) => visit.choose_user(form),
        (["sign-in"], None) => {
            let destination = visit.destination(Form::from_query(visit.head).text("next"));
            visit.begin_sign_in(Purpose::Page(destination)).await
        }
        (["callback"], None) => visit.finish_sign_in().await,
        (["continue", id], None) => visit.continue_to_client(id).await,
        _ => Err(ConsoleError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "This page takes no form.",
        )),
    }
}

/// Returns the session's user as an operator, and gives `site` the tabs that they may open.
fn authorize(
    services: Arc<ConsoleServices>,
    console: &Arc<Console>,
    session: &Session,
    site: &mut Site,
    head: &Parts,
) -> Result<Operator, ConsoleError> {
    let caller = session.caller(&console.config.issuer)?;
    let mut operator = Operator::new(services, console.clone(), &caller)?;
    operator.claims = session.claims.clone();
    operator.keep_connection_open(head);
    site.shows_all_tabs = operator.is_auditor();
    site.alerts = operator.alerts();
    Ok(operator)
}

/// Returns the address of the requested page, below `/console`.
fn path_and_query(path: &[&str], head: &Parts) -> String {
    let path = path.join("/");
    match head.uri.query() {
        Some(query) => format!("/{path}?{query}"),
        None => format!("/{path}"),
    }
}
