//! Metric registration and labels.

use mcp_pep_common::metrics::{LabelSet, label_set, register, result_label};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

#[test]
fn a_registered_metric_is_exported_without_its_absent_labels() {
    let mut registry = Registry::default();
    let calls: Family<LabelSet, Counter> =
        register(&mut registry, "calls", "Calls", Family::default());
    let labels = label_set([("team", None), ("result", Some(result_label(false)))]);
    calls.get_or_create(&labels).inc();

    let mut text = String::new();
    encode(&mut text, &registry).unwrap();
    assert!(text.contains(r#"calls_total{result="error"} 1"#), "{text}");
}
