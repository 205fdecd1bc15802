//! The client's end of one connection.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// The other end of one connection, and what it is doing. One timer watches all of its requests.
pub struct Peer {
    pub address: String,
    certificate: OnceLock<ClientCertificate>,
    /// Stands for the last caller whose token was valid, and is 0 until there is one.
    caller: AtomicU64,
    is_half_closed: AtomicBool,
    is_http10: AtomicBool,
    pub connected: Instant,
    started: AtomicU64,
    completed: AtomicU64,
    /// Milliseconds after `connected` by which every request so far must be over.
    deadline_millis: AtomicU64,
}

/// What the gateway keeps of a verified client certificate.
pub struct ClientCertificate {
    /// Its SPIFFE id, or else its first DNS name.
    pub workload: Option<String>,
    pub thumbprint: String,
}

/// A request that is not yet answered in full.
pub struct OpenRequest(Arc<Peer>);

impl OpenRequest {
    pub fn new(peer: Arc<Peer>) -> Self {
        peer.started.fetch_add(1, Ordering::Relaxed);
        Self(peer)
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.completed.fetch_add(1, Ordering::Relaxed);
    }
}

impl Peer {
    pub fn new(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self {
            address: address.ip().to_canonical().to_string(),
            certificate: OnceLock::new(),
            caller: 0.into(),
            is_half_closed: false.into(),
            is_http10: false.into(),
            connected: Instant::now(),
            started: 0.into(),
            completed: 0.into(),
            deadline_millis: 0.into(),
        })
    }

    pub fn set_certificate(&self, certificate: ClientCertificate) {
        self.certificate.get_or_init(|| certificate);
    }

    /// The name in its client certificate.
    pub fn workload(&self) -> Option<&str> {
        self.certificate.get()?.workload.as_deref()
    }

    /// That certificate's thumbprint, which a token may be bound to.
    pub fn thumbprint(&self) -> Option<&str> {
        Some(&self.certificate.get()?.thumbprint)
    }

    pub fn note_caller(&self, tag: u64) {
        self.caller.store(tag | 1, Ordering::Relaxed);
    }

    /// `None` if it has never shown a valid token.
    pub fn caller(&self) -> Option<u64> {
        Some(self.caller.load(Ordering::Relaxed)).filter(|tag| *tag != 0)
    }

    pub fn note_http10(&self) {
        self.is_http10.store(true, Ordering::Relaxed);
    }

    pub fn takes_interim_responses(&self) -> bool {
        !self.is_http10.load(Ordering::Relaxed)
    }

    pub fn note_half_close(&self) {
        self.is_half_closed.store(true, Ordering::Relaxed);
    }

    /// Whether it has stopped sending, and may or may not still be reading.
    pub fn is_half_closed(&self) -> bool {
        self.is_half_closed.load(Ordering::Relaxed)
    }

    pub fn has_open_request(&self) -> bool {
        let (started, completed) = self.request_counts();
        started > completed
    }

    pub fn has_been_answered(&self) -> bool {
        self.completed.load(Ordering::Relaxed) > 0
    }

    pub fn busy_until(&self, deadline: Instant) {
        self.deadline_millis.fetch_max(
            deadline.duration_since(self.connected).as_millis() as u64,
            Ordering::Relaxed,
        );
    }

    fn request_counts(&self) -> (u64, u64) {
        (
            self.started.load(Ordering::Relaxed),
            self.completed.load(Ordering::Relaxed),
        )
    }

    /// Ready when the peer sent no request in time, has been idle, or stopped reading an answer.
    pub async fn until_idle(&self, header_timeout: Duration, idle_timeout: Duration) {
        let (mut last_counts, mut unchanged_since) = ((0, 0), self.connected);
        loop {
            sleep(header_timeout.min(idle_timeout)).await;
            let (request_counts @ (started, completed), now) =
                (self.request_counts(), Instant::now());
            if std::mem::replace(&mut last_counts, request_counts) != request_counts {
                unchanged_since = now;
                continue;
            }
            let deadline_millis = self.connected
                + Duration::from_millis(self.deadline_millis.load(Ordering::Relaxed));
            let is_idle = started == completed && now - unchanged_since >= idle_timeout;
            if started == 0
                || is_idle
                || (started > completed && now > deadline_millis + header_timeout)
            {
                return;
            }
        }
    }

    /// Ready a moment after the last answer was handed over, which is time enough to write it.
    pub async fn finished(&self) {
        while let (started, completed) = self.request_counts()
            && started > 0
        {
            sleep(Duration::from_secs(if started > completed { 1 } else { 5 })).await;
            if started == completed {
                return;
            }
        }
    }
}
