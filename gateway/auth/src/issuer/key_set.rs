//! An issuer's current keys, which are refreshed in the background and outlive its outages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::KeyFetchMetrics;
use super::fetch::Fetcher;
use crate::issuer::{IssuerConfig, SignInMetadata};
use crate::jwk::Jwk;

/// The least time between two fetches that tokens with unknown keys cause.
const MIN_REFETCH_INTERVAL: Duration = Duration::from_secs(5);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// One of an issuer's public keys.
pub struct Key {
    pub jwk: Jwk,
    withdrawn: AtomicBool,
}

impl Key {
    /// Whether the issuer has stopped publishing the key. Its tokens are then invalid, even if cached.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Relaxed)
    }
}

/// The keys of one issuer. Dropping the set ends the task that refreshes it.
pub struct KeySet {
    pub config: Arc<IssuerConfig>,
    keys: ArcSwap<Vec<Arc<Key>>>,
    sign_in: ArcSwapOption<SignInMetadata>,
    ready: AtomicBool,
    fetch_failure: Mutex<Option<String>>,
    /// Whether a fetch is under way or has been requested.
    fetching: watch::Sender<bool>,
    fetch_requests: mpsc::Sender<()>,
    last_requested: Mutex<Option<Instant>>,
}

impl KeySet {
    /// Creates the set and spawns its refresh task. The set begins with the keys that were loaded
    /// with the configuration, or else with those of `previous`, the set that it replaces.
    pub fn start(
        config: Arc<IssuerConfig>,
        previous: Option<&Self>,
        metrics: KeyFetchMetrics,
    ) -> Arc<Self> {
        let (fetch_requests, requests) = mpsc::channel(1);
        let from_file = config.file_keys.is_some();
        let set = Arc::new(Self {
            keys: ArcSwap::default(),
            sign_in: ArcSwapOption::empty(),
            ready: AtomicBool::new(false),
            fetch_failure: Mutex::new(None),
            fetching: watch::Sender::new(!from_file),
            fetch_requests,
            last_requested: Mutex::new(None),
            config,
        });
        if let Some(keys) = &set.config.file_keys {
            set.replace(keys.clone());
        } else if let Some(previous) = previous
            && previous.is_ready()
            && previous.config.source == set.config.source
        {
            let inherited = previous.keys().iter().map(|key| key.jwk.clone()).collect();
            set.replace(inherited);
            set.sign_in.store(previous.sign_in_metadata());
        }
        let initial_delay = if from_file {
            set.config.refresh
        } else {
            Duration::ZERO
        };
        tokio::spawn(refresh_loop(
            Arc::downgrade(&set),
            Fetcher::new(set.config.clone()),
            initial_delay,
            requests,
            metrics,
        ));
        set
    }

    /// Whether keys have been loaded at least once.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    /// Why the last fetch failed, if it did.
    pub fn fetch_failure(&self) -> Option<String> {
        self.fetch_failure.lock().clone()
    }

    pub fn keys(&self) -> Arc<Vec<Arc<Key>>> {
        self.keys.load_full()
    }

    /// How a client signs in, where the keys were found through a discovery document that says so.
    pub fn sign_in_metadata(&self) -> Option<Arc<SignInMetadata>> {
        self.sign_in.load_full()
    }

    /// Fetches the keys unless that was just done, and waits for any fetch that is under way.
    pub async fn refetch(&self) {
        let mut fetching = self.fetching.subscribe();
        self.request_fetch();
        fetching.wait_for(|is_fetching| !is_fetching).await.ok();
    }

    /// Wakes the refresh task, unless it is fetching or was woken recently.
    fn request_fetch(&self) {
        let mut last_requested = self.last_requested.lock();
        let is_fetching = *self.fetching.borrow();
        let is_too_soon = last_requested.is_some_and(|at| at.elapsed() < MIN_REFETCH_INTERVAL);
        if is_fetching || is_too_soon {
            return;
        }
        *last_requested = Some(Instant::now());
        // The flag is set first, since the task clears it, and may be done before `try_send` returns.
        self.fetching.send_replace(true);
        if self.fetch_requests.try_send(()).is_err() {
            self.fetching.send_replace(false);
        }
    }

    /// Installs `fetched`, and marks the keys that it lacks as withdrawn.
    fn replace(&self, fetched: Vec<Jwk>) {
        let old_keys = self.keys();
        for key in old_keys.iter() {
            if !fetched.contains(&key.jwk) {
                key.withdrawn.store(true, Ordering::Relaxed);
            }
        }
        let mut keys = Vec::with_capacity(fetched.len());
        for jwk in fetched {
            // Cached tokens point to the old `Key`, so it is reused for them to see a withdrawal.
            let key = match old_keys.iter().find(|key| key.jwk == jwk) {
                Some(existing) => existing.clone(),
                None => Arc::new(Key {
                    jwk,
                    withdrawn: AtomicBool::new(false),
                }),
            };
            keys.push(key);
        }
        self.keys.store(Arc::new(keys));
        self.ready.store(true, Ordering::Release);
    }
}

/// Fetches the keys on schedule and on request, with backoff after a failure, until the set is
/// dropped.
async fn refresh_loop(
    set: Weak<KeySet>,
    mut fetcher: Fetcher,
    mut delay: Duration,
    mut requests: mpsc::Receiver<()>,
    metrics: KeyFetchMetrics,
) {
    let mut retry_delay = INITIAL_RETRY_DELAY;
    loop {
        let request = tokio::time::timeout(delay, requests.recv()).await;
        let is_set_dropped = request == Ok(None);
        if is_set_dropped {
            return;
        }
        let fetched = fetcher.fetch().await;
        let Some(set) = set.upgrade() else { return };
        let issuer = set.config.name.as_str();
        metrics.count(issuer, fetched.is_ok());
        *set.fetch_failure.lock() = fetched.as_ref().err().cloned();
        match fetched {
            Ok(keys) => {
                if keys.is_empty() && set.config.introspection.is_none() {
                    tracing::warn!(
                        issuer,
                        "the issuer has no RSA, EC or Ed25519 key for signatures, so no token will verify"
                    );
                }
                set.sign_in.store(fetcher.sign_in.clone());
                set.replace(keys);
                delay = set.config.refresh;
                retry_delay = INITIAL_RETRY_DELAY;
            }
            Err(cause) => {
                let effect = if set.is_ready() {
                    "the last good keys stay in use"
                } else {
                    "its tokens get 503"
                };
                tracing::warn!(issuer, cause, "cannot fetch the issuer's keys; {effect}");
                delay = retry_delay.min(set.config.refresh);
                retry_delay = (retry_delay * 2).min(MAX_RETRY_DELAY);
            }
        }
        set.fetching.send_replace(false);
    }
}
