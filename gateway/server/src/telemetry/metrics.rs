//! Prometheus metrics. Every label comes from the configuration or from a fixed set.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

const OPERATION_BUCKETS: [f64; 14] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
];
const OVERHEAD_BUCKETS: [f64; 10] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0,
];

type LabelSet = Vec<(&'static str, String)>;
type Histograms = Family<LabelSet, Histogram, fn() -> Histogram>;

/// What one operation is counted under.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Labels<'a> {
    pub(crate) server: &'a str,
    pub(crate) method: &'static str,
    /// The policy's own name or glob for the tool.
    pub(crate) tool: Option<&'a str>,
    pub(crate) error: Option<&'static str>,
}

pub(crate) struct Timings {
    pub(crate) whole: Duration,
    /// How long after its start the call went upstream, if it did.
    pub(crate) until_sent: Option<Duration>,
}

/// Series by the hash of their labels, so that a call builds no label set.
struct Handles<T> {
    hasher: foldhash::quality::RandomState,
    known: RwLock<HashMap<u64, T>>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self {
            hasher: Default::default(),
            known: RwLock::default(),
        }
    }
}

impl<T> Handles<T> {
    fn with(&self, labels: impl Hash, find: impl FnOnce() -> T, update: impl FnOnce(&T)) {
        let key = self.hasher.hash_one(labels);
        if let Some(handle) = self.known.read().get(&key) {
            return update(handle);
        }
        update(self.known.write().entry(key).or_insert_with(find));
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    server_duration: Histograms,
    client_duration: Histograms,
    overhead: Histograms,
    operations: Handles<(Histogram, Option<(Histogram, Histogram)>)>,
    decisions: Family<LabelSet, Counter>,
    decision_handles: Handles<Counter>,
    key_fetches: Family<LabelSet, Counter>,
    reloads: Family<LabelSet, Counter>,
    policies: Family<LabelSet, Gauge>,
    pub(crate) last_reload_ok: Gauge,
    pub(crate) open_streams: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) audit_healthy: Gauge,
    pub(crate) audit_head: Gauge,
    pub(crate) ready: Gauge,
    pub(crate) broken_teams: Gauge,
    changed_definitions: Family<LabelSet, Counter>,
    pub(crate) store_up: Gauge,
    pub(crate) store_lost: Gauge,
    pub(crate) audit_free_bytes: Gauge,
    pub(crate) audit_files_displaced: Counter,
    pub(crate) evicted_connections: Counter,
    pub(crate) refused_connections: Counter,
}

fn label_set<const N: usize>(pairs: [(&'static str, Option<&str>); N]) -> LabelSet {
    pairs
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.to_owned())))
        .collect()
}

