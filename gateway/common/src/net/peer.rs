//! The client's end of one connection.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How often [`Peer::finished`] checks for open requests.
const OPEN_REQUEST_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The time that the last response gets to be written to the socket.
const FINAL_WRITE_GRACE: Duration = Duration::from_secs(5);

/// The client of one connection, and the state of its requests. One timer watches all of those
/// requests, so that none needs a timer of its own.
pub struct Peer {
    /// The client's IP address, without the port.
    pub address: String,
    certificate: OnceLock<ClientCertificate>,
    /// The tag of the last caller whose token was valid, or 0 until there is one.
    caller: AtomicU64,
    is_half_closed: AtomicBool,
    is_http10: AtomicBool,
    pub connected: Instant,
    /// The number of requests that have started.
    started: AtomicU64,
    /// The number of requests that have been answered in full, or abandoned.
    completed: AtomicU64,
    /// The latest deadline of any request so far, in milliseconds after `connected`.
    deadline_millis: AtomicU64,
}

/// What the gateway keeps of a verified client certificate.
pub struct ClientCertificate {
    /// The certificate's SPIFFE id, or else its first DNS name.
    pub workload: Option<String>,
    /// The certificate's SHA-256 digest, in base64url.
    pub thumbprint: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct RequestCounts {
    started: u64,
    completed: u64,
}

impl RequestCounts {
    fn has_open_request(self) -> bool {
        self.started > self.completed
    }
}

/// A guard that counts a request as open until it is dropped.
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

    /// Records the client's certificate. Only the first call has an effect.
    pub fn set_certificate(&self, certificate: ClientCertificate) {
        self.certificate.get_or_init(|| certificate);
    }

    /// The workload name in the client's certificate.
    pub fn workload(&self) -> Option<&str> {
        self.certificate.get()?.workload.as_deref()
    }

    /// The thumbprint of the client's certificate, which a token may be bound to.
    pub fn thumbprint(&self) -> Option<&str> {
        Some(&self.certificate.get()?.thumbprint)
    }

    /// Records a caller whose token was valid. The lowest bit is set, since 0 means no caller.
    pub fn note_caller(&self, tag: u64) {
        self.caller.store(tag | 1, Ordering::Relaxed);
    }

    /// The tag of the last caller, or `None` if the client has never sent a valid token.
    pub fn caller(&self) -> Option<u64> {
        match self.caller.load(Ordering::Relaxed) {
            0 => None,
            tag => Some(tag),
        }
    }

    pub fn note_http10(&self) {
        self.is_http10.store(true, Ordering::Relaxed);
    }

    /// Whether the client may be sent 1xx responses, which HTTP/1.0 does not have.
    pub fn accepts_interim_responses(&self) -> bool {
        !self.is_http10.load(Ordering::Relaxed)
    }

    pub fn note_half_close(&self) {
        self.is_half_closed.store(true, Ordering::Relaxed);
    }

    /// Whether the client has stopped sending. It may or may not still be reading.
    pub fn is_half_closed(&self) -> bool {
        self.is_half_closed.load(Ordering::Relaxed)
    }

    pub fn has_open_request(&self) -> bool {
        self.request_counts().has_open_request()
    }

    pub fn has_been_answered(&self) -> bool {
        self.completed.load(Ordering::Relaxed) > 0
    }

    /// Records a request's deadline. An open request does not count as stalled before then.
    pub fn extend_deadline(&self, deadline: Instant) {
        let millis = deadline.duration_since(self.connected).as_millis() as u64;
        self.deadline_millis.fetch_max(millis, Ordering::Relaxed);
    }

    fn deadline(&self) -> Instant {
        let millis = self.deadline_millis.load(Ordering::Relaxed);
        self.connected + Duration::from_millis(millis)
    }

    fn request_counts(&self) -> RequestCounts {
        RequestCounts {
            started: self.started.load(Ordering::Relaxed),
            completed: self.completed.load(Ordering::Relaxed),
        }
    }

    /// Waits until the connection should be closed: the client sent no request in time, has been
    /// idle, or has stopped reading a response.
    pub async fn until_idle(&self, header_timeout: Duration, idle_timeout: Duration) {
        let mut last_counts = RequestCounts::default();
        let mut unchanged_since = self.connected;
        loop {
            sleep(header_timeout.min(idle_timeout)).await;
            let counts = self.request_counts();
            let now = Instant::now();
            if counts != last_counts {
                last_counts = counts;
                unchanged_since = now;
                continue;
            }
            let sent_nothing = counts.started == 0;
            let is_idle =
                counts.started == counts.completed && now - unchanged_since >= idle_timeout;
            let is_stalled = counts.has_open_request() && now > self.deadline() + header_timeout;
            if sent_nothing || is_idle || is_stalled {
                return;
            }
        }
    }

    /// Waits until no request is open, and then long enough for the last response to be written.
    pub async fn finished(&self) {
        loop {
            let counts = self.request_counts();
            if counts.started == 0 {
                return;
            }
            if counts.has_open_request() {
                sleep(OPEN_REQUEST_POLL_INTERVAL).await;
                continue;
            }
            sleep(FINAL_WRITE_GRACE).await;
            // The two counts are read separately, so `completed` can be ahead of `started`.
            if counts.started == counts.completed {
                return;
            }
        }
    }
}
