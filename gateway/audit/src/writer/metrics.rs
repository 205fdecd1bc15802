//! The metrics that the trail keeps up to date itself.

use mcp_pep_common::metrics::register;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub struct AuditMetrics {
    pub(super) free_bytes: Gauge,
    pub(super) files_displaced: Counter,
}

impl AuditMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            free_bytes: register(
                registry,
                "mcp_pep_audit_free_bytes",
                "Free space on the audit trail's disk",
                Gauge::default(),
            ),
            files_displaced: register(
                registry,
                "mcp_pep_audit_files_displaced",
                "Times that another program moved, removed or truncated the open audit file",
                Counter::default(),
            ),
        }
    }
}