fn result(succeeded: bool) -> Option<&'static str> {
    Some(if succeeded { "ok" } else { "error" })
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::default();
        let all = &mut registry;
        add(
            all,
            "mcp_pep_log_lines_dropped",
            "Log lines that nobody read in time",
            super::log::DROPPED_LINES.clone(),
        );
        let operations = || Histograms::new_with_constructor(|| Histogram::new(OPERATION_BUCKETS));
        let overhead = Histograms::new_with_constructor(|| Histogram::new(OVERHEAD_BUCKETS));
        Self {
            server_duration: add(
                all,
                "mcp_server_operation_duration_seconds",
                "Time from a request to the end of its answer",
                operations(),
            ),
            client_duration: add(
                all,
                "mcp_client_operation_duration_seconds",
                "Time spent waiting for the upstream",
                operations(),
            ),
            overhead: add(
                all,
                "mcp_pep_overhead_seconds",
                "Time from a request's head to its forwarding",
                overhead,
            ),
            decisions: add(
                all,
                "mcp_pep_decisions",
                "Decisions by server, rule and reason",
                Family::default(),
            ),
            key_fetches: add(
                all,
                "mcp_pep_key_fetches",
                "Fetches of an issuer's key set",
                Family::default(),
            ),
            reloads: add(
                all,
                "mcp_pep_reloads",
                "Reloads of the configuration",
                Family::default(),
            ),
            policies: add(
                all,
                "mcp_pep_policy",
                "The digest of each server's policy in force",
                Family::default(),
            ),
            last_reload_ok: add(
                all,
                "mcp_pep_last_reload_ok",
                "0 while the files differ from what is in force",
                Gauge::default(),
            ),
            open_streams: add(
                all,
                "mcp_pep_open_streams",
                "Event streams being relayed",
                Gauge::default(),
            ),
            connections: add(
                all,
                "mcp_pep_open_connections",
                "Clients' open connections",
                Gauge::default(),
            ),
            audit_healthy: add(
                all,
                "mcp_pep_audit_healthy",
                "0 while the audit trail cannot be written",
                Gauge::default(),
            ),
            audit_head: add(
                all,
                "mcp_pep_audit_last_record",
                "The number of the last audit record written",
                Gauge::default(),
            ),
            ready: add(
                all,
                "mcp_pep_ready",
                "1 while /readyz answers 200",
                Gauge::default(),
            ),
            store_up: add(
                all,
                "mcp_pep_store_up",
                "0 while the store does not answer",
                Gauge::default(),
            ),
            store_lost: add(
                all,
                "mcp_pep_store_lost",
                "1 from a loss of the store's data until an admin accepts it",
                Gauge::default(),
            ),
            audit_free_bytes: add(
                all,
                "mcp_pep_audit_free_bytes",
                "Free space on the audit trail's disk",
                Gauge::default(),
            ),
            audit_files_displaced: add(
                all,
                "mcp_pep_audit_files_displaced",
                "Times that another program moved, removed or truncated the open audit file",
                Counter::default(),
            ),
            evicted_connections: add(
                all,
                "mcp_pep_evicted_connections",
                "Connections closed to make room for new ones",
                Counter::default(),
            ),
            refused_connections: add(
                all,
                "mcp_pep_refused_connections",
                "Connections for which there was no room",
                Counter::default(),
            ),
            broken_teams: add(
                all,
                "mcp_pep_broken_team_files",
                "Files in servers_dir that did not load",
                Gauge::default(),
            ),
            changed_definitions: add(
                all,
                "mcp_pep_changed_definitions",
                "Definitions found new or changed since they were pinned",
                Family::default(),
            ),
            operations: Handles::default(),
            decision_handles: Handles::default(),
            registry,
        }
    }

    pub(crate) fn decision(&self, server: &str, reason: Option<&'static str>, rule: Option<&str>) {
        let decision = Some(if reason.is_some() { "deny" } else { "allow" });
        let labels = || {
            label_set([
                ("server", Some(server)),
                ("decision", decision),
                ("reason", reason),
                ("rule", rule),
            ])
        };
        let find = || self.decisions.get_or_create_owned(&labels());
        self.decision_handles
            .with((server, reason, rule), find, |counter| _ = counter.inc());
    }

    pub(crate) fn operation(&self, labels: Labels<'_>, timings: &Timings) {
        let find = || {
            let Labels {
                server,
                method,
                tool,
                error,
            } = labels;
            let all = label_set([
                ("server", Some(server)),
                ("mcp_method_name", Some(method)),
                ("gen_ai_tool_name", tool),
                ("error_type", error),
            ]);
            let forwarded = |_| {
                (
                    self.client_duration.get_or_create_owned(&all),
                    self.overhead
                        .get_or_create_owned(&label_set([("server", Some(server))])),
                )
            };
            (
                self.server_duration.get_or_create_owned(&all),
                timings.until_sent.map(forwarded),
            )
        };
        self.operations.with(
            (labels, timings.until_sent.is_some()),
            find,
            |(whole, forwarded)| {
                whole.observe(timings.whole.as_secs_f64());
                if let Some(((upstream, overhead), until_sent)) =
                    forwarded.as_ref().zip(timings.until_sent)
                {
                    upstream.observe(timings.whole.saturating_sub(until_sent).as_secs_f64());
                    overhead.observe(until_sent.as_secs_f64());
                }
            },
        );
    }

    pub(crate) fn key_fetch(&self, issuer: &str, succeeded: bool) {
        self.key_fetches
            .get_or_create(&label_set([
                ("issuer", Some(issuer)),
                ("result", result(succeeded)),
            ]))
            .inc();
    }

    pub(crate) fn definition_changed(&self, server: &str, kind: &'static str) {
        self.changed_definitions
            .get_or_create(&label_set([("server", Some(server)), ("kind", Some(kind))]))
            .inc();
    }

    pub(crate) fn reload(&self, succeeded: bool) {
        self.reloads
            .get_or_create(&label_set([("result", result(succeeded))]))
            .inc();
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

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry).ok();
        text
    }
}
