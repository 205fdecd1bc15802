//! Charging a call to its budgets.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::hex;
use mcp_pep_policy::{Amount, Budget, Charge, Policy};

use super::account::{Account, is_claim, keys_file_id};
use super::ledger::Slice;
use crate::error::{LimitError, StoreError};
use crate::store::{self, Action, Step, Store};

/// How many slices of time a window has. What is spent comes back when its slice has left the
/// window: never early, and at most one slice late.
const SLICES: u32 = 288;
/// How many accounts a caller may have in one budget under `per: [tool]`. The caller chooses the
/// tool names, and could otherwise open accounts without end.
const MAX_TOOL_ACCOUNTS: usize = 1000;

/// One call's charges, each with the account and the slice of time that it goes to.
pub struct Reservation<'a> {
    charges: Vec<AccountCharge<'a>>,
    caller: Owner,
}

impl<'a> Reservation<'a> {
    pub fn new(
        server: &str,
        policy: &Policy,
        keys: &Keys,
        caller: &Owner,
        charges: &'a [Charge],
    ) -> Self {
        let charges = charges
            .iter()
            .map(|charge| AccountCharge::new(server, policy, keys, charge))
            .collect();
        Self {
            charges,
            caller: *caller,
        }
    }

    /// The steps that charge the call. Those that can fail come first: one for each charge, and
    /// then one for each membership. [`Self::error`] relies on that order.
    pub fn steps(&self) -> Vec<Step> {
        let memberships = self.memberships();
        let mut steps = Vec::new();
        for charge in &self.charges {
            steps.push(charge.spend_step());
        }
        for membership in &memberships {
            let has_room = Action::ExpectRoom(membership.kind.max_members());
            steps.push(has_room.at(&membership.space, membership.member));
        }
        for membership in memberships {
            let join = Action::keep_empty(membership.charge.expires);
            steps.push(join.at(membership.space, membership.member));
        }
        for charge in &self.charges {
            steps.push(charge.account.index_step(&charge.revealed, charge.expires));
        }
        steps
    }

    /// The steps that give the charges back.
    pub fn refund_steps(&self) -> Vec<Step> {
        self.charges
            .iter()
            .map(AccountCharge::refund_step)
            .collect()
    }

    /// Explains why the step at `index` of [`Self::steps`] failed.
    pub async fn error(&self, store: &Store, index: usize) -> LimitError {
        if let Some(charge) = self.charges.get(index) {
            return charge.exhausted_error(store).await;
        }
        match self.memberships().get(index - self.charges.len()) {
            Some(membership) => membership.set_full_error(),
            None => StoreError::Unavailable.into(),
        }
    }

    /// The sets that the charges must join.
    fn memberships(&self) -> Vec<Membership<'_>> {
        let mut memberships = Vec::new();
        for charge in &self.charges {
            let account = &charge.account;
            if let Some(tool) = charge.tool() {
                memberships.push(Membership {
                    charge,
                    kind: SetKind::Tools,
                    space: format!("budget-tools:{}:{}", hex(self.caller.0), account.budget),
                    member: tool,
                });
            }
            if let Some(keys_file_id) = &charge.keys_file_id {
                memberships.push(Membership {
                    charge,
                    kind: SetKind::KeysFiles,
                    space: Account::keys_space(&account.server, &account.budget),
                    member: keys_file_id,
                });
            }
        }
        memberships
    }
}

/// One charge to one account.
struct AccountCharge<'a> {
    budget: &'a Budget,
    amount: Amount,
    account: Account,
    /// The claims in the account's key that the policy reveals, with their values in clear.
    revealed: BTreeMap<&'a str, &'a str>,
    /// The id of the keys file, if the account's name depends on that file.
    keys_file_id: Option<String>,
    /// When the charge comes back, which is also the name of its slice.
    expires: i64,
}

impl<'a> AccountCharge<'a> {
    fn new(server: &str, policy: &Policy, keys: &Keys, charge: &'a Charge) -> Self {
        let budget = &*charge.budget;
        let mut key = Vec::new();
        let mut revealed = BTreeMap::new();
        let mut has_claims = false;
        for (part, value) in budget.per.names().zip(&charge.key) {
            key.push((part.to_owned(), value.clone()));
            if is_claim(part) {
                has_claims = true;
                if policy.reveals(part) {
                    revealed.insert(part, value.as_str());
                }
            }
        }
        Self {
            budget,
            amount: charge.amount,
            account: Account::new(server, &budget.name, key, keys),
            revealed,
            keys_file_id: has_claims.then(|| keys_file_id(keys)),
            expires: slice_expiry(budget.window),
        }
    }

    /// The tool in the account's key, under `per: [tool]`.
    fn tool(&self) -> Option<&str> {
        let (_, tool) = self.account.key.iter().find(|(part, _)| part == "tool")?;
        Some(tool)
    }

    fn spend_step(&self) -> Step {
        let spend = Action::Spend {
            amount: self.amount,
            max: self.budget.max,
            expires: self.expires,
        };
        spend.at(self.account.space(), Slice::key(self.expires))
    }

    fn refund_step(&self) -> Step {
        Action::Refund(self.amount).at(self.account.space(), Slice::key(self.expires))
    }

    /// The error that tells the caller what is left of the budget, and when its call would fit.
    async fn exhausted_error(&self, store: &Store) -> LimitError {
        let ledger = match self.account.ledger(store).await {
            Ok(ledger) => ledger,
            Err(error) => return error.into(),
        };
        let remaining = self.budget.max.minus(ledger.spent());
        let available_at = ledger.available_at(self.budget, self.amount);
        LimitError::BudgetExhausted {
            budget: self.budget.name.clone(),
            remaining: remaining.to_string(),
            retry_after: available_at.map(time_until),
        }
    }
}

/// When a charge that is made now comes back: one window from now, rounded up to a slice's end.
fn slice_expiry(window: Duration) -> i64 {
    let slice_millis = ((window / SLICES).as_millis() as i64).max(1);
    let slice_number = store::after(window) / slice_millis;
    (slice_number + 1) * slice_millis
}

fn time_until(time: i64) -> Duration {
    let milliseconds = time.saturating_sub(store::now()).max(0);
    Duration::from_millis(milliseconds.unsigned_abs())
}

/// An entry that a charge needs in a set of bounded size.
struct Membership<'a> {
    charge: &'a AccountCharge<'a>,
    kind: SetKind,
    space: String,
    member: &'a str,
}

#[derive(Clone, Copy)]
enum SetKind {
    /// The tools for which a caller has an account.
    Tools,
    /// The one keys file that made a budget's pseudonyms. Under another, every account would seem new.
    KeysFiles,
}

impl SetKind {
    fn max_members(self) -> usize {
        match self {
            Self::Tools => MAX_TOOL_ACCOUNTS,
            Self::KeysFiles => 1,
        }
    }
}

impl Membership<'_> {
    /// The error for a set that has no room for this member.
    fn set_full_error(&self) -> LimitError {
        let AccountCharge {
            budget, account, ..
        } = self.charge;
        match self.kind {
            SetKind::Tools => LimitError::RateLimited {
                limit: budget.name.clone(),
                retry_after: budget.window,
            },
            SetKind::KeysFiles => {
                tracing::warn!(
                    server = account.server,
                    budget = account.budget,
                    "this budget's accounts were made with another keys file, so its calls are refused; restore that file, or run `mcp-pep budgets reset`"
                );
                StoreError::KeysMismatch.into()
            }
        }
    }
}
