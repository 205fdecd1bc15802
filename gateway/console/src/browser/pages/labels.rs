//! The page of a person's own labels.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;

use crate::browser::layout::Site;
use crate::browser::markup::{escaped, relative_time};
use crate::operator::LabelView;

pub(in crate::browser) fn labels(site: &Site, labels: &[LabelView]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "labels.html")]
    struct Page<'a> {
        site: &'a Site,
        labels: &'a [LabelView],
    }
    site.page(StatusCode::OK, "Your labels", &Page { site, labels })
}
