//! An issuer's current keys, kept fresh in the background and kept through its outages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::KeyFetchMetrics;
use super::fetch::Fetcher;
use crate::issuer::IssuerConfig;
use crate::jwk::Jwk;

/// Tokens with unknown keys cause at most one fetch in this time.
const MIN_REFETCH_INTERVAL: Duration = Duration::from_secs(5);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);

pub struct Key {
    pub jwk: Jwk,
    withdrawn: AtomicBool,
}

impl Key {
    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Relaxed)
    }
}

pub struct KeySet {
    pub config: Arc<IssuerConfig>,
    keys: ArcSwap<Vec<Arc<Key>>>,
    ready: AtomicBool,
    /// Whether a fetch is under way or asked for.
    fetching: watch::Sender<bool>,
    fetch_requests: mpsc::Sender<()>,
    last_requested: Mutex<Option<Instant>>,
}

impl KeySet {
    /// Starts from the file's keys, or from those of the set that this one replaces.
    pub fn start(
        config: Arc<IssuerConfig>,
        previous: Option<&Self>,
        metrics: KeyFetchMetrics,
    ) -> Arc<Self> {
        let (fetch_requests, requests) = mpsc::channel(1);
        let from_file = config.file_keys.is_some();
        let set = Arc::new(Self {
            keys: ArcSwap::default(),
            ready: AtomicBool::new(false),
            fetching: watch::Sender::new(!from_file),
            fetch_requests,
            last_requested: Mutex::new(None),
            config,
        });
        let previous = previous
            .filter(|previous| previous.is_ready() && previous.config.source == set.config.source);
        let inherited =
            previous.map(|previous| previous.keys().iter().map(|key| key.jwk.clone()).collect());
        if let Some(keys) = set.config.file_keys.clone().or(inherited) {
            set.replace(keys);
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

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    pub fn keys(&self) -> Arc<Vec<Arc<Key>>> {
        self.keys.load_full()
    }

    /// Fetches the keys unless that was just done, and waits for any fetch that is under way.
    pub async fn look_again(&self) {
        let mut fetching = self.fetching.subscribe();
        {
            let mut last_requested = self.last_requested.lock();
            if !*fetching.borrow()
                && last_requested.is_none_or(|at| at.elapsed() >= MIN_REFETCH_INTERVAL)
            {
                *last_requested = Some(Instant::now());
                self.fetching
                    .send_replace(self.fetch_requests.try_send(()).is_ok());
            }
        }
        fetching.wait_for(|fetching| !fetching).await.ok();
    }

    fn replace(&self, fresh: Vec<Jwk>) {
        let old = self.keys();
        for gone in old.iter().filter(|key| !fresh.contains(&key.jwk)) {
            gone.withdrawn.store(true, Ordering::Relaxed);
        }
        let reuse_or_add = |jwk| match old.iter().find(|key| key.jwk == jwk) {
            Some(known) => known.clone(),
            None => Arc::new(Key {
                jwk,
                withdrawn: AtomicBool::new(false),
            }),
        };
        self.keys
            .store(Arc::new(fresh.into_iter().map(reuse_or_add).collect()));
        self.ready.store(true, Ordering::Release);
    }
}

async fn refresh_loop(
    set: Weak<KeySet>,
    mut fetcher: Fetcher,
    mut delay: Duration,
    mut requests: mpsc::Receiver<()>,
    metrics: KeyFetchMetrics,
) {
    let mut retry_delay = INITIAL_RETRY_DELAY;
    while tokio::time::timeout(delay, requests.recv()).await != Ok(None) {
        let fetched = fetcher.fetch().await;
        let Some(set) = set.upgrade() else { return };
        let issuer = set.config.name.as_str();
        metrics.count(issuer, fetched.is_ok());
        match fetched {
            Ok(keys) => {
                if keys.is_empty() && set.config.introspection.is_none() {
                    tracing::warn!(
                        issuer,
                        "the issuer has no RSA, EC or Ed25519 key for signatures, so no token will verify"
                    );
                }
                set.replace(keys);
                (delay, retry_delay) = (set.config.refresh, INITIAL_RETRY_DELAY);
            }
            Err(cause) => {
                let effect = if set.is_ready() {
                    "the last good keys stay in use"
                } else {
                    "its tokens get 503"
                };
                tracing::warn!(issuer, cause, "cannot fetch the issuer's keys; {effect}");
                (delay, retry_delay) = (
                    retry_delay.min(set.config.refresh),
                    (retry_delay * 2).min(MIN_REFETCH_INTERVAL),
                );
            }
        }
        set.fetching.send_replace(false);
    }
}
