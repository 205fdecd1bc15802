//! What anyone who is signed in may see of themselves.

use super::{Coverage, DecisionRow, LabelFilter, LabelView, Operator, Search};
use crate::error::ConsoleError;
use crate::settings::EndpointSummary;

pub(crate) struct OwnActivity<'a> {
    /// The endpoints that take tokens of this person's issuer.
    pub(crate) endpoints: Vec<&'a EndpointSummary>,
    /// The labels, or why they cannot be read. The calls are shown even while the store is down.
    pub(crate) labels: Result<Vec<LabelView>, ConsoleError>,
    pub(crate) rows: Vec<DecisionRow>,
    pub(crate) coverage: Coverage,
}

impl Operator {
    pub(crate) async fn own_activity(
        &self,
        search: &Search,
    ) -> Result<OwnActivity<'_>, ConsoleError> {
        let mut endpoints: Vec<_> = self.console.context.endpoints.iter().collect();
        endpoints.retain(|endpoint| endpoint.issuers.iter().any(|name| name == self.issuer()));
        endpoints.sort_by_key(|endpoint| &endpoint.name);
        let (rows, coverage) = self.own_decisions(search).await?;
        Ok(OwnActivity {
            endpoints,
            labels: self.labels(&LabelFilter::default()).await,
            rows,
            coverage,
        })
    }
}
