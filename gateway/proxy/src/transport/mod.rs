//! Reaching a server: a cleared request goes in, and a response in the shape of HTTP comes out.

mod address;
mod dial;
mod events;
mod http;
mod http1;
mod http2;
mod pool;
mod request;
mod stdio;
mod tunnel;

use std::sync::Arc;
use std::task::{Context, Poll};

use ::http::{Response, StatusCode};
use bytes::Bytes;
use mcp_pep_auth::caller::Owner;
use url::Url;

use self::http::HttpTransport;
use crate::clearance::Cleared;
use crate::error::{BackendError, SetupError};
use crate::settings::UpstreamConfig;
use pool::HttpBody;
use stdio::{Stdio, StdioBody};

pub(crate) use events::{EventReader, Framing, Read};
pub(crate) use request::TIMEOUT_HEADER;
pub use stdio::running_processes;
pub use stdio::{CONFINE_COMMAND, REAPER_COMMAND, Transcript, check_command, exec_confined, reap};
pub(crate) use stdio::{ProcessBounds, status_for};

pub(crate) struct Upstream {
    server: String,
    transport: Transport,
}

enum Transport {
    Http(Box<HttpTransport>),
    Stdio(Arc<Stdio>),
    /// An aggregate's own backend has no server.
    None,
}

/// The body of an upstream's answer.
pub(crate) enum ResponseBody {
    Http(HttpBody),
    Stdio(StdioBody),
}

impl ResponseBody {
    /// A response that the gateway makes in a server's place.
    pub(crate) fn whole_json(message: String) -> Response<Self> {
        stdio::json_response(StatusCode::OK, StdioBody::complete(Some(message.into())))
    }

    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        match self {
            Self::Http(answer) => answer.poll_chunk(cx),
            Self::Stdio(replies) => replies.poll_chunk(cx),
        }
    }
}

fn unusable(server: &str, sent: bool, cause: &str) -> BackendError {
    tracing::warn!(server, cause, sent, "the upstream gave no usable answer");
    BackendError::Unavailable { sent }
}

impl Upstream {
    /// Processes, and the sessions in them, are taken over from `earlier` if their settings are the same.
    pub(crate) fn new(
        server: &str,
        config: &UpstreamConfig,
        earlier: Option<&Self>,
    ) -> Result<Self, SetupError> {
        let transport = match (config, earlier.map(|earlier| &earlier.transport)) {
            (UpstreamConfig::Http(config), _) => {
                Transport::Http(HttpTransport::new(server, config)?.into())
            }
            (UpstreamConfig::Stdio(config), Some(Transport::Stdio(running)))
                if running.config == *config =>
            {
                Transport::Stdio(running.clone())
            }
            (UpstreamConfig::Gateway, _) => Transport::None,
            (UpstreamConfig::Stdio(config), _) => {
                Transport::Stdio(Stdio::new(server, config).into())
            }
        };
        Ok(Self {
            server: server.to_owned(),
            transport,
        })
    }

    /// Tells a stdio server what its processes are kept from, and how many may run. `bounds` gets
    /// the server's own `processes.max`.
    pub(crate) fn bound_processes(&self, bounds: impl FnOnce(usize) -> ProcessBounds) {
        if let Transport::Stdio(transport) = &self.transport {
            transport.set_bounds(bounds(transport.config.max));
        }
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        if let Transport::Http(transport) = &self.transport {
            Some(&transport.url)
        } else {
            None
        }
    }

    /// `sent` turns true as soon as the server may have seen the call. The caller enforces the deadline.
    pub(crate) async fn send(
        &self,
        call: Cleared,
        sent: &mut bool,
    ) -> Result<Response<ResponseBody>, BackendError> {
        match &self.transport {
            Transport::Http(transport) => Ok(transport
                .send(call.into_outbound(), sent)
                .await?
                .map(ResponseBody::Http)),
            Transport::Stdio(transport) => Box::pin(transport.send(call.into_outbound(), sent))
                .await
                .map_err(|fault| {
                    self.unusable(*sent, &fault.to_string());
                    BackendError::Process { sent: *sent, fault }
                }),
            Transport::None => Err(BackendError::Unavailable { sent: false }),
        }
    }

    pub(crate) fn unusable(&self, sent: bool, cause: &str) -> BackendError {
        unusable(&self.server, sent, cause)
    }

    /// Why a request to an HTTP server last got no response.
    pub(crate) fn last_failure(&self) -> Option<String> {
        match &self.transport {
            Transport::Http(transport) => transport.last_failure.lock().clone(),
            _ => None,
        }
    }

    /// Opens a connection to an HTTP server, and sends nothing.
    pub(crate) async fn connect(&self) -> Result<(), String> {
        match &self.transport {
            Transport::Http(transport) => transport.connect().await,
            _ => Err("it has no `url`".to_owned()),
        }
    }

    /// How many of a stdio server's processes serve callers.
    pub(crate) fn process_count(&self) -> Option<usize> {
        match &self.transport {
            Transport::Stdio(transport) => Some(transport.process_count()),
            _ => None,
        }
    }

    pub(crate) fn transcribe_next_process(&self) -> Option<Transcript> {
        match &self.transport {
            Transport::Stdio(transport) => Some(transport.transcribe_next_process()),
            _ => None,
        }
    }

    pub(crate) fn has_answering_process(&self) -> bool {
        matches!(&self.transport, Transport::Stdio(transport) if transport.has_answering_process())
    }

    pub(crate) fn sweep(&self) {
        match &self.transport {
            Transport::Http(transport) => transport.pool.sweep(),
            Transport::Stdio(transport) => transport.sweep(),
            Transport::None => {}
        }
    }

    /// Keeps the gateway's own processes running until the result is dropped.
    pub(crate) fn begin_own_check(&self) -> OwnCheck<'_> {
        if let Transport::Stdio(transport) = &self.transport {
            *transport.own_checks.lock() += 1;
        }
        OwnCheck(self)
    }

    /// Lets go of the connections and processes that `successor` did not take over. Calls under way go on.
    pub(crate) fn retire(&self, successor: Option<&Self>) {
        match (
            &self.transport,
            successor.map(|successor| &successor.transport),
        ) {
            (Transport::Http(transport), _) => transport.pool.retire(),
            (Transport::Stdio(ours), Some(Transport::Stdio(theirs)))
                if Arc::ptr_eq(ours, theirs) => {}
            // Calls may be waiting for a check of the pins, which stops its own processes.
            (Transport::Stdio(transport), Some(_)) => {
                transport.stop_processes(|owner| *owner != Owner::GATEWAY);
            }
            (Transport::Stdio(transport), None) => transport.stop_processes(|_| true),
            (Transport::None, _) => {}
        }
    }
}

/// One of the gateway's own checks of a server. Those from before and after a reload can overlap, so
/// the last to end stops the processes.
pub(crate) struct OwnCheck<'a>(&'a Upstream);

impl Drop for OwnCheck<'_> {
    fn drop(&mut self) {
        if let Transport::Stdio(transport) = &self.0.transport {
            let mut checks = transport.own_checks.lock();
            *checks -= 1;
            if *checks == 0 {
                transport.stop_processes(|owner| *owner == Owner::GATEWAY);
            }
        }
    }
}
