//! Selecting and listing budgets' accounts.

use std::collections::BTreeMap;

use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{Budget, Policy};
use mcp_pep_state::budget::{Account, ListedAccount, is_claim};
use mcp_pep_state::store::as_rfc3339;
use serde::{Deserialize, Serialize};

use super::{Operator, Paged};
use crate::error::ConsoleError;

/// A list ends with the store's page on which it reaches this length.
const PAGE_SIZE: usize = 200;

/// One account as a person sees it. Amounts are decimal text, so that they stay exact.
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

/// A selection of accounts. Whatever is left out matches all.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AccountFilter {
    pub(crate) budget: Option<String>,
    pub(crate) server: Option<String>,
    /// Parts of the key, such as `user`.
    pub(crate) key: BTreeMap<String, String>,
    /// Whether `key` is the whole key. An empty one then means the account that all callers share.
    pub(crate) exact: bool,
}

impl AccountFilter {
    /// Returns the same selection as the store spells it, with each claim as its pseudonym. A
    /// person may give a claim either way.
    pub(super) fn as_stored(&self, keys: &Keys) -> Self {
        let mut key = self.key.clone();
        for (part, value) in &mut key {
            if is_claim(part) && !Account::is_pseudonym(value) {
                *value = Account::pseudonym(keys, value);
            }
        }
        Self {
            budget: self.budget.clone(),
            server: self.server.clone(),
            key,
            exact: self.exact,
        }
    }

    fn matches(&self, account: &Account) -> bool {
        if let Some(budget) = &self.budget
            && *budget != account.budget
        {
            return false;
        }
        if let Some(server) = &self.server
            && *server != account.server
        {
            return false;
        }
        if self.exact && self.key.len() != account.key.len() {
            return false;
        }
        self.key
            .iter()
            .all(|(part, value)| has_key_part(account, part, value))
    }
}

fn has_key_part(account: &Account, part: &str, value: &str) -> bool {
    account
        .key
        .iter()
        .any(|(own_part, own_value)| own_part == part && own_value == value)
}

impl Operator {
    /// Lists the accounts that have spent something within their window.
    pub(crate) async fn budgets(
        &self,
        filter: &AccountFilter,
        start: Option<&str>,
    ) -> Result<Paged<BudgetView>, ConsoleError> {
        self.require_auditor()?;
        let filter = filter.as_stored(self.keys());
        let Paged { mut items, next } = self.accounts(&filter, start).await?;
        items.sort_by(|left, right| left.account.cmp(&right.account));
        let items = self.budget_views(&items).await?;
        Ok(Paged { items, next })
    }

    /// Returns the next accounts that match. It reads the store a page at a time, so that calls
    /// are not held up.
    pub(super) async fn accounts(
        &self,
        filter: &AccountFilter,
        start: Option<&str>,
    ) -> Result<Paged<ListedAccount>, ConsoleError> {
        let mut start = start.map(str::to_owned);
        let mut items = Vec::new();
        loop {
            let (mut page, next) = Account::page(self.store(), start.as_deref()).await?;
            page.retain(|listed| filter.matches(&listed.account));
            items.append(&mut page);
            if next.is_none() || items.len() >= PAGE_SIZE {
                return Ok(Paged { items, next });
            }
            start = next;
        }
    }

    /// Reads what each account has spent. An account whose budget has left the policy is left out.
    pub(super) async fn budget_views(
        &self,
        accounts: &[ListedAccount],
    ) -> Result<Vec<BudgetView>, ConsoleError> {
        let mut views = Vec::new();
        for listed in accounts {
            let account = &listed.account;
            let Some(policy) = self.services.policy_of(&account.server) else {
                continue;
            };
            let Some(budget) = budget_of(account, &policy) else {
                continue;
            };
            let ledger = account.ledger(self.store()).await?;
            views.push(BudgetView {
                server: account.server.clone(),
                budget: account.budget.clone(),
                key: displayed_key(listed, &policy),
                spent: ledger.spent().to_string(),
                max: budget.max.to_string(),
                remaining: budget.max.minus(ledger.spent()).to_string(),
                window_seconds: budget.window.as_secs(),
                next_return: ledger.next_return().map(as_rfc3339),
            });
        }
        Ok(views)
    }
}

pub(super) fn budget_of<'a>(account: &Account, policy: &'a Policy) -> Option<&'a Budget> {
    let mut budgets = policy.budgets().iter();
    Some(budgets.find(|budget| budget.name == account.budget)?)
}

/// Returns an account's key, with a claim in clear only if the policy still reveals it.
pub(super) fn displayed_key(listed: &ListedAccount, policy: &Policy) -> BTreeMap<String, String> {
    let mut key = BTreeMap::new();
    for (part, stored) in &listed.account.key {
        let value = match listed.revealed.get(part) {
            Some(clear) if policy.reveals(part) => clear,
            _ => stored,
        };
        key.insert(part.clone(), value.clone());
    }
    key
}
