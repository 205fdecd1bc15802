//! The page of budgets' accounts.

use askama::Template;
use mcp_pep_state::budget::RankingProgress;
use serde_json::json;

use super::pager::Pager;
use crate::browser::form::Form;
use crate::browser::layout::{Site, Tab};
use crate::browser::links;
use crate::browser::markup::{escaped, number, relative_time};
use crate::browser::quantity::length;
use crate::browser::response::PageResult;
use crate::operator::{BudgetView, Operator, RankedPage};

#[derive(Template)]
#[template(path = "budgets.html")]
struct Page<'a> {
    site: &'a Site,
    words: &'a str,
    ranked: &'a RankedPage,
    pager: Pager<'a>,
    /// This page's query, to which a reset returns.
    list_query: String,
    follows_reset: bool,
    is_admin: bool,
}

pub(in crate::browser) async fn budgets(
    operator: &Operator,
    site: &Site,
    query: &Form,
) -> PageResult {
    let words = query.text("q");
    let start = query.text("start");
    let ranked = operator
        .fullest_accounts(words, start.parse().unwrap_or(0))
        .await?;
    let page = Page {
        site,
        words,
        ranked: &ranked,
        pager: Pager::new(site, Tab::BUDGETS.path, &[("q", words)], &ranked.position),
        list_query: links::query([("q", words), ("start", start)]),
        follows_reset: query.text("done") == "reset",
        is_admin: operator.is_admin(),
    };
    Ok(site.tab(Tab::BUDGETS, &page))
}

impl BudgetView {
    /// Returns the filter that selects exactly this account, for the form that resets it.
    fn account_json(&self) -> String {
        json!({ "server": self.server, "budget": self.budget, "key": self.key, "exact": true })
            .to_string()
    }

    /// Returns the window in the largest unit that divides it and goes into it more than once.
    fn window(&self) -> String {
        let seconds = self.window_seconds;
        for (length, unit) in [(86_400, "days"), (3600, "h"), (60, "min")] {
            if seconds > length && seconds.is_multiple_of(length) {
                return format!("{} {unit}", seconds / length);
            }
        }
        format!("{seconds} s")
    }
}
