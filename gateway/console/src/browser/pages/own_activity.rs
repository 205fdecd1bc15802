//! The page of a person's own calls and labels, with the URLs to connect to.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;

use super::outcome::describe_ending;
use super::trail::{TrailPager, by_day};
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, relative_time};
use crate::browser::quantity::time_of_day;
use crate::operator::{Coverage, DecisionRow, OwnActivity, Search};

/// The page shows no rule, value or vote, since those may tell of what is meant for others.
#[derive(Template)]
#[template(path = "own_activity.html")]
struct Page<'a> {
    site: &'a Site,
    search: &'a Search,
    own: &'a OwnActivity<'a>,
    days: Vec<(&'a str, &'a [DecisionRow])>,
    coverage: &'a Coverage,
    pager: TrailPager<'a>,
}

pub(in crate::browser) fn own_activity(
    site: &Site,
    search: &Search,
    own: &OwnActivity<'_>,
) -> Response<Body> {
    let page = Page {
        site,
        search,
        own,
        days: by_day(&own.rows, |row| &row.time),
        coverage: &own.coverage,
        pager: TrailPager::new(site, Tab::OWN_ACTIVITY.path, search, &own.coverage),
    };
    site.tab(Tab::OWN_ACTIVITY, &page)
}
