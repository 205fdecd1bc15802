//! Charging a call to its budgets.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::hex;
use mcp_pep_policy::{Charge, Policy};

use super::{Account, is_claim};
use crate::error::{LimitError, StoreError};
use crate::store::{self, Action, Step, Store};

/// What is spent comes back when its slice has left the window: never early, and at most this
/// part of a window late.
const SLICES: u32 = 288;
/// A caller chooses the names in `per: [tool]`, so it may have only this many such accounts in one budget.
const MAX_TOOL_ACCOUNTS: usize = 1000;

/// One call's charges, each with the account and the slice of time that it goes to.
pub struct Reservation<'a> {
    entries: Vec<Entry<'a>>,
    caller: Owner,
}

struct Entry<'a> {
    charge: &'a Charge,
    account: Account,
    revealed: BTreeMap<&'a str, &'a str>,
    /// Stands for the keys file, where the account's name depends on it.
    keys_file_id: Option<String>,
    expires: i64,
}

/// An entry that a charge needs in a set of bounded size.
struct Membership {
    kind: SetKind,
    space: String,
    member: String,
}

#[derive(PartialEq, Eq)]
enum SetKind {
    /// The tools for which a caller has an account.
    Tools,
    /// The one keys file that made a budget's pseudonyms. Under another, every account would seem new.
    KeysFiles,
}

impl Entry<'_> {
    fn in_slice(&self, action: Action) -> Step {
        action.at(self.account.space(), format!("{:015}", self.expires))
    }

    fn tool(&self) -> Option<&str> {
        self.account
            .key
            .iter()
            .find(|(part, _)| part == "tool")
            .map(|(_, tool)| tool.as_str())
    }
}

impl<'a> Reservation<'a> {
    pub fn new(
        server: &str,
        policy: &Policy,
        keys: &Keys,
        caller: &Owner,
        charges: &'a [Charge],
    ) -> Self {
        let entry = |charge: &'a Charge| {
            let budget = &charge.budget;
            let parts = || {
                budget
                    .per
                    .names()
                    .zip(charge.key.iter().map(String::as_str))
            };
            let key = parts()
                .map(|(part, value)| (part.to_owned(), value.to_owned()))
                .collect();
            let slice = ((budget.window / SLICES).as_millis() as i64).max(1);
            Entry {
                charge,
                account: Account::new(server, &budget.name, key, keys),
                revealed: parts()
                    .filter(|(part, _)| is_claim(part) && policy.reveals(part))
                    .collect(),
                keys_file_id: parts()
                    .any(|(part, _)| is_claim(part))
                    .then(|| keys.pseudonym("")),
                expires: (store::after(budget.window) / slice + 1) * slice,
            }
        };
        Self {
            entries: charges.iter().map(entry).collect(),
            caller: *caller,
        }
    }

    /// The sets that the charges must join, each with its entry.
    fn memberships(&self) -> Vec<(&Entry<'a>, Membership)> {
        let mut memberships = Vec::new();
        for entry in &self.entries {
            let account = &entry.account;
            if let Some(tool) = entry.tool() {
                let space = format!("budget-tools:{}:{}", hex(self.caller.0), account.budget);
                memberships.push((
                    entry,
                    Membership {
                        kind: SetKind::Tools,
                        space,
                        member: tool.to_owned(),
                    },
                ));
            }
            if let Some(keys_file_id) = &entry.keys_file_id {
                let space = Account::keys_space(&account.server, &account.budget);
                memberships.push((
                    entry,
                    Membership {
                        kind: SetKind::KeysFiles,
                        space,
                        member: keys_file_id.clone(),
                    },
                ));
            }
        }
        memberships
    }

    /// The steps that can fail come first: one for each charge, and one for each membership.
    pub fn steps(&self) -> Vec<Step> {
        let (mut steps, memberships) = (Vec::new(), self.memberships());
        for entry @ Entry {
            charge, expires, ..
        } in &self.entries
        {
            steps.push(entry.in_slice(Action::Spend {
                amount: charge.amount,
                max: charge.budget.max,
                expires: *expires,
            }));
        }
        for (
            _,
            Membership {
                kind,
                space,
                member,
            },
        ) in &memberships
        {
            steps.push(
                Action::Fewer(if *kind == SetKind::Tools {
                    MAX_TOOL_ACCOUNTS
                } else {
                    1
                })
                .at(space, member),
            );
        }
        for (entry, Membership { space, member, .. }) in memberships {
            steps.push(
                Action::Keep {
                    value: String::new(),
                    expires: entry.expires,
                }
                .at(space, member),
            );
        }
        steps.extend(
            self.entries
                .iter()
                .map(|entry| entry.account.index_step(&entry.revealed, entry.expires)),
        );
        steps
    }

    pub fn refunds(&self) -> Vec<Step> {
        self.entries
            .iter()
            .map(|entry| entry.in_slice(Action::Refund(entry.charge.amount)))
            .collect()
    }

    /// Tells the caller what is left, and when its call would fit. `place` is that of the step that failed.
    pub async fn error(&self, store: &Store, index: usize) -> LimitError {
        let Some(Entry {
            charge, account, ..
        }) = self.entries.get(index)
        else {
            return match self.memberships().get(index - self.entries.len()) {
                Some((
                    Entry { charge, .. },
                    Membership {
                        kind: SetKind::Tools,
                        ..
                    },
                )) => LimitError::RateLimited {
                    limit: charge.budget.name.clone(),
                    retry_after: charge.budget.window,
                },
                Some((Entry { account, .. }, _)) => {
                    tracing::warn!(
                        server = account.server,
                        budget = account.budget,
                        "this budget's accounts were made with another keys file, so its calls are refused; restore that file, or run `mcp-pep budgets reset`"
                    );
                    StoreError::OtherKeys.into()
                }
                None => StoreError::Unavailable.into(),
            };
        };
        let ledger = match account.ledger(store).await {
            Ok(ledger) => ledger,
            Err(error) => return error.into(),
        };
        let wait = |available_at: i64| {
            Duration::from_millis(
                available_at
                    .saturating_sub(store::now())
                    .max(0)
                    .unsigned_abs(),
            )
        };
        LimitError::BudgetExhausted {
            budget: charge.budget.name.clone(),
            remaining: charge.budget.max.minus(ledger.spent()).to_string(),
            retry_after: ledger.available_at(&charge.budget, charge.amount).map(wait),
        }
    }
}
