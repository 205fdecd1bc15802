//! The page of the policies in force.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;

use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, source_listing};
use crate::operator::PolicyView;

pub(in crate::browser) fn policies(site: &Site, policies: &[PolicyView]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "policy.html")]
    struct Page<'a> {
        policies: &'a [PolicyView],
    }
    site.tab(Tab::POLICY, &Page { policies })
}
