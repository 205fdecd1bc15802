//! The JSON API behind the commands. It takes a bearer token and never a cookie.

use std::sync::Arc;

use http::header::{CACHE_CONTROL, LINK, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use mcp_pep_auth::token::AuthError;
use mcp_pep_common::net::{Body, json_response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::{AccountFilter, Operator, Paged, Search};
use crate::settings::ConsoleServices;

static TOTAL_COUNT: HeaderName = HeaderName::from_static("x-total-count");

pub(crate) async fn respond(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Response<Body> {
    let mut response = route(services, console, path, request)
        .await
        .unwrap_or_else(|ConsoleError(status, why)| {
            json_response(status, json!({ "error": why }).to_string())
        });
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

async fn route(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Result<Response<Body>, ConsoleError> {
    let (head, body) = request.into_parts();
    let auth_error = |error: AuthError| match error {
        AuthError::Unavailable(cause) => ConsoleError::unavailable(cause),
        AuthError::Rejected(rejection) => ConsoleError(
            StatusCode::UNAUTHORIZED,
            format!(
                "{} The console needs a token for {}/console.",
                rejection.cause.wording().1,
                console.context.public_url
            ),
        ),
    };
    let (_, token) = console
        .authenticator
        .credentials(&head.headers)
        .map_err(|rejection| auth_error(rejection.into()))?;
    let identity = console
        .authenticator
        .verify(token)
        .await
        .map_err(auth_error)?;
    // Such a token is in an agent's hands, even if no claim says so.
    if services
        .servers
        .load()
        .iter()
        .any(|server| identity.is_for(&server.audiences))
    {
        return Err(ConsoleError::forbidden(
            "This token is also good for an MCP server. Use one for the console alone.",
        ));
    }
    if identity.is_bound() {
        return Err(ConsoleError(
            StatusCode::UNAUTHORIZED,
            "The console takes only plain bearer tokens.".into(),
        ));
    }
    let operator = Operator::new(services, console.clone(), &identity.caller)?;
    operator.keep_connection_open(&head);
    let mut body = read_json(body, &console).await?;
    let reason = body
        .as_object_mut()
        .and_then(|body| body.remove("reason"))
        .map_or(Ok(String::new()), parse)?;
    let query = || {
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned()
    };
    let start = query()
        .find(|(name, _)| name == "start")
        .map(|(_, start)| start);
    match (head.method.as_str(), path) {
        ("GET", ["approvals"]) => paged_json(
            &head,
            operator
                .approvals(query().any(|(name, _)| name == "all"), start.as_deref())
                .await?,
        ),
        ("GET", ["approvals", id]) => json_ok(operator.approval(id).await),
        ("POST", ["approvals", id, vote @ ("approve" | "reject")]) => {
            json_ok(operator.decide(id, *vote == "approve", &reason).await)
        }
        ("GET", ["budgets"]) => {
            let mut key: std::collections::BTreeMap<_, _> = query().collect();
            key.remove("start");
            let filter = AccountFilter {
                budget: key.remove("budget"),
                server: key.remove("server"),
                key,
                exact: false,
            };
            paged_json(&head, operator.budgets(&filter, start).await?)
        }
        ("POST", ["budgets", "reset"]) => {
            let reset = operator.reset_budgets(&parse(body)?, &reason).await?;
            let mut response = json_ok(Ok(reset.first))?;
            response
                .headers_mut()
                .insert(&TOTAL_COUNT, reset.count.into());
            Ok(response)
        }
        ("POST", ["store", "accept-loss"]) => json_ok(operator.accept_store_loss(&reason).await),
        ("GET", ["decisions"]) => json_ok(operator.decisions(&Search::from_query(query())).await),
        ("GET", ["policy"]) => json_ok(operator.policies()),
        ("GET", ["blocks"]) => json_ok(operator.blocks().await),
        ("POST", ["blocks"]) => json_ok(operator.block(parse(body)?, &reason).await),
        ("POST", ["blocks", "remove"]) => json_ok(operator.unblock(parse(body)?, &reason).await),
        _ => Err(ConsoleError(
            StatusCode::NOT_FOUND,
            "The console's API has no such call.".into(),
        )),
    }
}

async fn read_json(body: RequestBody, console: &Console) -> Result<Value, ConsoleError> {
    let bytes = body.read(console.context.body_timeout).await;
    let json = bytes.and_then(|bytes| {
        if bytes.is_empty() {
            Some(json!({}))
        } else {
            serde_json::from_slice(&bytes).ok()
        }
    });
    json.ok_or_else(|| {
        ConsoleError(
            StatusCode::BAD_REQUEST,
            "The body must be JSON of at most 16 KiB.".into(),
        )
    })
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T, ConsoleError> {
    <T as Deserialize>::deserialize(value).map_err(|error| {
        ConsoleError(
            StatusCode::BAD_REQUEST,
            format!("The body is not as expected: {error}."),
        )
    })
}

fn json_ok(result: Result<impl Serialize, ConsoleError>) -> Result<Response<Body>, ConsoleError> {
    result.map(|view| {
        json_response(
            StatusCode::OK,
            serde_json::to_string(&view).unwrap_or_default(),
        )
    })
}

/// A list, with a `Link` header that leads to the rest of it.
fn paged_json(
    head: &Parts,
    paged_json: Paged<impl Serialize>,
) -> Result<Response<Body>, ConsoleError> {
    let mut response = json_ok(Ok(paged_json.items))?;
    if let Some(next) = paged_json.next {
        let asked = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(asked.filter(|(name, _)| name != "start"))
            .append_pair("start", &next);
        if let Ok(link) = HeaderValue::try_from(format!("<?{}>; rel=\"next\"", query.finish())) {
            response.headers_mut().insert(LINK, link);
        }
    }
    Ok(response)
}
