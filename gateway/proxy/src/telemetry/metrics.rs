//! The metrics of calls. Every label comes from the configuration or from a fixed set.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::HashMap;
use mcp_pep_common::metrics::{LabelSet, label_set, register};
use mcp_pep_policy::{Act, Answer};
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const OPERATION_BUCKETS: [f64; 14] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
];

const OVERHEAD_BUCKETS: [f64; 10] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0,
];

const AUTHORIZER_BUCKETS: [f64; 10] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.0, 5.0];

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

/// Series by the hash of their labels, so that a call builds no label set. This saves 4.3% of a
/// small call's instructions.
struct SeriesCache<T> {
    hasher: foldhash::quality::RandomState,
    by_hash: RwLock<HashMap<u64, T>>,
}

impl<T> Default for SeriesCache<T> {
    fn default() -> Self {
        Self {
            hasher: Default::default(),
            by_hash: RwLock::default(),
        }
    }
}

impl<T> SeriesCache<T> {
    /// Calls `update` on the series with these labels. `create` makes it the first time.
    fn with(&self, labels: impl Hash, create: impl FnOnce() -> T, update: impl FnOnce(&T)) {
        let key = self.hasher.hash_one(labels);
        if let Some(series) = self.by_hash.read().get(&key) {
            return update(series);
        }
        update(self.by_hash.write().entry(key).or_insert_with(create));
    }
}

pub struct ProxyMetrics {
    server_duration: Histograms,
    client_duration: Histograms,
    overhead: Histograms,
    operation_series: SeriesCache<OperationSeries>,
    decisions: Family<LabelSet, Counter>,
    decision_series: SeriesCache<Counter>,
    observed_decisions: Family<LabelSet, Counter>,
    changed_definitions: Family<LabelSet, Counter>,
    result_acts: Family<LabelSet, Counter>,
    result_act_series: SeriesCache<Counter>,
    labels_given: Family<LabelSet, Counter>,
    authorizer_duration: Histograms,
    pub(crate) open_streams: Gauge,
}

struct OperationSeries {
    whole: Histogram,
    /// Only calls that were sent have these.
    forwarded: Option<ForwardedSeries>,
}

struct ForwardedSeries {
    /// The time at the upstream.
    upstream: Histogram,
    /// The time before the call was sent.
    overhead: Histogram,
}

impl ProxyMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(OPERATION_BUCKETS));
        let overhead = Histograms::new_with_constructor(|| Histogram::new(OVERHEAD_BUCKETS));
        Self {
            server_duration: register(
                registry,
                "mcp_server_operation_duration_seconds",
                "Time from a request to the end of its answer",
                histograms(),
            ),
            client_duration: register(
                registry,
                "mcp_client_operation_duration_seconds",
                "Time spent waiting for the upstream",
                histograms(),
            ),
            overhead: register(
                registry,
                "mcp_pep_overhead_seconds",
                "Time from a request's head to its forwarding",
                overhead,
            ),
            decisions: register(
                registry,
                "mcp_pep_decisions",
                "Decisions by server, rule and reason",
                Family::default(),
            ),
            observed_decisions: register(
                registry,
                "mcp_pep_observed_decisions",
                "What the rules of a server in observe mode would have decided",
                Family::default(),
            ),
            open_streams: register(
                registry,
                "mcp_pep_open_streams",
                "Event streams being relayed",
                Gauge::default(),
            ),
            changed_definitions: register(
                registry,
                "mcp_pep_changed_definitions",
                "Definitions found new or changed since they were pinned",
                Family::default(),
            ),
            result_acts: register(
                registry,
                "mcp_pep_result_actions",
                "What the entries under `results` did, by server, entry, action and detector",
                Family::default(),
            ),
            labels_given: register(
                registry,
                "mcp_pep_labels_given",
                "Calls that gave a label, by server and label",
                Family::default(),
            ),
            authorizer_duration: register(
                registry,
                "mcp_pep_authorizer_duration_seconds",
                "Time spent waiting for an authorizer, by its name and its answer",
                Histograms::new_with_constructor(|| Histogram::new(AUTHORIZER_BUCKETS)),
            ),
            operation_series: SeriesCache::default(),
            decision_series: SeriesCache::default(),
            result_act_series: SeriesCache::default(),
        }
    }

    /// Counts a decision. One with no `reason` is an allow.
    pub(crate) fn decision(&self, server: &str, reason: Option<&'static str>, rule: Option<&str>) {
        let create = || {
            let decision = if reason.is_some() { "deny" } else { "allow" };
            let labels = label_set([
                ("server", Some(server)),
                ("decision", Some(decision)),
                ("reason", reason),
                ("rule", rule),
            ]);
            self.decisions.get_or_create_owned(&labels)
        };
        self.decision_series
            .with((server, reason, rule), create, |counter| {
                counter.inc();
            });
    }

    pub(crate) fn observed_decision(&self, server: &str, decision: &str, rule: Option<&str>) {
        let labels = label_set([
            ("server", Some(server)),
            ("decision", Some(decision)),
            ("rule", rule),
        ]);
        self.observed_decisions.get_or_create(&labels).inc();
    }

    pub(crate) fn operation(&self, labels: Labels<'_>, timings: &Timings) {
        let was_sent = timings.until_sent.is_some();
        let create = || self.create_operation_series(labels, was_sent);
        self.operation_series
            .with((labels, was_sent), create, |series| {
                series.whole.observe(timings.whole.as_secs_f64());
                if let Some(ForwardedSeries { upstream, overhead }) = &series.forwarded
                    && let Some(until_sent) = timings.until_sent
                {
                    upstream.observe(timings.whole.saturating_sub(until_sent).as_secs_f64());
                    overhead.observe(until_sent.as_secs_f64());
                }
            });
    }

    fn create_operation_series(&self, labels: Labels<'_>, was_sent: bool) -> OperationSeries {
        let server = ("server", Some(labels.server));
        let all = label_set([
            server,
            ("mcp_method_name", Some(labels.method)),
            ("gen_ai_tool_name", labels.tool),
            ("error_type", labels.error),
        ]);
        let forwarded = was_sent.then(|| ForwardedSeries {
            upstream: self.client_duration.get_or_create_owned(&all),
            overhead: self.overhead.get_or_create_owned(&label_set([server])),
        });
        OperationSeries {
            whole: self.server_duration.get_or_create_owned(&all),
            forwarded,
        }
    }

    pub(crate) fn result_act(&self, server: &str, act: &Act) {
        let labels = [
            ("server", Some(server)),
            ("entry", Some(act.entry.as_str())),
            ("action", Some(act.action)),
            ("detector", act.detector.as_deref()),
        ];
        let create = || self.result_acts.get_or_create_owned(&label_set(labels));
        self.result_act_series
            .with(labels.map(|(_, value)| value), create, |counter| {
                counter.inc_by(act.count);
            });
    }

    pub(crate) fn label_given(&self, server: &str, label: &str) {
        let labels = label_set([("server", Some(server)), ("label", Some(label))]);
        self.labels_given.get_or_create(&labels).inc();
    }

    pub(crate) fn authorizer_answer(&self, authorizer: &str, answer: Answer, waited: Duration) {
        let labels = label_set([
            ("authorizer", Some(authorizer)),
            ("answer", Some(answer.name())),
        ]);
        self.authorizer_duration
            .get_or_create(&labels)
            .observe(waited.as_secs_f64());
    }

    pub(crate) fn definition_changed(&self, server: &str, kind: &'static str) {
        self.changed_definitions
            .get_or_create(&label_set([("server", Some(server)), ("kind", Some(kind))]))
            .inc();
    }
}
