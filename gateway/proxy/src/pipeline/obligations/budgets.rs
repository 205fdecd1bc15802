//! Charging a call to its budgets.

use mcp_pep_state::budget::Reservation;
use mcp_pep_state::store::{Mode, Step};

use super::Fulfilment;
use crate::refusal::Refusal;

impl<'a> Fulfilment<'a> {
    fn reservation(&self) -> Reservation<'a> {
        let settings = &self.call.backend().settings;
        Reservation::new(
            &settings.name,
            &settings.policy,
            self.call.context.keys(),
            self.call.owner(),
            &self.obligations.charges,
        )
    }

    /// Refuses a call that does not fit its budgets, and charges nothing.
    pub(super) async fn check_budgets(&self) -> Result<(), Refusal> {
        let store = self.call.context.store();
        let reservation = self.reservation();
        match store.apply(reservation.steps(), Mode::Try).await? {
            Ok(()) => Ok(()),
            Err(index) => Err(reservation.error(store, index).await.into()),
        }
    }

    /// Charges the budgets and applies `other_steps`, both or neither. Returns false if one of
    /// those steps failed. `undo_other_steps` is applied if the call is never sent.
    pub(super) async fn charge_with(
        &mut self,
        other_steps: Vec<Step>,
        undo_other_steps: Vec<Step>,
    ) -> Result<bool, Refusal> {
        let context = self.call.context;
        let reservation = self.reservation();
        let other_count = other_steps.len();
        let mut steps = other_steps;
        steps.extend(reservation.steps());
        let undo = vec![reservation.refund_steps(), undo_other_steps];
        match self
            .reservations
            .take(&context.services().state, steps, undo)
            .await?
        {
            Ok(()) => Ok(true),
            Err(index) if index < other_count => Ok(false),
            Err(index) => Err(reservation
                .error(context.store(), index - other_count)
                .await
                .into()),
        }
    }
}
