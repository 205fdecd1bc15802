//! The queue: one page of the requests that a person may see, in the order of their urgency.

use jiff::Timestamp;
use mcp_pep_state::approval::{ListedRequest, Request, State};

use super::search_words::SearchWords;
use super::{ApprovalView, Operator, PagePosition};
use crate::error::ConsoleError;

const PAGE_SIZE: usize = 50;
const MAX_RECENTLY_SETTLED: usize = 10;
/// How many ids of [`QueueFilter::kept`] count.
const MAX_KEPT: usize = 200;

/// Which requests a person asks to see.
#[derive(Clone, Default)]
pub(crate) struct QueueFilter {
    /// Whether the list is of settled requests, rather than of waiting ones.
    pub(crate) is_settled: bool,
    pub(crate) words: String,
    pub(crate) is_newest_first: bool,
    pub(crate) start: String,
    /// The short ids of requests that stay on the page whatever has become of them, so that a
    /// person does not lose their place.
    pub(crate) kept: Vec<String>,
}

pub(crate) struct Queue<R = ApprovalView> {
    /// How many requests wait, whatever the filter.
    pub(crate) waiting_count: usize,
    /// The id of the newest waiting request that matches, and when it was made.
    pub(crate) newest: Option<(String, String)>,
    pub(crate) requests: Vec<R>,
    pub(crate) position: PagePosition,
    /// The last few settled requests that match and are not in `requests`.
    pub(crate) recently_settled: Vec<R>,
}

/// What a list of requests is sorted by. A page starts at a key, so that it does not move when
/// earlier requests leave the list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    waits_for_others: bool,
    /// The time in seconds, negated where the newest come first.
    time: i64,
    id: String,
}

impl SortKey {
    fn text(&self) -> String {
        format!("{}_{}_{}", self.waits_for_others, self.time, self.id)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('_');
        Some(Self {
            waits_for_others: parts.next()?.parse().ok()?,
            time: parts.next()?.parse().ok()?,
            id: parts.next()?.to_owned(),
        })
    }
}

impl Operator {
    pub(crate) async fn queue(&self, filter: &QueueFilter) -> Result<Queue, ConsoleError> {
        let words = SearchWords::new(&filter.words)?;
        let filter = filter.clone();
        let select =
            move |operator: &Self, requests| operator.select_page(requests, &filter, &words);
        let queue = self.select_requests(select).await?;
        Ok(Queue {
            waiting_count: queue.waiting_count,
            newest: queue.newest,
            requests: self.approval_views(queue.requests).await?,
            position: queue.position,
            recently_settled: self.approval_views(queue.recently_settled).await?,
        })
    }

    pub(super) async fn waiting_count(&self) -> Result<usize, ConsoleError> {
        self.select_requests(|_, requests| count_waiting(&requests))
            .await
    }

    fn select_page(
        &self,
        mut requests: Vec<ListedRequest>,
        filter: &QueueFilter,
        words: &SearchWords,
    ) -> Queue<ListedRequest> {
        let waiting_count = count_waiting(&requests);
        requests.retain(|listed| words.is_empty() || words.are_in(&searched_text(&listed.request)));
        let newest = newest_waiting(&requests);

        let mut sorted: Vec<_> = requests
            .into_iter()
            .map(|listed| (self.sort_key(&listed, filter), listed))
            .collect();
        sorted.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        // The list has either the waiting requests or the settled ones.
        let mut keys = Vec::new();
        for (key, listed) in &sorted {
            let is_settled = !is_waiting(listed);
            if is_settled == filter.is_settled {
                keys.push(key.clone());
            }
        }
        let skipped = match SortKey::parse(&filter.start) {
            Some(start) => keys.partition_point(|key| *key < start),
            None => 0,
        };
        let start_of = |index: usize| keys.get(index).map(SortKey::text);
        let position = PagePosition::new(skipped, PAGE_SIZE, keys.len(), start_of);
        let on_page = keys
            .get(skipped..skipped + position.shown)
            .unwrap_or_default();

        let mut page = Vec::new();
        let mut recently_settled = Vec::new();
        for (mut key, listed) in sorted {
            let mut kept = filter.kept.iter().take(MAX_KEPT);
            if kept.any(|id| id == short_id(&listed.request.id)) {
                // A request on which this person has just voted stays among those that needed them.
                key.waits_for_others = false;
                page.push((key, listed));
            } else if on_page.binary_search(&key).is_ok() {
                page.push((key, listed));
            } else if !filter.is_settled && !is_waiting(&listed) {
                recently_settled.push(listed);
            }
        }
        page.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        recently_settled.sort_by_cached_key(|listed| -seconds(listed.request.last_change()));
        recently_settled.truncate(MAX_RECENTLY_SETTLED);
        Queue {
            waiting_count,
            newest,
            requests: page.into_iter().map(|(_, listed)| listed).collect(),
            position,
            recently_settled,
        }
    }

    fn sort_key(&self, listed: &ListedRequest, filter: &QueueFilter) -> SortKey {
        let request = &listed.request;
        let time = if filter.is_settled {
            -seconds(request.last_change())
        } else if filter.is_newest_first {
            -seconds(&request.created)
        } else {
            seconds(&request.created)
        };
        let rules = self.rules_of(request);
        let person = self.as_approver(request, &rules);
        SortKey {
            waits_for_others: !request.needs(&person, &rules, self.voters()),
            time,
            id: request.id.clone(),
        }
    }
}

/// Returns the part of a request's id that follows its call's fingerprint.
pub(crate) fn short_id(id: &str) -> &str {
    id.rsplit('-').next().unwrap_or_default()
}

/// Returns the id of the newest waiting request, and when it was made.
fn newest_waiting(requests: &[ListedRequest]) -> Option<(String, String)> {
    let newest = requests
        .iter()
        .filter(|listed| is_waiting(listed))
        .map(|listed| &listed.request)
        .max_by_key(|request| (&request.created, request.expires))?;
    Some((newest.id.clone(), newest.created.clone()))
}

fn count_waiting(requests: &[ListedRequest]) -> usize {
    requests.iter().filter(|listed| is_waiting(listed)).count()
}

fn is_waiting(listed: &ListedRequest) -> bool {
    listed.request.state == State::Pending
}

fn seconds(time: &str) -> i64 {
    time.parse().map_or(0, Timestamp::as_second)
}

/// Returns the text in which a filter's words are looked for. It leaves out the arguments, since
/// each request's are encrypted apart.
fn searched_text(request: &Request) -> String {
    let mut texts = vec![&request.server, &request.target, &request.user];
    texts.extend(
        request
            .user_name
            .iter()
            .chain(&request.client)
            .chain(&request.agent),
    );
    texts.extend(&request.rules);
    for vote in &request.votes {
        texts.push(&vote.by.user);
        texts.extend(&vote.by.name);
    }
    SearchWords::haystack(texts)
}
