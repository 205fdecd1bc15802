//! Migrating the accounts of format 1, whose keys have claims in clear, to keys with pseudonyms.

use std::collections::BTreeMap;

use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::Amount;

use super::account::{Account, ListedAccount, keys_file_id};
use super::ledger::Slice;
use crate::error::StoreError;
use crate::store::{Action, Mode, Store};

/// Migrates every account whose key has a claim in clear.
pub async fn migrate_old_accounts(store: &Store, keys: &Keys) -> Result<(), StoreError> {
    let mut start = None;
    loop {
        let (listed, next) = Account::page(store, start.as_deref()).await?;
        for ListedAccount { account, .. } in listed {
            if account.has_claims_in_clear() {
                while !try_migrate(&account, store, keys).await? {}
            }
        }
        start = next;
        if start.is_none() {
            return Ok(());
        }
    }
}

/// Moves what `old` has spent to the account with pseudonyms. Returns false, and moves nothing, if
/// an older replica has changed `old` meanwhile.
async fn try_migrate(old: &Account, store: &Store, keys: &Keys) -> Result<bool, StoreError> {
    let migrated = Account::new(&old.server, &old.budget, old.key.clone(), keys);
    let old_space = old.space();
    let keys_space = Account::keys_space(&old.server, &old.budget);
    let entries = store.list(&old_space).await?;

    // `ExpectRoom` fails if a slice has been added, and each `Expect` if its slice has changed.
    let mut steps = vec![Action::ExpectRoom(entries.len() + 1).at(&old_space, "")];
    for (key, value) in entries {
        let Slice { expires, spent } = Slice::parse(&key, &value);
        let spend = Action::Spend {
            amount: spent,
            max: Amount(u128::MAX),
            expires,
        };
        steps.push(Action::Expect(Some(value)).at(&old_space, &key));
        steps.push(spend.at(migrated.space(), key));
        steps.push(Action::keep_empty(expires).at(&keys_space, keys_file_id(keys)));
        steps.push(migrated.index_step(&BTreeMap::new(), expires));
    }
    steps.extend(old.reset_steps());
    let applied = store.apply(steps, Mode::Commit).await?;
    Ok(applied.is_ok())
}
