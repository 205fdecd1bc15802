//! The page of the policies in force.

use askama::Template;
use http::Response;
use jiff::Timestamp;
use mcp_pep_common::net::Body;

use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, relative_time, source_listing};
use crate::operator::PolicyView;

pub(in crate::browser) fn policies(
    site: &Site,
    policies: &[PolicyView],
    loaded_at: Timestamp,
) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "policy.html")]
    struct Page<'a> {
        site: &'a Site,
        policies: &'a [PolicyView],
        loaded_at: Timestamp,
    }
    let page = Page {
        site,
        policies,
        loaded_at,
    };
    site.tab(Tab::POLICY, &page)
}
