//! The queue of requests for approval.

use askama::Template;
use mcp_pep_state::approval::State;

use super::pager::Pager;
use super::request::RequestDetails;
use crate::browser::form::Form;
use crate::browser::layout::{Site, Tab};
use crate::browser::links;
use crate::browser::markup::{escaped, person, relative_time};
use crate::browser::quantity::length;
use crate::browser::response::PageResult;
use crate::operator::{Operator, Queue, QueueFilter, short_id};

/// Up to this many waiting requests are shown unfolded.
const MAX_UNFOLDED: usize = 3;

#[derive(Template)]
#[template(path = "queue.html")]
struct Page<'a> {
    site: &'a Site,
    filter: &'a QueueFilter,
    queue: &'a Queue,
    rows: Vec<Row<'a>>,
    recently_settled: Vec<Row<'a>>,
    pager: Pager<'a>,
    /// The paths of the two lists and of the newest requests, each with the same words.
    waiting_path: String,
    settled_path: String,
    newest_path: String,
    links_to_labels: bool,
}

#[derive(Template)]
#[template(path = "request_row.html")]
struct Row<'a> {
    details: RequestDetails<'a>,
    is_unfolded: bool,
}

pub(in crate::browser) async fn queue(
    operator: &Operator,
    site: &Site,
    query: &Form,
) -> PageResult {
    let filter = QueueFilter {
        is_settled: query.text("show") == "settled",
        words: query.text("q").to_owned(),
        is_newest_first: query.text("order") == "newest",
        start: query.text("start").to_owned(),
        kept: query
            .text("keep")
            .split_terminator(',')
            .map(str::to_owned)
            .collect(),
    };
    let queue = operator.queue(&filter).await?;

    let parameters = ["show", "q", "order"].map(|name| (name, query.text(name)));
    let list_query = links::query(
        parameters
            .into_iter()
            .chain([("start", query.text("start"))]),
    );
    // After a vote nothing is unfolded, so that a second click cannot land on another call's button.
    let unfolds =
        !filter.is_settled && filter.kept.is_empty() && queue.position.total <= MAX_UNFOLDED;
    let row = |request, is_unfolded| Row {
        details: RequestDetails::new(site, request, Some(&list_query)),
        is_unfolded,
    };
    let path_with =
        |parameter| links::with_query(Tab::QUEUE.path, [("q", query.text("q")), parameter]);
    let page = Page {
        site,
        filter: &filter,
        queue: &queue,
        rows: queue
            .requests
            .iter()
            .map(|request| row(request, unfolds))
            .collect(),
        recently_settled: queue
            .recently_settled
            .iter()
            .map(|request| row(request, false))
            .collect(),
        pager: Pager::new(site, Tab::QUEUE.path, &parameters, &queue.position),
        waiting_path: path_with(("show", "")),
        settled_path: path_with(("show", "settled")),
        newest_path: path_with(("order", "newest")),
        links_to_labels: operator.are_labels_in_use(),
    };
    Ok(site.tab(Tab::QUEUE, &page))
}
