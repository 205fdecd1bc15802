//! A label as people are shown it.

use mcp_pep_state::history::{LabelSource, StoredLabel};
use mcp_pep_state::store::as_rfc3339;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct LabelView {
    pub(crate) name: String,
    /// What narrows the label within the person. The store has only a hash of the values.
    pub(crate) per: Vec<String>,
    /// The call that last gave the label. Its members are empty if the store's entry is damaged.
    #[serde(flatten)]
    pub(crate) given_by: LabelSource,
    pub(crate) expires: String,
}

impl From<&StoredLabel> for LabelView {
    fn from(label: &StoredLabel) -> Self {
        Self {
            name: label.name.clone(),
            per: label.per.clone(),
            given_by: label.given_by.clone(),
            expires: as_rfc3339(label.expires),
        }
    }
}
