//! Charging a call to its budgets.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_pep_policy::Charge;

use super::{Account, is_claim};
use crate::config::ServerConfig;
use crate::encoding::hex;
use crate::keys::{Keys, Owner};
use crate::refusal::{Outage, Refusal};
use crate::store::{self, Action, Step, Store};

/// What is spent comes back when its slice has left the window: never early, and at most this
/// part of a window late.
const SLICES: u32 = 288;
/// A caller chooses the names in `per: [tool]`, so it may have only this many such accounts in one budget.
const MAX_TOOL_ACCOUNTS: usize = 1000;

/// One call's charges, each with the account and the slice of time that it goes to.
pub(crate) struct Reservation<'a> {
    entries: Vec<Entry<'a>>,
    caller: Owner,
}

struct Entry<'a> {
    charge: &'a Charge,
    account: Account,
    revealed: BTreeMap<&'a str, &'a str>,
    expires: i64,
}

impl Entry<'_> {
    fn in_slice(&self, action: Action) -> Step {
        action.at(self.account.space(), format!("{:015}", self.expires))
    }

    fn tool(&self) -> Option<&str> {
        self.account.key.iter().find(|(part, _)| part == "tool").map(|(_, tool)| tool.as_str())
    }
}

impl<'a> Reservation<'a> {
    pub(crate) fn new(server: &ServerConfig, keys: &Keys, caller: &Owner, charges: &'a [Charge]) -> Self {
        let entry = |charge: &'a Charge| {
            let budget = &charge.budget;
            let parts = || budget.per.names().zip(charge.key.iter().map(String::as_str));
            let key = parts().map(|(part, value)| (part.to_owned(), value.to_owned())).collect();
            let slice = ((budget.window / SLICES).as_millis() as i64).max(1);
            Entry {
                charge,
                account: Account::new(&server.name, &budget.name, key, keys),
                revealed: parts().filter(|(part, _)| is_claim(part) && server.policy.reveals(part)).collect(),
                expires: (store::after(budget.window) / slice + 1) * slice,
            }
        };
        Self { entries: charges.iter().map(entry).collect(), caller: *caller }
    }

    fn per_tool(&self) -> impl Iterator<Item = (&Entry<'a>, String, &str)> {
        self.entries.iter().filter_map(|entry| {
            let tool = entry.tool()?;
            Some((entry, format!("budget-tools:{}:{}", hex(self.caller.0), entry.account.budget), tool))
        })
    }

    /// The steps that can fail come first: one for each charge, and one for each that is per tool.
    pub(crate) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for entry @ Entry { charge, expires, .. } in &self.entries {
            steps.push(entry.in_slice(Action::Spend {
                amount: charge.amount,
                max: charge.budget.max,
                expires: *expires,
            }));
        }
        for (_, space, tool) in self.per_tool() {
            steps.push(Action::Fewer(MAX_TOOL_ACCOUNTS).at(space, tool));
        }
        for (entry, space, tool) in self.per_tool() {
            steps.push(Action::Keep { value: String::new(), expires: entry.expires }.at(space, tool));
        }
        steps.extend(self.entries.iter().map(|entry| entry.account.listing(&entry.revealed, entry.expires)));
        steps
    }

    pub(crate) fn refunds(&self) -> Vec<Step> {
        self.entries.iter().map(|entry| entry.in_slice(Action::Refund(entry.charge.amount))).collect()
    }

    /// Tells the caller what is left, and when its call would fit. `place` is that of the step that failed.
    pub(crate) async fn refusal(&self, store: &Store, place: usize) -> Refusal {
        let Some(Entry { charge, account, .. }) = self.entries.get(place) else {
            return self.per_tool().nth(place - self.entries.len()).map_or(
                Outage::Store.into(),
                |(entry, ..)| Refusal::RateLimited {
                    limit: entry.account.budget.clone(),
                    retry_after: entry.charge.budget.window,
                },
            );
        };
        let ledger = match account.ledger(store).await {
            Ok(ledger) => ledger,
            Err(outage) => return outage.into(),
        };
        let wait =
            |until: i64| Duration::from_millis(until.saturating_sub(store::now()).max(0).unsigned_abs());
        Refusal::BudgetExhausted {
            budget: charge.budget.name.clone(),
            remaining: charge.budget.max.minus(ledger.spent()).to_string(),
            retry_after: ledger.room_at(&charge.budget, charge.amount).map(wait),
        }
    }
}
