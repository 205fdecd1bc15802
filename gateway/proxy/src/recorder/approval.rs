//! Telling a call's approvers how it ended.

use mcp_pep_audit::record::Outcome;
use mcp_pep_state::approval::Ending;

use super::CallRecorder;

impl CallRecorder {
    pub(crate) fn report_ending_to(&mut self, approval_id: &str) {
        self.approval_id = Some(approval_id.into());
    }

    /// The ending goes into the store, since the approver may read it on another replica. The
    /// call's response does not wait for that.
    #[cold]
    pub(super) fn save_ending(&self, approval_id: Box<str>, outcome: &Outcome) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        let state = self.services.state.clone();
        let ending = Ending::new(outcome);
        runtime.spawn(async move {
            if let Err(error) = ending.save(&state.store, &approval_id).await {
                tracing::warn!(%error, "the console will not show how an approved call ended");
            }
        });
    }
}
