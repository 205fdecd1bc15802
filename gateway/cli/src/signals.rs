//! The signals that reload and stop a serving gateway.

use std::io;

use mcp_pep_server::Running;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// Call this before starting: a SIGHUP that finds no handler ends the process.
    pub(crate) fn listen() -> io::Result<Self> {
        // With a handler, a write past `ulimit -f` fails like any other, and does not end the process.
        drop(signal(SignalKind::from_raw(
            rustix::process::Signal::XFSZ.as_raw(),
        ))?);
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Reloads the gateway at each SIGHUP, and stops it at SIGTERM or SIGINT.
    pub(crate) async fn serve_until_shutdown(mut self, gateway: Running) {
        let reload_on_hangup = async {
            while self.hangup.recv().await.is_some() {
                gateway.reload().await;
            }
        };
        tokio::select! {
            () = reload_on_hangup => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
        gateway.stop().await;
    }
}
