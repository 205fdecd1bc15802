//! The registry of all metrics, and those of the gateway as a whole.

use mcp_pep_auth::issuer::KeyFetchMetrics;
use mcp_pep_common::health::{Reachability, ServerHealth};
use mcp_pep_common::metrics::{LabelSet, label_set, register, result_label};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(crate) struct Metrics {
    registry: Registry,
    reloads: Family<LabelSet, Counter>,
    policies: Family<LabelSet, Gauge>,
    pub(crate) observing: Family<LabelSet, Gauge>,
    /// Each scrape fills these anew, so scrapes take turns.
    servers: Mutex<ServerGauges>,
    pub(crate) key_fetches: KeyFetchMetrics,
    pub(crate) last_reload_ok: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) audit_healthy: Gauge,
    pub(crate) audit_head: Gauge,
    pub(crate) ready: Gauge,
    pub(crate) broken_teams: Gauge,
    pub(crate) evicted_connections: Counter,
    pub(crate) refused_connections: Counter,
}

struct ServerGauges {
    up: Family<LabelSet, Gauge>,
    processes: Family<LabelSet, Gauge>,
}

impl ServerGauges {
    fn register(registry: &mut Registry) -> Self {
        Self {
            up: register(
                registry,
                "mcp_pep_server_up",
                "0 while a server fails its health check",
                Family::default(),
            ),
            processes: register(
                registry,
                "mcp_pep_server_processes",
                "A stdio server's processes that serve callers",
                Family::default(),
            ),
        }
    }

    fn replace<'a>(&self, servers: impl Iterator<Item = (&'a str, ServerHealth)>) {
        self.up.clear();
        self.processes.clear();
        for (server, health) in servers {
            let labels = label_set([("server", Some(server))]);
            if health.reachability != Reachability::Unknown {
                let is_up = health.reachability == Reachability::Up;
                self.up.get_or_create(&labels).set(is_up.into());
            }
            if let Some(count) = health.processes {
                self.processes.get_or_create(&labels).set(count as i64);
            }
        }
    }
}

impl Metrics {
    /// `registry` has the metrics of the other parts already.
    pub(crate) fn new(mut registry: Registry) -> Self {
        let all = &mut registry;
        register(
            all,
            "mcp_pep_log_lines_dropped",
            "Log lines that nobody read in time",
            super::log::DROPPED_LINES.clone(),
        );
        Self {
            servers: ServerGauges::register(all).into(),
            key_fetches: KeyFetchMetrics::register(all),
            reloads: register(
                all,
                "mcp_pep_reloads",
                "Reloads of the configuration",
                Family::default(),
            ),
            policies: register(
                all,
                "mcp_pep_policy",
                "The digest of each server's policy in force",
                Family::default(),
            ),
            observing: register(
                all,
                "mcp_pep_observing",
                "1 for each server whose rules are not enforced",
                Family::default(),
            ),
            last_reload_ok: register(
                all,
                "mcp_pep_last_reload_ok",
                "0 while the files differ from what is in force",
                Gauge::default(),
            ),
            connections: register(
                all,
                "mcp_pep_open_connections",
                "Clients' open connections",
                Gauge::default(),
            ),
            audit_healthy: register(
                all,
                "mcp_pep_audit_healthy",
                "0 while the audit trail cannot be written",
                Gauge::default(),
            ),
            audit_head: register(
                all,
                "mcp_pep_audit_last_record",
                "The number of the last audit record written",
                Gauge::default(),
            ),
            ready: register(
                all,
                "mcp_pep_ready",
                "1 while /readyz answers 200",
                Gauge::default(),
            ),
            evicted_connections: register(
                all,
                "mcp_pep_evicted_connections",
                "Connections closed to make room for new ones",
                Counter::default(),
            ),
            refused_connections: register(
                all,
                "mcp_pep_refused_connections",
                "Connections for which there was no room",
                Counter::default(),
            ),
            broken_teams: register(
                all,
                "mcp_pep_broken_team_files",
                "Files in servers_dir that did not load",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub(crate) fn reload(&self, succeeded: bool) {
        let labels = label_set([("result", Some(result_label(succeeded)))]);
        self.reloads.get_or_create(&labels).inc();
    }

    pub(crate) fn policies_in_force<'a>(&self, digests: impl Iterator<Item = (&'a str, &'a str)>) {
        self.policies.clear();
        for (server, digest) in digests {
            self.policies
                .get_or_create(&label_set([
                    ("server", Some(server)),
                    ("digest", Some(digest)),
                ]))
                .set(1);
        }
    }

    pub(crate) fn render<'a>(
        &self,
        servers: impl Iterator<Item = (&'a str, ServerHealth)>,
    ) -> String {
        let gauges = self.servers.lock();
        gauges.replace(servers);
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry).ok();
        text
    }
}
