//! Reads a gateway's Prometheus metrics.

use super::GatewayProcess;

pub async fn scrape_metrics(gateway: &GatewayProcess) -> String {
    gateway.get_admin("/metrics").await.body
}

/// The sum of the series that have this name and these labels, if there are any.
pub fn metric(scraped: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let is_wanted = |series: &str| {
        series.split('{').next() == Some(name)
            && labels
                .iter()
                .all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
    };
    let samples = scraped
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .filter(|(series, _)| is_wanted(series));
    samples
        .map(|(_, value)| value.parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}
