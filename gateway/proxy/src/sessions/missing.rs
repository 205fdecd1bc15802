//! The members that a caller's lists have lately gone without, so that its streams can tell of their
//! return. This is kept for each caller, since a member may fail for one caller alone.

use std::time::Duration;

use foldhash::HashMap;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_state::caller_space::{CallerSpace, SpaceKind};
use mcp_pep_state::store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::services::Services;

const LIFETIME: Duration = Duration::from_secs(60);
static MISSING: SpaceKind = SpaceKind {
    name: "endpoint-missing-1",
    seal: SealKind::SessionState,
    lifetime: LIFETIME,
    max_entries: 1,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MissingList {
    pub(crate) server: String,
    pub(crate) method: String,
    /// This is in milliseconds since the epoch.
    pub(crate) expires: i64,
}

#[derive(Default)]
pub(crate) struct MissingLists(Mutex<HashMap<Owner, Vec<MissingList>>>);

impl MissingLists {
    /// The caller's lists that failed in this replica.
    pub(crate) fn local(&self, owner: &Owner) -> Vec<MissingList> {
        let mut lists = self.0.lock().get(owner).cloned().unwrap_or_default();
        lists.retain(|list| list.expires > store::now());
        lists
    }

    /// The caller's lists that failed in whichever replica last had such a list.
    pub(crate) async fn shared(&self, services: &Services, owner: &Owner) -> Vec<MissingList> {
        let stored = space(services, owner).get("").await;
        let json = stored
            .ok()
            .and_then(|entry| entry.value)
            .unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// A list that is missing already keeps its time, so that it gets a full try once that is over.
    pub(crate) async fn add(
        &self,
        services: &Services,
        owner: &Owner,
        method: &str,
        servers: &[&str],
    ) {
        let json = {
            let mut all = self.0.lock();
            let lists = all.entry(*owner).or_default();
            lists.retain(|list| list.expires > store::now());
            for server in servers {
                if !lists.iter().any(|list| list.is(server, method)) {
                    lists.push(MissingList {
                        server: (*server).to_owned(),
                        method: method.to_owned(),
                        expires: store::after(LIFETIME),
                    });
                }
            }
            serde_json::to_vec(lists).unwrap_or_default()
        };
        if services.state.store.is_shared() {
            // If this fails, only a stream in another replica is not told of the member's return.
            space(services, owner).put("", &json).await.ok();
        }
    }

    pub(crate) fn remove(&self, owner: &Owner, server: &str, method: &str) {
        if let Some(lists) = self.0.lock().get_mut(owner) {
            lists.retain(|list| !list.is(server, method));
        }
    }

    pub(super) fn sweep(&self) {
        let now = store::now();
        let mut all = self.0.lock();
        all.retain(|_, lists| lists.iter().any(|list| list.expires > now));
    }
}

impl MissingList {
    pub(crate) fn is(&self, server: &str, method: &str) -> bool {
        self.server == server && self.method == method
    }
}

fn space<'a>(services: &'a Services, owner: &'a Owner) -> CallerSpace<'a> {
    CallerSpace::new(&services.state.store, &services.keys, &MISSING, owner)
}
