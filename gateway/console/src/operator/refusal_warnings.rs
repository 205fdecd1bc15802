//! Finding what would refuse a pending call even after it is approved.

use jiff::Timestamp;
use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::{Charge, Policy, SavedCall};
use mcp_pep_state::approval::Request;
use mcp_pep_state::budget::Reservation;
use mcp_pep_state::error::LimitError;
use mcp_pep_state::store::Mode;

use super::Operator;

impl Operator {
    /// Tries the call against the blocks, the policy and the budgets as they are now.
    pub(super) async fn refusal_warnings(
        &self,
        request: &Request,
        call: &SavedCall,
        arguments: &str,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.services.state.is_blocked(&call.caller) == Ok(true) {
            warnings.push("Its agent or its user is blocked.".to_owned());
        }
        let Some(policy) = self.services.policy_of(&request.server) else {
            warnings.push("Its server is no longer configured.".to_owned());
            return warnings;
        };
        let obligations = match call.decide(&policy, arguments, Timestamp::now()) {
            Ok(obligations) => obligations,
            Err(denial) => {
                warnings.push(match denial.rule() {
                    Some(rule) => format!("The policy now refuses it, under the rule {rule}."),
                    None => "The policy no longer allows it.".to_owned(),
                });
                return warnings;
            }
        };
        for approval in &obligations.approvals {
            if !request.rules.contains(&approval.rule) {
                warnings.push(format!(
                    "The rule {} now requires approval too, so its agent will have to ask again.",
                    approval.rule
                ));
            }
        }
        if !obligations.charges.is_empty() {
            let charges = &obligations.charges;
            warnings.extend(self.budget_warning(request, call, &policy, charges).await);
        }
        warnings
    }

    async fn budget_warning(
        &self,
        request: &Request,
        call: &SavedCall,
        policy: &Policy,
        charges: &[Charge],
    ) -> Option<String> {
        let owner = Owner::of(&request.server, &call.caller);
        let reservation = Reservation::new(&request.server, policy, self.keys(), &owner, charges);
        let error = match self.store().apply(reservation.steps(), Mode::Try).await {
            Ok(Ok(())) => return None,
            Ok(Err(index)) => reservation.error(self.store(), index).await,
            Err(error) => error.into(),
        };
        Some(match error {
            LimitError::BudgetExhausted {
                budget, remaining, ..
            } => format!("It does not fit the budget {budget}, which has {remaining} left."),
            LimitError::RateLimited { limit, .. } => {
                format!("Its caller has too many accounts in the budget {limit}.")
            }
            LimitError::Denied(denial) => denial.message().into_owned(),
            LimitError::Store(error) => format!("The gateway {error}."),
        })
    }
}
