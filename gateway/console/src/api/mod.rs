//! The JSON API behind the commands. It takes a bearer token and never a cookie.

mod authentication;
mod request;
mod response;

use std::sync::Arc;

use http::{Request, Response};
use mcp_pep_common::net::Body;
use mcp_pep_state::blocks::Block;
use serde::Serialize;

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::{NameMatch, Operator, Search};
use crate::settings::ConsoleServices;
use authentication::authenticate;
use request::ApiRequest;

#[derive(Serialize)]
struct NewBlock {
    #[serde(flatten)]
    block: Block,
    name_match: NameMatch,
}

pub(crate) async fn respond(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Response<Body> {
    let response = match handle(services, console, path, request).await {
        Ok(response) => response,
        Err(error) => response::error(&error),
    };
    response::with_standard_headers(response)
}

async fn handle(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: &[&str],
    request: Request<RequestBody>,
) -> Result<Response<Body>, ConsoleError> {
    let (head, body) = request.into_parts();
    let operator = authenticate(services, &console, &head.headers).await?;
    operator.keep_connection_open(&head);
    let request = ApiRequest::read(&head, body, console.context.body_timeout).await?;
    route(&operator, head.method.as_str(), path, request).await
}

async fn route(
    operator: &Operator,
    method: &str,
    path: &[&str],
    request: ApiRequest,
) -> Result<Response<Body>, ConsoleError> {
    let reason = &request.reason;
    let response = match (method, path) {
        ("GET", ["approvals"]) => {
            let with_settled = request.parameter("all").is_some();
            let page = operator.approvals(with_settled, request.start()).await?;
            response::page(&page, &request)
        }
        ("GET", ["approvals", id]) => response::ok(&operator.approval(id).await?),
        ("POST", ["approvals", id, vote @ ("approve" | "reject")]) => {
            let approves = *vote == "approve";
            response::ok(&operator.decide(id, approves, reason).await?)
        }
        ("POST", ["approvals", id, "withdraw"]) => {
            response::ok(&operator.withdraw(id, reason).await?)
        }
        ("GET", ["budgets"]) => {
            let filter = request.account_filter();
            let page = operator.budgets(&filter, request.start()).await?;
            response::page(&page, &request)
        }
        ("POST", ["budgets", "reset"]) => {
            let summary = operator.reset_budgets(&request.body()?, reason).await?;
            response::with_total_count(response::ok(&summary.first), summary.count)
        }
        ("GET", ["labels"]) => response::ok(&operator.labels(&request.label_filter()).await?),
        ("POST", ["labels", "clear"]) => {
            response::ok(&operator.clear_labels(&request.body()?, reason).await?)
        }
        ("POST", ["store", "accept-loss"]) => {
            response::ok(&operator.accept_store_loss(reason).await?)
        }
        ("GET", ["decisions"]) => {
            let search = Search::from_query(request.query);
            response::ok(&operator.decision_records(&search).await?)
        }
        ("GET", ["policy"]) => response::ok(&operator.policies()?),
        ("GET", ["blocks"]) => response::ok(&operator.blocks().await?),
        ("POST", ["blocks"]) => {
            let block = operator.block(request.body()?, reason).await?;
            let name_match = operator.find_name(&block.who).await;
            response::ok(&NewBlock { block, name_match })
        }
        ("POST", ["blocks", "remove"]) => {
            response::ok(&operator.unblock(request.body()?, reason).await?)
        }
        _ => {
            return Err(ConsoleError::not_found(
                "The console's API has no such call.",
            ));
        }
    };
    Ok(response)
}
