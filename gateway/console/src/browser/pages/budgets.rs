//! The page of budgets' accounts.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;
use serde_json::json;

use super::url_encoded;
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, number, relative_time};
use crate::operator::{BudgetView, Paged};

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

pub(in crate::browser) fn budgets(
    site: &Site,
    page: &Paged<BudgetView>,
    is_admin: bool,
) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "budgets.html")]
    struct Page<'a> {
        site: &'a Site,
        accounts: &'a [BudgetView],
        /// Where the next page starts, encoded for a URL.
        next: Option<String>,
        is_admin: bool,
    }
    let next = page.next.as_deref().map(url_encoded);
    let page = Page {
        site,
        accounts: &page.items,
        next,
        is_admin,
    };
    site.tab(Tab::BUDGETS, &page)
}
