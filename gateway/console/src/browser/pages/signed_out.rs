//! The pages for a visitor who is not signed in.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;

use super::url_encoded;
use crate::browser::layout::Site;
use crate::browser::links::is_request_id;
use crate::instance::Console;

/// Renders the invitation to sign in. `next` is the page to come back to.
pub(in crate::browser) fn sign_in(site: &Site, next: &str) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "sign_in.html")]
    struct Page<'a> {
        site: &'a Site,
        next: String,
    }
    let next = url_encoded(next);
    site.page(StatusCode::OK, "Sign in", &Page { site, next })
}

pub(in crate::browser) fn set_up(site: &Site, console: &Console, path: &[&str]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "set_up.html")]
    struct Page<'a> {
        site: &'a Site,
        public_url: &'a str,
        audience: &'a str,
        id: &'a str,
    }
    // The page offers a command to paste, so nothing but an id may come into it from the link.
    let id = match path {
        ["approvals", id] if is_request_id(id) => id,
        _ => "ID",
    };
    let audiences = console.config.audiences.as_deref().unwrap_or_default();
    let audience = audiences.first().unwrap_or(&site.base);
    let page = Page {
        site,
        public_url: &console.context.public_url,
        audience,
        id,
    };
    site.page(StatusCode::OK, "Sign-in is not set up", &page)
}
