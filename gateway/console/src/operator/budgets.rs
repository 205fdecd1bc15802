//! Seeing and resetting budgets.

use std::collections::BTreeMap;

use http::StatusCode;
use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, Text};
use mcp_pep_auth::keys::Keys;
use mcp_pep_state::budget::{Account, ListedAccount, is_claim};
use mcp_pep_state::store::Action;
use serde::{Deserialize, Serialize};

use super::action::{AdminAction, AdminActionKind};
use super::{Operator, Paged};
use crate::error::ConsoleError;

/// A list ends with the store's page on which it reaches this length.
const PAGE_SIZE: usize = 200;
const RESETS_PER_WRITE: usize = 100;

/// Amounts are decimal text, so that they stay exact.
#[derive(Debug, Serialize)]
pub(crate) struct BudgetView {
    pub(crate) server: String,
    pub(crate) budget: String,
    pub(crate) key: BTreeMap<String, String>,
    pub(crate) spent: String,
    pub(crate) max: String,
    pub(crate) remaining: String,
    pub(crate) window_seconds: u64,
    pub(crate) next_return: Option<String>,
}

/// Which accounts are meant. Whatever is left out matches all.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AccountFilter {
    pub(crate) budget: Option<String>,
    pub(crate) server: Option<String>,
    /// Parts of the key, such as `user`.
    pub(crate) key: BTreeMap<String, String>,
    /// Whether `key` is the whole key, so that an empty one means the account that all callers share.
    pub(crate) exact: bool,
}

pub(crate) struct ResetSummary {
    pub(crate) count: usize,
    /// The first of the accounts, as they were.
    pub(crate) first: Vec<BudgetView>,
}

impl AccountFilter {
    /// The same selection as the store spells it. A claim may be given in clear or as its pseudonym.
    fn as_stored(&self, keys: &Keys) -> Self {
        let stored = |(part, value): (&String, &String)| {
            let is_clear_claim = is_claim(part) && !Account::is_pseudonym(value);
            (
                part.clone(),
                if is_clear_claim {
                    Account::pseudonym(keys, value)
                } else {
                    value.clone()
                },
            )
        };
        Self {
            budget: self.budget.clone(),
            server: self.server.clone(),
            key: self.key.iter().map(stored).collect(),
            exact: self.exact,
        }
    }

    fn matches(&self, account: &Account) -> bool {
        self.budget
            .as_ref()
            .is_none_or(|name| *name == account.budget)
            && self
                .server
                .as_ref()
                .is_none_or(|name| *name == account.server)
            && self.key.iter().all(|filter| {
                account
                    .key
                    .iter()
                    .any(|(part, value)| (part, value) == filter)
            })
            && (!self.exact || self.key.len() == account.key.len())
    }
}

fn reset_record<'a>(
    server: Option<&str>,
    budget: &str,
    key: impl Iterator<Item = (&'a String, &'a String)>,
) -> ActionRecord {
    let key = key.map(|(part, value)| Text::from(format!("{part}={value}")));
    ActionRecord {
        server: server.map(Text::from),
        rule: Some(budget.into()),
        key: Some(key.collect()),
        ..ActionRecord::default()
    }
}

impl Operator {
    /// The next accounts that are wanted. The store is read a page at a time, so that calls go on.
    async fn accounts(
        &self,
        filter: &AccountFilter,
        mut start: Option<String>,
    ) -> Result<Paged<ListedAccount>, ConsoleError> {
        let mut items = Vec::new();
        loop {
            let (listed, next) =
                Account::page(&self.services.state.store, start.as_deref()).await?;
            items.extend(
                listed
                    .into_iter()
                    .filter(|listed| filter.matches(&listed.account)),
            );
            if next.is_none() || items.len() >= PAGE_SIZE {
                return Ok(Paged { items, next });
            }
            start = next;
        }
    }

