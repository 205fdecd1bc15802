//! The console in a browser. It takes a cookie and never a bearer token.

mod cookie;
mod decisions;
mod form;
mod layout;
mod markup;
mod pages;

mod session;
mod sign_in;

use std::sync::Arc;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use mcp_pep_common::net::Body;
use mcp_pep_state::blocks::{Blocked, Party};

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::{AccountFilter, Operator, Search};
use crate::settings::ConsoleServices;
use cookie::CookieJar;
use form::Form;
use layout::{Site, Tab};
use session::Session;
use sign_in::SignIn;

type PageResult = Result<Response<Body>, ConsoleError>;

pub(crate) async fn respond(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Response<Body> {
    let mut site = Site::new(&console.context.public_url);
    let result = route(services, console, &mut site, path, request).await;
    layout::with_security_headers(result.unwrap_or_else(|error| pages::error(&site, &error)))
}

async fn route(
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
    let jar = CookieJar::new(&console, &provider.config.client_id);
    let sign_in = SignIn {
        services: &services,
        console: &console,
        provider,
        jar: &jar,
        site,
    };
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    match (path, is_read) {
        (["sign-in"], true) => return sign_in.begin(&Form::from_query(&head)).await,
        (["callback"], true) => return sign_in.finish(&head).await,
        (_, false) if head.method != Method::POST => {
            return Err(ConsoleError(
                StatusCode::METHOD_NOT_ALLOWED,
                "The console takes GET and POST.".into(),
            ));
        }
        _ => {}
    }
    let Some(session) = Session::load(&services, &jar, &head.headers).await? else {
        let query = head
            .uri
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        return Ok(pages::sign_in(
            site,
            is_read.then(|| format!("/{}{query}", path.join("/"))),
        ));
    };
    site.viewer = Some(session.signed_in_user());
    let form = if is_read {
        None
    } else {
        Some(Form::read_verified(&head, body, &console, &session).await?)
    };
    if form.is_some() && path == ["sign-out"] {
        session.close(&services, &console.config.issuer).await?;
        return Ok(cookie::set(
            layout::redirect(&site.base)?,
            [jar.removal::<Session>()],
        ));
    }
    let operator = Operator::new(
        services,
        console.clone(),
        &session.caller(&console.config.issuer)?,
    )?;
    operator.keep_connection_open(&head);
    site.shows_all_tabs = operator.is_auditor();
    match form {
        None => render_page(&operator, site, path, &head).await,
        Some(form) => layout::redirect(&format!(
            "{}{}",
            site.base,
            submit(&operator, path, &form).await?
        )),
    }
}

async fn render_page(operator: &Operator, site: &Site, path: &[&str], head: &Parts) -> PageResult {
    Ok(match path {
        [] | ["approvals"] => pages::queue(site, operator.queue().await?),
        ["approvals", id] => pages::approval(site, &operator.approval(id).await?),
        ["decisions"] => {
            let search = Search::from_query(Form::from_query(head).0.into_iter());
            decisions::page(site, &search, &operator.decisions(&search).await?.0)
        }
        ["budgets"] => {
            let start = Form::from_query(head).0.remove("start");
            pages::budgets(
                site,
                &operator.budgets(&AccountFilter::default(), start).await?,
                operator.is_admin(),
            )
        }
        ["blocks"] => pages::blocks(site, &operator.blocks().await?, operator.is_admin()),
        ["policy"] => pages::policies(site, &operator.policies()?),
        _ => return Err(no_such_page()),
    })
}

/// Returns the page that shows what was done.
async fn submit(operator: &Operator, path: &[&str], form: &Form) -> Result<String, ConsoleError> {
    let reason = form
        .get("reason")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let tab = match path {
        ["approvals", id, vote @ ("approve" | "reject")] => {
            let request = operator.decide(id, *vote == "approve", &reason).await?;
            return Ok(format!("/approvals/{}", request.id));
        }
        ["budgets", "reset"] => operator
            .reset_budgets(&form.json("account")?, &reason)
            .await
            .map(|_| Tab::BUDGETS),
        ["blocks"] => {
            let kind = match form.get("kind") {
                "agent" => Party::Agent,
                "user" => Party::User,
                _ => {
                    return Err(ConsoleError(
                        StatusCode::BAD_REQUEST,
                        "A block is of an agent or a user.".into(),
                    ));
                }
            };
            let who = Blocked {
                kind,
                name: form.get("name").trim().to_owned(),
                issuer: None,
            };
            operator.block(who, &reason).await.map(|_| Tab::BLOCKS)
        }
        ["blocks", "remove"] => operator
            .unblock(form.json("who")?, &reason)
            .await
            .map(|_| Tab::BLOCKS),
        _ => Err(no_such_page()),
    };
    Ok(tab?.path.to_owned())
}

fn no_such_page() -> ConsoleError {
    ConsoleError(
        StatusCode::NOT_FOUND,
        "The console has no such page.".into(),
    )
}
