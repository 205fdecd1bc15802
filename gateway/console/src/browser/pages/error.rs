//! The page that says why the console will not do something.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;

use crate::browser::layout::Site;
use crate::browser::markup::escaped;
use crate::error::ConsoleError;

pub(in crate::browser) fn error(site: &Site, error: &ConsoleError) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "error.html")]
    struct Page<'a> {
        site: &'a Site,
        title: &'a str,
        why: &'a str,
    }
    let title = match error.status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::CONFLICT => "Nothing was changed",
        StatusCode::GATEWAY_TIMEOUT => "The result is not known",
        _ => "That did not work",
    };
    let why = &error.message;
    site.page(error.status, title, &Page { site, title, why })
}
