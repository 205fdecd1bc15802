//! The metric of key fetches.

use mcp_pep_common::metrics::{LabelSet, label_set, register, result_label};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

/// Counts the fetches of key sets, by issuer and result.
#[derive(Clone, Default)]
pub struct KeyFetchMetrics(Family<LabelSet, Counter>);

impl KeyFetchMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self(register(
            registry,
            "mcp_pep_key_fetches",
            "Fetches of an issuer's key set",
            Family::default(),
        ))
    }

    pub(super) fn count(&self, issuer: &str, succeeded: bool) {
        let labels = label_set([
            ("issuer", Some(issuer)),
            ("result", Some(result_label(succeeded))),
        ]);
        self.0.get_or_create(&labels).inc();
    }
}
