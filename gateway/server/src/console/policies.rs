//! The policy in force at each server.

use serde::Serialize;

use super::{ConsoleError, Operator};

#[derive(Debug, Serialize)]
pub(super) struct PolicyView {
    pub(super) server: String,
    /// The SHA-256 of `text`, as audit records name it.
    pub(super) digest: String,
    pub(super) text: String,
}

impl Operator {
    pub(super) fn policies(&self) -> Result<Vec<PolicyView>, ConsoleError> {
        self.need_auditor()?;
        let snapshot = self.gateway.snapshot.load();
        let mut views: Vec<_> = (snapshot.servers.values())
            .map(|route| PolicyView {
                server: route.config.name.clone(),
                digest: route.config.policy_text.digest.clone(),
                text: route.config.policy_text.text.to_string(),
            })
            .collect();
        views.sort_by(|left, right| left.server.cmp(&right.server));
        Ok(views)
    }
}
