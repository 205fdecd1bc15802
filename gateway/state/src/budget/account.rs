//! Budgets' accounts in the store. Each one's spending is a space, with an entry for each slice of time.

use std::collections::BTreeMap;

use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::from_base64;
use mcp_pep_policy::{Amount, Budget};
use serde::{Deserialize, Serialize};

use crate::error::StoreError;
use crate::store::{self, Action, Mode, Step, Store, stored_amount};

/// The space that names every account in use.
const ACCOUNTS: &str = "budgets";

/// One key's share of one budget. Its JSON is its name in the store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub server: String,
    pub budget: String,
    /// What each part of the key is, and its value.
    pub key: Vec<(String, String)>,
    /// Whether the key has claims, which stand in it as pseudonyms. Format 1 kept them in clear.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hides_claims: bool,
}

pub struct ListedAccount {
    pub account: Account,
    /// The claims in its key that the policy revealed when it was last charged.
    pub revealed: BTreeMap<String, String>,
}

/// When each amount that was spent comes back, soonest first.
pub struct Ledger(Vec<(i64, Amount)>);

/// A claim may be personal data, such as a patient's id. The caller's own names stand in clear.
pub fn is_claim(part: &str) -> bool {
    part.starts_with("claims")
}

impl Account {
    /// `key` has each value in clear.
    pub(super) fn new(
        server: &str,
        budget: &str,
        mut key: Vec<(String, String)>,
        keys: &Keys,
    ) -> Self {
        let mut hides_claims = false;
        for (_, value) in key.iter_mut().filter(|(part, _)| is_claim(part)) {
            *value = Self::pseudonym(keys, value);
            hides_claims = true;
        }
        // Reordering `per` must not refill a budget.
        key.sort();
        Self {
            server: server.to_owned(),
            budget: budget.to_owned(),
            key,
            hides_claims,
        }
    }

    /// As the audit trail's table shows it.
    pub fn pseudonym(keys: &Keys, value: &str) -> String {
        format!("~{}", keys.pseudonym(value))
    }

    pub fn is_pseudonym(value: &str) -> bool {
        value
            .strip_prefix('~')
            .and_then(from_base64)
            .is_some_and(|bytes| bytes.len() == Keys::PSEUDONYM_BYTES)
    }

    fn name(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn space(&self) -> String {
        format!("budget:{}", self.name())
    }

    /// The step that keeps the account among those in use.
    pub(super) fn index_step(&self, revealed: &BTreeMap<&str, &str>, expires: i64) -> Step {
        let value = if revealed.is_empty() {
            String::new()
        } else {
            serde_json::json!(revealed).to_string()
        };
        Action::Keep { value, expires }.at(ACCOUNTS, self.name())
    }

    /// Some of the accounts in use, and where the next page starts.
    pub async fn page(
        store: &Store,
        start: Option<&str>,
    ) -> Result<(Vec<ListedAccount>, Option<String>), StoreError> {
        let page = store.page(ACCOUNTS, start).await?;
        let accounts = page.entries.iter().filter_map(|(name, revealed)| {
            let account = serde_json::from_str(name).ok()?;
            Some(ListedAccount {
                account,
                revealed: serde_json::from_str(revealed).unwrap_or_default(),
            })
        });
        Ok((accounts.collect(), page.next))
    }

    pub async fn ledger(&self, store: &Store) -> Result<Ledger, StoreError> {
        let entries = store.list(&self.space()).await?;
        let slices = entries.iter().map(|(expires, spent)| {
            (
                expires.parse().unwrap_or(store::NEVER),
                stored_amount(spent),
            )
        });
        Ok(Ledger(slices.collect()))
    }

    /// The space that says which keys file made the pseudonyms in a budget's accounts.
    pub fn keys_space(server: &str, budget: &str) -> String {
        format!("budget-keys:{server}:{budget}")
    }

    pub fn reset(&self) -> [Step; 2] {
        [
            Action::Clear.at(self.space(), ""),
            Action::Delete.at(ACCOUNTS, self.name()),
        ]
    }

    /// Moves what was spent to the account with pseudonyms. Returns false if it changed meanwhile.
    async fn migrate(&self, store: &Store, keys: &Keys) -> Result<bool, StoreError> {
        let migrated = Self::new(&self.server, &self.budget, self.key.clone(), keys);
        let slices = store.list(&self.space()).await?;
        let mut steps = vec![Action::Fewer(slices.len() + 1).at(self.space(), "")];
        for (slice, spent) in slices {
            let (amount, expires) = (stored_amount(&spent), slice.parse().unwrap_or(store::NEVER));
            steps.push(Action::Expect(Some(spent)).at(self.space(), &slice));
            steps.push(
                Action::Spend {
                    amount,
                    max: Amount(u128::MAX),
                    expires,
                }
                .at(migrated.space(), slice),
            );
            let keys_space = Self::keys_space(&self.server, &self.budget);
            steps.push(
                Action::Keep {
                    value: String::new(),
                    expires,
                }
                .at(keys_space, keys.pseudonym("")),
            );
            steps.push(migrated.index_step(&BTreeMap::new(), expires));
        }
        steps.extend(self.reset());
        Ok(store.apply(steps, Mode::Commit).await?.is_ok())
    }
}

/// Migrates the accounts of format 1 whose keys hold claims in clear.
pub async fn hide_claims_in_old_accounts(store: &Store, keys: &Keys) -> Result<(), StoreError> {
    let mut start = None;
    loop {
        let (listed, next) = Account::page(store, start.as_deref()).await?;
        for ListedAccount { account, .. } in listed {
            if !account.hides_claims && account.key.iter().any(|(part, _)| is_claim(part)) {
                while !account.migrate(store, keys).await? {}
            }
        }
        start = next;
        if start.is_none() {
            return Ok(());
        }
    }
}

impl Ledger {
    pub fn spent(&self) -> Amount {
        self.0
            .iter()
            .map(|(_, amount)| *amount)
            .fold(Amount::default(), Amount::plus)
    }

    /// When the next part comes back.
    pub fn next_return(&self) -> Option<i64> {
        self.0
            .iter()
            .find(|(_, amount)| *amount > Amount::default())
            .map(|(expires, _)| *expires)
    }

    /// When there will be room for `amount`, if ever.
    pub(super) fn available_at(&self, budget: &Budget, amount: Amount) -> Option<i64> {
        let mut needed = self.spent().plus(amount);
        let frees_enough = |(_, returned): &&(i64, Amount)| {
            needed = needed.minus(*returned);
            needed <= budget.max
        };
        self.0
            .iter()
            .find(frees_enough)
            .map(|(expires, _)| *expires)
    }
}
