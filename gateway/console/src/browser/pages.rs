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
use crate::operator::{ApprovalView, BudgetView, Paged, PolicyView, Queue};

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
    /// A word for its state, and the style of that word.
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

pub(super) fn queue(site: &Site, queue: Queue) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "queue.html")]
    struct Page<'a> {
        site: &'a Site,
        waiting: usize,
        cards: Vec<RequestCard<'a>>,
        settled: Vec<ApprovalView>,
    }
    let cards = queue
        .waiting
        .iter()
        .map(|request| RequestCard::new(site, request, true))
        .collect();
    site.tab(
        Tab::QUEUE,
        &Page {
            site,
            waiting: queue.waiting_count,
            cards,
            settled: queue.settled,
        },
    )
}

pub(super) fn approval(site: &Site, request: &ApprovalView) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "approval.html")]
    struct Page<'a> {
        card: RequestCard<'a>,
    }
    site.tab(
        Tab::QUEUE,
        &Page {
            card: RequestCard::new(site, request, false),
        },
    )
}

impl BudgetView {
    fn account_json(&self) -> String {
        json!({ "server": self.server, "budget": self.budget, "key": self.key, "exact": true })
            .to_string()
    }

    fn window(&self) -> String {
        let (seconds, units) = (
            self.window_seconds,
            [(86_400, "days"), (3600, "h"), (60, "min")],
        );
        let fits = |(length, _): &(u64, &str)| seconds > *length && seconds.is_multiple_of(*length);
        let (length, unit) = units.into_iter().find(fits).unwrap_or((1, "s"));
        format!("{} {unit}", seconds / length)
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
    let next = page
        .next
        .as_ref()
        .map(|next| url::form_urlencoded::byte_serialize(next.as_bytes()).collect());
    site.tab(
        Tab::BUDGETS,
        &Page {
            site,
            accounts: &page.items,
            next,
            is_admin,
        },
    )
}

pub(super) fn blocks(site: &Site, blocks: &[Block], is_admin: bool) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "blocks.html")]
    struct Page<'a> {
        site: &'a Site,
        /// Each with its party as JSON.
        blocks: Vec<(&'a Block, String)>,
        is_admin: bool,
    }
    let blocks = blocks
        .iter()
        .map(|block| (block, json!(block.who).to_string()))
        .collect();
    site.tab(
        Tab::BLOCKS,
        &Page {
            site,
            blocks,
            is_admin,
        },
    )
}

pub(super) fn policies(site: &Site, policies: &[PolicyView]) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "policy.html")]
    struct Page<'a> {
        policies: &'a [PolicyView],
    }
    site.tab(Tab::POLICY, &Page { policies })
}

/// `next` is the page that was asked for. There is none if a form came too late.
pub(super) fn sign_in(site: &Site, next: Option<String>) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "sign_in.html")]
    struct Page<'a> {
        site: &'a Site,
        next: String,
        is_session_expired: bool,
    }
    let (is_session_expired, next) = (next.is_none(), next.unwrap_or_default());
    let next = url::form_urlencoded::byte_serialize(next.as_bytes()).collect();
    let status = if is_session_expired {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::OK
    };
    site.page(
        status,
        "Sign in",
        &Page {
            site,
            next,
            is_session_expired,
        },
    )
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
        ["approvals", id]
            if id
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
        {
            id
        }
        _ => "ID",
    };
    let audience = console
        .config
        .audiences
        .iter()
        .flatten()
        .next()
        .unwrap_or(&site.base);
    site.page(
        StatusCode::OK,
        "Sign-in is not set up",
        &Page {
            site,
            public_url: &console.context.public_url,
            audience,
            id,
        },
    )
}

pub(super) fn error(site: &Site, ConsoleError(status, why): &ConsoleError) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "error.html")]
    struct Page<'a> {
        site: &'a Site,
        title: &'a str,
        why: &'a str,
    }
    let title = match *status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::CONFLICT => "Nothing was changed",
        StatusCode::GATEWAY_TIMEOUT => "The result is not known",
        _ => "That did not work",
    };
    site.page(*status, title, &Page { site, title, why })
}
