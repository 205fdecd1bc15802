//! What each form does, and where the person goes afterwards.

use http::StatusCode;
use mcp_pep_state::blocks::{Blocked, SubjectKind};
use serde_json::json;

use super::form::Form;
use super::layout::{Site, Tab};
use super::links::with_query;
use super::pages;
use super::response::{PageResult, no_such_page, redirect};
use crate::error::ConsoleError;
use crate::operator::{LabelFilter, Operator, short_id};

pub(super) async fn submit(
    operator: &Operator,
    site: &Site,
    path: &[&str],
    form: &Form,
) -> PageResult {
    let reason = form.reason();
    let next = match path {
        ["approvals", id, "approve"] => return vote(operator, site, id, Some(true), form).await,
        ["approvals", id, "reject"] => return vote(operator, site, id, Some(false), form).await,
        ["approvals", id, "withdraw"] => return vote(operator, site, id, None, form).await,
        ["budgets", "reset"] => {
            let filter = form.json("account")?;
            operator.reset_budgets(&filter, &reason).await?;
            let list = form.list_query();
            let parameters = list.iter().flat_map(Form::fields);
            with_query(Tab::BUDGETS.path, parameters.chain([("done", "reset")]))
        }
        ["connections", "disconnect"] => {
            operator.disconnect(form.text("server")).await?;
            "/connections".to_owned()
        }
        ["connections", "revoke"] => {
            operator.revoke_client(form.text("grant")).await?;
            "/connections".to_owned()
        }
        ["labels", "clear"] => {
            operator
                .clear_labels(&LabelFilter::default(), &reason)
                .await?;
            "/labels".to_owned()
        }
        ["blocks"] => {
            let block = operator.block(subject_to_block(form)?, &reason).await?;
            with_query(
                Tab::BLOCKS.path,
                [("added", &*json!(block.who).to_string())],
            )
        }
        ["blocks", "remove"] => {
            match operator.unblock(form.json("who")?, &reason).await {
                // The same form was sent twice, or another admin came first.
                Err(error) if error.status == StatusCode::NOT_FOUND => {}
                Err(error) => return Err(error),
                Ok(_) => {}
            }
            with_query(Tab::BLOCKS.path, [("lifted", form.text("who"))])
        }
        _ => return Err(no_such_page()),
    };
    redirect(&format!("{}{next}", site.base))
}

/// Makes `wanted` this person's vote, where `None` withdraws it. If it comes too late, the person
/// is shown the request as it is now.
async fn vote(
    operator: &Operator,
    site: &Site,
    id: &str,
    wanted: Option<bool>,
    form: &Form,
) -> PageResult {
    let reason = form.reason();
    let result = match wanted {
        Some(approves) => operator.decide(id, approves, &reason).await,
        None => operator.withdraw(id, &reason).await,
    };
    let request = match result {
        Err(error) if error.status == StatusCode::CONFLICT => {
            let request = operator.approval(id).await?;
            // If the vote is already as wanted, the form was sent twice and the first has counted.
            if request.own_vote != wanted {
                return Ok(pages::refused_vote(site, &request, &error, &reason));
            }
            request
        }
        result => result?,
    };
    let id = &request.id;
    let next = match form.list_query() {
        Some(list) => {
            let queue = with_query(
                Tab::QUEUE.path,
                list.fields().chain([("keep", short_id(id))]),
            );
            format!("{queue}#request-{id}")
        }
        None => format!("/approvals/{id}"),
    };
    redirect(&format!("{}{next}", site.base))
}

fn subject_to_block(form: &Form) -> Result<Blocked, ConsoleError> {
    let kind = match form.text("kind") {
        "agent" => SubjectKind::Agent,
        "user" => SubjectKind::User,
        _ => {
            return Err(ConsoleError::bad_request(
                "A block is of an agent or a user.",
            ));
        }
    };
    let issuer = form.get("issuer").filter(|issuer| !issuer.is_empty());
    Ok(Blocked {
        kind,
        name: form.text("name").trim().to_owned(),
        issuer: issuer.map(str::to_owned),
    })
}
