//! Resetting budgets' accounts.

use mcp_pep_audit::record::{ActionRecord, Text};
use mcp_pep_state::budget::{Account, ListedAccount};
use mcp_pep_state::store::Action;

use super::action::{AdminAction, AdminActionKind};
use super::{AccountFilter, BudgetView, Operator, Paged};
use crate::error::ConsoleError;

const RESETS_PER_WRITE: usize = 100;

pub(crate) struct ResetSummary {
    pub(crate) count: usize,
    /// The first of the accounts, as they were.
    pub(crate) first: Vec<BudgetView>,
}

impl Operator {
    pub(crate) async fn reset_budgets(
        &self,
        filter: &AccountFilter,
        reason: &str,
    ) -> Result<ResetSummary, ConsoleError> {
        self.require_admin()?;
        let filter = filter.as_stored(self.keys());
        let Some(budget) = &filter.budget else {
            return Err(ConsoleError::bad_request("Name the budget to reset."));
        };
        let page = self.accounts(&filter, None).await?;
        if page.items.is_empty() {
            return Err(ConsoleError::not_found(
                "Nothing has been spent under that budget and key.",
            ));
        }
        let first = self.budget_views(&page.items).await?;

        let selection = reset_record(filter.server.as_deref(), budget, filter.key.clone());
        let action = self
            .begin_action(AdminActionKind::BudgetReset, reason, &selection)
            .await?;
        let mut count = 0;
        match self.reset_all(&action, &filter, page, &mut count).await {
            Ok(()) => Ok(ResetSummary { count, first }),
            Err(error) if count == 0 => Err(error),
            Err(ConsoleError { status, message }) => Err(ConsoleError::new(
                status,
                format!("{count} accounts were reset, and then it stopped. {message}"),
            )),
        }
    }

    /// Resets the accounts of `page` and of all later pages. `count` grows with each write, so that
    /// it is right after an error too.
    async fn reset_all(
        &self,
        action: &AdminAction<'_>,
        filter: &AccountFilter,
        mut page: Paged<ListedAccount>,
        count: &mut usize,
    ) -> Result<(), ConsoleError> {
        let is_whole_budget = filter.key.is_empty() && !filter.exact;
        loop {
            for batch in page.items.chunks(RESETS_PER_WRITE) {
                reset_batch(action, batch, is_whole_budget).await?;
                *count += batch.len();
            }
            let Some(next) = page.next else {
                return Ok(());
            };
            page = match self.accounts(filter, Some(&next)).await {
                Ok(page) => page,
                Err(error) => {
                    action
                        .fail("the rest of the accounts could not be read")
                        .await;
                    return Err(error);
                }
            };
        }
    }
}

async fn reset_batch(
    action: &AdminAction<'_>,
    batch: &[ListedAccount],
    is_whole_budget: bool,
) -> Result<(), ConsoleError> {
    let mut steps = Vec::new();
    let mut records = Vec::new();
    for ListedAccount { account, .. } in batch {
        steps.extend(account.reset_steps());
        records.push(reset_record(
            Some(&account.server),
            &account.budget,
            account.key.clone(),
        ));
    }
    if is_whole_budget {
        // With all of its accounts gone, a budget can start again under another keys file.
        for ListedAccount { account, .. } in batch {
            let space = Account::keys_space(&account.server, &account.budget);
            steps.push(Action::Clear.at(space, ""));
        }
    }
    action.apply(steps, records).await?;
    Ok(())
}

fn reset_record(
    server: Option<&str>,
    budget: &str,
    key: impl IntoIterator<Item = (String, String)>,
) -> ActionRecord {
    let mut parts = Vec::new();
    for (part, value) in key {
        parts.push(Text::from(format!("{part}={value}")));
    }
    ActionRecord {
        server: server.map(Text::from),
        rule: Some(budget.into()),
        key: Some(parts),
        ..ActionRecord::default()
    }
}
