//! Who approved a lock file, and when.

use clap::Args;
use jiff::Timestamp;
use mcp_pep_policy::pins::Pins;

#[derive(Args)]
pub(in crate::authoring) struct Approver {
    /// The approver's name, for the lock file and the audit trail [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Approver {
    pub(in crate::authoring) fn sign(&self, pins: &mut Pins) {
        let login = || {
            ["SUDO_USER", "USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
        };
        pins.approved_by = self
            .by
            .clone()
            .or_else(login)
            .unwrap_or_else(|| "unknown".into());
        // Findings belong to the file's digest, so two approvals in one second must not be equal.
        pins.approved_at = format!("{:.3}", Timestamp::now());
    }
}
