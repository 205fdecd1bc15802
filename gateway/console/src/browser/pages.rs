//! Each page's template, and what it is filled with.

use askama::Template;
use http::{Response, StatusCode};
use mcp_pep_common::net::Body;
use mcp_pep_state::approval::State;
use mcp_pep_state::blocks::{Block, Party};
use serde_json::json;

use super::layout::{Site, Tab};
use super::markup::{Markup, escaped, number, pretty_json, relative_time, source_listing};
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::{ApprovalView, BudgetView, LabelView, Paged, PolicyView, Queue};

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

pub(super) fn queue(site: &Site, queue: Queue, links_to_labels: bool) -> Response<Body> {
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

pub(super) fn approval(site: &Site, request: &ApprovalView) -> Response<Body> {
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

pub(super) fn budgets(site: &Site, page: &Paged<BudgetView>, is_admin: bool) -> Response<Body> {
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

pub(super) fn blocks(site: &Site, blocks: &[Block], is_admin: bool) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "blocks.html")]
    struct Page<'a> {
        site: &'a Site,
        /// The blocks, each with its party as JSON for the form that removes it.
        blocks: Vec<(&'a Block, String)>,
        is_admin: bool,
    }
    let blocks = blocks
        .iter()
        .map(|block| (block, json!(block.who).to_string()))
        .collect();
    let page = Page {
        site,
        blocks,
        is_admin,
    };
    site.tab(Tab::BLOCKS, &page)
}

pub(super) fn labels(site: &Site, labels: &[LabelView]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "labels.html")]
    struct Page<'a> {
        site: &'a Site,
        labels: &'a [LabelView],
    }
    site.page(StatusCode::OK, "Your labels", &Page { site, labels })
}

pub(super) fn policies(site: &Site, policies: &[PolicyView]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "policy.html")]
    struct Page<'a> {
        policies: &'a [PolicyView],
    }
    site.tab(Tab::POLICY, &Page { policies })
}

/// Renders the invitation to sign in. `next` is the page to come back to. It is `None` if a form
/// was posted after its session had ended.
pub(super) fn sign_in(site: &Site, next: Option<&str>) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "sign_in.html")]
    struct Page<'a> {
        site: &'a Site,
        next: String,
        is_session_expired: bool,
    }
    let is_session_expired = next.is_none();
    let next = url_encoded(next.unwrap_or_default());
    let status = if is_session_expired {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::OK
    };
    let page = Page {
        site,
        next,
        is_session_expired,
    };
    site.page(status, "Sign in", &page)
}

pub(super) fn set_up(site: &Site, console: &Console, path: &[&str]) -> Response<Body> {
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
        ["approvals", id] if looks_like_id(id) => id,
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

pub(super) fn error(site: &Site, error: &ConsoleError) -> Response<Body> {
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

fn looks_like_id(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn url_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
