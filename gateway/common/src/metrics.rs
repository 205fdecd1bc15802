//! Registering Prometheus metrics.

use prometheus_client::registry::{Metric, Registry};

/// The names and values of one series' labels.
pub type LabelSet = Vec<(&'static str, String)>;

/// Adds `metric` to the registry, and returns a handle to it.
pub fn register<M: Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// Builds a label set. A label whose value is `None` is left out.
pub fn label_set<const N: usize>(pairs: [(&'static str, Option<&str>); N]) -> LabelSet {
    let mut labels = LabelSet::new();
    for (name, value) in pairs {
        if let Some(value) = value {
            labels.push((name, value.to_owned()));
        }
    }
    labels
}

/// The value of a `result` label.
pub fn result_label(succeeded: bool) -> &'static str {
    if succeeded { "ok" } else { "error" }
}
