//! The hop to the server: a cleared call goes in, and its answer comes out.

mod dial;
mod driver;
mod http;
mod link;
mod pool;
mod stdio;

use std::sync::Arc;
use std::task::{Context, Poll};

use ::http::{HeaderName, Response};
use bytes::Bytes;
use url::Url;

use self::http::HttpHop;
use link::HttpAnswer;
pub use stdio::{CONFINE_COMMAND, REAPER_COMMAND, exec_confined, reap};
pub(crate) use stdio::{ProcessBounds, running_processes};
use stdio::{Replies, Stdio};

use crate::config::{ProtectedFiles, UpstreamConfig};
use crate::keys::Owner;
use crate::open_files::FileBudget;
use crate::refusal::Refusal;
use crate::request::Cleared;

pub(crate) static TIMEOUT_HEADER: HeaderName = HeaderName::from_static("x-request-timeout-ms");

pub(crate) struct Upstream {
    server: String,
    hop: Hop,
}

enum Hop {
    Http(Box<HttpHop>),
    Stdio(Arc<Stdio>),
}

/// The body of an upstream's answer.
pub(crate) enum Answer {
    Http(HttpAnswer),
    Stdio(Replies),
}

impl Answer {
    pub(crate) fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, String>>> {
        match self {
            Self::Http(answer) => answer.poll_chunk(cx),
            Self::Stdio(replies) => replies.poll_chunk(cx),
        }
    }
}

fn unusable(server: &str, sent: bool, cause: &str) -> Refusal {
    tracing::warn!(server, cause, sent, "the upstream gave no usable answer");
    Refusal::UpstreamUnavailable { sent }
}

impl Upstream {
    /// Processes, and the sessions in them, are taken over from `earlier` if their settings are the same.
    pub(crate) fn new(server: &str, config: &UpstreamConfig, earlier: Option<&Self>) -> Result<Self, String> {
        let hop = match (config, earlier.map(|earlier| &earlier.hop)) {
            (UpstreamConfig::Http(config), _) => Hop::Http(HttpHop::new(server, config)?.into()),
            (UpstreamConfig::Stdio(config), Some(Hop::Stdio(running))) if running.config == *config => {
                Hop::Stdio(running.clone())
            }
            (UpstreamConfig::Stdio(config), _) => Hop::Stdio(Stdio::new(server, config).into()),
        };
        Ok(Self { server: server.to_owned(), hop })
    }

    /// Must be called before a stdio server is used, and again whenever a protected file may have changed.
    pub(crate) fn bound_processes<'a>(
        upstreams: impl Iterator<Item = &'a Self>,
        files: &Arc<ProtectedFiles>,
        budget: &FileBudget,
    ) {
        let mut inodes = None;
        for upstream in upstreams {
            if let Hop::Stdio(hop) = &upstream.hop {
                let inodes = inodes.get_or_insert_with(|| Arc::new(files.inodes())).clone();
                hop.set_bounds(ProcessBounds {
                    files: files.clone(),
                    inodes,
                    max: budget.share_of_processes(hop.config.max),
                });
            }
        }
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        if let Hop::Http(hop) = &self.hop { Some(&hop.url) } else { None }
    }

    /// `sent` turns true as soon as the server may have seen the call. The caller enforces the deadline.
    pub(crate) async fn send(&self, call: Cleared, sent: &mut bool) -> Result<Response<Answer>, Refusal> {
        match &self.hop {
            Hop::Http(hop) => Ok(hop.send(call.into_outbound(), sent).await?.map(Answer::Http)),
            Hop::Stdio(hop) => Box::pin(hop.send(*call.into_outbound(), sent))
                .await
                .map_err(|cause| self.unusable(*sent, &cause)),
        }
    }

    pub(crate) fn unusable(&self, sent: bool, cause: &str) -> Refusal {
        unusable(&self.server, sent, cause)
    }

    pub(crate) fn sweep(&self) {
        match &self.hop {
            Hop::Http(hop) => hop.pool.sweep(),
            Hop::Stdio(hop) => hop.sweep(),
        }
    }

    pub(crate) fn dismiss(&self, owner: &Owner) {
        if let Hop::Stdio(hop) = &self.hop {
            hop.dismiss(Some(owner));
        }
    }

    /// Lets go of the connections and processes that `successor` did not take over. Calls under way go on.
    pub(crate) fn retire(&self, successor: Option<&Self>) {
        match (&self.hop, successor.map(|successor| &successor.hop)) {
            (Hop::Http(hop), _) => hop.pool.retire(),
            (Hop::Stdio(ours), Some(Hop::Stdio(theirs))) if Arc::ptr_eq(ours, theirs) => {}
            (Hop::Stdio(hop), _) => hop.dismiss(None),
        }
    }
}
