//! The requests for approval, as far as one person may see them.

use mcp_pep_state::approval::{Ending, ListedRequest, Listing, Request, State, StoredRequest};
use tokio::sync::Semaphore;

use super::approval_view::Detail;
use super::approver::not_an_approver;
use super::{ApprovalView, Operator, Paged};
use crate::error::ConsoleError;
use crate::low_priority;

const PAGE_SIZE: usize = 200;

/// The permit for one list at a time, so that all lists together hold one copy of the requests,
/// and calls never wait behind more than one read of the store.
static LISTING_PERMIT: Semaphore = Semaphore::const_new(1);

impl Operator {
    pub(crate) async fn approval(&self, id: &str) -> Result<ApprovalView, ConsoleError> {
        let (request, is_past) = match self.current_request(id).await? {
            Some(stored) => (stored.request, false),
            None => (self.archived_request(id).await?, true),
        };
        let listed = ListedRequest {
            ending: Ending::of(self.store(), id).await?,
            request,
            is_past,
        };
        self.approval_view(listed, Detail::Whole).await
    }

    /// Lists the requests for the API, oldest first.
    pub(crate) async fn approvals(
        &self,
        with_settled: bool,
        start: Option<&str>,
    ) -> Result<Paged<ApprovalView>, ConsoleError> {
        let start = start.unwrap_or_default().to_owned();
        let select = move |_: &Self, mut requests: Vec<ListedRequest>| {
            requests.retain(|listed| with_settled || listed.request.state == State::Pending);
            requests.retain(|listed| cursor_of(listed) >= start);
            requests.sort_by_cached_key(cursor_of);
            let next = requests.get(PAGE_SIZE).map(cursor_of);
            requests.truncate(PAGE_SIZE);
            (requests, next)
        };
        let (requests, next) = self.select_requests(select).await?;
        let items = self.approval_views(requests).await?;
        Ok(Paged { items, next })
    }

    /// Hands all the requests that this person may see to `select`, on a thread that serves no call.
    pub(super) async fn select_requests<T: Send + 'static>(
        &self,
        select: impl FnOnce(&Self, Vec<ListedRequest>) -> T + Send + 'static,
    ) -> Result<T, ConsoleError> {
        let permit = LISTING_PERMIT.acquire().await;
        let listing = Listing::read(self.store()).await?;
        let operator = self.clone();
        let selecting = low_priority::run(move || {
            let _permit = permit;
            let mut requests = listing.parse();
            requests.retain(|listed| operator.can_see(&listed.request));
            select(&operator, requests)
        });
        selecting.await.map_err(ConsoleError::no_thread)
    }

    /// Returns a request that has neither expired nor been replaced, if this person may see it.
    pub(super) async fn current_request(
        &self,
        id: &str,
    ) -> Result<Option<StoredRequest>, ConsoleError> {
        match StoredRequest::with_id(self.store(), id).await? {
            Some(stored) if !self.can_see(&stored.request) => Err(not_an_approver()),
            stored => Ok(stored),
        }
    }

    /// Returns a settled request, if this person may see it.
    pub(super) async fn archived_request(&self, id: &str) -> Result<Request, ConsoleError> {
        match Request::archived(self.store(), id).await? {
            Some(request) if self.can_see(&request) => Ok(request),
            Some(_) => Err(not_an_approver()),
            None => Err(ConsoleError::not_found(
                "There is no such request. It may have expired.",
            )),
        }
    }
}

/// Returns the text by which the API's lists are sorted, and at which a page can start.
fn cursor_of(listed: &ListedRequest) -> String {
    format!("{}/{}", listed.request.created, listed.request.id)
}
