//! The queue, and the page of one request for approval.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;
use mcp_pep_state::approval::State;

use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{Markup, escaped, pretty_json, relative_time};
use crate::operator::{ApprovalView, Queue};

/// One request for approval, in the queue or on its own page.
#[derive(Template)]
#[template(path = "request.html")]
struct RequestCard<'a> {
    site: &'a Site,
    request: &'a ApprovalView,
    arguments: Option<Markup>,
    is_in_queue: bool,
}

impl<'a> RequestCard<'a> {
    fn new(site: &'a Site, request: &'a ApprovalView, is_in_queue: bool) -> Self {
        Self {
            site,
            request,
            arguments: request.arguments.as_deref().map(pretty_json),
            is_in_queue,
        }
    }
}

impl ApprovalView {
    /// Returns a word for the request's state, and its CSS class.
    fn badge(&self) -> (&'static str, &'static str) {
        match self.state {
            State::Pending => ("Waiting", "held"),
            State::Approved => ("Approved", "good"),
            State::Used => ("Approved and sent", "good"),
            State::Rejected => ("Rejected", "bad"),
        }
    }

    fn last_change(&self) -> &str {
        self.votes.last().map_or(&self.created, |vote| &vote.time)
    }
}

pub(in crate::browser) fn queue(
    site: &Site,
    queue: Queue,
    links_to_labels: bool,
) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "queue.html")]
    struct Page<'a> {
        site: &'a Site,
        waiting: usize,
        cards: Vec<RequestCard<'a>>,
        settled: Vec<ApprovalView>,
        links_to_labels: bool,
    }
    let cards = queue
        .waiting
        .iter()
        .map(|request| RequestCard::new(site, request, true))
        .collect();
    let page = Page {
        site,
        waiting: queue.waiting_count,
        cards,
        settled: queue.settled,
        links_to_labels,
    };
    site.tab(Tab::QUEUE, &page)
}

pub(in crate::browser) fn approval(site: &Site, request: &ApprovalView) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "approval.html")]
    struct Page<'a> {
        card: RequestCard<'a>,
    }
    let page = Page {
        card: RequestCard::new(site, request, false),
    };
    site.tab(Tab::QUEUE, &page)
}
