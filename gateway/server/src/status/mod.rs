//! What `mcp-pep status` shows: one line for each part of a gateway.

mod local;
mod running;

use std::time::SystemTime;

use jiff::Timestamp;
use mcp_pep_auth::issuer::KeySet;
use mcp_pep_common::health::{Reachability, ServerHealth};
use mcp_pep_proxy::settings::BackendSettings;
use serde::{Deserialize, Serialize};

pub use local::local_status;

#[derive(Serialize, Deserialize)]
pub struct PartStatus {
    /// This is `gateway`, `reload`, `server`, `issuer`, `store` or `trail`.
    pub part: String,
    pub name: String,
    pub state: PartState,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartState {
    Ok,
    Fault,
    Unknown,
}

impl PartStatus {
    pub fn new(part: &str, name: &str, state: PartState, detail: impl Into<String>) -> Self {
        Self {
            part: part.to_owned(),
            name: name.to_owned(),
            state,
            detail: detail.into(),
        }
    }

    fn of_server(settings: &BackendSettings, health: &ServerHealth, compares_pins: bool) -> Self {
        let since = health.since.map(|time| format!(" since {}", utc(time)));
        let since = since.unwrap_or_default();
        let (mut state, reachability) = match &health.reachability {
            Reachability::Up => (PartState::Ok, format!("up{since}")),
            Reachability::Down { cause } => (PartState::Fault, format!("down{since}: {cause}")),
            Reachability::Unknown => (PartState::Unknown, "not checked".to_owned()),
        };
        let mut details = vec![reachability];
        match health.changed_definitions {
            None => details.push("not pinned".to_owned()),
            Some(_) if !compares_pins => details.push("its pins were not compared".to_owned()),
            Some(0) => details.push("pinned".to_owned()),
            Some(count) => {
                state = PartState::Fault;
                details.push(format!("definitions not as pinned: {count}"));
            }
        }
        if let Some(count) = health.processes {
            details.push(format!("processes: {count}"));
        }
        if settings.is_observing() {
            details.push("its rules are not enforced (mode: observe)".to_owned());
        }
        Self::new("server", &settings.name, state, details.join("; "))
    }

    fn of_issuer(issuer: &KeySet) -> Self {
        let (state, detail) = match (issuer.fetch_failure(), issuer.is_ready()) {
            (None, true) => (PartState::Ok, format!("keys: {}", issuer.keys().len())),
            (None, false) => (PartState::Unknown, "its keys are being fetched".to_owned()),
            (Some(cause), true) => (
                PartState::Fault,
                format!("its last good keys stay in use, since a fetch failed: {cause}"),
            ),
            (Some(cause), false) => (
                PartState::Fault,
                format!("its keys cannot be fetched: {cause}"),
            ),
        };
        Self::new("issuer", &issuer.config.name, state, detail)
    }
}

fn utc(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or_default())
}
