//! What each path shows to a signed-in person.

use http::request::Parts;

use super::form::Form;
use super::layout::Site;
use super::pages;
use super::response::{PageResult, no_such_page};
use crate::operator::{LabelFilter, Operator, Search};

pub(super) async fn render_page(
    operator: &Operator,
    site: &Site,
    path: &[&str],
    head: &Parts,
) -> PageResult {
    let query = Form::from_query(head);
    match path {
        [] | ["approvals"] => pages::queue(operator, site, &query).await,
        ["approvals", id] => Ok(pages::approval(site, &operator.approval(id).await?)),
        ["decisions"] => {
            let search = Search::from_query(query.into_fields());
            let (rows, coverage) = operator.decisions(&search).await?;
            let is_admin = operator.is_admin();
            Ok(pages::decisions(site, &search, &rows, &coverage, is_admin))
        }
        ["history"] => {
            let search = Search::from_query(query.into_fields());
            let (rows, coverage) = operator.actions(&search).await?;
            Ok(pages::history(site, &search, &rows, &coverage))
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
        ["budgets"] => pages::budgets(operator, site, &query).await,
        ["blocks"] => pages::blocks(operator, site, &query).await,
        ["labels"] => {
            let own = operator.labels(&LabelFilter::default()).await?;
            Ok(pages::labels(site, &own))
        }
        ["connections"] => pages::connections(operator, site, &query).await,
        ["policy"] => {
            let loaded_at = operator.console.loaded_at;
            Ok(pages::policies(site, &operator.policies()?, loaded_at))
        }
        _ => Err(no_such_page()),
    }
}
