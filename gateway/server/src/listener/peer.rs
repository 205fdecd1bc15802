use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::time::{Instant, sleep};

use crate::encoding::{base64, sha256};

/// The other end of one connection, and what it is doing. One timer watches all of its requests.
pub(crate) struct Peer {
    pub(crate) address: String,
    /// The name in its client certificate.
    pub(crate) workload: Option<String>,
    /// That certificate's thumbprint, which a token may be bound to.
    pub(crate) certificate: Option<String>,
    connected: Instant,
    begun: AtomicU64,
    ended: AtomicU64,
    /// Milliseconds after `connected` by which every request so far must be over.
    due: AtomicU64,
}

/// A request that is not yet answered in full.
pub(crate) struct Busy(Arc<Peer>);

impl Busy {
    pub(crate) fn new(peer: Arc<Peer>) -> Self {
        peer.begun.fetch_add(1, Ordering::Relaxed);
        Self(peer)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Ordering::Relaxed);
    }
}

impl Peer {
    pub(super) fn new(address: SocketAddr, certificate: Option<&CertificateDer<'_>>) -> Arc<Self> {
        let (workload, certificate) =
            (certificate.and_then(crate::tls::workload), certificate.map(|der| base64(sha256(der))));
        let (address, connected) = (address.ip().to_canonical().to_string(), Instant::now());
        Arc::new(Self {
            address,
            workload,
            certificate,
            connected,
            begun: 0.into(),
            ended: 0.into(),
            due: 0.into(),
        })
    }

    pub(crate) fn busy_until(&self, deadline: Instant) {
        self.due.fetch_max(deadline.duration_since(self.connected).as_millis() as u64, Ordering::Relaxed);
    }

    fn counts(&self) -> (u64, u64) {
        (self.begun.load(Ordering::Relaxed), self.ended.load(Ordering::Relaxed))
    }

    /// Ready when the peer sent no request in time, has been idle, or stopped reading an answer.
    pub(super) async fn gone_quiet(&self, header_timeout: Duration, idle_timeout: Duration) {
        let (mut last_counts, mut unchanged_since) = ((0, 0), self.connected);
        loop {
            sleep(header_timeout.min(idle_timeout)).await;
            let (counts @ (begun, ended), now) = (self.counts(), Instant::now());
            if std::mem::replace(&mut last_counts, counts) != counts {
                unchanged_since = now;
                continue;
            }
            let due = self.connected + Duration::from_millis(self.due.load(Ordering::Relaxed));
            let is_idle = begun == ended && now - unchanged_since >= idle_timeout;
            if begun == 0 || is_idle || (begun > ended && now > due + header_timeout) {
                return;
            }
        }
    }

    /// Ready a moment after the last answer was handed over, which is time enough to write it.
    pub(super) async fn finished(&self) {
        while let (begun, ended) = self.counts()
            && begun > 0
        {
            sleep(Duration::from_secs(if begun > ended { 1 } else { 5 })).await;
            if begun == ended {
                return;
            }
        }
    }
}
