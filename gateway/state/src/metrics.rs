//! The store's metrics.

use mcp_pep_common::metrics::register;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The gauges that each sync with the store sets.
#[derive(Clone, Default)]
pub struct StoreMetrics {
    pub up: Gauge,
    pub lost: Gauge,
    pub durable: Gauge,
}

impl StoreMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            up: register(
                registry,
                "mcp_pep_store_up",
                "0 while the store does not answer",
                Gauge::default(),
            ),
            durable: register(
                registry,
                "mcp_pep_store_durable",
                "0 while a Redis that is not volatile has neither a replica nor an append-only file",
                Gauge::default(),
            ),
            lost: register(
                registry,
                "mcp_pep_store_lost",
                "1 from a loss of the store's data until an admin accepts it",
                Gauge::default(),
            ),
        }
    }
}
