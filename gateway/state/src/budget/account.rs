//! Budgets' accounts in the store. Each one's spending is a space, with an entry for each slice of time.

use std::collections::BTreeMap;

use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::from_base64;
use mcp_pep_policy::Amount;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::error::StoreError;
use crate::store::{Action, Step, Store};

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

/// An account, as the index of those in use has it.
#[derive(Serialize, Deserialize)]
pub struct ListedAccount {
    pub account: Account,
    /// The claims in its key that the policy revealed when it was last charged.
    pub revealed: BTreeMap<String, String>,
}

/// Whether this part of a key is a claim. A claim may be personal data, such as a patient's id, and
/// is stored as a pseudonym. The caller's own names are stored in clear.
pub fn is_claim(part: &str) -> bool {
    part.starts_with("claims")
}

/// A name for the keys file that reveals nothing of it.
pub(super) fn keys_file_id(keys: &Keys) -> String {
    keys.store_pseudonym("")
}

impl Account {
    /// Makes the account for a `key` that has each value in clear.
    pub(super) fn new(
        server: &str,
        budget: &str,
        mut key: Vec<(String, String)>,
        keys: &Keys,
    ) -> Self {
        let mut hides_claims = false;
        for (part, value) in &mut key {
            if is_claim(part) {
                *value = Self::pseudonym(keys, value);
                hides_claims = true;
            }
        }
        // The parts are sorted, so that reordering `per` does not refill a budget.
        key.sort();
        Self {
            server: server.to_owned(),
            budget: budget.to_owned(),
            key,
            hides_claims,
        }
    }

    /// The pseudonym of a claim's value, marked as in the audit trail's table.
    pub fn pseudonym(keys: &Keys, value: &str) -> String {
        format!("~{}", keys.store_pseudonym(value))
    }

    pub fn is_pseudonym(value: &str) -> bool {
        let bytes = value.strip_prefix('~').and_then(from_base64);
        bytes.is_some_and(|bytes| bytes.len() == Keys::PSEUDONYM_BYTES)
    }

    /// Whether this is an account of format 1 that needs migrating.
    pub(super) fn has_claims_in_clear(&self) -> bool {
        !self.hides_claims && self.key.iter().any(|(part, _)| is_claim(part))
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
        let page = store.scan_page(ACCOUNTS, start).await?;
        let mut accounts = Vec::new();
        for (name, revealed) in &page.entries {
            let Ok(account) = serde_json::from_str(name) else {
                continue;
            };
            let revealed = serde_json::from_str(revealed).unwrap_or_default();
            accounts.push(ListedAccount { account, revealed });
        }
        Ok((accounts, page.next))
    }

    /// Reads what the account has spent.
    pub async fn ledger(&self, store: &Store) -> Result<Ledger, StoreError> {
        let entries = store.list(&self.space()).await?;
        Ok(Ledger::parse(&entries))
    }

    /// Reads the sum that each of these accounts has spent, in one operation of the store.
    pub async fn totals(
        store: &Store,
        accounts: &[ListedAccount],
    ) -> Result<Vec<Amount>, StoreError> {
        let spaces = accounts.iter().map(|listed| listed.account.space());
        store.totals(spaces.collect()).await
    }

    /// The space that says which keys file made the pseudonyms in a budget's accounts.
    pub fn keys_space(server: &str, budget: &str) -> String {
        format!("budget-keys:{server}:{budget}")
    }

    /// The steps that remove the account, with all that it has spent.
    pub fn reset_steps(&self) -> [Step; 2] {
        [
            Action::Clear.at(self.space(), ""),
            Action::Delete.at(ACCOUNTS, self.name()),
        ]
    }
}
