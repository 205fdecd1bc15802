//! A bounded space of one person's encrypted entries, and the lease under which one is refreshed.
//!
//! A missing entry gives no access, so a store that has lost its data may still be written to.

use std::marker::PhantomData;
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Generation, Keys, SealKind};
use mcp_pep_common::encoding::sha256_array;
use mcp_pep_common::id::unique_id;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::error::StoreError;
use crate::store::{self, Action, Step, Store};

const LEASES: &str = "leases";
/// This outlasts a request to a token endpoint. It is also how long a killed replica's lease delays
/// the others.
const LEASE_LIFETIME: Duration = Duration::from_secs(20);
const FIRST_POLL_DELAY: Duration = Duration::from_millis(10);
const MAX_POLL_DELAY: Duration = Duration::from_millis(200);
/// A rotated token exists nowhere else, so its write is tried this often.
const WRITE_ATTEMPTS: u32 = 8;
const WRITE_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) trait SpaceEntry: Serialize + DeserializeOwned {
    /// The start of the space's name. It ends in the version of the entries' format.
    const SPACE: &str;
    const KIND: SealKind;
    /// Past this many, a new entry takes the place of the one that expires first.
    const MAX_ENTRIES: usize;

    fn expires(&self) -> i64;
}

/// An entry as it was read.
pub struct Stored<T> {
    pub key: String,
    pub value: T,
    ciphertext: String,
    /// The secret under which it is stored.
    generation: Generation,
}

/// The right of one task, among all replicas, to refresh one entry.
pub struct Lease {
    name: String,
    holder: String,
}

impl Lease {
    /// Gives the lease up. If that fails, the lease expires by itself.
    pub async fn release(self, store: &Store) {
        let steps = vec![
            Action::Expect(Some(self.holder)).at(LEASES, &self.name),
            Action::Delete.at(LEASES, &self.name),
        ];
        store.commit_even_if_lost(steps).await.ok();
    }
}

pub(super) struct PersonSpace<'a, T> {
    store: &'a Store,
    keys: &'a Keys,
    person: Owner,
    /// The space's name, which reveals nothing of the person.
    name: String,
    entries: PhantomData<fn() -> T>,
}

impl<'a, T: SpaceEntry> PersonSpace<'a, T> {
    pub(super) fn new(store: &'a Store, keys: &'a Keys, person: Owner) -> Self {
        Self {
            name: format!("{}:{}", T::SPACE, keys.fingerprint(&person, &[T::SPACE])),
            store,
            keys,
            person,
            entries: PhantomData,
        }
    }

    /// Reads an entry. One that is damaged, or that no key opens, reads as absent.
    pub(super) async fn get(&self, key: &str) -> Result<Option<Stored<T>>, StoreError> {
        let ciphertext = self.store.get(&self.name, key).await?;
        Ok(ciphertext.and_then(|ciphertext| self.decrypt(key.to_owned(), ciphertext)))
    }

    pub(super) async fn list(&self) -> Result<Vec<Stored<T>>, StoreError> {
        let entries = self.store.list(&self.name).await?.into_iter();
        Ok(entries
            .filter_map(|(key, ciphertext)| self.decrypt(key, ciphertext))
            .collect())
    }

    pub(super) async fn put(&self, key: &str, value: &T) -> Result<(), StoreError> {
        let steps = vec![
            Action::Trim(T::MAX_ENTRIES - 1).at(&self.name, ""),
            self.put_step(key, value, self.encrypt(key, value)?),
        ];
        self.store.commit_even_if_lost(steps).await.map(drop)
    }

    /// Writes `entry` back, unless it was changed or removed since it was read. Returns whether it
    /// was written.
    pub(super) async fn update(&self, entry: &mut Stored<T>) -> Result<bool, StoreError> {
        let ciphertext = self.encrypt(&entry.key, &entry.value)?;
        let steps = vec![
            Action::Expect(Some(entry.ciphertext.clone())).at(&self.name, &entry.key),
            self.put_step(&entry.key, &entry.value, ciphertext.clone()),
        ];
        let mut attempt = 1;
        let is_written = loop {
            match self.store.commit_even_if_lost(steps.clone()).await {
                // An earlier attempt may have been written, though its answer was lost.
                Ok(false) if attempt > 1 => {
                    let current = self.store.get(&self.name, &entry.key).await?;
                    break current.as_ref() == Some(&ciphertext);
                }
                Ok(is_written) => break is_written,
                Err(error) if attempt == WRITE_ATTEMPTS => return Err(error),
                Err(_) => tokio::time::sleep(WRITE_RETRY_DELAY).await,
            }
            attempt += 1;
        };
        if is_written {
            entry.ciphertext = ciphertext;
        }
        Ok(is_written)
    }