    /// An account whose budget is no longer in the policy is left out.
    async fn views(&self, accounts: &[ListedAccount]) -> Result<Vec<BudgetView>, ConsoleError> {
        let mut views = Vec::new();
        for ListedAccount { account, revealed } in accounts {
            let Some(policy) = self.services.policy_of(&account.server) else {
                continue;
            };
            let Some(budget) = policy
                .budgets()
                .iter()
                .find(|budget| budget.name == account.budget)
            else {
                continue;
            };
            let shown = |(part, value): &(String, String)| {
                (
                    part.clone(),
                    revealed
                        .get(part)
                        .filter(|_| policy.reveals(part))
                        .unwrap_or(value)
                        .clone(),
                )
            };
            let ledger = account.ledger(&self.services.state.store).await?;
            views.push(BudgetView {
                server: account.server.clone(),
                budget: account.budget.clone(),
                key: account.key.iter().map(shown).collect(),
                spent: ledger.spent().to_string(),
                max: budget.max.to_string(),
                remaining: budget.max.minus(ledger.spent()).to_string(),
                window_seconds: budget.window.as_secs(),
                next_return: ledger
                    .next_return()
                    .and_then(|time| Timestamp::from_millisecond(time).ok())
                    .map(|time| format!("{time:.0}")),
            });
        }
        Ok(views)
    }

    /// The accounts that have spent something within their window.
    pub(crate) async fn budgets(
        &self,
        filter: &AccountFilter,
        start: Option<String>,
    ) -> Result<Paged<BudgetView>, ConsoleError> {
        self.require_auditor()?;
        let Paged { mut items, next } = self
            .accounts(&filter.as_stored(&self.console.context.keys), start)
            .await?;
        items.sort_by(|left, right| left.account.cmp(&right.account));
        Ok(Paged {
            items: self.views(&items).await?,
            next,
        })
    }

    pub(crate) async fn reset_budgets(
        &self,
        filter: &AccountFilter,
        reason: &str,
    ) -> Result<ResetSummary, ConsoleError> {
        self.require_admin()?;
        let filter = filter.as_stored(&self.console.context.keys);
        let Some(budget) = &filter.budget else {
            return Err(ConsoleError(
                StatusCode::BAD_REQUEST,
                "Name the budget to reset.".into(),
            ));
        };
        let page = self.accounts(&filter, None).await?;
        if page.items.is_empty() {
            return Err(ConsoleError(
                StatusCode::NOT_FOUND,
                "Nothing has been spent under that budget and key.".into(),
            ));
        }
        let first = self.views(&page.items).await?;
        let selection = reset_record(filter.server.as_deref(), budget, filter.key.iter());
        let action = self
            .begin_action(AdminActionKind::BudgetReset, reason, &selection)
            .await?;
        let mut count = 0;
        match self.reset_all(&action, &filter, page, &mut count).await {
            Ok(()) => Ok(ResetSummary { count, first }),
            Err(error) if count == 0 => Err(error),
            Err(ConsoleError(status, why)) => Err(ConsoleError(
                status,
                format!("{count} accounts were reset, and then it stopped. {why}"),
            )),
        }
    }

    async fn reset_all(
        &self,
        action: &AdminAction<'_>,
        filter: &AccountFilter,
        mut page: Paged<ListedAccount>,
        count: &mut usize,
    ) -> Result<(), ConsoleError> {
        loop {
            for batch in page.items.chunks(RESETS_PER_WRITE) {
                let accounts = || batch.iter().map(|listed| &listed.account);
                let record = |account: &Account| {
                    reset_record(
                        Some(&account.server),
                        &account.budget,
                        account.key.iter().map(|(part, value)| (part, value)),
                    )
                };
                let mut steps: Vec<_> = accounts().flat_map(Account::reset).collect();
                if filter.key.is_empty() && !filter.exact {
                    // With all of its accounts gone, a budget can start again under another keys file.
                    let forget_keys = |account: &Account| {
                        Action::Clear.at(Account::keys_space(&account.server, &account.budget), "")
                    };
                    steps.extend(accounts().map(forget_keys));
                }
                action
                    .apply(steps, accounts().map(record).collect())
                    .await?;
                *count += batch.len();
            }
            if page.next.is_none() {
                return Ok(());
            }
            page = match self.accounts(filter, page.next).await {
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
