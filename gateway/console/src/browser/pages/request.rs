//! One request for approval, in the queue or on its own page.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;
use mcp_pep_state::approval::State;

use super::approval_status::ApprovalStatus;
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{Markup, escaped, person, pretty_json, relative_time};
use crate::error::ConsoleError;
use crate::operator::ApprovalView;

/// All that is shown of a request below its heading.
#[derive(Template)]
#[template(path = "request.html")]
pub(super) struct RequestDetails<'a> {
    site: &'a Site,
    pub(super) request: &'a ApprovalView,
    pub(super) status: ApprovalStatus,
    arguments: Option<Markup>,
    /// The query of the queue's page, if the request is shown there.
    list_query: Option<&'a str>,
}

impl<'a> RequestDetails<'a> {
    pub(super) fn new(
        site: &'a Site,
        request: &'a ApprovalView,
        list_query: Option<&'a str>,
    ) -> Self {
        Self {
            site,
            request,
            status: ApprovalStatus::of(request),
            arguments: request.call.arguments.as_deref().map(pretty_json),
            list_query,
        }
    }

    fn link(&self) -> String {
        format!("{}/approvals/{}", self.site.base, self.request.id)
    }
}

#[derive(Template)]
#[template(path = "approval.html")]
struct Page<'a> {
    details: RequestDetails<'a>,
    /// Why the person's vote or withdrawal was not taken, and the reason that they had typed.
    refusal: Option<(&'a str, &'a str)>,
}

pub(in crate::browser) fn approval(site: &Site, request: &ApprovalView) -> Response<Body> {
    let page = Page {
        details: RequestDetails::new(site, request, None),
        refusal: None,
    };
    site.tab(Tab::QUEUE, &page)
}

/// Renders the request as it is now, below the reason why a vote on it was not taken.
pub(in crate::browser) fn refused_vote(
    site: &Site,
    request: &ApprovalView,
    error: &ConsoleError,
    typed_reason: &str,
) -> Response<Body> {
    let page = Page {
        details: RequestDetails::new(site, request, None),
        refusal: Some((&error.message, typed_reason)),
    };
    site.page(StatusCode::CONFLICT, Tab::QUEUE.name, &page)
}
