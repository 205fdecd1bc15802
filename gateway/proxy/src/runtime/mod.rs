//! The state that all of a process's requests share.

mod request_context;

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use mcp_pep_state::ownership::TaskOwners;

use crate::endpoint::Endpoint;
use crate::ids::OpenCalls;
use crate::in_flight::InFlightLimiter;
use crate::services::Services;
use crate::sessions::Sessions;

pub use request_context::RequestContext;

pub struct Proxy {
    pub services: Arc<Services>,
    /// The endpoints in force, by id. A call that lasts looks here to notice a reload.
    endpoints: ArcSwap<HashMap<String, Arc<Endpoint>>>,
    pub(crate) in_flight: Arc<InFlightLimiter>,
    pub(crate) tasks: TaskOwners,
    pub(crate) open_calls: Arc<OpenCalls>,
    pub(crate) sessions: Sessions,
}

impl Proxy {
    pub fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            endpoints: ArcSwap::default(),
            in_flight: Arc::default(),
            tasks: TaskOwners::default(),
            open_calls: Arc::default(),
            sessions: Sessions::default(),
        }
    }

    /// Call this before any request reaches the new endpoints.
    pub fn set_endpoints<'a>(&self, endpoints: impl Iterator<Item = &'a Arc<Endpoint>>) {
        let mut by_id = HashMap::default();
        let mut findings = Vec::new();
        for endpoint in endpoints {
            by_id.insert(endpoint.id.clone(), endpoint.clone());
            for member in endpoint.members.iter().flat_map(|members| &members.all) {
                by_id.insert(member.endpoint.id.clone(), member.endpoint.clone());
            }
            findings.extend(endpoint.backend.findings());
            endpoint.backend.credentials.use_state(&self.services.state);
        }
        self.services.state.track_findings(findings);
        self.endpoints.store(Arc::new(by_id));
    }

    /// Makes open streams check their access again. Call this once requests reach the new endpoints,
    /// since a client that is told of a changed list asks for it at once.
    pub fn recheck_streams(&self) {
        self.services.phase.send_modify(|_| {});
    }

    /// The endpoint that is in force under the id of `endpoint`, which may be itself.
    pub(crate) fn successor_of(&self, endpoint: &Endpoint) -> Option<Arc<Endpoint>> {
        self.endpoints.load().get(&endpoint.id).cloned()
    }

    /// Frees what the idle clients of aggregates left behind. It blocks.
    pub fn sweep(&self) {
        self.sessions.sweep();
    }

    /// Keeps the table of unanswered requests current, for as long as it is polled.
    pub async fn maintain_open_calls(self: Arc<Self>) {
        loop {
            self.open_calls
                .maintain(&self.services.state.store, &self.services.keys)
                .await;
        }
    }
}
