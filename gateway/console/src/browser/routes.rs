//! What each path shows to a signed-in person, and what each form does.

use http::request::Parts;
use mcp_pep_state::blocks::{Blocked, Party};

use super::connections;
use super::form::Form;
use super::layout::{Site, Tab};
use super::pages;
use super::response::PageResult;
use crate::error::ConsoleError;
use crate::operator::{AccountFilter, LabelFilter, Operator, Search};

pub(super) async fn render_page(
    operator: &Operator,
    site: &Site,
    path: &[&str],
    head: &Parts,
) -> PageResult {
    let query = Form::from_query(head);
    match path {
        [] | ["approvals"] => {
            let queue = operator.queue().await?;
            Ok(pages::queue(site, queue, operator.are_labels_in_use()))
        }
        ["approvals", id] => Ok(pages::approval(site, &operator.approval(id).await?)),
        ["decisions"] => {
            let search = Search::from_query(query.into_fields());
            let (rows, extent) = operator.decisions(&search).await?;
            let is_admin = operator.is_admin();
            Ok(pages::decisions(site, &search, &rows, &extent, is_admin))
        }
        ["history"] => {
            let search = Search::from_query(query.into_fields());
            let (rows, extent) = operator.acts(&search).await?;
            Ok(pages::history(site, &search, &rows, &extent))
        }
        ["overview"] => {
            let range = pages::time_range(query.get("range"))?;
            let overview = operator.overview(range).await?;
            Ok(pages::overview(site, range, &overview))
        }
        ["me"] => {
            let search = Search::from_query(query.into_fields());
            let own = operator.own_activity(&search).await?;
            Ok(pages::own_activity(site, &search, &own))
        }
        ["budgets"] => {
            let all = AccountFilter::default();
            let page = operator.budgets(&all, query.get("start")).await?;
            Ok(pages::budgets(site, &page, operator.is_admin()))
        }
        ["blocks"] => {
            let blocks = operator.blocks().await?;
            Ok(pages::blocks(site, &blocks, operator.is_admin()))
        }
        ["labels"] => {
            let own = operator.labels(&LabelFilter::default()).await?;
            Ok(pages::labels(site, &own))
        }
        ["connections"] => connections::page(operator, site, &query).await,
        ["policy"] => {
            let loaded_at = operator.console.loaded_at;
            Ok(pages::policies(site, &operator.policies()?, loaded_at))
        }
        _ => Err(no_such_page()),
    }
}

/// Does what a form asks for, and returns the path of the page that shows the result.
pub(super) async fn submit(
    operator: &Operator,
    path: &[&str],
    form: &Form,
) -> Result<String, ConsoleError> {
    let words: Vec<_> = form.text("reason").split_whitespace().collect();
    let reason = words.join(" ");
    match path {
        ["approvals", id, vote @ ("approve" | "reject")] => {
            let request = operator.decide(id, *vote == "approve", &reason).await?;
            Ok(format!("/approvals/{}", request.id))
        }
        ["budgets", "reset"] => {
            let filter = form.json("account")?;
            operator.reset_budgets(&filter, &reason).await?;
            Ok(Tab::BUDGETS.path.to_owned())
        }
        ["connections", "disconnect"] => {
            operator.disconnect(form.text("server")).await?;
            Ok("/connections".to_owned())
        }
        ["connections", "revoke"] => {
            operator.revoke_client(form.text("grant")).await?;
            Ok("/connections".to_owned())
        }
        ["labels", "clear"] => {
            operator
                .clear_labels(&LabelFilter::default(), &reason)
                .await?;
            Ok("/labels".to_owned())
        }
        ["blocks"] => {
            operator.block(party_to_block(form)?, &reason).await?;
            Ok(Tab::BLOCKS.path.to_owned())
        }
        ["blocks", "remove"] => {
            operator.unblock(form.json("who")?, &reason).await?;
            Ok(Tab::BLOCKS.path.to_owned())
        }
        _ => Err(no_such_page()),
    }
}

fn party_to_block(form: &Form) -> Result<Blocked, ConsoleError> {
    let kind = match form.text("kind") {
        "agent" => Party::Agent,
        "user" => Party::User,
        _ => {
            return Err(ConsoleError::bad_request(
                "A block is of an agent or a user.",
            ));
        }
    };
    Ok(Blocked {
        kind,
        name: form.text("name").trim().to_owned(),
        issuer: None,
    })
}

fn no_such_page() -> ConsoleError {
    ConsoleError::not_found("The console has no such page.")
}
