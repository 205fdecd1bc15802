//! The policy in force at each server.

use serde::Serialize;

use super::Operator;
use crate::error::ConsoleError;

#[derive(Debug, Serialize)]
pub(crate) struct PolicyView {
    pub(crate) server: String,
    /// The SHA-256 of `text`, as audit records name it.
    pub(crate) digest: String,
    pub(crate) text: String,
}

impl Operator {
    pub(crate) fn policies(&self) -> Result<Vec<PolicyView>, ConsoleError> {
        self.require_auditor()?;
        let mut views = Vec::new();
        for server in self.services.servers.load().iter() {
            views.push(PolicyView {
                server: server.name.clone(),
                digest: server.policy_text.digest.clone(),
                text: server.policy_text.text.to_string(),
            });
        }
        views.sort_by(|left, right| left.server.cmp(&right.server));
        Ok(views)
    }
}
