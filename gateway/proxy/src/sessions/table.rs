//! A table with a bounded number of entries for each caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mcp_pep_auth::caller::Owner;
use parking_lot::Mutex;

/// Past this many entries, a caller's least recently used one makes room. One that a call or a
/// stream still uses stays, and `limits.calls_per_caller` bounds those.
const MAX_PER_CALLER: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(3600);

pub(crate) struct CallerTable<T>(Mutex<HashMap<Owner, Vec<Entry<T>>>>);

struct Entry<T> {
    key: Box<[u8]>,
    value: Arc<T>,
    last_used: Instant,
}

impl<T> Default for CallerTable<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Entry<T> {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.value) > 1
    }
}

impl<T> CallerTable<T> {
    /// Returns the caller's entry under `key`. If there is none, `create` may make it.
    pub(crate) fn get_or_try_insert<E>(
        &self,
        owner: &Owner,
        key: &[u8],
        create: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let now = Instant::now();
        let mut table = self.0.lock();
        let entries = table.entry(*owner).or_default();
        if let Some(entry) = entries.iter_mut().find(|entry| *entry.key == *key) {
            entry.last_used = now;
            return Ok(entry.value.clone());
        }
        let value = Arc::new(create()?);
        if entries.len() >= MAX_PER_CALLER {
            let unused = entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| !entry.is_in_use());
            if let Some((position, _)) = unused.min_by_key(|(_, entry)| entry.last_used) {
                entries.swap_remove(position);
            }
        }
        entries.push(Entry {
            key: key.into(),
            value: value.clone(),
            last_used: now,
        });
        Ok(value)
    }

    pub(crate) fn get_or_default(&self, owner: &Owner, key: &[u8]) -> Arc<T>
    where
        T: Default,
    {
        let Ok(value) = self.get_or_try_insert(owner, key, || {
            Ok::<_, std::convert::Infallible>(T::default())
        });
        value
    }

    pub(super) fn sweep(&self) {
        self.0.lock().retain(|_, entries| {
            entries.retain(|entry| entry.is_in_use() || entry.last_used.elapsed() < MAX_IDLE);
            !entries.is_empty()
        });
    }
}
