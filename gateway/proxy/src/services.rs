//! What every call uses, and what outlives a reload.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_pep_audit::writer::Trail;
use mcp_pep_auth::keys::Keys;
use mcp_pep_state::sync::SharedState;
use opentelemetry_sdk::trace::SdkTracer;
use tokio::sync::watch;

use crate::telemetry::ProxyMetrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Serving,
    /// Calls under way may finish.
    Draining,
    Stopped,
}

pub struct Services {
    pub keys: Arc<Keys>,
    pub trail: Arc<Trail>,
    pub state: Arc<SharedState>,
    /// A reload also wakes those who watch this.
    pub phase: watch::Sender<Phase>,
    pub(crate) metrics: ProxyMetrics,
    pub(crate) tracer: Option<SdkTracer>,
    /// How many calls may still write to the trail.
    pub(crate) open_recorders: AtomicUsize,
}

impl Services {
    pub fn new(
        keys: Arc<Keys>,
        trail: Arc<Trail>,
        state: Arc<SharedState>,
        metrics: ProxyMetrics,
        tracer: Option<SdkTracer>,
    ) -> Self {
        Self {
            keys,
            trail,
            state,
            phase: watch::Sender::new(Phase::Serving),
            metrics,
            tracer,
            open_recorders: AtomicUsize::new(0),
        }
    }

    pub fn current_phase(&self) -> Phase {
        *self.phase.borrow()
    }

    /// Whether any call has yet to record how it ended.
    pub fn has_open_calls(&self) -> bool {
        self.open_recorders.load(Ordering::Acquire) > 0
    }
}
