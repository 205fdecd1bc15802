//! The pages that say why the console will not do something.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;

use super::url_encoded;
use crate::browser::draft::Draft;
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
    let title = title_of(error);
    let why = &error.message;
    site.page(error.status, title, &Page { site, title, why })
}

/// Renders the error of a form, with what was typed and the way back to the form.
pub(in crate::browser) fn failed_form(
    site: &Site,
    error: &ConsoleError,
    draft: &Draft,
) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "failed_form.html")]
    struct Page<'a> {
        site: &'a Site,
        title: &'a str,
        why: &'a str,
        draft: &'a Draft,
    }
    let title = match site.viewer {
        Some(_) => title_of(error),
        None => "Your session has ended",
    };
    let page = Page {
        site,
        title,
        why: &error.message,
        draft,
    };
    site.page(error.status, title, &page)
}

fn title_of(error: &ConsoleError) -> &'static str {
    match error.status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::CONFLICT => "Nothing was changed",
        StatusCode::GATEWAY_TIMEOUT => "The result is not known",
        _ => "That did not work",
    }
}
