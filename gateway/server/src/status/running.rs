//! The status of a gateway that serves, from what it knows already.

use super::{PartState, PartStatus, utc};
use crate::gateway::{Gateway, LastReload};

impl Gateway {
    pub(crate) fn status(&self) -> Vec<PartStatus> {
        let snapshot = self.snapshot.load();
        let mut parts = vec![self.own_status(), self.reload_status()];
        let mut backends: Vec<_> = snapshot.backends().collect();
        backends.sort_unstable_by_key(|backend| &backend.settings.name);
        for backend in backends {
            let health = backend.health();
            parts.push(PartStatus::of_server(&backend.settings, &health, true));
        }
        for issuer in &snapshot.issuers {
            parts.push(PartStatus::of_issuer(issuer));
        }
        parts.extend([self.store_status(), self.trail_status()]);
        parts
    }

    fn own_status(&self) -> PartStatus {
        let (state, readiness) = match self.not_ready_reason() {
            None => (PartState::Ok, "ready".to_owned()),
            Some(reason) => (PartState::Fault, format!("not ready: {reason}")),
        };
        let version = env!("CARGO_PKG_VERSION");
        let started = utc(self.started);
        let detail = format!("{readiness}; version {version}; started {started}");
        PartStatus::new("gateway", &self.bound.to_string(), state, detail)
    }

    /// A load's error is left to the log, since it may quote the files.
    fn reload_status(&self) -> PartStatus {
        let last_reload = *self.last_reload.lock();
        let mut detail = match last_reload {
            None => "none since the start".to_owned(),
            Some(LastReload { at, succeeded }) if succeeded => format!("succeeded at {}", utc(at)),
            Some(LastReload { at, .. }) => {
                let detail = format!("failed at {}; the log says why", utc(at));
                return PartStatus::new("reload", "", PartState::Fault, detail);
            }
        };
        if self.metrics.last_reload_ok.get() == 1 {
            return PartStatus::new("reload", "", PartState::Ok, detail);
        }
        match self.metrics.broken_teams.get() {
            0 => detail.push_str("; the files have changes that wait for a reload or a restart"),
            count => detail.push_str(&format!("; teams' files that do not load: {count}")),
        }
        PartStatus::new("reload", "", PartState::Fault, detail)
    }

    fn store_status(&self) -> PartStatus {
        let shared_state = &self.services.state;
        let gauges = shared_state.metrics();
        let (state, detail) = if gauges.up.get() == 0 {
            (
                PartState::Fault,
                "it does not answer, or cannot be used; the log says why",
            )
        } else if gauges.lost.get() == 1 {
            (
                PartState::Fault,
                "it has lost its data; restore it, or run `mcp-pep store accept-loss`",
            )
        } else if gauges.durable.get() == 0 {
            (
                PartState::Fault,
                "it has neither a replica nor an append-only file, so a restart would empty it",
            )
        } else {
            (PartState::Ok, "it answers")
        };
        let is_redis = shared_state.store.is_shared();
        let name = if is_redis { "redis" } else { "sqlite" };
        PartStatus::new("store", name, state, detail)
    }

    fn trail_status(&self) -> PartStatus {
        let trail = &self.services.trail;
        let (state, condition) = if trail.is_healthy() {
            (PartState::Ok, "writable")
        } else {
            (PartState::Fault, "it cannot be written")
        };
        let detail = format!("{condition}; last record: {}", trail.last_written_seq());
        PartStatus::new("trail", "", state, detail)
    }
}
