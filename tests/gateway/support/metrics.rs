//! Reads a gateway's Prometheus metrics.

use super::GatewayProcess;

pub async fn scrape_metrics(gateway: &GatewayProcess) -> String {
    gateway.get_admin("/metrics").await.body
}

/// Sums the series that have this name and these labels. Returns `None` if there are none.
pub fn metric(scraped: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let mut sum = None;
    for line in scraped.lines() {
        let Some((series, value)) = line.rsplit_once(' ') else {
            continue;
        };
        let has_name = series.split('{').next() == Some(name);
        let has_labels = labels
            .iter()
            .all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")));
        if has_name && has_labels {
            let value: f64 = value.parse().unwrap();
            sum = Some(sum.unwrap_or(0.0) + value);
        }
    }
    sum
}
