//! The handles in a call's arguments must have been issued to its caller.

use mcp_pep_policy::Denial;
use mcp_pep_state::ownership::expect_handle;
use mcp_pep_state::store::Mode;

use super::Fulfilment;
use crate::refusal::Refusal;

impl Fulfilment<'_> {
    pub(super) async fn check_handles(&self) -> Result<(), Refusal> {
        let used = &self.obligations.handles_used;
        // A call that only issues handles asks the store too: it must not run if they cannot be kept.
        if used.is_empty() && self.obligations.handles_issued.is_empty() {
            return Ok(());
        }
        let context = self.call.context;
        let steps = used
            .iter()
            .map(|(handle, value)| expect_handle(context.keys(), self.call.owner(), handle, value));
        let applied = context.store().apply(steps.collect(), Mode::Try).await?;
        if let Err(index) = applied
            && let Some((handle, _)) = used.get(index)
        {
            let message = format!(
                "That `{}` was not issued to you, or it has expired.",
                handle.name
            );
            return Err(Denial::Denied {
                rule: Some(handle.name.clone()),
                message: Some(message),
            }
            .into());
        }
        Ok(())
    }
}