    /// Whether the entry is under a secret that has been rotated, and may one day be dropped.
    pub(super) fn is_under_old_secret(&self, entry: &Stored<T>) -> bool {
        self.keys.sealer.is_replaced(entry.generation)
    }

    /// Removes whatever is under the key now.
    pub(super) async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let steps = vec![Action::Delete.at(&self.name, key)];
        self.store.commit_even_if_lost(steps).await.map(drop)
    }

    /// Returns false if the entry was changed since it was read, and so stays.
    pub(super) async fn remove_unchanged(&self, entry: &Stored<T>) -> Result<bool, StoreError> {
        let steps = vec![
            Action::Expect(Some(entry.ciphertext.clone())).at(&self.name, &entry.key),
            Action::Delete.at(&self.name, &entry.key),
        ];
        self.store.commit_even_if_lost(steps).await
    }

    /// Reads an entry. If it needs a refresh, this waits until either another task has made that,
    /// or this one has the lease, which is then returned too.
    pub(super) async fn get_for_refresh(
        &self,
        key: &str,
        needs_refresh: impl Fn(&Stored<T>) -> bool,
    ) -> Result<Option<(Stored<T>, Option<Lease>)>, StoreError> {
        let give_up_at = Instant::now() + LEASE_LIFETIME + WRITE_RETRY_DELAY;
        let mut delay = FIRST_POLL_DELAY;
        let mut lease: Option<Lease> = None;
        loop {
            let entry = self.get(key).await?;
            if !entry.as_ref().is_some_and(&needs_refresh) {
                if let Some(lease) = lease {
                    lease.release(self.store).await;
                }
                return Ok(entry.map(|entry| (entry, None)));
            }
            // Only what is read under the lease is sure to be the latest.
            if lease.is_some() {
                return Ok(entry.map(|entry| (entry, lease)));
            }
            lease = self.try_lease(key).await?;
            if lease.is_none() {
                if Instant::now() >= give_up_at {
                    return Err(StoreError::Timeout);
                }
                tokio::time::sleep(delay).await;
                delay = (delay * 2).min(MAX_POLL_DELAY);
            }
        }
    }

    async fn try_lease(&self, key: &str) -> Result<Option<Lease>, StoreError> {
        let lease = Lease {
            name: format!("{}:{key}", self.name),
            holder: unique_id().into(),
        };
        let put = Action::Put {
            value: lease.holder.clone(),
            expires: store::after(LEASE_LIFETIME),
        };
        let steps = vec![
            Action::Expect(None).at(LEASES, &lease.name),
            put.at(LEASES, &lease.name),
        ];
        Ok(self
            .store
            .commit_even_if_lost(steps)
            .await?
            .then_some(lease))
    }

    fn put_step(&self, key: &str, value: &T, ciphertext: String) -> Step {
        let put = Action::Put {
            value: ciphertext,
            expires: value.expires(),
        };
        put.at(&self.name, key)
    }

    /// Returns the owner that an entry is encrypted for. It depends on the person and the key, so
    /// that no entry can be moved to another.
    fn owner_of(&self, key: &str) -> Owner {
        Owner(sha256_array([&self.person.0, key.as_bytes()].concat()))
    }

    fn encrypt(&self, key: &str, value: &T) -> Result<String, StoreError> {
        let plain = serde_json::to_vec(value).map_err(|_| StoreError::Unavailable)?;
        let ciphertext = self
            .keys
            .sealer
            .encrypt(T::KIND, &self.owner_of(key), &plain);
        ciphertext.ok_or(StoreError::Unavailable)
    }

    fn decrypt(&self, key: String, ciphertext: String) -> Option<Stored<T>> {
        let owner = self.owner_of(&key);
        let (plain, generation) =
            self.keys
                .sealer
                .decrypt_with_generation(T::KIND, &owner, ciphertext.as_bytes())?;
        Some(Stored {
            value: serde_json::from_slice(&plain).ok()?,
            key,
            ciphertext,
            generation,
        })
    }
}
